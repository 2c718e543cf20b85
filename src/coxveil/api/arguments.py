"""From a method's arguments, as people write them, to an analysis's options."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from coxveil_core.errors import InputError

Options = TypeVar("Options", bound=msgspec.Struct)
Names = str | Iterable[str]
CutPoints = Mapping[str, float | Iterable[float]]


def options_from(kind: type[Options], method: str, **arguments: Any) -> Options:
    try:
        return msgspec.convert(msgspec.to_builtins(arguments, enc_hook=_plain), kind)
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"An argument of {method} is wrong: {error}. See help(Federation.{method}).") from error


def several(values: Any) -> list[Any] | None:
    """One value stands for a list of one."""
    if values is None:
        return None
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def cut_points(cuts: CutPoints | None) -> object:
    return {name: several(points) for name, points in cuts.items()} if isinstance(cuts, Mapping) else cuts or {}


def _plain(value: Any) -> Any:
    """Numpy's numbers and arrays, as Python's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not text or a number")
    return value.tolist()
