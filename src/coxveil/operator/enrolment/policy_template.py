"""A site's first policy, written to be read and edited."""

import json
from collections.abc import Sequence
from pathlib import Path

_CAUTIOUS = """\
# Exact analyses carry no privacy guarantee, and are refused unless this section is present.
# unprotected: {min_cohort: 10, min_cell: 5, min_sites: 3, max_queries: 1000, pooled: false, own_values: false}
# Adding `replicates: true` there allows exact bootstraps. A resample of a small group can show one patient.
"""
_PERMISSIVE = """\
# Exact analyses carry no privacy guarantee. These limits suit development only.
unprotected:
  {min_cohort: 0, min_cell: 0, min_sites: 1, max_queries: 1000000, pooled: true, own_values: true, replicates: true}
"""


def policy_text(
    dataset: str,
    data: Path,
    *,
    analysts: str = "[]",
    epsilon: float = 8.0,
    delta: float = 1e-5,
    selectors: Sequence[str] = (),
    unprotected: bool = False,
    require_verifier: bool = False,
) -> str:
    # JSON's quoting is also YAML's.
    return f"""\
format: 1
# The budget belongs to this name, across all studies and all extracts.
dataset: {json.dumps(dataset, ensure_ascii=False)}
data: {json.dumps(str(data), ensure_ascii=False)}
# Or a database: data: {{url: "postgresql://reader@host/db", query_file: cohort.sql, password_file: db.password}}
# Whom ε protects: the file's column that identifies a patient. By default, the first study's id column.
# patient_id: COLUMN
# If no patient has two rows, this also allows studies that have no id column.
# one_row_per_patient: true
# Each of these is a list of names, or `all`.
analysts: {analysts}
analyses: all
columns: all
# With true, each job waits for `coxveil approvals`.
approval: false
budget: {{epsilon: {epsilon!r}, delta: {delta!r}}}
# Allows private jobs that leave other sites out, while this many take part.
# min_roster: 3
# Key holders who may see summed scores in order to choose among candidates.
selectors: {json.dumps(list(selectors))}
# With true, only studies in which a verifier countersigns every request are served.
require_verifier: {json.dumps(require_verifier)}
{_PERMISSIVE if unprotected else _CAUTIOUS}"""
