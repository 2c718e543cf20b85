"""The patients to predict for, read as a site's file is."""

import os
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.table import Table
from coxveil_site.sources.formats import frame_sheet
from coxveil_site.sources.layout import Layout, declared_layout
from coxveil_site.sources.proposal import open_by_guessing, propose
from coxveil_site.sources.reading import tabulate, titles


@dataclass(frozen=True)
class NewPatients:
    """`ids` has the text of the column that was asked for, if one was."""

    table: Table
    ids: list[str] | None


def read_patients(data: object, columns: Dictionary, id_column: str | None) -> NewPatients:
    """`data` is a DataFrame or a file. It needs only the `columns`, and a layout beside it may describe others."""
    also = [] if id_column is None else [id_column]
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        layout = declared_layout(path)
        layout = structs.replace(
            layout,
            columns={name: source for name, source in layout.columns.items() if name in columns},
            absent=tuple(name for name in layout.absent if name in columns),
        )
        sheet, layout = open_by_guessing(path, [*titles(columns, layout), *also], layout)
    else:
        import pandas as pd

        if not isinstance(data, pd.DataFrame):
            raise InputError(f"Give the patients as a pandas DataFrame or a file, not a {type(data).__name__}.")
        sheet, layout = frame_sheet(data, "The DataFrame"), Layout()
    needed = [*titles(columns, layout), *also]
    found = sheet.locate(needed)
    if lacking := [name for name in needed if name not in found]:
        raise InputError(
            f"{sheet.source} has no column {listed(lacking)}, which the prediction needs. Its columns are "
            f"{listed(sheet.header)}."
        )
    ids = None
    if id_column is not None:
        texts, index = found[id_column].distinct()
        ids = [texts[place] for place in index]
    return NewPatients(tabulate(sheet, columns, propose(sheet, columns, layout)), ids)
