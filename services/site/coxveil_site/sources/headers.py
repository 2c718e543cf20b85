"""Which of a file's first records is its header."""

import re
from collections.abc import Collection, Sequence

from coxveil_core.study.codes import fold

HEADER_SEARCH_ROWS = 100
_FIGURE = re.compile(r"[-+]?[0-9][-0-9 .,:/eE+]*")

Records = Sequence[Sequence[str]]
Merit = tuple[int, int]
"""The number of wanted names in a record, and of its titles."""


def header_key(title: str) -> str:
    """`Weight loss`, `weight_loss` and `weight.loss` are one name."""
    return re.sub(r"(?<=[^\W_])[ _.-]+(?=[^\W_])", " ", fold(title))


def find_header(records: Records, wanted: Collection[str], stated: int | None) -> tuple[Merit, int]:
    """The merit and index of the stated record, or else of the first that is not blank.

    A search by the wanted names could take a patient's row for the header, and drop the patients above it.
    """
    filled = (index for index, record in enumerate(records) if "".join(record).strip())
    index = stated - 1 if stated else next(filled, 0)
    return _merit(records[index] if index < len(records) else [], set(map(header_key, wanted))), index


def guess_header(records: Records, wanted: Collection[str]) -> tuple[Merit, int]:
    """The first record with the most wanted names and then the most titles. Comments come last."""
    keys, merits = set(map(header_key, wanted)), []
    for record, below in zip(records[:HEADER_SEARCH_ROWS], [*records[1:], []], strict=False):
        known, titles = _merit(record, keys)
        heads_rows = has_figure(below) and not _is_comment(below)  # as the header `#id,time` does
        merits.append((known, -1 if _is_comment(record) and not heads_rows else titles))
        if keys and merits[-1] >= (len(keys), 1):
            break
    return (max(merits), merits.index(max(merits))) if merits else ((0, 0), 0)


def names_all(record: Sequence[str], wanted: Collection[str]) -> bool:
    return bool(wanted) and set(map(header_key, wanted)) <= set(map(header_key, record))


def has_figure(record: Sequence[str]) -> bool:
    return any(_FIGURE.fullmatch(field.strip()) for field in record)


def _is_comment(record: Sequence[str]) -> bool:
    return bool(record) and record[0].startswith("#")


def _merit(record: Sequence[str], keys: set[str]) -> Merit:
    titles = [title for title in record if title.strip()]
    known = len(keys.intersection(map(header_key, titles))) if keys else 0
    return known, 0 if has_figure(titles) else len(titles)
