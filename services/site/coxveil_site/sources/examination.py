"""How `check`, `study draft` and `--local` read, for someone who may see all the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from coxveil_core.arrays import Ints
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Dictionary, Time
from coxveil_core.study.table import Table
from coxveil_site.sources import names, repeats
from coxveil_site.sources.formats import DataSource, frame_sheet
from coxveil_site.sources.layout import Layout, declared_layout
from coxveil_site.sources.missing import Missing
from coxveil_site.sources.proposal import open_by_guessing, propose
from coxveil_site.sources.reading import tabulate, titles
from coxveil_site.sources.review import doubts
from coxveil_site.sources.sheet import Sheet
from coxveil_site.sources.summaries import closing_label, ordinary_words

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Examination:
    """`layout` is the one by which a serving site would read this same table.

    `rows` are the rows' numbers, and `patient` tells their patients apart if the study or the file has an id.
    """

    source: str
    dictionary: Dictionary
    table: Table
    layout: Layout
    rows: Ints
    patient: Ints | None
    row_doubts: tuple[str, ...]

    def doubts(self, *, thorough: bool = False) -> Iterator[str]:
        """What is allowed, but often a mistake."""
        yield from (f"{self.source}: {doubt}" for doubt in doubts(self.table, self.dictionary, thorough=thorough))
        yield from self.row_doubts
        times = [name for name, column in self.dictionary.items() if isinstance(column, Time)]
        for start, stop in names.interval_pairs(times):
            yield from self.overlaps(start, stop)

    def overlaps(self, start: str, stop: str) -> Iterator[str]:
        if self.patient is None or not {start, stop} <= self.table.columns.keys():
            return
        later, earlier = repeats.overlapping(self.patient, self.table.columns[start], self.table.columns[stop])
        if len(later):
            yield (
                f"{self.source}, row {self.rows[later[0]]}: its time from {quoted(start)} to {quoted(stop)} overlaps "
                f"that of the same patient's row {self.rows[earlier[0]]}{_and_more(later)}. The patient is then at "
                "risk twice. Correct the times, unless that is meant."
            )


def examine(source: str | DataSource, dictionary: Dictionary, layout: Layout | None = None) -> Examination:
    source = Path(source) if isinstance(source, str) else source
    declared = declared_layout(source, layout)
    sheet, opened_by = open_by_guessing(source, titles(dictionary, declared), declared)
    return _examine(sheet, dictionary, opened_by)


def examine_frame(frame: "pd.DataFrame", dictionary: Dictionary, source: str) -> Examination:
    """`source` names the frame in messages."""
    return _examine(frame_sheet(frame, source), dictionary, Layout())


def table_from_frame(frame: "pd.DataFrame", dictionary: Dictionary, source: str) -> Table:
    sheet = frame_sheet(frame, source)
    return tabulate(sheet, dictionary, propose(sheet, dictionary, Layout()))


def _examine(sheet: Sheet, dictionary: Dictionary, declared: Layout) -> Examination:
    layout = propose(sheet, dictionary, declared)
    table = tabulate(sheet, dictionary, layout)
    patient = _patients_in_file(sheet) if table.patient is None else table.patient
    labels = ordinary_words(sheet, dictionary, declared) if layout != declared else {}
    if closing := closing_label(sheet, dictionary, layout):
        labels[closing] = int(sheet.rows[-1])
    found = [
        f"{sheet.source}, row {row}: it says {quoted(label)}, and is read as a patient. Delete it if it is a summary."
        for label, row in labels.items()
    ]
    again, first = repeats.pasted_twice(sheet, has_id=patient is not None)
    if len(again):
        found.append(
            f"{sheet.source}, row {sheet.rows[again[0]]}: it repeats row {sheet.rows[first[0]]} in every column"
            f"{_and_more(again)}. Each copy counts, so delete any that were pasted twice."
        )
    return Examination(sheet.source, dictionary, table, layout, sheet.rows, patient, tuple(found))


def _patients_in_file(sheet: Sheet) -> Ints | None:
    """By an id that the study does not use."""
    for title, cells in zip(sheet.header, sheet.columns, strict=True):
        if names.may_be_id(title):
            texts, index = cells.distinct()
            if len(texts) > 2 and not any(map(Missing().among_words, texts[:1000])):
                return np.array(index)
    return None


def _and_more(rows: Ints) -> str:
    return f", and {len(rows) - 1:,} more {'row does' if len(rows) == 2 else 'rows do'} likewise" * (len(rows) > 1)
