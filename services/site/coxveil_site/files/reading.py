"""From a sheet to a validated table. Messages quote patient data, so they stay at the site."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import DataError
from coxveil_core.study.codes import Code, Codebook, listed, quoted
from coxveil_core.study.dictionary import Category, Dictionary, Event, Identifier, Number, Time, codebook, spellings
from coxveil_core.study.table import Table
from coxveil_site.files import numerals
from coxveil_site.files.dates import read_dates
from coxveil_site.files.formats import frame_sheet, open_sheet
from coxveil_site.files.layout import DAYS, Layout, Source, layout_beside
from coxveil_site.files.missing import SYMBOLS, Missing
from coxveil_site.files.sheet import Sheet

if TYPE_CHECKING:
    import pandas as pd

_MOST_PROBLEMS = 10
_ROUNDED_ID = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+")
_MARK_NAMES = {".": "point", ",": "comma"}


def read_table(path: str | Path, dictionary: Dictionary, layout: Layout | None = None) -> Table:
    """Without a layout, that of the file `NAME.layout.yaml` beside the data applies, if there is one."""
    path = Path(path)
    layout = layout_beside(path) if layout is None else layout
    table = tabulate(open_sheet(path, _titles(layout.sources(dictionary)), layout), dictionary, layout)
    pa.default_memory_pool().release_unused()  # or a site would hold the file's text for as long as it runs
    return table


def table_from_frame(frame: "pd.DataFrame", dictionary: Dictionary, source: str) -> Table:
    """`source` names the frame in messages."""
    return tabulate(frame_sheet(frame, source), dictionary, Layout())


def tabulate(sheet: Sheet, dictionary: Dictionary, layout: Layout) -> Table:
    """Reports the first problem of each column, all in one error."""
    reader, rows = _Reader(sheet, dictionary, layout), len(sheet.rows)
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


def _titles(sources: Mapping[str, Source]) -> dict[str, None]:
    """The file's columns that these sources read, as an ordered set."""
    return dict.fromkeys(title for name, source in sources.items() for title in source.dates or [source.column or name])


class _Reader:
    def __init__(self, sheet: Sheet, dictionary: Dictionary, layout: Layout) -> None:
        self._sheet, self._layout = sheet, layout
        self._sources = layout.sources(dictionary)
        self._cells = sheet.require(_titles(self._sources))
        self._marks = {
            name: layout.decimal or numerals.proven_mark(self._cells[self._title(name)])
            for name, source in self._sources.items()
            if isinstance(dictionary[name], Time | Number) and not source.dates and source.codes is None
        }
        self._custom = layout.decimal or numerals.customary_mark(self._marks.values(), sheet.mark)

    def values(self, name: str, column: Time | Event | Number | Category) -> Floats:
        values = self._read(name, column)
        if isinstance(column, Number) and column.levels is not None:
            cause = f"is not among the study's `levels`, which are {listed(column.levels)}. Correct it."
            self._refuse(name, ~np.isin(values, column.levels) & ~np.isnan(values), cause)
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
            values = self._numbers(name)
        if isinstance(column, Time):
            self._refuse(name, values < 0, "is a negative time. Correct it, or list it under `missing` in a layout.")
            self._refuse(
                name,
                values > column.max,
                f"is past the study's `max` of {column.max:g}. Check the unit, or censor follow-up at that time.",
            )
        return values

    def patients(self, name: str) -> Ints:
        texts, index = self._cells[self._title(name)].distinct()
        missing = self._missing(name)
        lacking = np.array([text.lower() in SYMBOLS or missing.stated(text) for text in texts], dtype=np.bool_)
        self._refuse(name, lacking[index], "is no id, and every row needs one. Fill it in.")
        rounded = np.array([bool(_ROUNDED_ID.fullmatch(text)) for text in texts], dtype=np.bool_)
        self._refuse(name, rounded[index], "is an id that a spreadsheet has rounded. Export the column as text.")
        return index.copy()

    def _numbers(self, name: str) -> Floats:
        cells, mark = self._cells[self._title(name)], self._marks[name]
        if mark is None:
            self._refuse(
                name,
                numerals.ambiguous(cells, self._custom),
                "is ambiguous, because its mark could set off decimals or thousands. "
                'Put `decimal: "."` or `decimal: ","` in a layout, or export it without thousands separators.',
            )
        mark = mark or self._custom or "."
        reading = numerals.read_numbers(cells, mark, self._missing(name))
        cause = "is not a number. Correct it, or list it under `missing` in a layout."
        if reading.unreadable.any() and numerals.parse_number(
            cells[int(reading.unreadable.argmax())], numerals.OTHER_MARK[mark]
        ):
            cause = f"does not fit the column's decimal {_MARK_NAMES[mark]}. Use one decimal mark throughout."
        self._refuse(name, reading.unreadable, cause)
        self._refuse(name, np.isinf(reading.values), "is infinite. Correct it, or leave the cell empty.")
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
        texts, index = self._cells[self._title(name)].distinct()
        missing, own = self._missing(name), Missing(self._sources[name].missing)

        def decode(text: str) -> float | None:
            found = np.nan if own.stated(text) else find(text)
            if found is None and re.fullmatch("[0-9]+,0+", text) and not text.endswith(",000"):
                found = find(text.replace(",", "."))
            return np.nan if found is None and missing.among_words(text) else found

        decoded = [decode(text) for text in texts]
        self._refuse(name, np.array([value is None for value in decoded], dtype=np.bool_)[index], cause)
        return np.array(decoded, dtype=np.float64)[index]

    @cached_property
    def _dates(self) -> dict[str, Floats]:
        columns = {
            title: (self._cells[title], self._missing(*(n for n, s in self._sources.items() if title in s.dates)))
            for source in self._sources.values()
            for title in source.dates
        }
        return read_dates(self._sheet, columns, self._layout.dates)

    def _title(self, name: str) -> str:
        return self._sources[name].column or name

    def _missing(self, *names: str) -> Missing:
        return Missing([*self._layout.missing, *(code for name in names for code in self._sources[name].missing)])

    def _refuse(self, name: str, bad: Bools, cause: str) -> None:
        """`cause` continues a sentence that starts with the first bad value."""
        if not bad.any():
            return
        source = self._sources[name]
        if source.dates:
            subject = f"the time in {source.unit} from {quoted(source.start)} to {listed(source.dates[1:])}"
        else:
            text = self._cells[self._title(name)][int(bad.argmax())]
            subject = quoted(text) if text else "an empty cell"
        raise self._sheet.problem(self._title(name), bad, f"{subject} {cause}")
