"""YAML files that people edit, read into structs.

Plain values are typed as in JSON, so `no` and `010` stay text and `1e-5` is a number. Keys are always text.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import quoted

T = TypeVar("T")

FORMAT = 1
_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})\Z")
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?\Z")
_STEP = re.compile(r"\.(\w+)|\[(\d+|\.\.\.)\]")
_JARGON = {
    "Object contains unknown field": "unknown key",
    "Object missing required field": "add the key",
    "`object | null`": "keys with values",
    "`object`": "keys with values",
    "`array | null`": "a list",
    "`array`": "a list",
    "`float`": "a number",
    "`float | null`": "a number",
    "`int`": "a whole number",
    "`bool`": "true or false",
    "`str`": "text",
    "`null`": "nothing",
}
_Path = tuple[str | int, ...]


def load_yaml(path: str | Path, kind: type[T]) -> T:
    try:
        with Path(path).open("rb") as file:
            data = file.read(bounds.DOCUMENT_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    return parse_yaml(data, kind, str(path))


def lines_of(path: Path) -> dict[_Path, int]:
    """The line of each key in a file that `load_yaml` has read, for faults that are found later."""
    reader = _Reader(str(path))
    reader.read(path.read_bytes())
    return reader.lines


def parse_yaml(text: str | bytes, kind: type[T], source: str) -> T:
    """`source` names the text in messages. PyYAML decodes bytes, as UTF-8 or by their byte order mark."""
    _check_size(len(text), source)
    reader = _Reader(source)
    document = reader.read(text)
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{source} has format {version}, and this Coxveil reads format {FORMAT}. Upgrade Coxveil.")
    if isinstance(version, int) and version < FORMAT:
        raise InputError(f"{source}: there is no format {version}. Write `format: {FORMAT}`.")
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise InputError(_explain(str(error), document, kind, reader)) from error


def dump_yaml(value: object) -> str:
    """Text that `parse_yaml` and other YAML readers both read back as `value`."""
    plain = msgspec.json.decode(msgspec.json.encode(value))
    root = _Dumper(io.StringIO(), sort_keys=False, default_flow_style=None).represent_data(plain)
    _lay_out(root)
    return str(yaml.serialize(root, Dumper=_Dumper, allow_unicode=True, width=120))


def _lay_out(node: yaml.Node) -> None:
    """A key to a line, except that a mapping with a `type`, such as a column, takes one line in all."""
    if isinstance(node, yaml.MappingNode):
        node.flow_style = any(key.value == "type" and isinstance(value, yaml.ScalarNode) for key, value in node.value)
        for _, value in node.value:
            _lay_out(value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _lay_out(item)


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that only our reader would take for a number."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, list("+-.0123456789"))


def _check_size(size: int, source: str) -> None:
    if size > bounds.DOCUMENT_BYTES:
        raise InputError(
            f"{source} is larger than {bounds.DOCUMENT_BYTES // 2**20} MiB. Check that it is the right file."
        )


class _Reader:
    """Builds plain values from the parser's events, so that no tag is honoured and growth is counted."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: dict[_Path, int] = {}
        self._anchors: dict[str, tuple[object, int]] = {}
        self._values = 0
        self._events: Iterator[Any] = iter(())

    def read(self, text: str | bytes) -> object:
        try:
            self._events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
            next(self._events)
            if isinstance(next(self._events), yaml.StreamEndEvent):
                return {}
            document = self._value(next(self._events), ())
            next(self._events)
            if not isinstance(event := next(self._events), yaml.StreamEndEvent):
                raise self._error(event, "a second document starts here. Keep one to a file")
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            raise InputError(
                f"{self.source}{line}: this is not valid YAML ({error.problem}). Indent with spaces, close each "
                "bracket, and put quotes round text that holds punctuation."
            ) from error
        except (yaml.YAMLError, UnicodeError) as error:
            raise InputError(f"{self.source} is not UTF-8, or holds control characters. Save it as UTF-8.") from error
        return document

    def _value(self, event: Any, path: _Path) -> object:
        self.lines.setdefault(path, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"the alias {quoted(event.anchor)} has no complete anchor before it")
            value, size = self._anchors[event.anchor]
            self._count(event, size)
            return value
        if event.tag is not None:
            raise self._error(event, "tags, which start with `!`, are not supported. Put text in quotes")
        if len(path) > bounds.DOCUMENT_NESTING:
            raise self._error(event, f"values are nested more than {bounds.DOCUMENT_NESTING} deep")
        before = self._values
        self._count(event, 1)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*path, index)) for index, item in enumerate(self._members())]
        else:
            value = self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _mapping(self, path: _Path) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for key in self._members():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "a key must be plain text")
            place = (*path, key.value)
            if key.value in mapping:
                raise self._error(key, f"{quoted(key.value)} already appears on line {self.lines[place]}. Keep one")
            self.lines[place] = key.start_mark.line + 1 if key.start_mark else 1
            mapping[key.value] = self._value(next(self._events), place)
        return mapping

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > bounds.DOCUMENT_VALUES:
            raise self._error(event, f"the file expands to more than {bounds.DOCUMENT_VALUES:,} values")

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self.source}, line {event.start_mark.line + 1}: {problem}.")


def _plain(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.match(text):
        return int(text)
    return float(text) if _NUMBER.match(text) else text


def _explain(message: str, document: Any, kind: type, reader: _Reader) -> str:
    """Turn msgspec's message into one with a line, the keys that lead there, and everyday words."""
    problem, _, steps = message.rpartition(" - at `$") if " - at `$" in message else (message, "", "")
    path: _Path = ()
    value = document
    for field, index in _STEP.findall(steps):
        step = _faulty_key(value, message, document, kind) if index == "..." else field or int(index)
        path, value = (*path, step), value[step]
    unknown = re.search(r"unknown field `(.*)`", problem)
    line = reader.lines.get((*path, unknown[1]) if unknown else path) or reader.lines.get(path)
    if problem.startswith("Expected `str") and isinstance(value, int | float):
        problem += ". Put it in quotes"
    if problem.startswith("Invalid value") and path[-1:] == ("type",) and "columns" in path:
        problem += ". Use time, event, number, category or id"
    for jargon, words in _JARGON.items():
        problem = problem.replace(jargon, words)
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
    where = reader.source + (f", line {line}" if line else "") + (f", at {quoted(place)}" if place else "")
    return f"{where}: {problem[0].lower()}{problem[1:400].rstrip('.')}."


def _faulty_key(mapping: dict[str, object], message: str, document: object, kind: type) -> str:
    """msgspec does not name a mapping's key. Bisect for the entry that brings the message about."""
    entries = list(mapping.items())
    sound, faulty = 0, len(entries)
    while faulty - sound > 1:
        middle = (sound + faulty) // 2
        mapping.clear()
        mapping.update(entries[:middle])
        try:
            msgspec.convert(document, kind)
            sound = middle
        except msgspec.ValidationError as error:
            sound, faulty = (sound, middle) if str(error) == message else (middle, faulty)
    mapping.update(entries)
    return entries[faulty - 1][0]
