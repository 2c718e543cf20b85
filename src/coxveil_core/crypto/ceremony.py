"""One key holder's steps in the key ceremony: commit, reveal, finish. Nobody ever holds the whole secret."""

from collections.abc import Mapping

from msgspec import Struct

from coxveil_core.arrays import pack
from coxveil_core.crypto import sharing
from coxveil_core.crypto.identity import Identity, digest, seal
from coxveil_core.crypto.scheme import SchemeName, new_sub_key, opens, ring_of
from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Roster


class Deal(Struct, frozen=True):
    """The sub-keys that one holder drew, by index."""

    secrets: dict[int, bytes]
    shares: dict[int, bytes]


class Opening(Struct, frozen=True):
    """`commitments` digests every commitment that the dealer had seen when it revealed its shares.

    Without that echo, a holder could show one commitment to a dealer, read its shares, and then show a third
    holder another commitment, to a share that cancels them.
    """

    commitments: bytes
    shares: dict[int, bytes]
    sealed: dict[str, dict[int, bytes]]


class Keys(Struct, frozen=True):
    joint: bytes
    sub_keys: dict[int, bytes]


class Ceremony:
    def __init__(self, identity: Identity, roster: Roster, scheme: SchemeName) -> None:
        self._identity, self._roster, self._scheme = identity, roster, scheme
        self.seed = sharing.key_seed(roster, scheme)

    def deal(self) -> Deal:
        drawn = {index: new_sub_key(self._scheme, self.seed) for index in self._dealt_by(self._identity.name)}
        return Deal(
            {index: pair[0] for index, pair in drawn.items()}, {index: pair[1] for index, pair in drawn.items()}
        )

    def commitment(self, dealer: str, shares: dict[int, bytes]) -> bytes:
        """A share is pseudorandom, so its digest hides it."""
        return digest("commitment", self.seed, dealer.encode(), pack(sorted(shares.items())))

    def reveal(self, deal: Deal, commitments: Mapping[str, bytes]) -> Opening:
        keepers, me = sharing.keepers(self._roster), self._identity.name
        sealed = {
            holder: {
                index: seal(self._roster.cards[holder], secret, self._context(me, index))
                for index, secret in deal.secrets.items()
                if holder in keepers[index]
            }
            for holder in self._roster.holders
            if holder != me
        }
        return Opening(self._echo(commitments), deal.shares, sealed)

    def finish(self, deal: Deal, commitments: Mapping[str, bytes], openings: Mapping[str, Opening]) -> Keys:
        ring, keepers, me = ring_of(self._scheme), sharing.keepers(self._roster), self._identity.name
        shares, sub_keys = dict(deal.shares), dict(deal.secrets)
        for dealer in set(self._roster.holders) - {me}:
            opening = openings[dealer]
            if opening.commitments != self._echo(commitments):
                raise _broken(f"{dealer} saw other commitments than {me} did")
            if sorted(opening.shares) != self._dealt_by(dealer):
                raise _broken(f"{dealer} revealed the wrong set of shares")
            if self.commitment(dealer, opening.shares) != commitments[dealer]:
                raise _broken(f"{dealer} revealed shares that it had not committed to")
            shares |= opening.shares
            for index in (index for index in opening.shares if me in keepers[index]):
                box = opening.sealed.get(me, {}).get(index, b"")
                sub_keys[index] = self._identity.unseal(box, self._context(dealer, index))
                if not opens(self._scheme, self.seed, sub_keys[index], shares[index]):
                    raise _broken(f"{dealer} sent a sub-key that does not match its share")
        return Keys(ring.sum(ring.read(share, 1) for share in shares.values()).tobytes(), sub_keys)

    def _dealt_by(self, holder: str) -> list[int]:
        return [index for index, dealer in enumerate(sharing.dealers(self._roster)) if dealer == holder]

    def _echo(self, commitments: Mapping[str, bytes]) -> bytes:
        return digest("commitments", *(commitments[holder] for holder in self._roster.holders))

    def _context(self, dealer: str, index: int) -> bytes:
        return digest("sub-key", self.seed, pack([dealer, index]))


def _broken(cause: str) -> RefusalError:
    return RefusalError("ceremony", f"The key ceremony failed: {cause}. Rotate the study's key to start a new one.")
