"""From a sheet to a validated table. Messages quote patient data, so they stay at the site.

A row's values depend on that row, the header, the study and the layout alone. Otherwise one patient could change how
the others are read, and no ε would hold. Guesses from all the rows belong in `proposal`.
"""

import re
import shlex
from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import pyarrow as pa

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import DataError
from coxveil_core.study.codes import Code, Codebook, fold, listed, quoted
from coxveil_core.study.dictionary import Category, Dictionary, Event, Identifier, Number, Time, codebook, spellings
from coxveil_core.study.table import Table
from coxveil_site.sources import numerals
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.dates import DateColumns, read_dates
from coxveil_site.sources.formats import DataSource, open_sheet
from coxveil_site.sources.labels import labelled_for_study
from coxveil_site.sources.layout import DAYS, Layout, declared_layout
from coxveil_site.sources.missing import SYMBOLS, UNKNOWN, Missing
from coxveil_site.sources.sheet import Sheet
from coxveil_site.sources.summaries import refuse_summaries

_MOST_PROBLEMS = 10
_ROUNDED_ID = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+")
AMBIGUOUS = (
    "is ambiguous, because its mark could set off decimals or thousands. "
    'Put `decimal: "."` or `decimal: ","` in a layout, for the file or for this column, or export it without '
    "thousands separators."
)


def read_table(source: str | DataSource, dictionary: Dictionary, layout: Layout | None = None) -> Table:
    """How a serving site reads. Without a layout, `NAME.layout.yaml` beside the file applies, if there is one."""
    source = Path(source) if isinstance(source, str) else source
    in_policy, layout = layout not in (None, Layout()), declared_layout(source, layout)
    try:
        table = tabulate(open_sheet(source, titles(dictionary, layout), layout), dictionary, layout)
    except DataError as error:
        if isinstance(source, Path) and not source.is_file():
            raise
        remedy = (
            f"`coxveil check {shlex.quote(str(source))} --study STUDY --write-layout` writes"
            if isinstance(source, Path) and not in_policy
            else "`coxveil check POLICY --study STUDY` prints"
        )
        raise DataError(
            f"{error}\nA site guesses nothing from its rows. If they are right, {remedy} the layout that they need."
        ) from error
    pa.default_memory_pool().release_unused()  # or a site would hold the file's text for as long as it runs
    return table


def tabulate(sheet: Sheet, dictionary: Dictionary, layout: Layout) -> Table:
    """Reports the first problem of each column, all in one error."""
    sheet = labelled_for_study(sheet, dictionary, layout)
    reader, rows = Reader(sheet, dictionary, layout), len(sheet.rows)
    refuse_summaries(sheet, dictionary, layout)
    columns, patient, problems = {}, None, []
    for name, column in dictionary.items():
        try:
            if isinstance(column, Identifier):
                patient = reader.patients(name)
            else:
                columns[name] = np.full(rows, np.nan) if name in layout.absent else reader.values(name, column)
        except DataError as error:
            problems.append(str(error))
    if problems:
        raise DataError("\n".join(list(dict.fromkeys(problems))[:_MOST_PROBLEMS]))
    return Table(columns, rows, patient)


def titles(dictionary: Dictionary, layout: Layout) -> dict[str, None]:
    """The file's columns that are read, as an ordered set."""
    sources = layout.sources(dictionary)
    return dict.fromkeys(title for name, source in sources.items() for title in source.dates or [source.column or name])


class Reader:
    """A sheet's columns by the study's names."""

    def __init__(self, sheet: Sheet, dictionary: Dictionary, layout: Layout) -> None:
        self._sheet, self._layout = sheet, layout
        self._sources = layout.sources(dictionary)
        self._cells = sheet.require(titles(dictionary, layout))

    def cells(self, name: str) -> Cells:
        return self._cells[self._title(name)]

    def values(self, name: str, column: Time | Event | Number | Category) -> Floats:
        values = self._read(name, column)
        if isinstance(column, Number) and column.levels is not None:
            cause = f"is not among the study's `levels`, which are {listed(column.levels)}. Correct it."
            self.refuse(name, ~np.isin(values, column.levels) & ~np.isnan(values), cause)
        return values

    def _read(self, name: str, column: Time | Event | Number | Category) -> Floats:
        source = self._sources[name]
        if source.dated is not None:
            return np.isfinite(self._dates[source.dated]).astype(np.float64)
        if source.codes is not None:
            return self._mapped(name, column, source.codes)
        if isinstance(column, Event | Category):
            noun = "an event code" if isinstance(column, Event) else "a level"
            cause = (
                f"is not {noun} of the study, which has {spellings(column)}. Correct it, or map `codes` in a layout."
            )
            return self._coded(name, codebook(column).find, cause)
        if source.unit is not None:
            start, *ends = (self._dates[title] for title in source.dates)
            end = reduce(lambda first, second: np.where(np.isnan(first), second, first), ends)
            values = (end - start) / DAYS[source.unit]
        else:
            values = self._numbers(name, column)
        if isinstance(column, Time):
            self.refuse(name, values < 0, "is a negative time. Correct it, or list it under `missing` in a layout.")
            self.refuse(
                name,
                values > column.max,
                f"is past the study's `max` of {column.max:g}. Check the unit, or censor follow-up at that time.",
            )
        return values

    def patients(self, name: str) -> Ints:
        texts, index = self.cells(name).distinct()
        missing = self.missing(name)
        lacking = np.array([text.lower() in SYMBOLS or missing.stated(text) for text in texts], dtype=np.bool_)
        self.refuse(name, lacking[index], "is no id, and every row needs one. Fill it in.")
        rounded = np.array([bool(_ROUNDED_ID.fullmatch(text)) for text in texts], dtype=np.bool_)
        self.refuse(name, rounded[index], "is an id that a spreadsheet has rounded. Export the column as text.")
        return index.copy()

    def _numbers(self, name: str, column: Time | Number) -> Floats:
        cells, stated = self.cells(name), self._sources[name].decimal or self._layout.decimal
        mark = stated or "."
        reading = numerals.read_numbers(cells, mark, self.missing(name))
        if not stated:
            self.refuse(name, numerals.need_a_mark(cells, reading.values, column, self._sheet.mark), AMBIGUOUS)
        cause, other = "is not a number. Correct it, or list it under `missing` in a layout.", numerals.OTHER_MARK[mark]
        if (
            reading.unreadable.any()
            and numerals.parse_number(cells[int(reading.unreadable.argmax())], other) is not None
        ):
            cause = f"does not fit the column's decimal {numerals.MARK_NAMES[mark]}. Use one decimal mark throughout"
            cause += "." if stated else f', and if it is the comma, put `decimal: "{other}"` in a layout.'
        self.refuse(name, reading.unreadable, cause)
        self.refuse(name, np.isinf(reading.values), "is infinite. Correct it, or leave the cell empty.")
        return reading.values

    def _mapped(self, name: str, column: object, codes: Mapping[str, Code | None]) -> Floats:
        """The map must be complete: a code that it forgot could mean something else in the study."""
        translate = codebook(column).find if isinstance(column, Event | Category) else float
        targets = [np.nan if code is None else translate(code) for code in codes.values()]
        book = Codebook([(code, index) for index, code in enumerate(codes)])

        def find(text: str) -> float | None:
            return None if (index := book.find(text)) is None else targets[index]

        return self._coded(name, find, f"is not among the layout's `codes`, which are {listed(codes)}. Add it.")

    def _coded(self, name: str, find: Callable[[str], float | None], cause: str) -> Floats:
        texts, index = self.cells(name).distinct()
        missing, own = self.missing(name), Missing(self._sources[name].missing)

        def decode(text: str) -> float | None:
            found = np.nan if own.stated(text) else find(text)
            if found is None and re.fullmatch("[0-9]+,0+", text) and not text.endswith(",000"):
                found = find(text.replace(",", "."))
            return np.nan if found is None and missing.among_words(text) else found

        decoded = [decode(text) for text in texts]
        self.refuse(name, np.array([value is None for value in decoded], dtype=np.bool_)[index], cause)
        return np.array(decoded, dtype=np.float64)[index]

    @property
    def date_columns(self) -> DateColumns:
        return {
            title: (self._cells[title], self.missing(*self._readers_of(title)))
            for source in self._sources.values()
            for title in source.dates
        }

    @cached_property
    def _dates(self) -> dict[str, Floats]:
        for source in self._sources.values():
            for title in source.dates if source.dated else source.dates[1:-1]:
                self._refuse_undated(title)
        return read_dates(self._sheet, self.date_columns, self._layout.dates)

    def _refuse_undated(self, title: str) -> None:
        """Where a column without a date means that nothing happened, `unknown` must not pass for that."""
        texts, index = self._cells[title].distinct()
        own = Missing([code for name in self._readers_of(title) for code in self._sources[name].missing])
        bad = np.array([fold(text) in UNKNOWN and not own.stated(text) for text in texts], dtype=np.bool_)[index]
        if bad.any():
            raise self._sheet.problem(
                title,
                bad,
                f"{quoted(self._cells[title][int(bad.argmax())])} may be an event without a date, and must not pass "
                "for no event. Fill in the date, or leave the row out. If it does mean no event, list it under that "
                "column's own `missing` in the layout.",
            )

    def _readers_of(self, title: str) -> list[str]:
        return [name for name, source in self._sources.items() if title in source.dates]

    def _title(self, name: str) -> str:
        return self._sources[name].column or name

    def missing(self, *names: str) -> Missing:
        return Missing([*self._layout.missing, *(code for name in names for code in self._sources[name].missing)])

    def refuse(self, name: str, bad: Bools, cause: str) -> None:
        """`cause` continues a sentence that starts with the first bad value."""
        if not bad.any():
            return
        source = self._sources[name]
        if source.dates:
            subject = f"the time in {source.unit} from {quoted(source.start)} to {listed(source.dates[1:])}"
        else:
            text = self.cells(name)[int(bad.argmax())]
            subject = quoted(text) if text else "an empty cell"
        raise self._sheet.problem(self._title(name), bad, f"{subject} {cause}")
