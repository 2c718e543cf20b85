"""Building each role's services from a home. A role's package is imported only where that role runs."""

from coxveil.operator.serving.state import StateWatch
from coxveil.party.home import Home
from coxveil_core.study.study import Study
from coxveil_core.wire.party import Party
from coxveil_core.wire.transport import Send


class Builder:
    """Makes one home's services. What only a site needs does nothing here."""

    def __init__(self, home: Home) -> None:
        self.home = home

    def build(self, study: Study, send: Send, previous: Party | None = None) -> Party:
        """`previous` is the service that this one replaces, which is still open."""
        service = self._service(study, send, previous)
        store = self.home.ledger_path if self.home.identity.role == "site" else self.home.store_path(study)
        # A watch remembers which file was opened, so the successor takes it over.
        service.watches.insert(0, StateWatch(store) if previous is None else previous.watches[0])
        if previous is not None:
            service.refusals = previous.refusals
        return service

    def prepare(self, study: Study) -> None:
        """Do whatever is slow or may fail before `build`, away from the thread that serves."""

    def outdated(self, service: Party) -> bool:
        return False

    def retire(self, study: Study) -> None:
        """The study has closed, or the party has left it."""

    def poll(self, studies: list[Study]) -> bool:
        """Attend to the operator's commands, for the studies that were prepared. True if `prepare` may now succeed."""
        return False

    def close(self) -> None:
        pass

    def _service(self, study: Study, send: Send, previous: Party | None) -> Party:
        raise NotImplementedError


class _KeyHolders(Builder):
    def _service(self, study: Study, send: Send, previous: Party | None) -> Party:
        from coxveil_keyholder.service import KeyHolder
        from coxveil_keyholder.store import KeyStore

        return KeyHolder(self.home.identity, study, KeyStore(self.home.store_path(study)), send)


class _Aggregators(Builder):
    def _service(self, study: Study, send: Send, previous: Party | None) -> Party:
        from coxveil_aggregator.service import Aggregator
        from coxveil_aggregator.store import JobStore

        return Aggregator(self.home.identity, study, JobStore(self.home.store_path(study)), send)


def builder(home: Home) -> Builder:
    if home.identity.role == "site":
        from coxveil.operator.serving.sites import Sites

        return Sites(home)
    home.make_state()
    return _KeyHolders(home) if home.identity.role == "keyholder" else _Aggregators(home)
