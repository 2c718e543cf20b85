"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from coxveil_core.arrays import Bools, Floats
from coxveil_core.study.codes import DECIMAL, fold
from coxveil_core.study.dictionary import Number, Time
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.missing import Missing

Mark = Literal[".", ","]

OTHER_MARK: dict[Mark, Mark] = {".": ",", ",": "."}
MARK_NAMES = {".": "point", ",": "comma"}
_GLANCE = 256
_TRUTHS = {"true": 1.0, "false": 0.0}
_PLAIN = {mark: DECIMAL.replace(r"\.", f"[{mark}]") for mark in OTHER_MARK}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}([{other} '])[0-9]{{3}}(\1[0-9]{{3}})*([{mark}][0-9]*)?")
    for mark, other in OTHER_MARK.items()
}
_PROOFS = (
    r"[MARK](\d\d?\D*$|\d{4}|\d+[eE])",  # 1.5, 1.2345, 1.234e5
    r"(^\D*0?|\d{4})[MARK]\d",  # 0.123, 1234.567
    r"\d[^\dMARK]\d{3}[MARK]\d",  # 1,234.567
    r"\d([OTHER]\d{3}){2}",  # 1,234,567
)
_PROOF = {mark: "|".join(_PROOFS).replace("MARK", mark).replace("OTHER", other) for mark, other in OTHER_MARK.items()}
_EITHER_WAY = r"^\D*[1-9]\d{0,2}[MARK]\d{3}$"


@dataclass(frozen=True)
class Reading:
    """`values` is NaN where a cell is missing or `unreadable`."""

    values: Floats
    unreadable: Bools


def has_marks(cells: Cells) -> bool:
    return any(map(_written(cells).mentions, OTHER_MARK))


def proofs(cells: Cells, mark: Mark) -> Bools:
    """The cells that make sense only if this mark is the decimal one."""
    return cells.matches(_PROOF[mark]) & _is_written(cells)


def proven_mark(cells: Cells) -> Mark | None:
    """The decimal mark that the column's own text proves. If it proves both, the commoner."""
    cells = _written(cells)
    if not (marks := [mark for mark in OTHER_MARK if cells.mentions(mark)]):
        return None
    if len(marks) == 1 and proofs(cells.head(_GLANCE), marks[0]).any():
        return marks[0]
    counts = {mark: np.count_nonzero(proofs(cells, mark)) for mark in OTHER_MARK}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def customary_mark(proven: Iterable[Mark | None], usual: Mark | None) -> Mark | None:
    """What a file's other columns, or else its format, say about a column that proves nothing."""
    marks = set(proven) - {None}
    return usual if not marks else marks.pop() if len(marks) == 1 else None


def either_way(cells: Cells, mark: Mark) -> Bools:
    """The cells such as 1,234, in which this mark could set off decimals or thousands."""
    written = _written(cells)
    found = np.zeros(len(cells), dtype=np.bool_)
    if written.mentions(mark):
        marked = written.byte_from_end(4) == ord(mark)
        marked[marked] = written.where(marked).matches(_EITHER_WAY.replace("MARK", mark))
        found[_is_written(cells)] = marked
    return found


def fit_as_thousands(values: Floats, column: Time | Number) -> Bools:
    """Which values the study's range, or its grid of whole times, would allow only if they were in thousands."""
    if isinstance(column, Time):
        whole_grid = column.resolution >= 1 and not column.round_up
        return np.asarray((values <= column.max / 1000) & whole_grid)
    if column.range is None:
        return np.zeros(len(values), dtype=np.bool_)
    low, high = column.range
    return ((values < low) | (values > high)) & (low / 1000 <= values) & (values <= high / 1000)


def need_a_mark(cells: Cells, values: Floats, column: Time | Number, custom: Mark | None) -> Bools:
    """The cells, read as these values with a decimal point, that are not safely read so unless a layout says to."""
    doubtful = fit_as_thousands(values, column) if custom == "." else ~np.isnan(values)
    doubtful[doubtful] = either_way(cells.where(doubtful), ".")
    return np.asarray(doubtful | (either_way(cells, ",") & ~np.isnan(values)))


def read_numbers(cells: Cells, mark: Mark, missing: Missing) -> Reading:
    unreadable, rest = np.zeros(len(cells), dtype=np.bool_), _is_written(cells)
    plain, floats = _plain_numbers(cells.where(rest), mark)
    if len(floats) == len(cells):
        values = floats.copy()
    else:
        values = np.full(len(cells), np.nan) if cells.typed is None else cells.typed.copy()
        values[np.flatnonzero(rest)[plain]] = floats
        rest[rest] = ~plain
        texts, index = cells.where(rest).distinct()
        numbers = [np.nan if missing.among_figures(text) else parse_number(text, mark) for text in texts]
        values[rest] = np.array(numbers, dtype=np.float64)[index]
        unreadable[rest] = np.array([number is None for number in numbers], dtype=np.bool_)[index]
    if missing.numbers:
        values[np.isin(values, missing.numbers)] = np.nan
    return Reading(values, unreadable)


def _plain_numbers(cells: Cells, mark: Mark) -> tuple[Bools, Floats]:
    """Which cells Arrow can convert, and their values. Most that end in a digit are such, which spares the pattern."""
    plain = cells.end_in_digit()
    try:
        return plain, cells.where(plain).floats(mark)
    except pa.ArrowInvalid:
        plain &= cells.matches(f"^{_PLAIN[mark]}$")
        return plain, cells.where(plain).floats(mark)


def parse_number(text: str, mark: Mark) -> float | None:
    # Folding would turn 10³ into 103 and ① into 1.
    if any(letter.isnumeric() and not letter.isdecimal() for letter in text):
        return None
    text = fold(text)
    if text in _TRUTHS or text.lstrip("+-") in ("inf", "infinity"):
        return _TRUTHS[text] if text in _TRUTHS else float(text)
    if grouped := _GROUPED[mark].fullmatch(text):
        text = text.replace(grouped[1], "")
    return float(text.replace(mark, ".")) if re.fullmatch(_PLAIN[mark], text) else None


def _is_written(cells: Cells) -> Bools:
    return np.ones(len(cells), dtype=np.bool_) if cells.typed is None else np.isnan(cells.typed)


def _written(cells: Cells) -> Cells:
    return cells.where(_is_written(cells))
