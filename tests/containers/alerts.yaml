# Unit tests of the alert rules, for `promtool test rules`. Each has series that must fire and series that must not.
rule_files: [../../charts/common/monitoring/rules.yaml]
evaluation_interval: 1m

tests:
  - name: a budget that fills up alerts once, however many parties report it
    interval: 1m
    input_series:
      - {series: 'coxveil_epsilon_spent{site="abc", dataset="d", source="ledger"}', values: 6.3 6.4 7.95}
      - {series: 'coxveil_epsilon_budget{site="abc", dataset="d", source="ledger"}', values: 8 8 8}
      - {series: 'coxveil_epsilon_spent{site="abc", dataset="d", source="receipt"}', values: 6.3 6.4 7.95}
      - {series: 'coxveil_epsilon_budget{site="abc", dataset="d", source="receipt"}', values: 8 8 8}
    alert_rule_test:
      - {eval_time: 0m, alertname: CoxveilBudgetNearlySpent}
      - eval_time: 1m
        alertname: CoxveilBudgetNearlySpent
        exp_alerts:
          - exp_labels: {severity: warning, site: abc, dataset: d}
            exp_annotations: {summary: abc has spent 80% of its ε for d.}
      - {eval_time: 1m, alertname: CoxveilBudgetSpent}
      - {eval_time: 2m, alertname: CoxveilBudgetNearlySpent}
      - eval_time: 2m
        alertname: CoxveilBudgetSpent
        exp_alerts:
          - exp_labels: {severity: critical, site: abc, dataset: d}
            exp_annotations: {summary: "abc has spent its ε for d, and refuses private jobs."}

  - name: a raised budget overrules old receipts, which count where no ledger is in sight
    interval: 1m
    input_series:
      - {series: 'coxveil_epsilon_spent{site="abc", dataset="d", source="ledger"}', values: "8"}
      - {series: 'coxveil_epsilon_budget{site="abc", dataset="d", source="ledger"}', values: "16"}
      - {series: 'coxveil_epsilon_spent{site="abc", dataset="d", source="keyholder"}', values: "8"}
      - {series: 'coxveil_epsilon_budget{site="abc", dataset="d", source="keyholder"}', values: "8"}
      - {series: 'coxveil_epsilon_spent{site="gcb", dataset="d", source="keyholder"}', values: "8"}
      - {series: 'coxveil_epsilon_budget{site="gcb", dataset="d", source="keyholder"}', values: "8"}
    alert_rule_test:
      - eval_time: 0m
        alertname: CoxveilBudgetSpent
        exp_alerts:
          - exp_labels: {severity: critical, site: gcb, dataset: d}
            exp_annotations: {summary: "gcb has spent its ε for d, and refuses private jobs."}

  - name: one unprotected release voids the guarantee, and is not taken for a spent budget
    interval: 1m
    input_series:
      - {series: 'coxveil_unprotected_releases_total{site="abc", dataset="d", source="receipt"}', values: 0 1}
      - {series: 'coxveil_epsilon_spent{site="abc", dataset="d", source="receipt"}', values: 1 Inf}
      - {series: 'coxveil_epsilon_budget{site="abc", dataset="d", source="receipt"}', values: 8 8}
    alert_rule_test:
      - {eval_time: 0m, alertname: CoxveilUnprotectedRelease}
      - {eval_time: 1m, alertname: CoxveilBudgetSpent}
      - eval_time: 1m
        alertname: CoxveilUnprotectedRelease
        exp_alerts:
          - exp_labels: {severity: critical, site: abc, dataset: d}
            exp_annotations: {summary: "d at abc has no guarantee, after an unprotected release."}

  - name: a restored ledger is behind its receipts, and one that is scraped a moment earlier is not
    interval: 1m
    input_series:
      - {series: 'coxveil_queries_total{site="abc", dataset="d", source="ledger"}', values: 24x4 12x20}
      - {series: 'coxveil_queries_total{site="abc", dataset="d", source="keyholder", study="s"}', values: 24x25}
      - {series: 'coxveil_queries_total{site="gcb", dataset="d", source="ledger"}', values: 0+60x25}
      - {series: 'coxveil_queries_total{site="gcb", dataset="d", source="receipt", study="s"}', values: 30+60x25}
    alert_rule_test:
      - {eval_time: 4m, alertname: CoxveilCountsDisagree}
      - eval_time: 20m
        alertname: CoxveilCountsDisagree
        exp_alerts:
          - exp_labels: {severity: critical, behind: ledger, site: abc, dataset: d}
            exp_annotations: {summary: The ledger of abc holds fewer releases than its own receipts prove.}

  - name: an aggregator may not be behind a key holder, though a key holder that was away may be behind it
    interval: 1m
    input_series:
      - {series: 'coxveil_queries_total{site="abc", dataset="d", source="receipt", study="s"}', values: 12x25}
      - {series: 'coxveil_queries_total{site="abc", dataset="d", source="keyholder", study="s"}', values: 24x25}
      - {series: 'coxveil_queries_total{site="abc", dataset="d", source="receipt", study="t"}', values: 12x25}
      - {series: 'coxveil_queries_total{site="abc", dataset="d", source="keyholder", study="t"}', values: 3x25}
    alert_rule_test:
      - eval_time: 20m
        alertname: CoxveilCountsDisagree
        exp_alerts:
          - exp_labels: {severity: critical, behind: aggregator, study: s, site: abc, dataset: d}
            exp_annotations: {summary: The aggregator of s reports fewer releases by abc than a key holder saw.}

  - name: a decryption needs a release at every site, but a site may have joined late
    interval: 1m
    input_series:
      - {series: 'coxveil_partial_decryptions_total{party="k", study="s"}', values: 10x80 15x20}
      - {series: 'coxveil_study_releases_total{party="abc", study="s"}', values: 10x80 14x20}
      - {series: 'coxveil_partial_decryptions_total{party="k", study="t"}', values: 90x80 95x20}
      - {series: 'coxveil_study_releases_total{party="abc", study="t"}', values: 0x80 5x20}
    alert_rule_test:
      - {eval_time: 80m, alertname: CoxveilCountsDisagree}
      - eval_time: 95m
        alertname: CoxveilCountsDisagree
        exp_alerts:
          - exp_labels: {severity: critical, behind: releases, study: s}
            exp_annotations: {summary: A key holder of s helped to open more sums than a site contributed to.}

  - name: key holders go offline one after another, while a study of the same name keeps the two that it needs
    interval: 1m
    input_series:
      - {series: 'coxveil_keyholder_threshold{study="s"}', values: 2x30}
      - {series: 'coxveil_party_online{study="s", party="k1", role="keyholder"}', values: 1x9 0x20}
      - {series: 'coxveil_party_online{study="s", party="k2", role="keyholder"}', values: 1x19 0x10}
      - {series: 'coxveil_party_online{study="s", party="k3", role="keyholder"}', values: 1x30}
      - {series: 'coxveil_party_online{study="s", party="abc", role="site"}', values: 1x12 0 0 1x15}
      - {series: 'coxveil_keyholder_threshold{study="s", study_id="2"}', values: 2x30}
      - {series: 'coxveil_party_online{study="s", study_id="2", party="k4", role="keyholder"}', values: 1x30}
      - {series: 'coxveil_party_online{study="s", study_id="2", party="k5", role="keyholder"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: CoxveilPartyOffline}
      - {eval_time: 9m, alertname: CoxveilQuorumAtRisk}
      - eval_time: 18m
        alertname: CoxveilPartyOffline
        exp_alerts:
          - exp_labels: {severity: warning, study: s, party: k1, role: keyholder}
            exp_annotations: {summary: The aggregator of s does not hear from k1.}
      - eval_time: 18m
        alertname: CoxveilQuorumAtRisk
        exp_alerts:
          - exp_labels: {severity: warning, study: s}
            exp_annotations: {summary: "If one more key holder goes offline, s can open no sum."}
      - {eval_time: 18m, alertname: CoxveilQuorumLost}
      - {eval_time: 25m, alertname: CoxveilQuorumAtRisk}
      - eval_time: 25m
        alertname: CoxveilQuorumLost
        exp_alerts:
          - exp_labels: {severity: critical, study: s}
            exp_annotations: {summary: Too few key holders of s are online to open a sum.}

  - name: a service loses its broker, and another stops
    interval: 1m
    input_series:
      - {series: 'coxveil_broker_connected{study="s", party="abc"}', values: 1 0x10}
      - {series: 'coxveil_broker_connected{study="s", party="gcb"}', values: 1x11}
      - {series: 'up{job="coxveil-aggregator", instance="a"}', values: 1 0x10}
      - {series: 'up{job="coxveil-site", instance="b"}', values: 1x11}
      - {series: 'up{job="other", instance="c"}', values: 0x11}
    alert_rule_test:
      - {eval_time: 3m, alertname: CoxveilBrokerUnreachable}
      - eval_time: 7m
        alertname: CoxveilBrokerUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, study: s, party: abc}
            exp_annotations: {summary: abc cannot reach the broker of s.}
      - eval_time: 7m
        alertname: CoxveilServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, job: coxveil-aggregator, instance: a}
            exp_annotations: {summary: "coxveil-aggregator at a does not answer, so its figures are missing."}

  - name: a certificate comes within 30 days of its end
    interval: 1m
    input_series:
      - {series: 'coxveil_certificate_expiry_timestamp_seconds{study="s", party="abc"}', values: 2592120x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoxveilCertificateExpiring}
      - eval_time: 3m
        alertname: CoxveilCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, study: s, party: abc}
            exp_annotations: {summary: The certificate of abc for s has less than 30 days left.}

  - name: a party that cannot serve alerts once, on its own word or the aggregator's, and a key ceremony does not
    interval: 1m
    input_series:
      - {series: 'coxveil_ready{study="s", party="abc"}', values: 0x10}
      - {series: 'coxveil_party_ready{study="s", party="abc", role="site"}', values: 0x10}
      - {series: 'coxveil_party_ready{study="s", party="gcb", role="site"}', values: 0x10}
      - {series: 'coxveil_ready{study="s", party="hub"}', values: 0x10}
      - {series: 'coxveil_ready{study="s", party="k1"}', values: 0 0 1x8}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoxveilPartyNotReady}
      - eval_time: 6m
        alertname: CoxveilPartyNotReady
        exp_alerts:
          - exp_labels: {severity: critical, study: s, party: abc}
            exp_annotations: {summary: "abc is running, but cannot serve s. `coxveil status` says why."}
          - exp_labels: {severity: critical, study: s, party: gcb}
            exp_annotations: {summary: "gcb is running, but cannot serve s. `coxveil status` says why."}
          - exp_labels: {severity: critical, study: s, party: hub}
            exp_annotations: {summary: "hub is running, but cannot serve s. `coxveil status` says why."}

  - name: a key holder that is online without its keys does not count towards the quorum
    interval: 1m
    input_series:
      - {series: 'coxveil_keyholder_threshold{study="s"}', values: 2x10}
      - {series: 'coxveil_party_online{study="s", party="k1", role="keyholder"}', values: 1x10}
      - {series: 'coxveil_party_online{study="s", party="k2", role="keyholder"}', values: 1x10}
      - {series: 'coxveil_party_ready{study="s", party="k1", role="keyholder"}', values: 1x10}
      - {series: 'coxveil_party_ready{study="s", party="k2", role="keyholder"}', values: 1x4 0x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: CoxveilQuorumLost}
      - eval_time: 9m
        alertname: CoxveilQuorumLost
        exp_alerts:
          - exp_labels: {severity: critical, study: s}
            exp_annotations: {summary: Too few key holders of s are online to open a sum.}

  - name: a request that waits for five minutes alerts until it is decided
    interval: 1m
    input_series:
      - {series: 'coxveil_waiting_requests{study="s", party="abc"}', values: 1x6 0x2}
    alert_rule_test:
      - {eval_time: 4m, alertname: CoxveilRequestWaiting}
      - eval_time: 6m
        alertname: CoxveilRequestWaiting
        exp_alerts:
          - exp_labels: {severity: warning, study: s, party: abc}
            exp_annotations: {summary: A job of s is waiting for approval at abc.}
      - {eval_time: 8m, alertname: CoxveilRequestWaiting}

  - name: a policy warns before it expires and alerts after, and one without a date does neither
    interval: 1m
    input_series:
      - {series: 'coxveil_policy_expiry_timestamp_seconds{study="s", party="abc"}', values: 90x3}
      - {series: 'coxveil_policy_expiry_timestamp_seconds{study="t", party="abc"}', values: 90x3}
      - {series: 'coxveil_policy_expiry_timestamp_seconds{study="s", party="gcb"}', values: Inf Inf Inf}
      - {series: 'coxveil_policy_expiry_timestamp_seconds{study="s", party="late"}', values: 2678400x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoxveilPolicyExpired}
      - eval_time: 1m
        alertname: CoxveilPolicyExpiring
        exp_alerts:
          - exp_labels: {severity: warning, party: abc}
            exp_annotations: {summary: The policy of abc has less than 30 days left.}
      - {eval_time: 2m, alertname: CoxveilPolicyExpiring}
      - eval_time: 2m
        alertname: CoxveilPolicyExpired
        exp_alerts:
          - exp_labels: {severity: critical, party: abc}
            exp_annotations: {summary: "The policy of abc has expired, so it refuses every job."}
