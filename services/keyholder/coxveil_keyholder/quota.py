"""Stops a key holder before its CKKS key has answered more than its flooding is sized for."""

from coxveil_core.arrays import pack, unpack
from coxveil_core.errors import RefusalError
from coxveil_keyholder.store import KeyStore

_BATCH = 256


class Quota:
    """The count is stored beside the key, a batch ahead of use. A restart thus forfeits some, and never repeats any."""

    def __init__(self, store: KeyStore, key_seed: bytes, limit: int) -> None:
        self._store, self._limit = store, limit
        self.label = key_seed + b"/decryptions"
        saved = store.key_state(self.label)
        self._used = self._stored = 0 if saved is None else unpack(saved, int)

    def take(self, ciphertexts: int) -> None:
        if self._used + ciphertexts > self._limit:
            raise RefusalError(
                "key",
                f"The study's CKKS key has made the {self._limit:,} decryptions that it is safe for. "
                "Replace it with `coxveil study rotate`.",
            )
        if self._used + ciphertexts > self._stored:
            ahead = self._used + ciphertexts + _BATCH
            self._store.save_key_state(self.label, pack(ahead))
            self._stored = ahead
        self._used += ciphertexts
