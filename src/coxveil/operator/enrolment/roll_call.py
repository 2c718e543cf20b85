"""The aggregator's part in an amendment: it counts approvals, lets open jobs finish, and picks the moment."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path

from coxveil.party.files import write_public
from coxveil_core.study.study import Study
from coxveil_core.wire import switching

_log = logging.getLogger(__name__)
_UNSTARTED_SECONDS = 15.0  # a job that an officer holds may wait for days, and has spent nothing
_RUNNING_SECONDS = 300.0  # half of a job's default deadline, which new jobs spend waiting


class RollCall:
    """Approvals are kept on disk, since an analyst is not there to repeat its own after a restart."""

    def __init__(self, folder: Path, current: Study, proposed: Study) -> None:
        self.proposed = proposed
        self._folder = folder / f"approvals-{proposed.roster.revision}"
        self.missing = {name for name in switching.needed(current, proposed) if not self._has_approved(name)}
        self._draining_since: float | None = None

    @property
    def draining(self) -> bool:
        return self._draining_since is not None

    def hear(self, data: bytes) -> bool:
        """Whether the message is a party's, under the proposed revision."""
        if (party := switching.approver(data, self.proposed)) is None:
            return False
        if party.name in self.missing:
            write_public(self._folder / party.name, data)
            self.missing.remove(party.name)
            roster = self.proposed.roster
            labels = {"study_id": roster.id, "revision": roster.revision, "waiting_for": sorted(self.missing)[:20]}
            _log.info("%s has approved the amendment.", party.name, extra=labels)
        return True

    def due(self, jobs: Mapping[str, int]) -> bool:
        """Ask only once the aggregator has approved too. `jobs` are counted by state."""
        if self.missing:
            return False
        if self._draining_since is None:
            self._draining_since = time.monotonic()
        patience = _RUNNING_SECONDS if jobs.get("running") else _UNSTARTED_SECONDS if jobs.get("waiting") else 0
        return time.monotonic() - self._draining_since >= patience

    def _has_approved(self, name: str) -> bool:
        path = self._folder / name
        return (
            path.exists() and switching.approver(path.read_bytes(), self.proposed) == self.proposed.roster.cards[name]
        )
