"""The only module that calls OpenFHE."""

import os
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np

from coxveil_core import limits
from coxveil_core.arrays import Floats
from coxveil_core.crypto.flooding import CKKS_QUERY_BITS
from coxveil_core.crypto.ring import Mould, Words
from coxveil_core.errors import CoxveilError
from coxveil_core.kernel.cores import CORES

# The log2 of a CKKS sum's noise, from which OpenFHE sizes its flooding. A thousand ciphertexts stay below it.
_CKKS_NOISE_BITS = 20

# OpenFHE keeps contexts and tables in globals that it does not guard, and building a context changes them. So that
# takes every turn, while other calls, which only read them and draw from their thread's own generator, take one.
_turns = threading.Semaphore(CORES)
_building = threading.Lock()
_contexts: "dict[int | None, Context]" = {}


@cache
def _library() -> tuple[Any, int]:
    """OpenFHE, and the process that loaded it."""
    # OpenMP reads this once, as it loads. Restoring it afterwards leaves BLAS its threads.
    before = os.environ.get("OMP_NUM_THREADS")
    os.environ["OMP_NUM_THREADS"] = "1"
    try:
        import openfhe
    except ImportError as error:
        raise CoxveilError(
            f"OpenFHE does not load on Python {platform.python_version()}, {platform.platform()} ({error}). "
            "Services, the demo and encrypted `--local` jobs need it. Remote jobs, rehearsals, reports and audits do "
            "not. Run this command in the Docker image (`docker build -f docker/Dockerfile --target cli .` in a "
            "clone), or use `make install`, which picks a Python that fits. OpenFHE's wheels need x86-64 Linux, "
            "libgomp, and either Python 3.10 with glibc 2.34 or Python 3.12 with glibc 2.38."
        ) from error
    finally:
        if before is None:
            del os.environ["OMP_NUM_THREADS"]
        else:
            os.environ["OMP_NUM_THREADS"] = before
    # Whatever is deserialized belongs to a context that is already built, so its tables need no second computing.
    openfhe.DisablePrecomputeCRTTablesAfterDeserializaton()
    return openfhe, os.getpid()


@contextmanager
def _openfhe(turns: int = 1) -> Iterator[Any]:
    library, loaded_by = _library()
    if loaded_by != os.getpid():
        raise CoxveilError(
            "This process was forked after OpenFHE had started, so it would repeat its parent's keys and "
            "randomness. Use multiprocessing's 'spawn' start method."
        )
    with ExitStack() as taken:
        for _ in range(turns):
            taken.enter_context(_turns)
        yield library


class Context:
    """BFV modulo `prime`, or CKKS if that is None. `Words` have passed `Ring.read`."""

    def __init__(self, prime: int | None) -> None:
        self._prime = prime
        self._public_key = lru_cache(maxsize=4)(self._load_public)
        self._secret_key = lru_cache(maxsize=2 * limits.SUB_KEYS)(self._load_secret)
        with _openfhe(CORES) as fhe:
            self._context = fhe.GenCryptoContext(_bfv(fhe, prime) if prime else _ckks(fhe))
            for feature in (fhe.PKE, fhe.KEYSWITCH, fhe.LEVELEDSHE, fhe.ADVANCEDSHE, fhe.MULTIPARTY):
                self._context.Enable(feature)
            # This first encoding must run on the thread that built the context, or a later one deadlocks.
            plaintext = self._encode(np.zeros(1))
        with _openfhe(1 if prime and any(_contexts) else CORES) as fhe:  # a scheme's first objects register their types
            pair = self._context.KeyGen()
            ciphertext = self._context.Encrypt(pair.publicKey, plaintext)
            partial = self._context.MultipartyDecryptLead([ciphertext], pair.secretKey)[0]
            degree = self._context.GetRingDimension()
            self._public, self._secret, self._ciphertext, self._partial = (
                Mould(fhe.Serialize(sample, fhe.BINARY), degree, polynomials)
                for sample, polynomials in ((pair.publicKey, 2), (pair.secretKey, 1), (ciphertext, 2), (partial, 1))
            )
        self.ring = self._ciphertext.ring
        self.slots: int = degree if prime else degree // 2

    def new_sub_key(self, seed: bytes) -> tuple[bytes, bytes]:
        """A fresh secret s, and its public share −a·s + e for the common polynomial a that `seed` expands to."""
        with _openfhe() as fhe:
            base = self._public_key(bytes(self.ring.polynomial_bytes), seed)
            pair = self._context.MultipartyKeyGen(base, False, True)
            public = self._public.coefficients(fhe.Serialize(pair.publicKey, fhe.BINARY))
            secret = self._secret.coefficients(fhe.Serialize(pair.secretKey, fhe.BINARY))
        common = self.ring.expand(seed).tobytes()
        assert public[self.ring.polynomial_bytes :] == common, "OpenFHE replaced the common polynomial"
        return secret, public[: self.ring.polynomial_bytes]

    def encrypt(self, key: bytes, seed: bytes, values: Floats) -> bytes:
        with _openfhe() as fhe:
            ciphertext = self._context.Encrypt(self._public_key(key, seed), self._encode(values))
            return self._ciphertext.coefficients(fhe.Serialize(ciphertext, fhe.BINARY))

    def partials(self, ciphertext: Words, secrets: dict[int, bytes]) -> dict[int, bytes]:
        """A flooded partial decryption under each sub-key. That of sub-key 0 also carries the message."""
        with _openfhe() as fhe:
            loaded = fhe.DeserializeCiphertextString(self._ciphertext.pour(ciphertext), fhe.BINARY)
            partials = {}
            for index, secret in secrets.items():
                decrypt = self._context.MultipartyDecryptMain if index else self._context.MultipartyDecryptLead
                [partial] = decrypt([loaded], self._secret_key(secret))
                partials[index] = self._partial.coefficients(fhe.Serialize(partial, fhe.BINARY))
            return partials

    def decode(self, summed_partials: Words) -> Floats:
        with _openfhe() as fhe:
            loaded = fhe.DeserializeCiphertextString(self._partial.pour(summed_partials), fhe.BINARY)
            try:
                plaintext = self._context.MultipartyDecryptFusion([loaded])
            except RuntimeError:  # CKKS gives up on garbage, where BFV decodes it
                return np.full(self.slots, np.nan)
            return np.array(plaintext.GetPackedValue() if self._prime else plaintext.GetRealPackedValue(), np.float64)

    def _load_public(self, key: bytes, seed: bytes) -> Any:
        fhe, words = _library()[0], np.concatenate([self.ring.read(key, 1), self.ring.expand(seed)])
        return fhe.DeserializePublicKeyString(self._public.pour(words), fhe.BINARY)

    def _load_secret(self, secret: bytes) -> Any:
        fhe = _library()[0]
        return fhe.DeserializePrivateKeyString(self._secret.pour(self.ring.read(secret, 1)), fhe.BINARY)

    def _encode(self, values: Floats) -> Any:
        if self._prime is None:
            return self._context.MakeCKKSPackedPlaintext(values.tolist())
        centred = (values.astype(np.int64) + self._prime // 2) % self._prime - self._prime // 2
        return self._context.MakePackedPlaintext(centred.tolist())


def context(prime: int | None) -> Context:
    if prime not in _contexts:
        with _building:
            if prime not in _contexts:
                _contexts[prime] = Context(prime)
    return _contexts[prime]


def _bfv(fhe: Any, prime: int) -> Any:
    parameters = fhe.CCParamsBFVRNS()
    parameters.SetSecurityLevel(fhe.HEStd_128_classic)
    parameters.SetPlaintextModulus(prime)
    parameters.SetMultiplicativeDepth(0)
    parameters.SetEvalAddCount(limits.SITES)
    parameters.SetThresholdNumOfParties(limits.SUB_KEYS)
    parameters.SetMultipartyMode(fhe.NOISE_FLOODING_MULTIPARTY)
    return parameters


def _ckks(fhe: Any) -> Any:
    parameters = fhe.CCParamsCKKSRNS()
    parameters.SetSecurityLevel(fhe.HEStd_128_classic)
    parameters.SetMultiplicativeDepth(1)
    parameters.SetScalingModSize(59)
    parameters.SetFirstModSize(60)
    parameters.SetDecryptionNoiseMode(fhe.NOISE_FLOODING_DECRYPT)
    parameters.SetExecutionMode(fhe.EXEC_EVALUATION)
    parameters.SetNoiseEstimate(_CKKS_NOISE_BITS + CKKS_QUERY_BITS)
    return parameters
