"""Sealing partial decryptions, and collecting them at whoever may open a sum: the aggregator or the selector."""

import math
from collections import defaultdict

import msgspec

from coxveil_core import limits
from coxveil_core.arrays import Floats, Ints, pack, unpack
from coxveil_core.crypto import sharing
from coxveil_core.crypto.identity import Identity, digest, seal
from coxveil_core.errors import RefusalError
from coxveil_core.privacy.mechanisms import Selection
from coxveil_core.study.study import Roster
from coxveil_core.wire.messages import Partial, Terms


def require_sound(terms: Terms, roster: Roster) -> None:
    """Scores go to the selector and nothing else does, and every message of the round must fit the broker."""
    selection = isinstance(terms.mechanism, Selection)
    if terms.recipient != (roster.selector if selection else roster.aggregator):
        raise RefusalError("recipient", f"This round's sum may not be opened to {terms.recipient!r}.")
    held = math.comb(len(roster.holders) - 1, roster.threshold - 1)
    room = (limits.MESSAGE_BYTES - 2 * limits.OPTIONS_BYTES) // (max(2, held) * terms.shape.ring.polynomial_bytes)
    if terms.shape.ciphertexts > room:
        raise RefusalError(
            "limit",
            f"The round needs {terms.shape.ciphertexts} ciphertexts, and a message holds {room}. "
            "Use fewer terms, or a coarser time grid.",
        )


def seal_partial(holder: str, roster: Roster, terms: Terms, total: bytes, partials: dict[int, bytes]) -> Partial:
    return Partial(terms, total, seal(roster.cards[terms.recipient], pack(partials), _context(holder, terms)))


class Fusion:
    """The partial decryptions of one round."""

    def __init__(self, identity: Identity, roster: Roster, terms: Terms) -> None:
        self._identity, self._roster, self.terms = identity, roster, terms
        self._by_total: dict[bytes, dict[str, dict[int, bytes]]] = defaultdict(dict)
        self._heard: set[str] = set()

    def add(self, holder: str, partial: Partial) -> None:
        if partial.terms != self.terms:
            raise RefusalError("mismatch", f"{holder} decrypted a sum for another request than this round's.")
        if holder in self._heard or self.complete:
            return
        try:
            partials = unpack(self._identity.unseal(partial.sealed, _context(holder, self.terms)), dict[int, bytes])
        except msgspec.DecodeError as error:
            raise RefusalError("malformed", f"The partial decryption of {holder} is malformed.") from error
        if set(partials) != {index for index, names in enumerate(sharing.keepers(self._roster)) if holder in names}:
            raise RefusalError("malformed", f"{holder} did not decrypt under exactly its own sub-keys.")
        for polynomials in partials.values():
            self.terms.shape.ring.read(polynomials, self.terms.shape.ciphertexts)
        self._by_total[partial.total][holder] = partials
        self._heard.add(holder)

    @property
    def agreeing(self) -> dict[str, dict[int, bytes]]:
        """The most holders who added up the same sum."""
        return max(self._by_total.values(), key=len, default={})

    @property
    def complete(self) -> bool:
        return len(self.agreeing) >= self._roster.threshold

    def open(self) -> Floats | Ints:
        """Any t holders have every sub-key between them."""
        one_each = {index: partial for partials in self.agreeing.values() for index, partial in partials.items()}
        return self.terms.shape.fuse(one_each.values(), len(self._roster.sites))


def _context(holder: str, terms: Terms) -> bytes:
    return digest("partial", holder.encode(), terms.digest)
