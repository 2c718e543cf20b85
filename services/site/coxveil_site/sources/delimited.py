"""Text files with a separator between the fields, read by their header and their layout alone."""

import csv
import io
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from coxveil_core.errors import DataError
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.headers import HEADER_SEARCH_ROWS, Merit, find_header, names_all
from coxveil_site.sources.layout import Layout
from coxveil_site.sources.numerals import Mark
from coxveil_site.sources.sheet import Sheet

DELIMITERS = ",;\t|"

csv.field_size_limit(sys.maxsize)  # The module has one limit for all readers, and a clinical note can pass its 128 kB.


class OpenQuoteError(DataError):
    """A line ends inside a quoted value, in a file whose layout has one row to a line."""


@dataclass(frozen=True)
class Header:
    """`index` counts the records above it, and `start` and `end` are its offsets in the text."""

    titles: list[str]
    delimiter: str
    index: int
    start: int
    end: int

    @property
    def titled(self) -> int:
        """The number of fields up to the last that has a title."""
        return max((index + 1 for index, title in enumerate(self.titles) if title.strip()), default=0)


def read_delimited(data: bytes, source: str, wanted: Collection[str], layout: Layout) -> Sheet:
    text = as_utf8(data, source, layout)
    header = locate_header(text, source, wanted, layout)
    body = _Body(text, source, header, layout)
    columns = body.regular_columns() or [Cells.from_texts(texts) for texts in zip(*body.records(), strict=True)]
    rows = np.arange(len(columns[0]) if columns else 0) + header.index + 2
    # Semicolons are what spreadsheets write where the comma is decimal, so a point there may set off thousands.
    mark: Mark | None = None if header.delimiter == ";" else "."
    return Sheet(source, header.titles, columns[layout.row_names :], rows, mark, hand_edited=True)


def as_utf8(data: bytes, source: str, layout: Layout) -> bytes:
    """With one kind of line end."""
    encoding = layout.encoding or "utf-8"
    try:
        text = data.decode(encoding).replace("\ufeff", "").encode(errors="replace")
    except UnicodeError as error:
        above = data[: getattr(error, "start", 0)].decode(encoding, "ignore")
        row = len(re.split("\r\n|\r|\n", above))
        raise DataError(
            f"{source}, row {row}: this is not text in {encoding}. Save the file as UTF-8, or give its `encoding` in "
            "a layout."
        ) from error
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Fixed-width exports pad with NUL, and DOS ends a file with Ctrl-Z.
    text = text.replace(b"\0", b" ").replace(b"\x1a", b" ")
    if not text or text.isspace():
        raise DataError(f"{source} is empty. Export it again.")
    return as_spaced(text) if layout.delimiter == " " else text


def as_spaced(text: bytes) -> bytes:
    """Between spaces, lines may be padded, and R's write.table escapes a quote with a backslash."""
    return b"\n".join(map(bytes.strip, text.replace(b'\\"', b'""').split(b"\n")))


def locate_header(text: bytes, source: str, wanted: Collection[str], layout: Layout) -> Header:
    """The header, with the separator that splits it into the wanted names. No row below it can change either."""
    candidates: list[tuple[tuple[bool, int, Merit], Header]] = []
    for delimiter in layout.delimiter or DELIMITERS:
        head = first_records(text, delimiter, layout)
        merit, index = find_header([record.titles for record in head], wanted, layout.header_row)
        if index < len(head):
            fits = names_all(head[index].titles, wanted)
            candidates.append(((fits, -index * fits, merit), head[index]))
    if not candidates:
        raise DataError(f"{source} has no header row. Check that it is the right file, and any layout's `header_row`.")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def first_records(text: bytes, delimiter: str, layout: Layout) -> list[Header]:
    """Each record that could be the header, and a few more."""
    stream, head = io.BytesIO(text), list[Header]()
    records = _split(map(bytes.decode, stream), delimiter)
    for index, record in enumerate(islice(records, HEADER_SEARCH_ROWS + (layout.header_row or 0))):
        head.append(Header(record, delimiter, index, head[-1].end if head else 0, stream.tell()))
    return head


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


class _Body:
    """The rows below a header."""

    def __init__(self, text: bytes, source: str, header: Header, layout: Layout) -> None:
        self._text, self._source, self._header, self._multiline = text, source, header, layout.multiline
        self._width = len(header.titles) + layout.row_names
        self._fields = layout.fields or self._width
        if self._fields < header.titled + layout.row_names:
            raise DataError(f"{source}: the layout's `fields` is less than the header has. Correct it.")
        separator = re.escape(header.delimiter)
        self._quoted_field = re.compile(rf'(?:\A|(?<={separator})) *"[^"]*(?:""[^"]*)*"(?= *(?:{separator}|\n*\Z))')
        self._check_quotes(_lines(text[header.start : header.end]), header.index + 1)

    def regular_columns(self) -> list[Cells] | None:
        """Arrow's fast reading, only where it splits every line as `records` would. It can explain no fault."""
        text, start, delimiter = self._text, self._header.end, self._header.delimiter
        has_quotes = text.find(b'"', start) >= 0
        if not self._width or self._fields != self._width or (delimiter == " " and b"  " in text):
            return None
        if has_quotes and (self._multiline or self._has_quotes_that_arrow_misreads()):
            return None
        names = [str(index) for index in range(self._width)]
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(text).slice(start)),
                arrow_csv.ReadOptions(column_names=names, block_size=2**20, use_threads=False),
                arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=has_quotes),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if has_quotes and table.num_rows != text.count(b"\n", start) + (not text.endswith(b"\n")):
            return None
        return list(map(Cells, table.columns))

    def _has_quotes_that_arrow_misreads(self) -> bool:
        """One after leading spaces, or one that the last line leaves open."""
        text, delimiter = self._text, self._header.delimiter
        last = text[text.rfind(b"\n", 0, -1) + 1 :].decode()
        if len(list(_split([last, "\n"], delimiter))) == 1:
            return True
        padded = rb"[\n" + re.escape(delimiter.encode()) + rb'] +"'
        return b' "' in text and re.search(padded, text) is not None

    def records(self) -> Iterator[list[str]]:
        """Each record at the header's width. Only empty fields without a title may be added or dropped."""
        lines = [*_lines(self._text[self._header.end :]), "\n"]  # A quote left open at the end takes this line in.
        reader = csv.reader(lines, delimiter=self._header.delimiter, skipinitialspace=True)
        first = 0
        for row, record in enumerate(reader, self._header.index + 2):
            if self._multiline or reader.line_num > first + 1:
                self._check_quotes(lines[first : reader.line_num], row)
            if "".join(record).strip() and (len(record) != self._fields or "".join(record[self._width :]).strip()):
                raise self._ragged(row, len(record))
            yield record[: self._width] + [""] * (self._width - len(record))
            first = reader.line_num

    def _check_quotes(self, lines: Sequence[str], row: int) -> None:
        """A stray quote must not swallow other patients' rows.

        Where values may span lines, every quote must be paired, so that no other row can close a stray one. Two stray
        quotes still pair with each other, and give themselves away by the rows between them.
        """
        place = f"{self._source}, row {row}"
        if len(lines) > 1 and not self._multiline:
            raise OpenQuoteError(
                f"{place}: a quote opens a value and is not closed on its line. Remove it, or put `multiline: true` in "
                "the layout if values hold line breaks."
            )
        if self._multiline and '"' in (text := "".join(lines)) and '"' in self._quoted_field.sub("", text):
            raise DataError(
                f"{place}: a quote opens a value and is not closed properly, or stands inside a value. Remove it, or "
                "export the file again."
            )
        for line in lines[1:-1]:
            if len(next(_split([line], self._header.delimiter), [])) == self._fields:
                raise DataError(
                    f"{place}: a quote opens a value that takes in what looks like another row. Remove the quote, or "
                    "export the file without line breaks in its values."
                )

    def _ragged(self, row: int, fields: int) -> DataError:
        titles = len(self._header.titles)
        expected = f"the header has {titles}" if self._fields in (titles, fields) else f"rows have {self._fields}"
        hint = " If every row starts with its name, as R writes them, put `row_names: true` in a layout."
        return DataError(
            f"{self._source}, row {row}: it has {fields} {'field' if fields == 1 else 'fields'}, but {expected}. "
            "Delete it if it is a note, put quotes round values that hold the separator, or export the file again."
            + hint
            * (fields - 1 == self._fields == titles and row == self._header.index + 2)
        )


def _lines(text: bytes) -> list[str]:
    return [line.decode() for line in io.BytesIO(text)]
