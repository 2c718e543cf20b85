"""Text files with commas, semicolons, tabs or bars between the fields."""

import codecs
import csv
import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from coxveil_core.errors import DataError
from coxveil_site.files.cells import Cells
from coxveil_site.files.layout import Layout
from coxveil_site.files.sheet import HEADER_SEARCH_ROWS, Sheet, find_header

_DELIMITERS = ",;\t|"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_delimited(data: bytes, source: str, wanted: Collection[str], layout: Layout) -> Sheet:
    data = _as_utf8(data, source, layout.encoding)
    candidates = []
    for delimiter in layout.delimiter or _DELIMITERS:
        head = _head(data, delimiter, max(HEADER_SEARCH_ROWS, layout.header_row or 0))
        merit, index = find_header([record for record, _ in head], wanted, layout.header_row)
        if index < len(head):
            candidates.append((merit, delimiter, index, *head[index]))
    if not candidates:
        raise DataError(f"{source} has no header row. Check that it is the right file, and any layout's `header_row`.")
    _, delimiter, index, header, end = max(candidates, key=lambda candidate: candidate[0])
    columns = _regular_columns(data, end, delimiter, len(header))
    if columns is None:
        records = _checked_records(data[end:], delimiter, header, source, index + 2)
        columns = [Cells.from_texts(texts) for texts in zip(*records, strict=True)]
    rows = np.arange(len(columns[0]) if columns else 0) + index + 2
    return Sheet(source, header, columns, rows, mark="." if delimiter == "," else None)


def _as_utf8(data: bytes, source: str, encoding: str | None) -> bytes:
    """With one kind of line end."""
    start = data[:400]
    if encoding is None:
        encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    if encoding is None and start.count(0) > len(start) / 3:
        encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    if encoding is not None or not data.isascii():
        data = _decoded(data, source, encoding).lstrip("\ufeff").encode(errors="replace")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Fixed-width exports pad with NUL, and DOS ends a file with Ctrl-Z.
    data = data.replace(b"\0", b" ").rstrip(b"\x1a")
    if not data or data.isspace():
        raise DataError(f"{source} is empty. Export it again.")
    return data


def _decoded(data: bytes, source: str, encoding: str | None) -> str:
    for name in [encoding] if encoding else ["utf-8", "windows-1252"]:
        with suppress(UnicodeError):
            return data.decode(name)
    raise DataError(
        f"{source} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as UTF-8 CSV, xlsx or "
        "Parquet, or give its `encoding` in a layout."
    )


def _head(data: bytes, delimiter: str, count: int) -> list[tuple[list[str], int]]:
    """The first records, each with the offset at which it ends."""
    stream, head = io.BytesIO(data), []
    with suppress(csv.Error):
        for record in islice(csv.reader(map(bytes.decode, stream), delimiter=delimiter, skipinitialspace=True), count):
            head.append((record, stream.tell()))
    return head


def _regular_columns(data: bytes, start: int, delimiter: str, width: int) -> list[Cells] | None:
    """Arrow's fast reading, where each line is one full row. It can neither mend nor explain anything else."""
    if not width or (b'"' in data and data.find(f'{delimiter} "'.encode(), start) >= 0):
        return None
    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(data).slice(start)),
            arrow_csv.ReadOptions(column_names=names, block_size=2**22, use_threads=False),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=b'"' in data),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    lines = data.count(b"\n", start) + (not data.endswith(b"\n"))
    return list(map(Cells, table.columns)) if table.num_rows == lines else None


def _checked_records(body: bytes, delimiter: str, header: list[str], source: str, row: int) -> Iterator[list[str]]:
    """Each record at the header's width. Only empty fields without a title may be added or dropped."""
    lines = [line.decode() for line in io.BytesIO(body)]
    titled = max((index + 1 for index, title in enumerate(header) if title.strip()), default=0)
    reader, first = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    widths = set()
    try:
        for record in reader:
            if reader.line_num > first + 1:
                # A stray quote swallows the rows after it, and only a strict reading tells that from a line break.
                list(
                    csv.reader(lines[first : reader.line_num], delimiter=delimiter, skipinitialspace=True, strict=True)
                )
            if "".join(record).strip():
                widths.add(len(record))
                # One longer row may be a decimal comma that has pushed the rest along, so all rows must agree.
                if len(record) < titled or "".join(record[len(header) :]).strip() or len(widths) > 1:
                    raise _ragged(source, row, len(record), len(header), widths)
            yield record[: len(header)] + [""] * (len(header) - len(record))
            first, row = reader.line_num, row + 1
    except csv.Error as error:
        raise DataError(
            f"{source}, row {row}: a quote opens a value and is not closed properly. Remove it, or export again."
        ) from error


def _ragged(source: str, row: int, fields: int, titles: int, widths: set[int]) -> DataError:
    expected = f"the header has {titles}" if fields != titles else f"the rows above have {min(widths - {fields})}"
    return DataError(
        f"{source}, row {row}: it has {fields} {'field' if fields == 1 else 'fields'}, but {expected}. "
        "Delete it if it is a note, put quotes round values that hold the separator, or export the file again."
    )
