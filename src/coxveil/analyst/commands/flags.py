"""A declared option as a flag or a positional argument. Its type says how its text is read."""

import csv
from collections.abc import Callable
from typing import Any

import click
from msgspec import inspect as types

from coxveil.analyst.command import shape_of
from coxveil_core.engine.options import Declared

_SCALARS = {types.FloatType: click.FLOAT, types.IntType: click.INT, types.StrType: click.STRING}


def parameter_of(each: Declared, text: str, *, required: bool) -> click.Parameter:
    """Its value is None unless it was given, so that the defaults stay those of the declaration."""
    shape, option, name = shape_of(each.kind), each.option, each.argument
    if option.positional and isinstance(shape, types.VarTupleType):
        metavar = f"{option.metavar}..." if required else f"[{option.metavar}]..."
        return click.Argument([name], metavar=metavar, nargs=-1)
    if option.positional:
        return click.Argument([name], required=required)
    flag, settings = option.flag or f"--{name.replace('_', '-')}", dict[str, Any]()
    if isinstance(shape, types.BoolType):
        if each.default:
            flag, text = f"--no-{flag[2:]}", f"Do not {text[0].lower()}{text[1:]}"
            settings["callback"] = lambda _context, _flag, given: False if given else None
        settings |= {"is_flag": True, "default": None}
    elif isinstance(shape, types.VarTupleType | types.DictType):
        item = shape.item_type if isinstance(shape, types.VarTupleType) else None
        settings |= {"multiple": True, "callback": _gathering(shape, option.metavar, option.help)}
        settings["type"] = _scalar(item) if isinstance(item, types.LiteralType) else click.STRING
        text += "" if isinstance(item, types.FloatType) else " Repeats."
    elif words := _words_beside_numbers(each.kind):
        settings["callback"] = lambda _context, _flag, given: _number_or_word(given, words)
    else:
        settings["type"] = _scalar(shape)
    return click.Option([flag, name], metavar=option.metavar or None, help=text, required=required, **settings)


def numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",") if text.strip()]
    except ValueError as error:
        raise click.BadParameter(f"give numbers separated by commas, as in 1,5,10, not {text!r}.") from error


def _words_beside_numbers(kind: Any) -> tuple[str, ...]:
    members = getattr(types.type_info(kind), "types", ())
    if not any(isinstance(member, types.FloatType) for member in members):
        return ()
    return tuple(str(word) for member in members if isinstance(member, types.LiteralType) for word in member.values)


def _number_or_word(text: str | None, words: tuple[str, ...]) -> float | str | None:
    try:
        return text if text is None or text in words else float(text)
    except ValueError as error:
        raise click.BadParameter(f"give a number, {' or '.join(words)}, not {text!r}.") from error


def _scalar(shape: types.Type) -> Any:
    return click.Choice(shape.values) if isinstance(shape, types.LiteralType) else _SCALARS[type(shape)]


def _gathering(shape: types.VarTupleType | types.DictType, metavar: str, text: str) -> Callable[..., Any]:
    def gather(_context: click.Context, _flag: click.Parameter, texts: tuple[str, ...]) -> Any:
        if not texts:
            return None
        if isinstance(shape, types.DictType):
            return _numbers_by_name(texts, shape.value_type, f"{metavar}. {text}")
        if isinstance(shape.item_type, types.FloatType):
            return [number for one in texts for number in numbers(one)]
        return list(map(pairs, texts)) if isinstance(shape.item_type, types.DictType) else texts

    return gather


def _numbers_by_name(texts: tuple[str, ...], shape: types.Type, form: str) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for text in texts:
        name, _, points = (part.strip() for part in text.rpartition("="))
        if name in found:
            raise click.BadParameter(f"give each name once, and {name!r} came twice.")
        if not name or (isinstance(shape, types.TupleType) and len(numbers(points)) != len(shape.item_types)):
            raise click.BadParameter(f"{text!r} does not have the form {form}")
        found[name] = numbers(points)
    return found


def pairs(text: str) -> dict[str, str]:
    parts = [pair.partition("=") for pair in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))]
    found = {name.strip(): value.strip() for name, equals, value in parts if equals}
    if len(found) < len(parts):
        raise click.BadParameter(f"give each column once, as in 'age=60, sex=F', not {text!r}.")
    return found
