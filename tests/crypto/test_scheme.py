import hashlib
import math
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coxveil_core import limits
from coxveil_core.crypto import residues
from coxveil_core.crypto.context import _openfhe, context
from coxveil_core.crypto.flooding import CKKS_QUERIES
from coxveil_core.crypto.ring import uniform
from coxveil_core.crypto.scheme import Shape, new_sub_key, ring_of
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.query import site_capacity_bits

SEED = b"seed"


class Key:
    def __init__(self, scheme, sub_keys=3):
        pairs = [new_sub_key(scheme, SEED) for _ in range(sub_keys)]
        ring = ring_of(scheme)
        self.secrets = {index: secret for index, (secret, _) in enumerate(pairs)}
        self.joint = ring.sum(ring.read(share, 1) for _, share in pairs).tobytes()

    def encrypt(self, shape, values):
        no_mask = np.zeros((shape.width, shape.slots), np.int64)
        return shape.read(shape.encrypt(values, no_mask, self.joint, SEED))


@pytest.fixture(scope="module")
def key():
    return Key("bfv")


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 4), st.integers(1, limits.SITES), st.floats(-1, 1, exclude_min=True, exclude_max=True))
def test_residues_carry_the_total_of_sites_at_their_capacity(width, sites, share):
    value = np.trunc(np.array([share * 2.0 ** site_capacity_bits(width, sites)]))
    summed = residues.split(value, width) * sites % np.array(residues.PRIMES[:width])[:, None]
    assert residues.combine(summed)[0] == pytest.approx(value[0] * sites, rel=1e-15, abs=0)


def test_integers_beyond_a_double_s_precision_are_split_exactly():
    value = 2**56 + 1
    assert residues.split(np.array([value, -value]), 2).tolist() == [
        [value % p, -value % p] for p in residues.PRIMES[:2]
    ]


def test_the_four_contexts_share_one_ring():
    assert len({context(prime).ring for prime in residues.PRIMES}) == 1


@pytest.mark.parametrize(
    ("slots", "width", "ciphertexts"),
    [(1, 4, 1), (1023, 4, 1), (1024, 4, 2), (2047, 2, 1), (2048, 2, 2), (8191, 1, 1), (8192, 2, 4), (20_000, 3, 9)],
)
def test_a_sum_comes_back_exactly_across_ciphertexts(key, slots, width, ciphertexts):
    shape = Shape("bfv", slots, width)
    assert shape.ciphertexts == ciphertexts
    values = np.random.default_rng(0).integers(
        -(2 ** min(50, 29 * width - 4)), 2 ** min(50, 29 * width - 4), (2, slots)
    )
    total = shape.ring.sum(key.encrypt(shape, row) for row in values)
    assert np.array_equal(shape.fuse(shape.partials(total, key.secrets).values(), 2), values.sum(axis=0))


@pytest.mark.parametrize(("scheme", "tolerance"), [("bfv", 0), ("ckks", 1e-8)])
def test_the_largest_federation_still_decrypts(scheme, tolerance):
    key, shape = Key(scheme, limits.SUB_KEYS), Shape(scheme, 3, 1)
    # Adding one ciphertext to itself lines its noise up, which is worse than any real thousand sites.
    total = shape.ring.sum([key.encrypt(shape, np.array([-5.0, 0.0, 7.0]))] * limits.SITES)
    opened = shape.fuse(shape.partials(total, key.secrets).values(), limits.SITES)
    assert opened == pytest.approx([-5000, 0, 7000], abs=tolerance)


@pytest.mark.parametrize("value", [-(2.0**26), 2.0**26, np.nan])
def test_ckks_has_room_for_the_largest_federation_s_largest_and_void_values(value):
    key, shape = Key("ckks"), Shape("ckks", 8191, 1)
    total = shape.ring.sum([key.encrypt(shape, np.append(1.0, np.full(8190, value)))] * limits.SITES)
    opened = shape.fuse(shape.partials(total, key.secrets).values(), limits.SITES) / limits.SITES
    assert opened[0] == pytest.approx(1, abs=1e-6)
    if np.isnan(value):
        assert opened[1:].min() > -1 and 2**25 < opened.max() < 2**26 + 1
    else:
        np.testing.assert_allclose(opened[1:], value, rtol=1e-14)


@pytest.mark.parametrize("gains", [(1, 1024, 1024), (1, 1, 1024), (1, 1024, 1), (1024, 1024, 1)])
def test_ckks_opens_no_sum_among_parties_that_magnify_differently(gains, monkeypatch):
    """Version 0.1.0 has a gain of 1. The last gain is the aggregator's."""
    key, shape, terms = Key("ckks", 1), Shape("ckks", 1, 1), []
    for gain in gains[:-1]:
        monkeypatch.setattr("coxveil_core.crypto.scheme._CKKS_GAIN", gain)
        terms.append(key.encrypt(shape, np.ones(1)))
    monkeypatch.setattr("coxveil_core.crypto.scheme._CKKS_GAIN", gains[-1])
    with pytest.raises(RefusalError, match="do not open"):
        shape.fuse(shape.partials(shape.ring.sum(terms), key.secrets).values(), len(terms))


@pytest.mark.parametrize("width", [2, 3, 4])
def test_the_largest_federation_s_halves_do_not_wrap(key, width):
    shape, values = Shape("bfv", 3, width), np.array([-1, 2**15 - 1, 2**40])
    total = shape.ring.sum([key.encrypt(shape, values)] * limits.SITES)
    assert np.array_equal(shape.fuse(shape.partials(total, key.secrets).values(), limits.SITES), values * limits.SITES)


def test_addition_gives_the_bytes_of_openfhe_s_own(key):
    shape, lane = Shape("bfv", 2, 1), context(residues.PRIMES[0])
    terms = [key.encrypt(shape, np.array([1.0, 2.0])) for _ in range(2)]
    with _openfhe() as fhe:
        loaded = [fhe.DeserializeCiphertextString(lane._ciphertext.pour(term), fhe.BINARY) for term in terms]
        theirs = lane._ciphertext.coefficients(fhe.Serialize(lane._context.EvalAdd(*loaded), fhe.BINARY))
    assert shape.ring.add(*terms).tobytes() == theirs


@pytest.mark.parametrize("scheme", ["bfv", "ckks"])
def test_a_missing_or_doubled_partial_or_a_wrong_count_is_noticed(scheme):
    key, shape = Key(scheme), Shape(scheme, 2, 1)
    partials = list(shape.partials(key.encrypt(shape, np.array([1.0, 2.0])), key.secrets).values())
    for wrong, sites in ((partials[:2], 1), ([*partials, partials[1]], 1), (partials, 2)):
        with pytest.raises(RefusalError, match="do not open"):
            shape.fuse(wrong, sites)


@pytest.mark.parametrize(("scheme", "at_least_bits"), [("bfv", 110), ("ckks", 44)])
def test_partial_decryptions_are_flooded(scheme, at_least_bits):
    key, shape = Key(scheme, 1), Shape(scheme, 1, 1)
    ciphertext, ring = key.encrypt(shape, np.zeros(1)), shape.ring
    first, second = (ring.read(shape.partials(ciphertext, key.secrets)[0], 1)[0].astype(object) for _ in range(2))
    # The evaluations of a polynomial at all the roots add up to its degree times its constant coefficient.
    product, constant = int(np.prod(np.array(ring.moduli, object))), 0
    for difference, modulus in zip((first - second).sum(axis=1), ring.moduli, strict=True):
        others = product // modulus
        constant += difference * pow(ring.degree * others, -1, modulus) * others
    noise = min(constant % product, -constant % product)
    assert 2 ** (at_least_bits - 20) < noise < 2 ** (at_least_bits + 12)


def test_ckks_flooding_is_sized_for_all_that_a_key_may_answer():
    key, shape = Key("ckks", 1), Shape("ckks", 8000, 1)
    ciphertext = key.encrypt(shape, np.zeros(8000))
    opened = context(None).decode(shape.ring.read(shape.partials(ciphertext, key.secrets)[0], 1)[0])[1:]
    # A slot sums the coefficients over a scale of 2^59 times the last modulus. Then comes OpenFHE's rule.
    flooding = opened.std() * 2**59 * shape.ring.moduli[-1] / math.sqrt(shape.ring.degree / 2)
    assert flooding > 0.7 * math.sqrt(12 * CKKS_QUERIES) * 2 ** (30 / 2 + 20)


def test_no_flipped_bit_can_harm_openfhe(key):
    shape, rng = Shape("bfv", 2, 1), np.random.default_rng(0)
    genuine, outcomes = key.encrypt(shape, np.array([1.0, 2.0])).tobytes(), set()
    for _ in range(100):
        damaged = bytearray(genuine)
        damaged[rng.integers(len(damaged))] ^= 1 << rng.integers(8)
        with pytest.raises(RefusalError) as refusal:
            shape.fuse(shape.partials(shape.read(bytes(damaged)), key.secrets).values(), 1)
        outcomes.add(refusal.value.reason)
    assert outcomes == {"ciphertext", "fusion"}


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ, timeout=120)


def test_a_forked_child_refuses_to_encrypt():
    done = run_python(
        "import os; from coxveil_core.crypto.scheme import new_sub_key\n"
        "new_sub_key('bfv', b'')\n"
        "os.wait() if os.fork() else new_sub_key('bfv', b'')"
    )
    assert "forked after OpenFHE had started" in done.stderr


def test_a_failed_import_is_explained():
    done = run_python(
        "import sys; sys.modules['openfhe'] = None; from coxveil_core.crypto.scheme import ring_of; ring_of('bfv')"
    )
    assert "Python 3.10 with glibc 2.34" in done.stderr


def test_threads_do_not_share_their_randomness():
    def draw(_):
        barrier.wait()
        return [new_sub_key("bfv", SEED)[0] for _ in range(3)]

    barrier = threading.Barrier(4)
    with ThreadPoolExecutor(4) as threads:
        assert len({secret for drawn in threads.map(draw, range(4)) for secret in drawn}) == 12


@pytest.mark.parametrize("modulus", [residues.PRIMES[3], 2**20 + 1])  # the second rejects half of its draws
def test_seeds_expand_together_as_each_would_by_plain_rejection(modulus):
    seeds = [bytes([number]) for number in range(20)]
    for seed, row in zip(seeds, uniform(seeds, modulus, 300), strict=True):
        words = np.frombuffer(hashlib.shake_256(modulus.to_bytes(8, "big") + seed).digest(16_000), "<u8").tolist()
        candidates = (word % 2 ** modulus.bit_length() for word in words)
        assert row.tolist() == [value for value in candidates if value < modulus][:300]
