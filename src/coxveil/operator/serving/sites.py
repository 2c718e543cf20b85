"""Building a site's services, which share a ledger, a policy and the rows."""

from coxveil.operator.audit.protection import note_studies
from coxveil.operator.serving.reload_requests import ReloadRequests
from coxveil.operator.serving.roles import Builder
from coxveil.party.home import Home
from coxveil_core.study.study import Study
from coxveil_core.wire.party import Party
from coxveil_core.wire.transport import Send
from coxveil_site.ledger import Ledger
from coxveil_site.policy import load_policy
from coxveil_site.reloading import ReloadingSite, Supply


class Sites(Builder):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        policy = load_policy(home.policy_path)
        self._ledger = Ledger.open(home.ledger_path, home.identity, policy.dataset)
        self._supply = Supply(home.policy_path, policy, self._ledger)
        self._requests = ReloadRequests(home)
        self._requests.clear()
        note_studies(self._ledger, home)

    def prepare(self, study: Study) -> None:
        self._supply.prepare(study)

    def outdated(self, service: Party) -> bool:
        return isinstance(service, ReloadingSite) and service.outdated

    def retire(self, study: Study) -> None:
        self._ledger.unconfirmed.pop(study.roster.id, None)
        self._ledger.former[study.fingerprint] = self._ledger.served.pop(study.fingerprint, study)

    def poll(self, studies: list[Study]) -> bool:
        self._supply.follow_policy()
        self._supply.keep_only(studies)
        return self._requests.answer(lambda: self._supply.reload(studies))

    def close(self) -> None:
        self._ledger.close()

    def _service(self, study: Study, send: Send, previous: Party | None) -> Party:
        assert previous is None or isinstance(previous, ReloadingSite)
        return ReloadingSite(self._supply, study, send, previous)
