"""The expression syntax that formulas and filters share: a small part of R's, parsed to a tree and never run."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import listed, number_text, quoted

Kind = Literal["name", "number", "truth", "text", "call", "group", "prefix", "chain"]

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    | (?P<word>(?:[^\W\d_]|\.)[\w.]*)
    | `(?P<name>[^`]+)`
    | (?P<text>"(?:[^"\\]|\\["'\\])*"|'(?:[^'\\]|\\["'\\])*')
    | (?P<sign>%in%|:::?|\*\*|[=!<>]=|&&|\|\||[-+*/^:~<>!&|=(),\[\]])
    | (?P<end>\Z)
    | (?P<stray>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_NAME = re.compile(r"(?:[^\W\d_]|\.(?![0-9]))[\w.]*")
_RESERVED = {
    "if",
    "else",
    "for",
    "in",
    "while",
    "repeat",
    "function",
    "next",
    "break",
    "TRUE",
    "FALSE",
    "NA",
    "NULL",
    "Inf",
}
_SYNONYMS = {"**": "^", "&&": "&", "||": "|", "and": "&", "or": "|", "not": "!", "in": "in"}
_TRUTHS = {"TRUE": "TRUE", "true": "TRUE", "True": "TRUE", "FALSE": "FALSE", "false": "FALSE", "False": "FALSE"}
_SWITCHES = ("na.rm", "right", "include.lowest")
"""Arguments that take a truth, where `T` and `F` cannot be columns."""
_PACKAGES = ("base", "splines", "stats", "survival")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_NEGATION, _COMPARISON, _SIGN, _POWER = 4, 5, 10, 11
_BINDING = {
    **{"~": 1, "|": 2, "&": 3, "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, ":": 9, "^": _POWER},
    **dict.fromkeys((*COMPARISONS, "in", "not in"), _COMPARISON),
}


@dataclass(frozen=True)
class Node:
    """`marks` holds a call's argument names ("" where there is none), or the operators between a chain's parts.

    Operators of equal precedence form one chain, so that a long sum is not a deep tree.
    """

    kind: Kind
    value: str = ""
    parts: tuple["Node", ...] = ()
    marks: tuple[str, ...] = ()
    height: int = 1
    prefix: str = ""
    """A call's package, as in `splines::`, which R keeps in a term's name."""

    def __str__(self) -> str:
        """As R's deparse writes it, which is how R names terms."""
        parts = [str(part) for part in self.parts]
        match self.kind:
            case "name":
                plain = _PLAIN_NAME.fullmatch(self.value) and self.value not in _RESERVED
                return self.value if plain else f"`{self.value}`"
            case "number":
                return self.value if self.value.endswith("L") else number_text(self.number)
            case "text":
                return '"' + self.value.replace("\\", "\\\\").replace('"', '\\"') + '"'
            case "call":
                named = (f"{name} = {part}" if name else part for name, part in zip(self.marks, parts, strict=True))
                return f"{self.prefix}{self.value}({', '.join(named)})"
            case "group":
                return f"({parts[0]})"
            case "chain":
                signs = (mark if mark in ("/", "^", ":") else f" {mark} " for mark in self.marks)
                return parts[0] + "".join(sign + part for sign, part in zip(signs, parts[1:], strict=True))
        return self.value + "".join(parts)

    @property
    def number(self) -> float:
        return float(self.value.removesuffix("L"))

    @property
    def bare(self) -> "Node":
        """Without the parentheses around it."""
        return self.parts[0].bare if self.kind == "group" else self

    @property
    def names(self) -> frozenset[str]:
        return frozenset([self.value] if self.kind == "name" else (name for part in self.parts for name in part.names))

    def rewritten(self, change: "Callable[[Node], Node | None]") -> "Node":
        """With each outermost node for which `change` gives another replaced by that."""
        return change(self) or replace(self, parts=tuple(part.rewritten(change) for part in self.parts))

    def walk(self) -> "Iterator[Node]":
        yield self
        for part in self.parts:
            yield from part.walk()

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def arguments(self, *parameters: str, required: int = 1) -> dict[str, "Node"]:
        """Match a call's arguments as R does: by name first, and then by position."""
        given = list(zip(self.marks, self.parts, strict=True))
        matched = {name: part for name, part in given if name}
        free = [name for name in parameters if name not in matched]
        matched.update(zip(free, (part for name, part in given if not name), strict=False))
        if len(matched) != len(given) or not set(parameters[:required]) <= set(matched) <= set(parameters):
            raise InputError(f"The arguments of {quoted(self)} do not fit {self.value}({', '.join(parameters)}).")
        return matched


@lru_cache(maxsize=32)
def parse(text: str, noun: str) -> Node:
    """`noun` says in messages what the text is."""
    if len(text) > bounds.TEXT_LENGTH:
        raise InputError(f"The {noun} is longer than {bounds.TEXT_LENGTH:,} characters. Shorten it.")
    return _Parser(unicodedata.normalize("NFC", text), noun).whole()


class _Token(NamedTuple):
    kind: str
    value: str
    position: int


class _Parser:
    """Precedence climbing, with R's precedence."""

    def __init__(self, text: str, noun: str) -> None:
        self._text, self._noun = text, noun
        self._tokens = [_token(match) for match in _TOKEN.finditer(text)]
        self._at = 0

    def whole(self) -> Node:
        node = self._expression(0, 0)
        if self._next.kind != "end":
            raise self._unexpected("an operator")
        return node

    @property
    def _next(self) -> _Token:
        return self._tokens[self._at]

    def _sees(self, sign: str, ahead: int = 0) -> bool:
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)][:2] == ("sign", sign)

    def _takes(self, sign: str) -> bool:
        seen = self._sees(sign)
        self._at += seen
        return seen

    def _operator(self) -> str:
        if self._sees("!") and self._sees("in", 1):
            return "not in"
        return self._next.value if self._next.kind == "sign" else ""

    def _expression(self, floor: int, depth: int) -> Node:
        self._check_nesting(depth)
        node = self._operand(depth + 1)
        while (binding := _BINDING.get(self._operator(), 0)) > floor:
            parts, marks = [node], list[str]()
            while _BINDING.get(mark := self._operator()) == binding:
                if marks and binding == _COMPARISON:
                    raise self._unexpected("`and` or `or` between two comparisons")
                self._at += len(mark.split())
                marks.append(mark)
                if mark.endswith("in") and self._takes("("):
                    parts.append(self._call("c", ")", depth + 1))
                else:
                    parts.append(self._expression(binding - (binding == _POWER), depth + 1))
            node = self._branch("chain", "", parts, marks)
        return node

    def _operand(self, depth: int) -> Node:
        for sign, binding in (("-", _SIGN), ("+", _SIGN), ("!", _NEGATION), ("~", 1)):
            if self._takes(sign):
                return self._branch("prefix", sign, [self._expression(binding, depth)], [])
        if self._takes("["):
            return self._call("c", "]", depth)
        if self._takes("("):
            inner = self._expression(0, depth)
            if not self._takes(")"):
                raise self._unexpected("`)`")
            return self._branch("group", "", [inner], [])
        kind, value, position = self._next
        if kind == "sign" and (word := _PLAIN_NAME.match(self._text, position)):
            kind, value = "name", word[0]  # `OR` is an operator only where one can stand
        overflows = kind == "number" and value != "Inf" and math.isinf(float(value.removesuffix("L")))
        if kind in ("sign", "end", "stray") or overflows:
            raise self._unexpected("a column or a value")
        self._at += 1
        if kind == "name" and self._takes("("):
            return self._call(value, ")", depth)
        if kind == "name" and (self._sees("::") or self._sees(":::")):
            return self._packaged_call(value, depth)
        return Node(kind, value)  # type: ignore[arg-type]

    def _packaged_call(self, package: str, depth: int) -> Node:
        if package not in _PACKAGES:
            raise InputError(f"The package {quoted(package)} is not available. Choose from {listed(_PACKAGES)}.")
        prefix = package + self._next.value
        self._at += 1
        if self._next.kind != "name" or not self._sees("(", 1):
            raise self._unexpected("a function")
        function = self._next.value
        self._at += 2
        # `survival::strata(sex)` is the same special term as `strata(sex)`.
        return replace(self._call(function, ")", depth), prefix="" if package == "survival" else prefix)

    def _call(self, function: str, closer: str, depth: int) -> Node:
        parts, names = list[Node](), []
        while not self._takes(closer):
            if parts and not self._takes(","):
                raise self._unexpected(f"`,` or `{closer}`")
            named = self._next.kind == "name" and self._sees("=", 1)
            names.append(self._next.value if named else "")
            self._at += 2 * named
            part = self._expression(0, depth)
            abbreviated = names[-1] in _SWITCHES and part.kind == "name" and part.value in ("T", "F")
            parts.append(replace(part, kind="truth") if abbreviated else part)
        return self._branch("call", function, parts, names)

    def _branch(self, kind: Kind, value: str, parts: list[Node], marks: list[str]) -> Node:
        height = 1 + max((part.height for part in parts), default=0)
        self._check_nesting(height)
        return Node(kind, value, tuple(parts), tuple(marks), height)

    def _check_nesting(self, depth: int) -> None:
        if depth > bounds.NESTING:
            raise InputError(f"The {self._noun} is nested more than {bounds.NESTING} deep. Simplify it.")

    def _unexpected(self, wanted: str) -> InputError:
        kind, value, position = self._next
        if kind == "end":
            return InputError(f"The {self._noun} {quoted(self._text)} ends where {wanted} should follow.")
        hint = ""
        if self._sees("="):
            hint = " Compare with `==`."
        elif kind == "stray" and value in "\"'`“”‘’":
            hint = " Use straight quotes, and close each one."
        elif kind in ("name", "stray"):
            hint = " Put a column's name in backticks if it holds spaces or punctuation."
        rest = quoted(self._text[position : position + 20])
        return InputError(f"The {self._noun} needs {wanted} at character {position + 1}, where it has {rest}.{hint}")


def _token(match: re.Match[str]) -> _Token:
    kind = str(match.lastgroup)
    value, position = match[kind], match.start(kind)
    if kind == "text":
        return _Token(kind, re.sub(r"\\(.)", r"\1", value[1:-1]), position)
    if kind == "word" and value == "Inf":
        return _Token("number", value, position)
    if kind == "word" and value in _TRUTHS:
        return _Token("truth", _TRUTHS[value], position)
    if kind == "sign" or (kind == "word" and value.lower() in _SYNONYMS):
        return _Token("sign", _SYNONYMS.get(value.lower(), value), position)
    return _Token("name" if kind == "word" else kind, value, position)
