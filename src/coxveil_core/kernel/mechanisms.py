"""How a round protects its sum. A mechanism is a plain event: ledgers store it, so its meaning never changes."""

import math
from fractions import Fraction
from typing import Annotated

from msgspec import Meta, Struct

from coxveil_core import limits

GRID_STEPS = 2**24
"""Grid units in a Gaussian release's clipping norm, and in a selection's score bound."""

MIN_SIGMA = 4.0
"""In grid units. From here up, a sum of discrete Gaussians is accounted as one (Kairouz, Liu and Steinke, 2021)."""

Bound = Annotated[float, Meta(ge=1e-100, le=1e100)]
Epsilon = Annotated[float, Meta(ge=1e-6, le=1e6)]
Deviation = Annotated[float, Meta(ge=0, le=1e100)]


class _Mechanism(Struct, frozen=True, tag_field="kind", forbid_unknown_fields=True):
    pass


class Exact(_Mechanism, frozen=True, tag="exact"):
    """An unprotected fixed-point sum modulo `width` primes. Each site adds N(0, sigma²), which proves nothing."""

    width: Annotated[int, Meta(ge=1, le=4)]
    sigma: Deviation = 0.0


class Approximate(_Mechanism, frozen=True, tag="approximate"):
    """An unprotected floating-point sum under CKKS. Each site adds N(0, sigma²)."""

    sigma: Deviation = 0.0


class RandomizedResponse(_Mechanism, frozen=True, tag="randomized-response"):
    """Each answer is flipped with odds 1 : e^epsilon. That hides answers, not membership, so it is unprotected."""

    epsilon: Epsilon


class Gaussian(_Mechanism, frozen=True, tag="gaussian"):
    """Vectors clipped to L2 norm `clip`. Each site adds discrete Gaussian noise of scale `sigma` grid units."""

    clip: Bound
    sigma: Annotated[float, Meta(ge=MIN_SIGMA, le=2.0**48)]


class Laplace(_Mechanism, frozen=True, tag="laplace"):
    """Integer vectors of L1 norm at most `bound`. The noise of any `shares` sites sums to a discrete Laplace."""

    bound: Annotated[int, Meta(ge=1, le=2**24)]
    epsilon: Epsilon
    shares: Annotated[int, Meta(ge=1, le=limits.SITES)]


class Selection(_Mechanism, frozen=True, tag="selection"):
    """Scores in [0, bound], opened to the study's selector alone, who publishes one exponential-mechanism draw."""

    bound: Bound
    epsilon: Epsilon


class Composition(_Mechanism, frozen=True, tag="composition"):
    """Several releases in one round, each with its own clip, noise and charge."""

    parts: Annotated[tuple[Gaussian, ...], Meta(min_length=2, max_length=limits.PRIVATE_PARTS)]


Protected = Gaussian | Laplace | Selection
"""The mechanisms of the release function."""
Charged = Protected | Composition
"""Those that have a ρ. Any other is unprotected."""
Mechanism = Exact | Approximate | RandomizedResponse | Gaussian | Laplace | Selection | Composition


def cost(mechanism: Charged, honest_sites: int) -> float:
    """The ρ of one round, rounded up, while `honest_sites` sites keep their noise secret."""
    if isinstance(mechanism, Composition):
        exact = sum((Fraction(cost(part, honest_sites)) for part in mechanism.parts), Fraction())
    elif isinstance(mechanism, Gaussian):
        exact = GRID_STEPS**2 / (2 * honest_sites * Fraction(mechanism.sigma) ** 2)
    elif isinstance(mechanism, Selection):
        exact = Fraction(mechanism.epsilon) ** 2 / 8
    elif honest_sites >= mechanism.shares:
        exact = Fraction(mechanism.epsilon) ** 2 / 2
    else:
        return math.inf
    # Two steps up: one covers the conversion to a float, one the correction for a sum of discrete Gaussians.
    return math.nextafter(math.nextafter(float(exact), math.inf), math.inf)
