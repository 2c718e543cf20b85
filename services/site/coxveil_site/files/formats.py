"""From a file of any supported format, or a data frame, to a sheet."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from coxveil_core.errors import DataError
from coxveil_site.files.cells import Cells
from coxveil_site.files.delimited import read_delimited
from coxveil_site.files.layout import Layout
from coxveil_site.files.sheet import Sheet
from coxveil_site.files.workbook import read_workbook

if TYPE_CHECKING:
    import pandas as pd

_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"\x1f\x8b": "compressed",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    b"%PDF": "a PDF",
}


def open_sheet(path: Path, wanted: Collection[str], layout: Layout) -> Sheet:
    """The content decides the format, whatever the file's name. `wanted` names help to find the header."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    for magic, description in _UNSUPPORTED.items():
        if data.startswith(magic):
            raise DataError(f"{path} is {description}. Save it as plain CSV, xlsx or Parquet.")
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or data[4:5] == b"\x15"):  # PAR1 is also a gene
        return _read_parquet(data, str(path)).patient_rows()
    reader = read_workbook if data.startswith(b"PK\x03\x04") else read_delimited
    sheet = reader(data, str(path), wanted, layout).patient_rows()
    sheet.refuse_summary_row()
    return sheet


def frame_sheet(frame: "pd.DataFrame", source: str) -> Sheet:
    """Rows count from 1. An index with a name counts as a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_series_cells(series) for _, series in frame.items()]
    return Sheet(source, list(map(str, frame.columns)), columns, np.arange(len(frame)) + 1, mark=".")


def _series_cells(series: "pd.Series[Any]") -> Cells:
    try:
        return Cells.from_arrow(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError, UnicodeError):
        return Cells.from_values(series.tolist())


def _read_parquet(data: bytes, source: str) -> Sheet:
    from pyarrow.parquet import ParquetFile

    try:
        table = ParquetFile(pa.BufferReader(data)).read()
        table.validate(full=True)
        columns = list(map(Cells.from_arrow, table.columns))
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataError(f"{source} is not a readable Parquet file, and may be cut short. Export it again.") from error
    return Sheet(source, table.column_names, columns, np.arange(table.num_rows) + 1, mark=".")
