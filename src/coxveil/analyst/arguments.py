"""Checking what a Python caller passes, so that a mistake is the product's own error and names the argument."""

import os
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from coxveil_core.errors import InputError


def checked(name: str, value: object, kind: Any) -> Any:
    """`value` as the type `kind`. Numpy's numbers and arrays count as Python's, but text and bools are no numbers."""
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_plain), kind)
    except (msgspec.ValidationError, TypeError) as error:
        raise _wrong(name, value, str(error)) from error


def as_json(value: object) -> Any:
    """`value` as it would be after a journey as JSON."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_plain))


def every_option(options: msgspec.Struct) -> dict[str, Any]:
    """A job signs only the options that were set, but its result states them all."""
    stated: dict[str, Any] = as_json(msgspec.structs.asdict(options))
    return stated


def checked_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise _wrong(name, value, "Expected a path")
    return Path(value)


def several(values: Any) -> list[Any]:
    """One value stands for a list of one."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | Mapping) else [values]


def require_callback(name: str, value: object) -> None:
    if value is not None and not callable(value):
        raise _wrong(name, value, "Expected a function, such as print, or None")


def _wrong(name: str, value: object, cause: str) -> InputError:
    return InputError(f"The argument {name} cannot be {reprlib.repr(value)}. {cause}.")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(value, "tolist"):
        raise TypeError(f"A {type(value).__name__} is not text or a number")
    return value.tolist()


def require_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder. Name a new one.")
