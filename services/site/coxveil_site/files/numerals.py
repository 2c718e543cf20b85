"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Bools, Floats
from coxveil_core.study.codes import DECIMAL, fold
from coxveil_site.files.cells import Cells
from coxveil_site.files.missing import Missing

OTHER_MARK = {".": ",", ",": "."}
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
_EITHER_WAY = r"^\D*[1-9]\d{0,2}[MARK]\d{3}\D*$"


@dataclass(frozen=True)
class Reading:
    """`values` is NaN where a cell is missing or `unreadable`."""

    values: Floats
    unreadable: Bools


def proven_mark(cells: Cells) -> str | None:
    """The decimal mark that the column's own text proves. If it proves both, the commoner."""
    cells = _written(cells)
    if not (marks := [mark for mark in OTHER_MARK if cells.mentions(mark)]):
        return None
    if len(marks) == 1 and cells.head(_GLANCE).matches(_PROOF[marks[0]]).any():
        return marks[0]
    proofs = {mark: np.count_nonzero(cells.matches(_PROOF[mark])) for mark in OTHER_MARK}
    return max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None


def customary_mark(proven: Iterable[str | None], usual: str | None) -> str | None:
    """What a file's other columns, or else its format, say about a column that proves nothing."""
    marks = set(proven) - {None}
    return usual if not marks else marks.pop() if len(marks) == 1 else None


def ambiguous(cells: Cells, custom: str | None) -> Bools:
    """Cells such as 1,234 in a column that proves no mark. Custom may make a mark decimal, but never thousands."""
    doubtful = [mark for mark in OTHER_MARK if mark != custom and _written(cells).mentions(mark)]
    if not doubtful:
        return np.zeros(len(cells), dtype=np.bool_)
    return cells.matches(_EITHER_WAY.replace("MARK", "".join(doubtful))) & _is_written(cells)


def read_numbers(cells: Cells, mark: str, missing: Missing) -> Reading:
    values = np.full(len(cells), np.nan) if cells.typed is None else cells.typed.copy()
    unreadable = np.zeros(len(cells), dtype=np.bool_)
    rest = _is_written(cells)
    plain = rest.copy()
    plain[rest] = cells.where(rest).matches(f"^{_PLAIN[mark]}$")
    values[plain] = cells.where(plain).floats(mark)
    rest &= ~plain
    texts, index = cells.where(rest).distinct()
    numbers = [np.nan if missing.among_figures(text) else parse_number(text, mark) for text in texts]
    values[rest] = np.array(numbers, dtype=np.float64)[index]
    unreadable[rest] = np.array([number is None for number in numbers], dtype=np.bool_)[index]
    if missing.numbers:
        values[np.isin(values, missing.numbers)] = np.nan
    return Reading(values, unreadable)


def parse_number(text: str, mark: str) -> float | None:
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
