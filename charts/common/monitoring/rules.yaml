# Prometheus rules, loaded by the Compose stack and by the charts' PrometheusRule. docs/monitoring.md says what to do
# about each alert. Several parties report on one site, so these take the maximum of their figures and never the sum.
groups:
  - name: coxveil-privacy
    rules:
      # A policy's budget can change, and a receipt shows it as it was. So the ledger's own word goes first.
      - record: site:coxveil_epsilon_spent:ratio
        expr: |
          max by (site, dataset) (coxveil_epsilon_spent{source="ledger"} / coxveil_epsilon_budget)
          or max by (site, dataset) (coxveil_epsilon_spent{source="receipt"} / coxveil_epsilon_budget)
          or max by (site, dataset) (coxveil_epsilon_spent / coxveil_epsilon_budget)

      - alert: CoxveilBudgetNearlySpent
        expr: site:coxveil_epsilon_spent:ratio >= 0.8 < 0.99
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} has spent {{ $value | humanizePercentage }} of its ε for {{ $labels.dataset }}."

      # Jobs rarely use a budget to the last digit.
      - alert: CoxveilBudgetSpent
        expr: site:coxveil_epsilon_spent:ratio >= 0.99 < +Inf
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.site }} has spent its ε for {{ $labels.dataset }}, and refuses private jobs."

      - alert: CoxveilUnprotectedRelease
        expr: max by (site, dataset) (coxveil_unprotected_releases_total) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dataset }} at {{ $labels.site }} has no guarantee, after an unprotected release."

      # The three comparisons below let one side lag, since scrapes during a job see different moments.
      - alert: CoxveilCountsDisagree
        expr: |
          max by (site, dataset) (coxveil_queries_total{source!="ledger"} offset 2m)
          > min by (site, dataset) (coxveil_queries_total{source="ledger"})
        for: 5m
        labels: {severity: critical, behind: ledger}
        annotations:
          summary: "The ledger of {{ $labels.site }} holds fewer releases than its own receipts prove."

      - alert: CoxveilCountsDisagree
        expr: |
          max by (study, study_id, site, dataset) (coxveil_queries_total{source="keyholder"} offset 2m)
          > min by (study, study_id, site, dataset) (coxveil_queries_total{source="receipt"})
        for: 15m
        labels: {severity: critical, behind: aggregator}
        annotations:
          summary: "The aggregator of {{ $labels.study }} reports fewer releases by {{ $labels.site }} than a key holder saw."

      # Growth is compared, and not totals, because a site may have joined the study late.
      - alert: CoxveilCountsDisagree
        expr: |
          max by (study, study_id) (coxveil_partial_decryptions_total offset 2m - coxveil_partial_decryptions_total offset 1h)
          > min by (study, study_id) (coxveil_study_releases_total - coxveil_study_releases_total offset 75m)
        for: 5m
        labels: {severity: critical, behind: releases}
        annotations:
          summary: "A key holder of {{ $labels.study }} helped to open more sums than a site contributed to."

  - name: coxveil-operations
    rules:
      - alert: CoxveilPartyOffline
        expr: max by (study, study_id, party, role) (coxveil_party_online) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The aggregator of {{ $labels.study }} does not hear from {{ $labels.party }}."

      # The aggregator repeats what each party tells it, so either report is enough.
      - alert: CoxveilPartyNotReady
        expr: min by (study, study_id, party) (coxveil_ready or coxveil_party_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.party }} is running, but cannot serve {{ $labels.study }}. `coxveil status` says why."

      # A key holder that is online but not ready opens no sum.
      - record: party:coxveil_keyholder_serving:max
        expr: |
          max by (study, study_id, party) (coxveil_party_ready{role="keyholder"})
          or max by (study, study_id, party) (coxveil_party_online{role="keyholder"})

      # A study that needs all of its key holders is not at risk while all are online.
      - alert: CoxveilQuorumAtRisk
        expr: |
          sum by (study, study_id) (party:coxveil_keyholder_serving:max)
          == max by (study, study_id) (coxveil_keyholder_threshold)
          and min by (study, study_id) (party:coxveil_keyholder_serving:max) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "If one more key holder goes offline, {{ $labels.study }} can open no sum."

      - alert: CoxveilQuorumLost
        expr: |
          sum by (study, study_id) (party:coxveil_keyholder_serving:max)
          < max by (study, study_id) (coxveil_keyholder_threshold)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Too few key holders of {{ $labels.study }} are online to open a sum."

      - alert: CoxveilBrokerUnreachable
        expr: max by (study, study_id, party) (coxveil_broker_connected) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.party }} cannot reach the broker of {{ $labels.study }}."

      - alert: CoxveilServiceDown
        expr: up{job=~"coxveil-.+"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer, so its figures are missing."

      - alert: CoxveilCertificateExpiring
        expr: min by (study, study_id, party) (coxveil_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.party }} for {{ $labels.study }} has less than 30 days left."

      - alert: CoxveilRequestWaiting
        expr: max by (study, study_id, party) (coxveil_waiting_requests) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job of {{ $labels.study }} is waiting for approval at {{ $labels.party }}."

      - alert: CoxveilPolicyExpiring
        expr: min by (party) (coxveil_policy_expiry_timestamp_seconds) - time() >= 0 < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The policy of {{ $labels.party }} has less than 30 days left."

      - alert: CoxveilPolicyExpired
        expr: min by (party) (coxveil_policy_expiry_timestamp_seconds) < time()
        labels: {severity: critical}
        annotations:
          summary: "The policy of {{ $labels.party }} has expired, so it refuses every job."
