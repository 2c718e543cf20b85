name: Survival in diffuse large B-cell lymphoma
purpose: To learn whether the lymph-node gene signature predicts survival beyond the International Prognostic Index.
steps:
  cohort: {analysis: describe, columns: [IPI, LN_sig]}
  curves: {analysis: km, formula: "Surv(time, status) ~ LN_sig", cuts: {LN_sig: [0]}}
  model: {analysis: fit, formula: "Surv(time, status) ~ LN_sig + IPI", share: 3}
