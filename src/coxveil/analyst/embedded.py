"""A whole federation in one process: the same services, signed bytes and encryption, with no broker."""

import secrets
from collections.abc import Mapping

from msgspec import UNSET, structs

from coxveil.analyst.client import Analyst
from coxveil_aggregator.service import Aggregator
from coxveil_aggregator.store import JobStore
from coxveil_core.crypto.identity import Identity
from coxveil_core.crypto.scheme import ring_of
from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp
from coxveil_core.study.study import Role, Roster, Study
from coxveil_core.study.table import Table
from coxveil_core.wire.memory import MemoryNetwork
from coxveil_core.wire.party import Party
from coxveil_keyholder.service import KeyHolder
from coxveil_keyholder.store import KeyStore
from coxveil_site.extract import Extract
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Allowance, Policy, Unprotected
from coxveil_site.service import Site

_ANYTHING = Unprotected(
    min_cohort=0, min_cell=0, min_sites=0, max_queries=2**62, pooled=True, own_values=True, replicates=True
)


class EmbeddedFederation:
    """Its user already holds every row, so its sites allow any analysis and start with a fresh ledger."""

    def __init__(
        self, study: Study, tables: Mapping[str, Table], honest_sites: int | None = None, *, verifier: bool = False
    ) -> None:
        if honest_sites is not None and not 1 <= honest_sites <= len(tables):
            raise InputError(f"The number of honest sites must lie between 1 and {len(tables)}, not {honest_sites}.")
        ring_of("bfv")  # a failure to load OpenFHE surfaces here, and not on some party's thread
        sites = [Identity(name, "site") for name in tables]
        holders = [_spare("keyholder", f"keyholder-{number}", tables) for number in (1, 2, 3)]
        aggregator, analyst = _spare("aggregator", "aggregator", tables), _spare("analyst", "analyst", tables)
        cards = tuple(party.card for party in (*sites, *holders, aggregator, analyst))
        try:
            verifies = holders[-1].name if verifier else UNSET
            roster = Roster(secrets.token_hex(16), cards, selector=holders[0].name, verifier=verifies)
        except ValueError as error:
            raise InputError(f"These sites do not make a federation: {error}.") from error
        self.study = study = structs.replace(study, federation=roster)
        policy = Policy(
            dataset=study.name,
            data="",
            analysts="all",
            budget=Allowance(zcdp.MAX_EPSILON),
            honest_sites=honest_sites,
            min_roster=1,
            selectors=(holders[0].name,),
            unprotected=_ANYTHING,
        )
        self._network = MemoryNetwork(roster)
        send = self._network.send
        self._ledgers = {site.name: Ledger.create(None, site, policy.dataset) for site in sites}
        self._parties: list[Party] = [
            *(KeyHolder(holder, study, KeyStore(None), send, schemes=("bfv",)) for holder in holders),
            *(Site(site, study, policy, self._ledgers[site.name], Extract(tables[site.name]), send) for site in sites),
            Aggregator(aggregator, study, JobStore(None), send),
        ]
        for party in self._parties:
            self._network.serve(party.name, party)
        self.analyst = Analyst(analyst, study, self._network.mailbox(analyst.name), embedded=True)

    def close(self) -> None:
        self._network.close()
        for party in self._parties:
            party.close()
        for ledger in self._ledgers.values():
            ledger.close()


def _spare(role: Role, name: str, taken: Mapping[str, Table]) -> Identity:
    while name in taken:
        name += "-0"
    return Identity(name, role)
