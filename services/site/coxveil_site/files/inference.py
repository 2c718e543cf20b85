"""A dictionary read off the data, for files that their user already holds. It reveals their levels and horizon."""

import decimal
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import DataError, InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import DECIMAL, Code, Codebook, fold, label, listed, quoted
from coxveil_core.study.dictionary import Category, Column, Event, Identifier, Number, Time, check_dictionary
from coxveil_core.study.expressions import literal
from coxveil_core.study.response import split_formula
from coxveil_core.study.syntax import Node
from coxveil_site.files import numerals
from coxveil_site.files.cells import Cells
from coxveil_site.files.formats import frame_sheet, open_sheet
from coxveil_site.files.layout import Layout, layout_beside
from coxveil_site.files.missing import SYMBOLS, Missing
from coxveil_site.files.reading import tabulate
from coxveil_site.files.sheet import Sheet, header_key

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | Path | pd.DataFrame"

_FEW_CODES = 10
_MOST_GUESSED_LEVELS = 50
_NAMES = {
    "id": re.compile(r"(patient|subject|person|pat)? ?id|usubjid|subjid|mrn"),
    "time": re.compile(r".*time|t|t?start|t?stop|duration|follow ?up|(os|pfs|dfs) (days|months|years)"),
    "event": re.compile(r"(.* )?(status|event)|e|death|dead|died"),
}
_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


def infer_dictionary(
    paths_or_frames: "Iterable[Data] | Mapping[str, Data]", formula: str | None = None
) -> dict[str, Column]:
    """The columns that every file has. Those that fit no type are left out, unless the formula needs them.

    The formula says which columns are times, the event, the id and factors. Without it, their names do.
    """
    return Sample(paths_or_frames, formula).dictionary


@dataclass(frozen=True)
class _Roles:
    by_column: dict[str, str]
    choice: Code | None = None

    @classmethod
    def of(cls, formula: str) -> "_Roles":
        response, side = split_formula(formula)
        roles = dict.fromkeys(sorted(side.names), "covariate")
        for function, subject in _wrapped(side):
            roles[subject] = "id" if function == "cluster" else "category"
        roles.update({**dict.fromkeys(response.columns, "time"), response.event: "event"})
        return cls(roles, None if response.choice is None else literal(response.choice))


class Sample:
    """`values` holds each inferred column's values over all files, and `left_out` the other columns' names."""

    def __init__(self, data: "Iterable[Data] | Mapping[str, Data]", formula: str | None) -> None:
        self._roles = _Roles({}) if formula is None else _Roles.of(formula)
        self._orders: dict[str, list[str]] = {}
        named = data.items() if isinstance(data, Mapping) else ((f"Frame {n}", item) for n, item in enumerate(data, 1))
        self._files = [self._open(item, name) for name, item in named]
        if not self._files:
            raise InputError("There is no data to infer columns from. Give at least one file.")
        needed = self._roles.by_column
        for sheet, _ in self._files:
            sheet.require(needed)
        taken = set(map(header_key, needed))
        titles = (_tidy(title) for title in self._files[0][0].header if title.strip())
        others = [title for title in dict.fromkeys(titles) if title in needed or header_key(title) not in taken]
        self.dictionary: dict[str, Column] = {}
        self.values: dict[str, Floats] = {}
        self.left_out: list[str] = []
        for name in dict.fromkeys([*others, *needed]):
            try:
                self._add(name, needed.get(name) or self._guessed_role(name))
            except (DataError, InputError):
                if name in needed:
                    raise
                self.left_out.append(name)
        if not self.dictionary:
            raise DataError(f"{self._files[0][0].source} has no column of numbers or levels that every file shares.")

    def _open(self, item: Data, name: str) -> tuple[Sheet, Layout]:
        if isinstance(item, str | Path):
            layout = layout_beside(Path(item))
            if layout.columns or layout.absent:
                raise InputError(f"The layout of {item} refers to a study's columns. Give that study too.")
            sheet = open_sheet(Path(item), self._roles.by_column, layout)
            # Columns are tried one by one below, and so cannot vouch for each other's decimal mark.
            marks = (numerals.proven_mark(cells) for cells in sheet.columns if _are_numbers([cells.head(1000)]))
            return replace(sheet, mark=numerals.customary_mark(marks, sheet.mark)), layout
        for title, series in item.items():
            if series.dtype == "category":
                self._orders.setdefault(str(title), []).extend(map(label, series.cat.categories.tolist()))
        return frame_sheet(item, name), Layout()

    def _guessed_role(self, name: str) -> str:
        role = next((role for role, pattern in _NAMES.items() if pattern.fullmatch(header_key(name))), "")
        if role == "id":
            has_id = any(isinstance(column, Identifier) for column in self.dictionary.values())
            return "" if has_id or "id" in self._roles.by_column.values() else role
        return "" if self._roles.by_column else role

    def _add(self, name: str, role: str) -> None:
        columns = [sheet.require([name])[name] for sheet, _ in self._files]
        *hopes, last = self._candidates(name, role, columns)
        for column in hopes:
            try:
                return self._accept(name, column)
            except DataError:
                continue
        return self._accept(name, last)

    def _candidates(self, name: str, role: str, columns: Sequence[Cells]) -> list[Column]:
        """Types to try in turn. The last one's failure is the one to report."""
        stated = name in self._roles.by_column
        if role == "id":
            return [Identifier(), Number()] if stated else [Identifier()]
        if role == "time":
            return [Time(1e300)] if stated else [Time(1e300), Number()]
        if role not in ("event", "category") and name not in self._orders and _are_numbers(columns):
            return [Number()]
        levels = self._levels(name, columns)
        if role == "event":
            if event := _event(levels, self._roles.choice, strict=stated):
                return [event]
            if stated:
                raise DataError(
                    f"The column {quoted(name)} holds {listed(levels) or 'no value'}, and only 0/1, 1/2 and TRUE/FALSE "
                    f'speak for themselves. Name the event, as in Surv(time, {name} == "dead"), or write a study file.'
                )
            return self._candidates(name, "", columns)
        if not 1 <= len(levels) <= (bounds.LEVELS if stated else _MOST_GUESSED_LEVELS):
            raise DataError(f"The column {quoted(name)} holds {len(levels):,} values, so it is not a category.")
        try:
            return [Category(tuple(levels))]
        except ValueError as error:
            raise DataError(f"The column {quoted(name)} cannot be a category: {error}.") from error

    def _accept(self, name: str, column: Column) -> None:
        check_dictionary({name: column}, self._files[0][0].source)
        tables = [tabulate(sheet, {name: column}, layout) for sheet, layout in self._files]
        if not isinstance(column, Identifier):
            self.values[name] = np.concatenate([table.columns[name] for table in tables])
        self.dictionary[name] = _time(self.values[name]) if isinstance(column, Time) else column

    def _levels(self, name: str, columns: Sequence[Cells]) -> list[Code]:
        """Sorted as R's factor() would. Spellings that differ only in case or spaces count as the commonest."""
        counts: Counter[str] = Counter()
        for cells, (_, layout) in zip(columns, self._files, strict=True):
            texts, index = cells.distinct()
            missing = Missing(layout.missing)
            counts.update(
                {t: n for t, n in zip(texts, np.bincount(index).tolist(), strict=True) if not missing.stated(t)}
            )
        absent = SYMBOLS - {"-"} if "+" in counts else SYMBOLS
        spelling = {fold(text): text for text, _ in reversed(counts.most_common()) if fold(text) not in absent}
        texts = list(map(_tidy, spelling.values()))
        levels: list[Code]
        if spelling and set(spelling) <= {"true", "false"}:
            return [False, True]
        if all(re.fullmatch(DECIMAL, text) and math.isfinite(float(text)) for text in texts):
            levels = [int(number) if number.is_integer() else number for number in sorted(set(map(float, texts)))]
        else:
            levels = [*sorted(texts, key=_collation)]
        order = self._orders.get(name, [])
        return sorted(levels, key=lambda level: order.index(label(level)) if label(level) in order else len(order))


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _wrapped(node: Node) -> Iterator[tuple[str, str]]:
    """The columns that a function marks as a factor or a cluster, with that function."""
    if node.calls("strata", "cluster", "as.factor", "relevel") or (node.calls("factor") and len(node.parts) == 1):
        yield from ((node.value, part.value) for part in node.parts if part.kind == "name")
    for part in node.parts:
        yield from _wrapped(part)


def _are_numbers(columns: Sequence[Cells]) -> bool:
    """Many numbers and a few words make a number column with mistakes, and not a category."""
    figures, words = set(), set()
    for cells in columns:
        reading = numerals.read_numbers(cells, numerals.proven_mark(cells) or ".", Missing())
        figures.update(np.unique(reading.values[np.isfinite(reading.values)][:10_000]).tolist())
        words.update(cells.where(reading.unreadable).distinct()[0])
        if figures <= {0, 1} and cells.matches("(?i)^(true|false)$").any():
            return False
    return bool(figures) and (not words or len(figures) > max(_FEW_CODES, len(words)))


def _event(codes: Sequence[Code], choice: Code | None, *, strict: bool) -> Event | None:
    if choice is not None:
        event = Codebook([(code, code) for code in codes]).find(choice)
        others = [code for code in codes if code != event]
        if event is None or len(codes) > _MOST_GUESSED_LEVELS:
            return None
        if len(others) <= 1:
            return Event(censored=others[0] if others else "censored", event=event)
        # Which of the others counts as censoring makes no difference to a cause-specific fit.
        censored = next((code for code in others if re.match("0$|cens|alive", fold(label(code)))), others[0])
        return Event(censored, causes={label(code): code for code in codes if code != censored})
    if codes and set(codes) <= {0, 1}:
        return Event(censored=False, event=True) if codes[0] is False else Event(censored=0, event=1)
    if codes and set(codes) <= {1, 2}:
        return Event(censored=1, event=2)
    if not strict and 0 in codes and len(codes) <= _FEW_CODES:
        return Event(censored=0, causes={label(code): code for code in codes if code != 0})
    return None


def _time(values: Floats) -> Time:
    """A round horizon, and the coarsest decimal grid that holds every time."""
    values = values[np.isfinite(values)]
    steps = (10.0**-digits for digits in range(5))
    resolution = next((step for step in steps if np.allclose(values / step, np.rint(values / step), 0, 1e-6)), 1.0)
    return Time(rounded_up(float(values.max(initial=0))) or 1.0, resolution)


def rounded_up(value: float, digits: int = 2) -> float:
    """To this many significant digits."""
    return float(decimal.Context(digits, decimal.ROUND_CEILING).create_decimal(repr(value)))


def _collation(text: str) -> tuple[object, ...]:
    """R's order in an English locale: punctuation, digits and letters, then accents, then lower case first."""
    letters = unicodedata.normalize("NFD", text.casefold())
    bases = (letter for letter in letters if not unicodedata.combining(letter))
    return [_PUNCTUATION.index(base) if base in _PUNCTUATION else ord(base) for base in bases], letters, text.swapcase()
