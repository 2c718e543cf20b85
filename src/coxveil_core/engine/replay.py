"""Whether a driver that runs again asks what was asked before.

Drivers are not reproducible to the bit on another processor, so real numbers need only be close. The job then goes on
from the request as it was sent.
"""

import msgspec
import numpy as np

from coxveil_core.arrays import Bools, Floats
from coxveil_core.kernel.bundle import parts_of
from coxveil_core.kernel.mechanisms import Exact
from coxveil_core.kernel.query import FLAGS, LOCKSTEP, Query

TOLERANCE = 1e-7
"""Of each number."""
_SPILL = 1e-12
"""Of an array's largest entry, whose rounding errors reach the others."""
_ROUND_TOLERANCE = 1e-11
"""Of a round number, which was stated and not computed: a published coefficient, or a cap that stands for none."""
_NEGLIGIBLE = 1e-12
"""A quantity that is zero but for rounding has no scale of its own."""


def agree(asked: Query, sent: Query, sites: int) -> bool:
    """An exact sum's grid and width may differ: they are set by rounding bounds, and change only its precision."""
    if asked == sent:
        return True
    if (asked.statistic, asked.length, asked.own) != (sent.statistic, sent.length, sent.own):
        return False
    if asked.statistic == LOCKSTEP:
        ours, theirs = parts_of(asked, sites), parts_of(sent, sites)
        return len(ours) == len(theirs) and all(
            (one.step, one.replicate) == (other.step, other.replicate)
            and _near(np.array(one.numbers), np.array(other.numbers))
            and agree(one.query, other.query, sites)
            for one, other in zip(ours, theirs, strict=True)
        )
    return _close(_meaning(asked), _meaning(sent))


def regridded(total: Floats, asked: Query, sent: Query, sites: int) -> Floats:
    """The sum that `sent` opened, in the units of the query `asked`, which agrees with it."""
    if asked == sent or not isinstance(asked.mechanism, Exact):
        return total
    if asked.statistic != LOCKSTEP:
        return np.append(np.ldexp(total[:-FLAGS], sent.grid - asked.grid), total[-FLAGS:])
    pairs = [(a.query, b.query) for a, b in zip(parts_of(asked, sites), parts_of(sent, sites), strict=True)]
    totals = np.split(total, np.cumsum([query.slots(sites) for query, _ in pairs])[:-1])
    return np.concatenate([regridded(some, *pair, sites) for some, pair in zip(totals, pairs, strict=True)])


def _meaning(query: Query) -> list[object]:
    mechanism = msgspec.to_builtins(query.mechanism)
    mechanism.pop("width", None)
    return [mechanism, msgspec.msgpack.decode(query.parameters)]


def _close(one: object, other: object) -> bool:
    match one, other:
        case float(), float():
            return _near(np.array([one]), np.array([other]))
        case [list() as shape, bytes() as data], [list() as same, bytes() as more]:  # an array, as `pack` writes one
            return shape == same and _near(np.frombuffer(data, "<f8"), np.frombuffer(more, "<f8"))
        case list() as ours, list() as theirs:
            return len(ours) == len(theirs) and all(map(_close, ours, theirs))
        case dict() as ours, dict() as theirs:
            return ours.keys() == theirs.keys() and all(_close(ours[key], theirs[key]) for key in ours)
    return one == other


def _near(ours: Floats, sent: Floats) -> bool:
    """The margins follow from `ours` alone. A large round entry does not widen those of the others."""
    sizes = np.where(np.isfinite(ours), np.abs(ours), 0.0)
    stated = _is_round(sizes)
    scale = np.where(stated, np.minimum(sizes, 1), sizes).max(initial=0.0)
    margins = np.where(stated, _ROUND_TOLERANCE * sizes, TOLERANCE * sizes + _SPILL * scale) + _NEGLIGIBLE
    with np.errstate(all="ignore"):
        return ours.shape == sent.shape and bool(
            ((ours == sent) | (np.abs(ours - sent) <= margins) | (np.isnan(ours) & np.isnan(sent))).all()
        )


def _is_round(sizes: Floats) -> Bools:
    """Not zero, and with at most six significant digits."""
    with np.errstate(all="ignore"):
        digits = sizes / 10.0 ** (np.floor(np.log10(sizes)) - 5)
        return np.asarray(np.abs(digits - np.rint(digits)) <= 1e-15 * digits)
