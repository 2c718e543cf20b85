"""Polynomials as bare coefficients, which is the only form in which keys and ciphertexts travel or are stored.

OpenFHE's own format has headers that it trusts: a flipped bit there can kill the process. So a header never
crosses a trust boundary. Each party pours checked coefficients into a `Mould` that it made itself.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coxveil_core.errors import RefusalError

Words = NDArray[np.uint64]


def uniform(seeds: Sequence[bytes], modulus: int, count: int) -> Words:
    """Expand each seed into a row of integers below `modulus`, by SHAKE-256 and rejection, so without bias."""
    prefix, drawn = modulus.to_bytes(8, "big"), count + count // 8 + 8
    while True:
        streams = b"".join([hashlib.shake_256(prefix + seed).digest(8 * drawn) for seed in seeds])
        words = np.frombuffer(streams, "<u8").reshape(-1, drawn) & np.uint64(2 ** modulus.bit_length() - 1)
        below = words < modulus
        kept: Words = words[below & (below.cumsum(axis=1, dtype=np.int32) <= count)]
        if len(kept) == len(seeds) * count:
            return kept.reshape(len(seeds), count)
        drawn *= 2


@dataclass(frozen=True)
class Ring:
    """A polynomial is `degree` little-endian 64-bit words for each of the `moduli`."""

    degree: int
    moduli: tuple[int, ...]

    @property
    def polynomial_bytes(self) -> int:
        return 8 * self.degree * len(self.moduli)

    def read(self, data: bytes, polynomials: int) -> Words:
        """Every array that passes is a valid list of ring elements."""
        if len(data) != polynomials * self.polynomial_bytes:
            raise RefusalError("ciphertext", "A ciphertext or key has the wrong length.")
        words = np.frombuffer(data, "<u8").reshape(polynomials, len(self.moduli), self.degree)
        if (words.max(axis=2, initial=0) >= np.array(self.moduli, np.uint64)).any():
            raise RefusalError("ciphertext", "A ciphertext or key has a coefficient outside its modulus.")
        return words

    def add(self, left: Words, right: Words) -> Words:
        """The same bytes as OpenFHE's `EvalAdd`, without deserializing either side."""
        total: Words = left + right
        # Unsigned subtraction wraps to a huge number unless the modulus fits, so the minimum is the reduced sum.
        np.minimum(total, total - np.array(self.moduli, np.uint64)[:, None], out=total)
        return total

    def sum(self, terms: Iterable[Words]) -> Words:
        total, *rest = terms
        for term in rest:
            total = self.add(total, term)
        return total

    def expand(self, seed: bytes) -> Words:
        return np.stack([uniform([seed], modulus, self.degree) for modulus in self.moduli], axis=1)


class Mould:
    """The headers of an OpenFHE object that this process serialized, between which coefficients are poured."""

    def __init__(self, sample: bytes, degree: int, polynomials: int) -> None:
        runs = _runs(sample, degree)
        self._moduli = tuple(runs.values())
        self.ring = Ring(degree, self._moduli[: len(runs) // polynomials])
        starts, ends = [0, *(offset + 8 * degree for offset in runs)], [*runs, len(sample)]
        self._headers = [sample[start:end] for start, end in zip(starts, ends, strict=True)]
        if self._moduli != self.ring.moduli * polynomials or sum(map(len, self._headers)) > 4096:
            raise RuntimeError("This build of OpenFHE serializes in a layout that Coxveil does not know.")

    def pour(self, words: Words) -> bytes:
        runs = words.reshape(len(self._moduli), self.ring.degree)
        pieces = [piece for run, header in zip(runs, self._headers[1:], strict=True) for piece in (run.data, header)]
        return b"".join([self._headers[0], *pieces])

    def coefficients(self, serialized: bytes) -> bytes:
        """Of an object of the same shape that this process made. Its headers may differ in length."""
        runs, view = _runs(serialized, self.ring.degree), memoryview(serialized)
        assert tuple(runs.values()) == self._moduli, "the object does not have this mould's shape"
        return b"".join(view[offset : offset + 8 * self.ring.degree] for offset in runs)


def _runs(serialized: bytes, degree: int) -> dict[int, int]:
    """The modulus of each run of coefficients, by offset. A run follows its length and precedes its modulus."""
    marker, size = degree.to_bytes(8, "little"), 8 * degree
    runs, position = {}, 0
    while (found := serialized.find(marker, position)) >= 0 and found + size + 16 <= len(serialized):
        start, position = found + 8, found + 1
        modulus = int.from_bytes(serialized[start + size : start + size + 8], "little")
        plausible = modulus % (2 * degree) == 1 and modulus < 2**60
        if plausible and np.frombuffer(serialized, "<u8", degree, start).max() < modulus:
            runs[start], position = modulus, start + size
    return runs
