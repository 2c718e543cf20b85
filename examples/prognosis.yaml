# A prognostic model, in the order of a TRIPOD report, on the files of `coxveil demo --copy-to demo`.
name: Five-year survival in diffuse large B-cell lymphoma
purpose: To develop and validate a model of survival from gene signatures and the International Prognostic Index.
steps:
  participants:
    analysis: describe
    columns: [IPI, GCB_sig, LN_sig, Prolif_sig, BMP6, MHC2_sig]
  survival:
    analysis: km
    formula: Surv(time, status) ~ IPI
  # The model was fixed beforehand. It imputes the missing IPI, and keeps what it needs to predict.
  model:
    analysis: fit
    formula: &model >-
      Surv(time, status) ~ IPI + ns(LN_sig, knots = 0, Boundary.knots = c(-1.5, 1.5)) + GCB_sig + Prolif_sig + BMP6 + MHC2_sig
    pooled: true
    impute: 10
    zph: km
    baseline: true
    times: [2, 5]
  # These steps use the complete cases. Refitting in each replicate shows how far apparent performance flatters the model.
  validation:
    analysis: validate
    formula: *model
    pooled: true
    times: [5]
    groups: 3
    bootstrap: 100
  fewer-terms:
    analysis: fit
    formula: *model
    lasso: 1se
    folds: 5
  early-and-late:
    analysis: fit
    formula: *model
    pooled: true
    periods: {IPI: [2]}
