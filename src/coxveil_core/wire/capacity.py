"""How large a round may be. It follows from the roster alone, so an analyst can work it out without OpenFHE."""

import math

from coxveil_core import limits
from coxveil_core.crypto.scheme import SchemeName
from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Roster

POLYNOMIAL_BYTES: dict[SchemeName, int] = {"bfv": 196_608, "ckks": 393_216}
CIPHERTEXT_VALUES = 8191
ASK_FOR_LESS = "Use fewer terms, groups or strata, or a coarser `resolution` in the study file."
_HEADER_BYTES = 2 * limits.OPTIONS_BYTES


def ciphertext_room(roster: Roster, scheme: SchemeName) -> int:
    """A contribution has two polynomials for each ciphertext, and a partial decryption one for each sub-key held."""
    held = math.comb(len(roster.holders) - 1, roster.threshold - 1)

    def room(polynomials: int, senders: int) -> int:
        # A whole message is added up at once. Pieces wait in memory, and every sender's may do so together.
        size = max(limits.MESSAGE_BYTES, min(limits.WHOLE_MESSAGE_BYTES, limits.PIECES_BYTES // senders))
        return (size - _HEADER_BYTES) // (polynomials * POLYNOMIAL_BYTES[scheme])

    return min(room(2, len(roster.sites)), room(held, len(roster.holders)))


def capacity(roster: Roster, width: int, scheme: SchemeName = "bfv") -> int:
    """The values that one round can carry on this many primes."""
    return min(limits.SLOTS, ciphertext_room(roster, scheme) // width * CIPHERTEXT_VALUES)


def require_room(ciphertexts: int, roster: Roster, scheme: SchemeName) -> None:
    if ciphertexts > (room := ciphertext_room(roster, scheme)):
        raise RefusalError(
            "limit", f"The round needs {ciphertexts} ciphertexts, and this study's parties hold {room}. {ASK_FOR_LESS}"
        )
