"""The selector's part in the exponential mechanism: it sees the summed scores, and publishes one winner.

A second draw would be a second release that nobody paid for, and the selector's own store may be lost or restored.
So a winner stays secret until every site has granted that draw, which a site does for one draw in a round.
"""

import secrets

import numpy as np

from coxveil_core import limits
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.kernel.noise import SecureNoise
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.release import choose_from_sums
from coxveil_core.wire.messages import Claim, Grant, Partial, Terms, Winner
from coxveil_core.wire.partials import Fusion, require_sound
from coxveil_core.wire.party import Party
from coxveil_core.wire.transport import SITES
from coxveil_keyholder.store import KeyStore


class Selector:
    def __init__(self, party: Party, store: KeyStore) -> None:
        self._party, self._store = party, store
        self._fusions: dict[bytes, Fusion] = {}
        self._grants: dict[str, set[str]] = {}

    def take(self, holder: str, partial: Partial) -> None:
        """Draw, the first time that enough holders have vouched for the same sum on the same terms."""
        terms, party = partial.terms, self._party
        if not isinstance(terms.mechanism, Selection) or terms.recipient != party.name or terms.slots <= FLAGS:
            raise RefusalError("recipient", f"{party.name} is not the selector of this round.")
        require_sound(terms, party.roster)
        if self._has_drawn(terms):
            return
        fusion = self._fusions.setdefault(terms.digest, Fusion(party.identity, party.roster, terms, party.absent))
        if len(self._fusions) > limits.PENDING_ROUNDS:
            del self._fusions[next(iter(self._fusions))]
        fusion.add(holder, partial)
        self.tick()

    def tick(self) -> None:
        for key, fusion in list(self._fusions.items()):
            if not fusion.awaited():
                del self._fusions[key]
                self._draw(fusion)

    def _draw(self, fusion: Fusion) -> None:
        terms, party = fusion.terms, self._party
        assert isinstance(terms.mechanism, Selection)
        if self._has_drawn(terms):
            return
        try:
            scores = fusion.open()[:-FLAGS].astype(np.int64)
        except RefusalError as refusal:
            party.refuse(terms.job_id, terms.round, refusal)
            return
        checks = None if self._is_of_first_release(terms) else fusion.checks()  # whose aggregator knows none
        winner = Winner(terms, choose_from_sums(scores, terms.mechanism, SecureNoise()), checks)
        self._store.save_claim(Claim(terms, secrets.token_hex(16)), party.sign(winner))
        self.claim(terms.job_id, terms.round)

    def _has_drawn(self, terms: Terms) -> bool:
        return bool(self._store.draw(terms.job_id, terms.round) or self._store.claim(terms.job_id, terms.round))

    def _is_of_first_release(self, terms: Terms) -> bool:
        roster = self._party.roster
        return all(self._store.is_from_first_release(roster.cards[site], terms.digest) for site in roster.sites)

    def claim(self, job: str, round_: int) -> None:
        """Ask the sites, or ask them again, if this round's draw is waiting for them."""
        if (claim := self._store.claim(job, round_)) is None:
            return
        if self._is_of_first_release(claim.terms):
            self._store.publish_draw(job, round_)  # such sites have paid, and know no grants
        else:
            self._party.send(SITES, claim)

    def hear(self, site: str, grant: Grant) -> bytes | None:
        """The signed winner, once the last site has granted its draw."""
        claim = self._store.claim(grant.job_id, grant.round)
        if claim is None or claim.draw != grant.draw:
            return None
        granted = self._grants.setdefault(claim.draw, set())
        granted.add(site)
        if len(self._grants) > limits.PENDING_ROUNDS:
            del self._grants[next(iter(self._grants))]
        if len(granted) < len(self._party.roster.sites):
            return None
        del self._grants[claim.draw]
        self._store.publish_draw(grant.job_id, grant.round)
        return self._store.draw(grant.job_id, grant.round)
