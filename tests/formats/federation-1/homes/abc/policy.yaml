format: 1
# The budget belongs to this name, across all studies and all extracts.
dataset: "abc"
data: "/data/abc.csv"
# Each of these is a list of names, or `all`.
analysts: all
analyses: all
columns: all
# With true, each job waits for `coxveil approvals`.
approval: false
budget: {epsilon: 8.0, delta: 1e-05}
# Key holders who may see summed scores in order to choose among candidates.
selectors: []
# Exact analyses carry no privacy guarantee. These limits suit development only.
unprotected: {min_cohort: 0, min_cell: 0, min_sites: 1, max_queries: 1000000, pooled: true, own_values: true}
