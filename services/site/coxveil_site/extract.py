"""The rows that a site serves, read and validated once, at start-up."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.table import Table
from coxveil_site.files import read_table
from coxveil_site.policy import Policy


@dataclass(frozen=True)
class Extract:
    """`version` lets a job pin its rows across a restart. It comes from patient data, so it never leaves the site."""

    table: Table
    version: bytes = b""

    @classmethod
    def read(cls, policy: Policy, dictionary: Dictionary) -> "Extract":
        table = read_table(Path(policy.data), dictionary, policy.layout)
        state = hashlib.sha256()
        for name in sorted(table.columns):
            state.update(table.columns[name].tobytes())
        if table.patient is not None:
            state.update(table.patient.tobytes())
        return cls(table, state.digest())
