"""The selector's part in the exponential mechanism: it sees the summed scores, and publishes one winner."""

import numpy as np

from coxveil_core import limits
from coxveil_core.analyses.query import FLAGS
from coxveil_core.errors import RefusalError
from coxveil_core.privacy.mechanisms import Selection
from coxveil_core.privacy.noise import SecureNoise
from coxveil_core.privacy.release import choose_from_sums
from coxveil_core.wire.messages import Partial, Winner
from coxveil_core.wire.partials import Fusion, require_sound
from coxveil_core.wire.party import Party
from coxveil_keyholder.store import KeyStore


class Selector:
    def __init__(self, party: Party, store: KeyStore) -> None:
        self._party, self._store = party, store
        self._fusions: dict[bytes, Fusion] = {}

    def take(self, holder: str, partial: Partial) -> bytes | None:
        """The signed winner, the first time that t holders have vouched for the same sum on the same terms."""
        terms, party = partial.terms, self._party
        if not isinstance(terms.mechanism, Selection) or terms.recipient != party.name or terms.slots <= FLAGS:
            raise RefusalError("recipient", f"{party.name} is not the selector of this round.")
        require_sound(terms, party.roster)
        if self._store.draw(terms.job_id, terms.round) is not None:
            return None
        fusion = self._fusions.setdefault(terms.digest, Fusion(party.identity, party.roster, terms))
        if len(self._fusions) > limits.PENDING_ROUNDS:
            del self._fusions[next(iter(self._fusions))]
        fusion.add(holder, partial)
        if not fusion.complete:
            return None
        del self._fusions[terms.digest]
        index = choose_from_sums(fusion.open()[:-FLAGS].astype(np.int64), terms.mechanism, SecureNoise())
        winner = party.sign(Winner(terms, index))
        # A second draw would be a second release that nobody paid for.
        self._store.save_draw(terms.job_id, terms.round, winner)
        return winner
