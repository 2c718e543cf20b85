"""Whom a data set's ε protects: the rows that share a value in one column of the site's own file, or single rows.

It follows from study files, the policy and the ledger, and never from the rows.
"""

import json
from collections.abc import Iterable

from coxveil_core.study.dictionary import Identifier
from coxveil_core.study.study import Study
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Policy

ROW = ""
"""The unit of a study that has no id column."""


class PrivacyUnit:
    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self._ledger, self._policy = ledger, policy

    def of(self, study: Study) -> str:
        """The title, in the site's file, of the study's id column."""
        for name, column in study.columns.items():
            if isinstance(column, Identifier):
                source = self._policy.layout.columns.get(name, name)
                return source if isinstance(source, str) else source.column or name
        return ROW

    def spent(self) -> set[str]:
        """The units under which the ledger has released something."""
        return {unit for unit, _ in (*self._ledger.units(), *self._unrecorded())}

    def objection(self, study: Study) -> str:
        """Why the site cannot serve this study, or nothing."""
        unit, (ids, agreed) = self.of(study), self._id_columns()
        if not agreed:
            return (
                f"Its studies take different columns for the patient's id: {_listed(ids)}. "
                "Its operator must name the right one in the policy, as `patient_id: COLUMN`."
            )
        allowed = ids | {ROW} if self._policy.one_row_per_patient or not ids else ids
        if unit not in allowed:
            return f"Its data set protects {_whom(ids)}, and this study would protect {_whom({unit})}. " + (
                "Give the study that id column. If no patient has two rows, its operator can instead add "
                "`one_row_per_patient: true` to the policy."
                if unit == ROW
                else f"If that is a patient too, its operator can put {_line(ids | {unit})} in the policy."
            )
        if (others := self.spent() - allowed) and not self._ledger.head()[0].totals.unprotected:
            line = "`one_row_per_patient: true`" if others == {ROW} else _line(ids | others - {ROW})
            return (
                f"Its data set protects {_whom(ids)}, and earlier releases protected {_whom(others)}. If those are the "
                f"same patients, its operator must put {line} in the policy. If not, the ε spent does not hold for a "
                "patient, and `coxveil ledger void` records that."
            )
        return ""

    def record(self) -> None:
        with self._ledger.db.transaction():
            for unit, study in self._unrecorded():
                self._ledger.note_unit(unit, study)
            ids, agreed = self._id_columns()
            if agreed and ids != self._ledger.id_columns():
                self._ledger.set_id_columns(ids)

    def _id_columns(self) -> tuple[set[str], bool]:
        """Those that identify a patient, and whether that is settled. Only the operator can equate two."""
        if (declared := self._policy.patient_id) is not None:
            return {declared} if isinstance(declared, str) else set(declared), True
        if recorded := self._ledger.id_columns():
            return recorded, True
        ids = (self.spent() - {ROW}) or ({self.of(study) for study in self._ledger.served.values()} - {ROW})
        return ids, len(ids) <= 1

    def _unrecorded(self) -> list[tuple[str, str]]:
        """The first release of Coxveil recorded no unit, so what a study spent then is taken to be in the study's."""
        recorded = {study for _, study in self._ledger.units()}
        return [
            (self.of(study), id_)
            for study in self._ledger.approved()
            if (id_ := study.roster.id) not in recorded
            and (self._ledger.releases(id_) or id_ in self._ledger.recovered_studies())
        ]


def _listed(titles: Iterable[str]) -> str:
    # JSON's quoting is also YAML's.
    return ", ".join(json.dumps(title, ensure_ascii=False) for title in sorted(titles))


def _line(titles: set[str]) -> str:
    return f"`patient_id: [{_listed(titles)}]`"


def _whom(units: set[str]) -> str:
    rows = ["single rows"] if ROW in units or not units else []
    return " and ".join([*(f"the rows that share a value of {_listed([one])}" for one in sorted(units - {ROW})), *rows])
