"""The ledger as a list of events for people. The rounds of one job make one event, since a job may have hundreds."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from coxveil.operator.console import events
from coxveil.operator.console.events import Row
from coxveil_core.errors import RefusalError
from coxveil_core.wire.records import Entry, Release, Screening, read_record


@dataclass
class Usage:
    unprotected: int = 0
    jobs: set[str] = field(default_factory=set)


class History:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.spending: list[tuple[float, float]] = []
        """Each entry's time, and the ρ spent by then."""
        self.by_study: dict[str, Usage] = defaultdict(Usage)
        self.by_analyst: dict[str, Usage] = defaultdict(Usage)
        self._answers: dict[str, int] = {}
        """By job, the place of its releases among the rows."""
        self._narrator = events.Narrator()

    def read(self, lines: Iterable[str]) -> None:
        for line in lines:
            try:
                self._add(read_record(line, Entry, None)[0])
            except (RefusalError, msgspec.DecodeError):
                continue  # the replay reports it

    def search(self, text: str, study_names: dict[str, str]) -> list[Row]:
        """The rows that hold every word, newest first."""
        found = self.rows[::-1]
        for word in text.casefold().split()[:20]:
            studies = {study for study, name in study_names.items() if word in name.casefold()}
            found = [row for row in found if row.study in studies or word in row.searched]
        return found

    def between(self, first_day: str, last_day: str) -> list[Row]:
        """Days are in ISO form, or empty for no bound."""
        return [row for row in self.rows if first_day <= row.when[:10] <= (last_day or "9999")]

    def _add(self, entry: Entry) -> None:
        event, row = entry.event, self._narrator.row(entry)
        self.spending.append((entry.time, entry.totals.rho))
        if isinstance(event, Release | Screening):
            for usage in (self.by_study[event.study], self.by_analyst[event.analyst]):
                if isinstance(event, Release):
                    usage.jobs.add(event.job)
                usage.unprotected += event.charge.unprotected if isinstance(event, Release) else 1
        place = self._answers.setdefault(event.job, len(self.rows)) if isinstance(event, Release) else len(self.rows)
        if place == len(self.rows):
            self.rows.append(row)
        else:
            self.rows[place] = self.rows[place].followed_by(row)
