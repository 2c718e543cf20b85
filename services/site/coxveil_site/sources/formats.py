"""From a file of any supported format, a database or a data frame, to a sheet."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from coxveil_core.errors import DataError
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.database import Database, refuse_url
from coxveil_site.sources.delimited import read_delimited
from coxveil_site.sources.dialect import propose_dialect
from coxveil_site.sources.layout import Layout
from coxveil_site.sources.packages import package_of, read_package
from coxveil_site.sources.sheet import Sheet
from coxveil_site.sources.workbook import propose_table, read_workbook

if TYPE_CHECKING:
    import pandas as pd

DataSource: TypeAlias = Path | Database

SUFFIXES = (".xlsx", ".xlsm", ".parquet", ".pq", ".sas7bdat", ".xpt", ".dta", ".sav", ".zsav")
"""The usual endings of the files that are not text."""

_UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    rb"PK\x03\x04.{26}mimetypeapplication/vnd.oasis": "an OpenDocument file",
    rb"\x1f\x8b": "compressed",
    rb"\*\*COMPRESSED\*\*": "a SAS CPORT file",
    rb"%PDF": "a PDF",
}
_ZIP = b"PK\x03\x04"


def open_sheet(source: DataSource, wanted: Collection[str], layout: Layout) -> Sheet:
    """The content decides a file's format, whatever its name. `wanted` names help to find the header."""
    if isinstance(source, Database):
        from coxveil_site.sources.sql import read_query

        return read_query(source).patient_rows()
    data = _file_bytes(source)
    if package := package_of(data):
        return read_package(package, data, source, layout).patient_rows()
    if _is_parquet(data):
        return _read_parquet(data, str(source)).patient_rows()
    reader = read_workbook if data.startswith(_ZIP) else read_delimited
    return reader(data, str(source), wanted, layout).patient_rows()


def propose_form(source: DataSource, wanted: Collection[str], layout: Layout) -> Layout:
    """The layout, with guesses at how a text file is written or where a workbook's table begins."""
    if isinstance(source, Database):
        return layout
    data = _file_bytes(source)
    if package_of(data) or _is_parquet(data):
        return layout
    return (propose_table if data.startswith(_ZIP) else propose_dialect)(data, str(source), wanted, layout)


def _file_bytes(path: Path) -> bytes:
    refuse_url(str(path))
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    if data.startswith(b"SQLite format 3\0"):
        raise DataError(
            f"{path} is an SQLite database. Write `data: {{url: sqlite:///{path.name}, query: ...}}` in the policy or "
            "in a YAML file of its own."
        )
    for signature, description in _UNSUPPORTED.items():
        if re.match(signature, data, re.DOTALL):
            raise DataError(f"{path} is {description}. Save it as plain CSV, xlsx or Parquet.")
    return data


def _is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1") and (data.endswith(b"PAR1") or data[4:5] == b"\x15")  # PAR1 is also a gene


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
