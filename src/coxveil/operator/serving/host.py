"""Keeps one home's services in step with what the party has approved, for as long as the process runs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from coxveil.operator.enrolment.approval import destroy_keys
from coxveil.operator.serving.roles import builder
from coxveil.operator.serving.served import Served
from coxveil.party.documents import Membership
from coxveil.party.home import Home
from coxveil_core.errors import CoxveilError, DataError

_log = logging.getLogger(__name__)
HIDDEN_FAULT = "The site's data was refused. Run `coxveil check` or `coxveil doctor` at the site to see why."


class Host:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._served: dict[str, Served] = {}
        self._ended: set[str] = set()
        self._stamps = self._stamp()
        # With no study at all, `membership` raises the error that says how to join one.
        self._memberships = home.memberships() or [home.membership()]
        self._builder = builder(home)

    @property
    def served(self) -> list[Served]:
        return list(self._served.values())

    def open(self) -> None:
        """At start-up, where a fault in a study in force ends the process. The links are not started yet."""
        for membership in self._memberships:
            if membership.active:
                self._served[membership.study.roster.id] = served = Served(self._builder, membership)
                with self._surviving():
                    self._follow(served, membership)
            else:
                self._end(membership)

    def poll(self) -> None:
        with self._surviving():
            # In this order, a switch between the two readings cannot hide the new revision from both.
            studies = [each.study for served in self.served for each in (*served.upcoming, served.membership)]
            studies += [served.study for served in self.served]
            reloaded = self._builder.poll(studies)
            if (stamps := self._stamp()) != self._stamps or reloaded:
                self._stamps = stamps
                for membership in self._home.memberships():
                    with self._surviving():
                        self._reconcile(membership)

    def close(self) -> None:
        self._builder.close()

    def _reconcile(self, membership: Membership) -> None:
        study_id = membership.study.roster.id
        if not membership.active:
            self._end(membership)
        elif study_id in self._served:
            self._follow(self._served[study_id], membership)
        else:
            served = Served(self._builder, membership)
            served.start()
            self._served[study_id] = served
            self._ended.discard(study_id)
            self._follow(served, membership)

    def _follow(self, served: Served, membership: Membership) -> None:
        """A revision that was approved from a file while the service ran waits for the others too."""
        served.renew(membership)
        # One that a later file has replaced may still be the one that the aggregator moves to.
        approved = {each.study.roster.revision: each for each in served.upcoming}
        approved |= {each.study.roster.revision: each for each in (membership, *self._home.upcoming(membership))}
        ready = []
        for revision, each in sorted(approved.items()):
            if revision > served.study.roster.revision:
                with self._surviving():
                    self._builder.prepare(each.study)
                    ready.append(each)
        served.expect(ready)

    def _end(self, membership: Membership) -> None:
        study = membership.study
        if study.roster.id in self._ended:
            return
        if (served := self._served.pop(study.roster.id, None)) is not None:
            while not served.link.stop(1):
                pass  # a store cannot be closed under a computation
            served.link.close()
            served.service.close()
            self._builder.retire(served.study)
        labels = {"party": self._home.identity.name, "study": study.name, "study_id": study.roster.id}
        erased = destroy_keys(self._home, study)
        self._ended.add(study.roster.id)
        _log.info("Not serving this study.", extra=labels | {"status": membership.status, "keys_erased": erased})

    def _stamp(self) -> set[tuple[object, ...]]:
        """Changes whenever an approval or a notice does, which spares parsing them five times a second."""
        home, stamps = self._home, set[tuple[object, ...]]()
        for path in (*home.path.glob("study-*.yaml"), *home.state.glob(f"{home.identity.name}.*.amendments/[nr]*")):
            with suppress(OSError):
                status = path.stat()
                stamps.add((path, status.st_ino, status.st_size, status.st_mtime_ns))
        return stamps

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        """What is being served goes on, whatever is wrong with a change."""
        labels = {"party": self._home.identity.name}
        try:
            yield
        except CoxveilError as error:
            cause = f"{HIDDEN_FAULT} Then run `coxveil party reload`." if isinstance(error, DataError) else error
            _log.error("A change could not be taken up. %s", cause, extra=labels)
        except Exception:
            _log.exception("A change could not be taken up.", extra=labels)
