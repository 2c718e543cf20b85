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
from msgspec import structs

from coxveil_core.arrays import Floats
from coxveil_core.errors import DataError, InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import DECIMAL, Code, fold, label, listed, quoted
from coxveil_core.study.dictionary import Category, Column, Event, Identifier, Number, Time, check_dictionary
from coxveil_core.study.response import Response, split_formula, split_sides
from coxveil_core.study.syntax import Node
from coxveil_core.study.table import Table
from coxveil_core.study.terms import Expansion
from coxveil_site.sources import guesses, names, numerals
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.database import Database
from coxveil_site.sources.formats import DataSource, frame_sheet
from coxveil_site.sources.headers import header_key
from coxveil_site.sources.labels import label_orders, labelled_for_guessing
from coxveil_site.sources.layout import Layout, Source, declared_layout
from coxveil_site.sources.missing import SYMBOLS, Missing
from coxveil_site.sources.proposal import open_by_guessing, propose
from coxveil_site.sources.reading import tabulate
from coxveil_site.sources.sheet import Sheet
from coxveil_site.sources.summaries import ordinary_words, refuse_summaries

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "str | DataSource | pd.DataFrame"

_MOST_GUESSED_LEVELS = 50
_GLANCE = 10_000
_ANY_TIME = Time(1e300, round_up=True)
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
        left, side = split_sides(formula, "Surv(time, status) ~ age + sex` or, for glm, `y ~ age + sex")
        response = split_formula(formula)[0] if left.calls("Surv") else None
        Expansion(side)  # refuses what is not a term, before it is looked for in the files
        plain = [side] if response else [side, left]  # a regression's response is read as any covariate is
        roles = dict.fromkeys(sorted(name for part in plain for name in part.names), "covariate")
        for function, subject in (found for part in plain for found in _wrapped(part)):
            roles[subject] = "id" if function == "cluster" else "factor"
        if response:
            roles |= {name: role for name, role in response.roles.items() if role != "covariate" or name not in roles}
        return cls(roles, response)


class Sample:
    """`values` holds each inferred column's values over all files, and `left_out` the other columns' names.

    `factors` are the columns that the formula takes as such, and `merged` the spellings that were taken as one level.
    `layouts` has the same keys as `data`, and takes the place of any layout beside a file.
    """

    def __init__(
        self,
        data: "Iterable[Data] | Mapping[str, Data]",
        formula: str | None,
        layouts: Mapping[str, Layout | None] | None = None,
    ) -> None:
        self._roles = _Roles({}) if formula is None else _Roles.of(formula)
        self._orders: dict[str, list[str]] = {}
        self._kinds: dict[str, str] = {}
        """What pandas calls the type of a frame's column."""
        self.factors = {name for name, role in self._roles.by_column.items() if role == "factor"}
        self.merged: dict[str, list[str]] = {}
        named = data.items() if isinstance(data, Mapping) else ((f"Frame {n}", item) for n, item in enumerate(data, 1))
        self._files = [self._open(item, name, (layouts or {}).get(name)) for name, item in named]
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
        if (response := self._roles.response) and response.start is not None:
            # Start and stop times share the stop time's grid.
            times = [name for name in (response.start, response.stop) if isinstance(self.dictionary[name], Time)]
            values = np.concatenate([np.empty(0), *(self.values[name] for name in times)])
            self.dictionary |= dict.fromkeys(times, guesses.time(values))

    def doubts(self) -> Iterator[str]:
        """Where an inferred category may not be what its user meant."""
        for name, column in self.dictionary.items():
            if name in self.merged:
                yield (
                    f"The column {name!r} is read with {', '.join(self.merged[name][:12])}. If those are different "
                    "levels, list them in a study file."
                )
            if isinstance(column, Category) and self._roles.by_column.get(name) == "covariate":
                words = [text for text in column.labels if not re.fullmatch(DECIMAL, text)]
                if words and len(column.labels) - len(words) > len(words) and self._kinds.get(name) != "categorical":
                    yield (
                        f"The column {name!r} is read as a category, because it has {listed(words)} among its numbers. "
                        "If that means a missing value, list it under `missing` in a layout."
                    )

    def adopt_id(self) -> None:
        """Take a column such as `patient` for the id, if there is none. That changes who is counted as one patient."""
        for name in [*self.dictionary, *self.left_out]:
            column = self.dictionary.get(name)
            few_values = isinstance(column, Number | Category) and 0 < len(column.levels or ()) <= 2
            if names.may_be_id(name) and not (self._has_id or few_values or name in self._roles.by_column):
                with suppress(DataError, InputError):
                    self._accept(name, Identifier())
        self.left_out = [name for name in self.left_out if name not in self.dictionary]

    @property
    def _has_id(self) -> bool:
        has_one = any(isinstance(column, Identifier) for column in self.dictionary.values())
        return has_one or "id" in self._roles.by_column.values()

    def _open_file(self, source: DataSource, layout: Layout) -> tuple[Sheet, Layout]:
        if any(isinstance(own, str) or own != Source(decimal=own.decimal) for own in layout.columns.values()) or (
            layout.absent
        ):
            raise InputError(f"The layout of {source} refers to a study's columns. Give that study too.")
        sheet, layout = open_by_guessing(source, self._roles.by_column, layout)
        words = Layout(not_summaries=layout.not_summaries)
        refuse_summaries(sheet, {}, Layout(not_summaries=(*words.not_summaries, *ordinary_words(sheet, {}, words))))
        for title, order in label_orders(sheet).items():
            self._orders.setdefault(header_key(title), []).extend(order)
        sheet = labelled_for_guessing(sheet, self._coded(sheet.header))
        # Columns are tried one by one below, and so cannot vouch for each other's decimal mark.
        marks = (numerals.proven_mark(cells) for cells in sheet.columns if guesses.are_numbers([cells.head(1000)]))
        return replace(sheet, mark=numerals.customary_mark(marks, sheet.mark), hand_edited=False), layout

    def _coded(self, header: Sequence[str]) -> list[str]:
        """The columns whose codes count, and not their value labels."""
        if not self._roles.by_column:
            return [title for title in header if names.role(title, header)]
        choice = self._roles.response.choice if self._roles.response else None
        roles = ("time", "id") if choice and _has_text(choice) else ("time", "id", "event")
        return [name for name, role in self._roles.by_column.items() if role in roles]

    def _open(self, item: Data, name: str, layout: Layout | None) -> tuple[Sheet, Layout]:
        if isinstance(item, str | Path | Database):
            source = Path(item) if isinstance(item, str) else item
            return self._open_file(source, declared_layout(source, layout))
        from pandas.api.types import infer_dtype

        for title, series in item.items():
            self._kinds[str(title)] = infer_dtype(series)
            if series.dtype == "category":
                self._orders.setdefault(header_key(str(title)), []).extend(map(label, series.cat.categories.tolist()))
        return frame_sheet(item, name), Layout()

    def _guessed_role(self, name: str) -> str:
        role = names.role(name, self._files[0][0].header)
        if role == "id":
            return "" if self._has_id else role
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
        stated, response = name in self._roles.by_column, self._roles.response
        if role == "id":
            return [Identifier(), Number()] if stated else [Identifier()]
        if role == "time":
            # One of several columns that make up a time, as in `time + lag`, may be negative.
            in_sum = response is not None and name in response.exit.names and len(response.exit.names) > 1
            return [_ANY_TIME] if stated and not in_sum else [_ANY_TIME, Number()]
        kind = self._kinds.get(name)
        if kind in _DATES:
            raise DataError(f"The column {quoted(name)} holds dates or durations. Turn it into a number, such as days.")
        # As in R, a frame's text is a factor even if it reads as numbers. A word among many numbers is still a mistake.
        text = kind == "string" and role != "event" and _all_numerals(columns)
        worded = role == "factor" and not _all_numerals(columns)
        if role != "event" and kind != "categorical" and not (text or worded) and guesses.are_numbers(columns):
            return [Number()]
        levels = self._levels(name, columns, as_text=text)
        if role == "event":
            if stated and response and response.choice and 1 <= len(levels) <= _MOST_GUESSED_LEVELS:
                return [guesses.chosen_event(levels, response)]
            if event := guesses.event(levels, strict=stated):
                return [event]
            if stated and response and response.multistate and 2 <= len(levels) <= guesses.FEW_CODES:
                # As in R, a factor's first level is censoring.
                return [Event(levels[0], causes={label(code): code for code in levels[1:]})]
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
        tables = [_read_alone(sheet, name, column, layout) for sheet, layout in self._files]
        if not isinstance(column, Identifier):
            self.values[name] = np.concatenate([table.columns[name] for table in tables])
        if isinstance(column, Time):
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
        order = self._orders.get(header_key(name), [])
        return sorted(levels, key=lambda level: order.index(label(level)) if label(level) in order else len(order))


def _read_alone(sheet: Sheet, name: str, column: Column, layout: Layout) -> Table:
    layout = structs.replace(layout, columns={key: own for key, own in layout.columns.items() if key == name})
    return tabulate(sheet, {name: column}, propose(sheet, {name: column}, layout))


def _has_text(node: Node) -> bool:
    return node.kind == "text" or any(map(_has_text, node.parts))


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
