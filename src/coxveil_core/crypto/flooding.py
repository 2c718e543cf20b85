"""How many CKKS decryptions the flooding of one key is sized for.

A partial decryption hides its sub-key behind noise, which averages away over many of them. OpenFHE sizes that noise
as √(12q) · 2^(s/2) times a ciphertext's own, for q queries at s = 30 bits of statistical security. In this mode it
takes q as 1 and refuses any other. Overstating a ciphertext's noise by √q has the same effect.

BFV needs no count, because its flooding is over 2^70 times wider still.
"""

from coxveil_core.study.study import Roster

CKKS_QUERY_BITS = 10
"""To be added to the estimate of the noise, in bits."""
CKKS_QUERIES: int = 4**CKKS_QUERY_BITS


def decryptions_for_each_holder(roster: Roster) -> int:
    """Every keeper of a sub-key answers with it, so they share its queries."""
    return CKKS_QUERIES // (len(roster.holders) - roster.threshold + 1)
