"""The rows that a site serves, read and validated at start-up and on its operator's command."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.table import Table
from coxveil_site.policy import Policy
from coxveil_site.sources import Layout, read_table
from coxveil_site.sources.database import Database


@dataclass(frozen=True)
class Extract:
    """`version` lets a job pin its rows across a restart. It comes from patient data, so it never leaves the site."""

    table: Table
    version: bytes = b""
    layout: Layout | None = None
    """That by which it was read, and so which column is the patient."""

    @classmethod
    def read(cls, policy: Policy, dictionary: Dictionary) -> "Extract":
        layout = policy.with_declared_layout().layout
        if isinstance(policy.data, Database):
            table = _in_fixed_order(read_table(policy.data, dictionary, policy.layout))
        else:
            table = read_table(Path(policy.data), dictionary, policy.layout)
        state = hashlib.sha256()
        for name in sorted(table.columns):
            state.update(table.columns[name].tobytes())
        if table.patient is not None:
            state.update(table.patient.tobytes())
        return cls(table, state.digest(), layout)


def _in_fixed_order(table: Table) -> Table:
    """A database may return the same patients in another order, which must not count as a change of the data.

    They are sorted by a checksum of their values. Each patient's own rows stay in the query's order.
    """
    checksums = np.zeros(table.rows, dtype=np.uint64)
    for name in sorted(table.columns):
        checksums = (checksums ^ table.columns[name].view(np.uint64)).byteswap() * np.uint64(0x9E3779B97F4A7C15)
    if table.patient is None:
        return table.take(np.argsort(checksums))
    totals = np.zeros(table.patients, dtype=np.uint64)
    np.add.at(totals, table.patient, checksums)
    patient = np.argsort(np.argsort(totals))[table.patient]
    return Table(table.columns, table.rows, patient).take(np.argsort(patient, kind="stable"))
