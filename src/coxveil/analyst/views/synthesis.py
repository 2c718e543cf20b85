"""A synthetic cohort: its rows, its site files and a summary of them."""

import math
import os
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from coxveil.analyst.arguments import checked_path, require_new_folder
from coxveil.analyst.views.base import Result, View, write_file
from coxveil.analyst.views.listing import Cell, Field, Listing, is_inert, paragraph
from coxveil_core.analyses.synthesize.result import NOT_FOR_INFERENCE, Synthesis, draw_sites
from coxveil_core.arrays import Floats
from coxveil_core.engine.outcome import Outcome
from coxveil_core.study.codes import label
from coxveil_core.study.dictionary import Category, Column, Event
from coxveil_core.study.groups import level_names
from coxveil_core.study.loading import dump_study
from coxveil_core.study.study import Name, Study
from coxveil_core.study.table import Table

if TYPE_CHECKING:
    import pandas as pd


class SyntheticCohort(Result):
    """Rows for writing and rehearsing plans, and not for inference.

    `Federation.local(cohort.sites, cohort.study)` runs on them, and `save_rows` writes them as site files.
    """

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.values = msgspec.convert(outcome.result, Synthesis)
        # A saved result may come from anyone, and these become the names of files.
        self._site_names = msgspec.convert(outcome.sites, list[Name])
        self.study = Study(name=f"Synthetic {outcome.study}"[:200], columns=self.values.columns)

    @cached_property
    def sites(self) -> "dict[str, pd.DataFrame]":
        """Each site's rows, in the study's codes."""
        import pandas as pd

        return {site: pd.DataFrame(self._cells(table)) for site, table in self._tables.items()}

    @cached_property
    def figures(self) -> list[tuple[str, str, float]]:
        """A few figures for each column, by its name and theirs."""
        return [
            (name, figure, float(value))
            for name, column in self.values.columns.items()
            for figure, value in _figures(np.concatenate([t.columns[name] for t in self._tables.values()]), column)
        ]

    def save_rows(self, path: str | os.PathLike[str]) -> None:
        """Write a file for each site, their study file and a README to a new folder."""
        folder = checked_path("path", path).expanduser()
        require_new_folder(folder)
        folder.mkdir(exist_ok=True)
        notice = f"{NOT_FOR_INFERENCE} They were learned from the study {self.outcome.study}."
        write_file(folder / "README.txt", f"{paragraph(notice)}\n\n{paragraph(self.privacy_statement)}\n".encode())
        write_file(folder / "study.yaml", dump_study(self.study).encode())
        columns = self.values.columns
        levels = [label(code) for each in columns.values() if isinstance(each, Category | Event) for code in each.codes]
        # In a CSV file a spreadsheet could run such text, and a quote before it would make it another level.
        as_text = all(map(is_inert, [*columns, *levels]))
        for site, table in self._tables.items():
            if as_text:
                rows = list(zip(*self._cells(table, missing="NA").values(), strict=True))
                write_file(folder / f"{site}.csv", Listing("", [*map(Field, columns)], rows).csv_file())
            else:
                write_file(folder / f"{site}.parquet", self.sites[site].to_parquet())

    def table(self) -> Listing:
        fields = [Field("column", "Column"), Field("figure", "Figure"), Field("value", "Synthetic value")]
        return Listing("", fields, self.figures, index=2)

    def view(self) -> View:
        sizes = list(zip(self.outcome.sites, self.values.site_sizes, strict=True))
        tables = "; ".join(" × ".join(columns) for columns in self.values.measured)
        note = f"Associations were fitted for {tables}. Any other follows from those." if tables else ""
        return View(
            title="Synthetic cohort, not for inference",
            facts=[("Synthetic patients", f"{self.values.n:,}"), ("Rounds", str(self.rounds))],
            listings=[self.table(), Listing("", [Field("site", "Site"), Field("rows", "Rows")], sizes, note)],
            methods="A synthetic cohort was learned from noisy counts by multiplicative weights. In each pass, the "
            "tables of two columns that it fitted worst were measured again and fitted. It served only for planning.",
        )

    @cached_property
    def _tables(self) -> dict[str, Table]:
        return dict(zip(self._site_names, draw_sites(self.values), strict=True))

    def _cells(self, table: Table, missing: Cell = None) -> dict[str, list[Cell]]:
        return {
            name: [missing if math.isnan(value) else _cell(value, column) for value in table.columns[name].tolist()]
            for name, column in self.values.columns.items()
        }


def _cell(value: float, column: Column) -> Cell:
    if isinstance(column, Category | Event):
        return label(column.codes[int(value)])
    return int(value) if value.is_integer() else value


def _figures(values: Floats, column: Column) -> list[tuple[str, float]]:
    known = values[~np.isnan(values)]
    lacking = [("share missing", 1 - len(known) / len(values))] * (len(known) < len(values))
    if not len(known):
        return lacking
    if isinstance(column, Category | Event):
        return [(f"share {level}", np.mean(known == at)) for at, level in enumerate(level_names(column))] + lacking
    return [("mean", known.mean()), ("sd", known.std()), *lacking]
