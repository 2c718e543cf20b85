"""Sealing partial decryptions, and opening a sum from them at the aggregator, the verifier or the selector."""

import time
from collections import defaultdict

import msgspec

from coxveil_core.arrays import Floats, Ints, pack, unpack
from coxveil_core.crypto import sharing
from coxveil_core.crypto.checking import Finding, Quorum, answers_wanted, examine
from coxveil_core.crypto.identity import Identity, digest, seal
from coxveil_core.engine.outcome import Checks
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.study.study import Card, Roster
from coxveil_core.wire.capacity import require_room
from coxveil_core.wire.messages import Partial, Terms

GRACE_SECONDS = 1.5
_GRACE_PER_CIPHERTEXT = 0.05


def require_sound(terms: Terms, roster: Roster) -> None:
    """Scores go to the selector and nothing else does, and the round must fit in the parties' memory."""
    selection = isinstance(terms.mechanism, Selection)
    if terms.recipient != (roster.selector if selection else roster.aggregator):
        raise RefusalError("recipient", f"This round's sum may not be opened to {terms.recipient!r}.")
    require_room(terms.shape.ciphertexts, roster, terms.shape.scheme)


def openers(terms: Terms, roster: Roster) -> list[str]:
    """Who gets a round's partial decryptions. A verifier never sees a selection's scores, which have no noise."""
    verifies = roster.verifier if not isinstance(terms.mechanism, Selection) else None
    return [terms.recipient, verifies] if verifies else [terms.recipient]


def seal_partial(holder: str, opener: Card, terms: Terms, total: bytes, partials: dict[int, bytes]) -> Partial:
    return Partial(terms, total, seal(opener, pack(partials), _context(holder, terms)))


class Fusion:
    """The partial decryptions of one round. Once it has t, it waits briefly for those that can check them."""

    def __init__(self, identity: Identity, roster: Roster, terms: Terms, absent: set[str] | None = None) -> None:
        """`absent` are holders not worth waiting for. One that lets the wait run out is added to it."""
        self._identity, self._roster, self.terms = identity, roster, terms
        self._absent = set() if absent is None else absent
        self._by_total: dict[bytes, dict[str, dict[int, bytes]]] = defaultdict(dict)
        self._heard: set[str] = set()
        self._openings: dict[Quorum, Floats | Ints | None] = {}
        self._finding: Finding | None = None
        self.due: float | None = None
        """When that wait ends, on the monotonic clock."""

    def add(self, holder: str, partial: Partial) -> None:
        if partial.terms != self.terms:
            raise RefusalError("mismatch", f"{holder} decrypted a sum for another request than this round's.")
        if holder in self._heard or self._settled():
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
        self._finding = None
        if self.complete and self.due is None:
            self.due = time.monotonic() + GRACE_SECONDS + _GRACE_PER_CIPHERTEXT * self.terms.shape.ciphertexts
            self._examined()  # the first opening costs no time while the other answers are on their way

    @property
    def agreeing(self) -> dict[str, dict[int, bytes]]:
        """The most holders who added up the same sum."""
        return max(self._by_total.values(), key=len, default={})

    @property
    def complete(self) -> bool:
        return len(self.agreeing) >= self._roster.threshold

    def awaited(self) -> list[str]:
        """The holders still worth waiting for. With none, it is time to `open`."""
        if self.due is None:
            return [name for name in self._roster.holders if name not in self.agreeing]
        late = [name for name in self._roster.holders if name not in self._heard and name not in self._absent]
        if self._settled():
            return []
        if time.monotonic() < self.due:
            return late
        self._absent.update(late)
        return []

    def open(self) -> Floats | Ints:
        finding = self._examined()
        if finding.total is not None:
            return finding.total
        blame = "They do not show which is wrong."
        if finding.faulty:
            blame = f"If only one is wrong, it is that of {finding.faulty[0]}."
        names = ", ".join(sorted(self.agreeing))
        raise RefusalError(
            "fusion", f"The partial decryptions of {names} do not open to one sum in round {self.terms.round}. {blame}"
        )

    def checks(self) -> Checks:
        finding = self._examined()
        return Checks(int(finding.checked), finding.faulty)

    def _settled(self) -> bool:
        wanted = answers_wanted(len(self._roster.holders), self._roster.threshold)
        return len(self.agreeing) >= wanted and self._examined().total is not None

    def _examined(self) -> Finding:
        if self._finding is None:
            approximate = self.terms.shape.scheme == "ckks"
            self._finding = examine(self.agreeing, self._roster.threshold, self._opening, approximate=approximate)
        return self._finding

    def _opening(self, quorum: Quorum) -> Floats | Ints | None:
        """Any t holders have every sub-key between them."""
        if quorum not in self._openings:
            one_each = {index: partial for name in quorum for index, partial in self.agreeing[name].items()}
            try:
                self._openings[quorum] = self.terms.shape.fuse(one_each.values(), len(self._roster.sites))
            except RefusalError:
                self._openings[quorum] = None
        return self._openings[quorum]


def _context(holder: str, terms: Terms) -> bytes:
    return digest("partial", holder.encode(), terms.digest)
