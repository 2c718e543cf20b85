"""How far a private choice can fall short of the best one."""

import math
from collections.abc import Callable
from statistics import NormalDist

from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp
from coxveil_core.numerics.inference import LEVEL


def exponential_shortfall(candidates: int, epsilon: float, sensitivity: float, failure: float) -> float:
    """The exponential mechanism's winner is this near the best score, except with probability `failure`."""
    return 2 * sensitivity / epsilon * math.log(candidates / failure) if candidates > 1 else 0.0


def gaussian_shortfall(candidates: int, sd: float, failure: float) -> float:
    """The same for the largest of scores with normal noise, by a union bound over the best one's rivals."""
    if candidates == 1:
        return 0.0
    return max(0.0, -NormalDist().inv_cdf(failure / (candidates - 1))) * sd * math.sqrt(2)


def sample_size(
    candidates: int, sensitivity: float, shortfall: Callable[[float], float], tolerance: float, failure: float
) -> int:
    """The least n at which sampling error and `shortfall`/n add up to `tolerance`, each failing half as often.

    A rule's score less the best rule's spans 2 · sensitivity, and Hoeffding's inequality bounds its mean.
    """
    sampling = sensitivity * math.sqrt(2 * math.log(2 * candidates / failure))
    root = (sampling + math.sqrt(sampling**2 + 4 * tolerance * shortfall(failure / 2))) / (2 * tolerance)
    return math.ceil(root**2)


def pac_sample_size(candidates: int, *, epsilon: float, tolerance: float = 0.05, level: float = LEVEL) -> int:
    """How many patients let the exponential mechanism, at a pure `epsilon`, learn one of these rules.

    With probability `level`, the winner's accuracy in the population is then within `tolerance` of the best rule's.
    """
    zcdp.require_epsilon(epsilon)
    if not zcdp.is_number(candidates):
        raise InputError(f"`candidates` is how many rules there are, not {candidates!r}.")
    if not candidates >= 1:
        raise InputError("There are no candidates. Give at least one.")
    require_tolerance(tolerance)
    if not (zcdp.is_number(level) and 0 < level < 1):
        raise InputError(f"The confidence level must lie between 0 and 1, not {level!r}. The usual value is 0.95.")
    return sample_size(
        candidates, 1.0, lambda failure: exponential_shortfall(candidates, epsilon, 1.0, failure), tolerance, 1 - level
    )


def require_tolerance(tolerance: float) -> None:
    if not (zcdp.is_number(tolerance) and 1e-6 <= tolerance < 1):
        raise InputError(f"The tolerance is a share of accuracy between 0 and 1, such as 0.05, not {tolerance!r}.")
