"""Guesses how a text file is written: its encoding, separator, header and row names."""

import io
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice, pairwise

from msgspec.structs import replace

from coxveil_site.sources.delimited import DELIMITERS, Header, as_spaced, as_utf8, first_records, locate_header
from coxveil_site.sources.headers import HEADER_SEARCH_ROWS, Merit, find_header, guess_header
from coxveil_site.sources.layout import Layout

_UTF_8 = ("ascii", "utf-8", "utf-8-sig")
_ENCODINGS = (*_UTF_8, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def propose_dialect(data: bytes, source: str, wanted: Collection[str], layout: Layout) -> Layout:
    """The layout, with whatever else the reader must be told about this text."""
    if layout.encoding is None:
        layout = replace(layout, encoding=_encoding(data))
    text = as_utf8(data, source, layout)
    found = locate_header(text, source, wanted, layout)
    header = _likeliest_header(text, wanted, layout) or found
    if header.delimiter != found.delimiter:
        layout = replace(layout, delimiter=header.delimiter)
        text = as_utf8(data, source, layout)
        found = locate_header(text, source, wanted, layout)
    if header.index != found.index:
        layout = replace(layout, header_row=header.index + 1)
    if layout.fields or layout.row_names:
        return layout
    return _with_row_shape(text, locate_header(text, source, wanted, layout), layout)


def _encoding(data: bytes) -> str | None:
    """None for UTF-8, which the reader assumes, and for what is not text, which it refuses."""
    import chardet

    data = data.rstrip(b"\x1a")  # DOS's end of a file would pass for binary content.
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    return None if found in _UTF_8 else found


def _likeliest_header(text: bytes, wanted: Collection[str], layout: Layout) -> Header | None:
    """Any title has spaces, so they count only if no other separator makes a header and the next row agrees."""
    heads = (first_records(text, delimiter, layout) for delimiter in layout.delimiter or DELIMITERS)
    (known, titles), header = max((_best(head, wanted, layout) for head in heads), key=lambda best: best[0])
    if layout.delimiter or (known >= len(wanted) if wanted else titles > 1):
        return header
    top = b"".join(islice(io.BytesIO(text), 2 * HEADER_SEARCH_ROWS + (layout.header_row or 0)))
    head = first_records(as_spaced(top), " ", layout)
    merit, spaced = _best(head, wanted, layout)
    if spaced and merit > (known, max(titles, 1)) and (merit[0] > known or titles <= 1):
        below = next((row for row in head[spaced.index + 1 :] if row.titles), spaced)
        if len(below.titles) - len(spaced.titles) in (0, 1):
            return spaced
    return header


def _best(head: Sequence[Header], wanted: Collection[str], layout: Layout) -> tuple[Merit, Header | None]:
    records, stated = [record.titles for record in head], layout.header_row
    merit, index = find_header(records, wanted, stated) if stated else guess_header(records, wanted)
    return merit, head[index] if index < len(head) else None


def _with_row_shape(text: bytes, header: Header, layout: Layout) -> Layout:
    """Rows may differ from the header by empty fields at the end, or by a name in front."""
    below = first_records(text, header.delimiter, replace(layout, header_row=header.index + 1))[header.index + 1 :]
    rows = [record for record in below if "".join(record.titles).strip()]
    width = len(header.titles)
    fields = Counter(len(row.titles) for row in rows).most_common(1)[0][0] if rows else width
    if fields == width or fields < header.titled:
        return layout
    rows = [row for row in rows if len(row.titles) == fields]
    if not any(field.strip() for row in rows for field in row.titles[width:]):
        return replace(layout, fields=fields)
    return replace(layout, row_names=fields == width + 1 and len(rows) > 1 and _start_with_names(text, rows))


def _start_with_names(text: bytes, rows: Sequence[Header]) -> bool:
    """Between commas, a decimal comma in every row also makes one field too many. R quotes or numbers its names."""
    names = [row.titles[0] for row in rows]
    if len(set(names)) < len(names):
        return False
    counting = all(name.isdecimal() and len(name) < 19 for name in names) and all(
        int(first) < int(second) for first, second in pairwise(names)
    )
    return rows[0].delimiter != "," or counting or all(text.startswith(b'"', row.start) for row in rows)
