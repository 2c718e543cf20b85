"""Whether a request or a result from an aggregator that may lie is what the verifier's own driver gives."""

import base64
import math
from collections.abc import Iterator
from functools import cache
from itertools import compress
from typing import get_type_hints

import msgspec
import numpy as np
from msgspec import Struct

from coxveil_core.arrays import THRESHOLD, pack, unpack
from coxveil_core.engine import replay
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.bundle import parts_of
from coxveil_core.kernel.query import LOCKSTEP, Query
from coxveil_core.kernel.statistic import Step
from coxveil_core.kernel.steps import Node

RESULT_TOLERANCE = 1e-6
"""Of each number."""
_NEGLIGIBLE = 1e-12
_SHORTEST_PACKED = 100
"""Shorter text is always words."""


def request_difference(ours: Query, sent: Query, root: Node) -> str:
    """What differs by more than rounding, or nothing."""
    if ours == sent:
        return ""
    if ours.statistic != sent.statistic:
        return "statistic"
    try:
        if not replay.agree(ours, sent, len(root.scope.sites)):
            return "parameters"
        return next(_finer_differences(ours, sent, root), "")
    except (RefusalError, msgspec.DecodeError, ValueError, RecursionError):
        return "parameters"


def _finer_differences(ours: Query, sent: Query, node: Node) -> Iterator[str]:
    """What a restarted aggregator lets pass in its own requests."""
    if ours.statistic == LOCKSTEP:
        sites = len(node.scope.sites)
        for one, other in zip(parts_of(ours, sites), parts_of(sent, sites), strict=True):
            if one != other:
                child = node.child(one)
                if _discrete(one.numbers, child.step) != _discrete(other.numbers, child.step):
                    yield "thresholds"
                yield from _finer_differences(one.query, other.query, child)
        return
    # A bound that rounds to either side of a power of two moves the grid by one bit. More would blur the sum.
    if ours.width != sent.width or np.abs(ours.grid - sent.grid).max(initial=0) > 1:
        yield "precision"
    kind = next(one.parameters for one in node.step.analysis.statistics if one.name == ours.statistic)
    if list(_thresholds(unpack(ours.parameters, kind))) != list(_thresholds(unpack(sent.parameters, kind))):
        yield "thresholds"


def _discrete(numbers: tuple[float, ...], step: Step) -> bytes:
    """The numbers of the step's derived columns that allow no rounding."""
    marks = [False] * (step.draws.length if step.draws else 0)
    marks += [one.discrete for one in step.derived for _ in range(one.length)]
    return pack(list(compress(numbers, marks)))


def _thresholds(value: object) -> Iterator[bytes]:
    if isinstance(value, Struct):
        for name in value.__struct_fields__:
            field = getattr(value, name)
            yield from [pack(field)] if name in _threshold_fields(type(value)) else _thresholds(field)
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _thresholds(item)


@cache
def _threshold_fields(kind: type) -> frozenset[str]:
    return frozenset(name for name, hint in get_type_hints(kind, include_extras=True).items() if _is_marked(hint))


def _is_marked(hint: object) -> bool:
    return THRESHOLD in getattr(hint, "__metadata__", ()) or any(map(_is_marked, getattr(hint, "__args__", ())))


def result_difference(ours: bytes, sent: bytes) -> str:
    """The place of the first difference beyond rounding, or nothing. Both are JSON."""
    if ours == sent:
        return ""
    try:
        return next(_differences(msgspec.json.decode(ours), msgspec.json.decode(sent), "result"), "")
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return "result"


def _differences(ours: object, sent: object, place: str) -> Iterator[str]:
    match ours, sent:
        case float(), float():
            if not math.isclose(ours, sent, rel_tol=RESULT_TOLERANCE, abs_tol=_NEGLIGIBLE):
                yield place
        case str(), str() if ours != sent and len(ours) == len(sent) >= _SHORTEST_PACKED:
            if not _packed_alike(ours, sent):
                yield place
        case list(), list() if len(ours) == len(sent):
            for index, (one, other) in enumerate(zip(ours, sent, strict=True)):
                yield from _differences(one, other, f"{place}[{index}]")
        case dict(), dict() if list(ours) == list(sent):
            for key in ours:
                yield from _differences(ours[key], sent[key], f"{place}.{key}")
        case _ if type(ours) is not type(sent) or ours != sent:
            yield place


def _packed_alike(ours: str, sent: str) -> bool:
    """A long array, such as a posterior's draws, is the base64 of its floats."""
    try:
        one, other = (np.frombuffer(base64.b64decode(text, validate=True), "<f8") for text in (ours, sent))
    except ValueError:
        return False
    return one.shape == other.shape and np.allclose(other, one, RESULT_TOLERANCE, _NEGLIGIBLE, equal_nan=True)
