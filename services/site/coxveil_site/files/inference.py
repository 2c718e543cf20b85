"""A dictionary read off the data, for files that their user already holds. It reveals their levels and horizon."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import DataError, InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import DECIMAL, Code, fold, label, listed, quoted
from coxveil_core.study.dictionary import Category, Column, Identifier, Number, Time, check_dictionary
from coxveil_core.study.response import Response, split_formula
from coxveil_core.study.syntax import Node
from coxveil_core.study.terms import Expansion
from coxveil_site.files import guesses, numerals
from coxveil_site.files.cells import Cells
from coxveil_site.files.formats import frame_sheet, open_sheet
from coxveil_site.files.layout import Layout, layout_beside
from coxveil_site.files.missing import SYMBOLS, Missing
from coxveil_site.files.reading import tabulate
from coxveil_site.files.sheet import Sheet, header_key

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | Path | pd.DataFrame"

_MOST_GUESSED_LEVELS = 50
_GLANCE = 10_000
_NAMES = {
    "id": re.compile(r"(patient|subject|person|pat)? ?id|usubjid|subjid|mrn"),
    "time": re.compile(r".*time|t|t?start|t?stop|duration|follow ?up|(os|pfs|dfs) (days|months|years)"),
    "event": re.compile(r"(.* )?(status|event)|e|death|dead|died"),
}
_DATES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "period")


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
    response: Response | None = None

    @classmethod
    def of(cls, formula: str) -> "_Roles":
        response, side = split_formula(formula)
        Expansion(side)  # refuses what is not a term, before it is looked for in the files
        roles = dict.fromkeys(sorted(side.names), "covariate")
        for function, subject in _wrapped(side):
            roles[subject] = "id" if function == "cluster" else "factor"
        roles.update({**dict.fromkeys(response.columns, "time"), response.event: "event"})
        return cls(roles, response)


class Sample:
    """`values` holds each inferred column's values over all files, and `left_out` the other columns' names.

    `factors` are the columns that the formula takes as such, and `merged` the spellings that were taken as one level.
    """

    def __init__(self, data: "Iterable[Data] | Mapping[str, Data]", formula: str | None) -> None:
        self._roles = _Roles({}) if formula is None else _Roles.of(formula)
        self._orders: dict[str, list[str]] = {}
        self._kinds: dict[str, str] = {}
        """What pandas calls the type of a frame's column."""
        self.factors = {name for name, role in self._roles.by_column.items() if role == "factor"}
        self.merged: dict[str, list[str]] = {}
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
        if times := [name for name, role in needed.items() if role == "time"]:
            # Start and stop times share the stop time's grid.
            self.dictionary |= dict.fromkeys(times, guesses.time(np.concatenate([self.values[name] for name in times])))

    def _open(self, item: Data, name: str) -> tuple[Sheet, Layout]:
        if isinstance(item, str | Path):
            layout = layout_beside(Path(item))
            if layout.columns or layout.absent:
                raise InputError(f"The layout of {item} refers to a study's columns. Give that study too.")
            sheet = open_sheet(Path(item), self._roles.by_column, layout)
            # Columns are tried one by one below, and so cannot vouch for each other's decimal mark.
            marks = (numerals.proven_mark(cells) for cells in sheet.columns if guesses.are_numbers([cells.head(1000)]))
            return replace(sheet, mark=numerals.customary_mark(marks, sheet.mark)), layout
        from pandas.api.types import infer_dtype

        for title, series in item.items():
            self._kinds[str(title)] = infer_dtype(series)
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
        kind = self._kinds.get(name)
        if kind in _DATES:
            raise DataError(f"The column {quoted(name)} holds dates or durations. Turn it into a number, such as days.")
        # As in R, a frame's text is a factor even if it reads as numbers. A word among many numbers is still a mistake.
        text = kind == "string" and role != "event" and _all_numerals(columns)
        worded = role == "factor" and not _all_numerals(columns)
        if role != "event" and kind != "categorical" and not (text or worded) and guesses.are_numbers(columns):
            return [Number()]
        levels, response = self._levels(name, columns, as_text=text), self._roles.response
        if role == "event":
            if stated and response and response.choice and 1 <= len(levels) <= _MOST_GUESSED_LEVELS:
                return [guesses.chosen_event(levels, response)]
            if event := guesses.event(levels, strict=stated):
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
        if isinstance(column, Time) and name not in self._roles.by_column:  # the formula's times get one grid, later
            column = guesses.time(self.values[name])
        elif isinstance(column, Number):
            column = self._number(name)
        self.dictionary[name] = column

    def _number(self, name: str) -> Number:
        """With its levels, if it has few or the formula needs them."""
        values, most = self.values[name], bounds.LEVELS if name in self.factors else guesses.FEW_CODES
        if len(np.unique(values[:_GLANCE])) <= most + 1:
            distinct = np.unique(values[~np.isnan(values)]).tolist()
            with suppress(ValueError):
                if len(distinct) <= most:
                    return Number(levels=tuple(int(value) if value.is_integer() else value for value in distinct))
        if name in self.factors:
            raise DataError(f"The column {quoted(name)} holds too many values, or too long ones, to be a factor.")
        return Number()

    def _levels(self, name: str, columns: Sequence[Cells], *, as_text: bool) -> list[Code]:
        """Sorted as R's factor() would. In a file, spellings that differ only in case count as the commonest."""
        counts: Counter[str] = Counter()
        for cells, (_, layout) in zip(columns, self._files, strict=True):
            texts, index = cells.distinct()
            missing = Missing(layout.missing)
            counts.update(
                {t: n for t, n in zip(texts, np.bincount(index).tolist(), strict=True) if not missing.stated(t)}
            )
        absent = SYMBOLS - {"-"} if "+" in counts else SYMBOLS
        present = [text for text, _ in counts.most_common() if fold(text) not in absent]
        key = _tidy if name in self._kinds else fold
        spelling = {key(text): text for text in reversed(present)}
        if merged := [text for text in present if _tidy(text) != _tidy(spelling[key(text)])]:
            self.merged[name] = [f"{quoted(text)} as {quoted(spelling[key(text)])}" for text in merged]
        texts = list(map(_tidy, spelling.values()))
        levels: list[Code]
        if spelling and set(map(fold, spelling)) <= {"true", "false"}:
            return [False, True]
        if not as_text and all(re.fullmatch(DECIMAL, text) and math.isfinite(float(text)) for text in texts):
            levels = [int(number) if number.is_integer() else number for number in sorted(set(map(float, texts)))]
        else:
            levels = [*sorted(texts, key=guesses.collation)]
        order = self._orders.get(name, [])
        return sorted(levels, key=lambda level: order.index(label(level)) if label(level) in order else len(order))


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _all_numerals(columns: Sequence[Cells]) -> bool:
    texts = (text for cells in columns for text in cells.distinct()[0] if fold(text) not in SYMBOLS)
    return all(re.fullmatch(DECIMAL, text) for text in texts)


def _wrapped(node: Node) -> Iterator[tuple[str, str]]:
    """The columns that a function marks as a factor or a cluster, with that function."""
    unstated = node.calls("factor") and "levels" not in node.arguments("x", "levels", "labels")
    if unstated or node.calls("strata", "cluster", "as.factor", "relevel"):
        yield from ((node.value, part.value) for part in node.parts if part.kind == "name")
    for part in node.parts:
        yield from _wrapped(part)
