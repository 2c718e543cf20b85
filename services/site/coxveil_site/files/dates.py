"""Calendar dates, in whichever order of day, month and year a file leaves no doubt about."""

import re
from collections.abc import Mapping
from datetime import date, datetime

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.study.codes import fold, quoted
from coxveil_site.files.cells import Cells
from coxveil_site.files.layout import DATE_ORDERS
from coxveil_site.files.missing import Missing
from coxveil_site.files.sheet import Sheet

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_CLOCK = re.compile(r"[t :,]+[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)? ?([ap]m)? ?(z|utc|[+-][0-9:]{2,5})?\Z")
_SEPARATORS = re.compile(r"[-/., ]+|(?<=[0-9])(?=[a-z])|(?<=[a-z])(?=[0-9])")
_YEARS = range(1800, 2200)


def read_dates(sheet: Sheet, columns: Mapping[str, tuple[Cells, Missing]], style: str | None) -> dict[str, Floats]:
    """Day numbers, or NaN. The time of day is ignored. All of a file's dates are taken to share one order."""
    distinct = {name: cells.distinct() for name, (cells, _) in columns.items()}
    readings: dict[str, dict[str, Floats]] = {}
    for order in [style] if style else ["dmy", "mdy"]:
        readings[order] = {}
        for name, (texts, index) in distinct.items():
            missing = columns[name][1]
            parsed = [np.nan if missing.among_figures(text) else parse_date(text, order) or -1 for text in texts]
            readings[order][name] = np.array(parsed, dtype=np.float64)[index]
    faults = {order: sum(np.count_nonzero(days < 0) for days in read.values()) for order, read in readings.items()}
    best, *rivals = (readings[order] for order, count in faults.items() if count == min(faults.values()))
    for name, days in best.items():
        if (bad := days < 0).any():
            raise sheet.problem(
                name,
                bad,
                f"{quoted(columns[name][0][int(bad.argmax())])} is not a date like the file's others. Write dates as "
                '2024-01-31, give their pattern in a layout, as in `dates: "%d/%m/%y"`, or list it under `missing`.',
            )
    for name, days in best.items():
        if rivals and (bad := np.abs(days - rivals[0][name]) > 0).any():
            raise sheet.problem(
                name,
                bad,
                f"{quoted(columns[name][0][int(bad.argmax())])} is ambiguous, because the day or the month could come "
                "first. Put `dates: dmy` or `dates: mdy` in the layout.",
            )
    return best


def parse_date(text: str, style: str) -> int | None:
    """A date that starts with its year or names its month needs no style. Two-digit years need a pattern."""
    try:
        day = _by_pattern(text, style) or _by_order(text, style)
    except ValueError:
        return None
    return day.toordinal() if day.year in _YEARS else None


def _by_pattern(text: str, style: str) -> date | None:
    try:
        return None if style in DATE_ORDERS else datetime.strptime(text, style)
    except (ValueError, re.error):
        return None


def _by_order(text: str, style: str) -> date:
    text = _CLOCK.sub("", fold(text))
    first, second, third = (
        (text[:4], text[4:6], text[6:]) if re.fullmatch("[0-9]{8}", text) else _SEPARATORS.split(text)
    )
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first.isalpha() or (style == "mdy" and second.isdigit()):
        month, day, year = first, second, third
    elif second.isalpha() or style == "dmy":
        day, month, year = first, second, third
    else:
        raise ValueError("not in the stated order")
    if max(len(day), len(year)) > 4 or (month.isdigit() and len(month) > 2):
        raise ValueError("too many digits")
    names = (number for number, name in enumerate(_MONTHS, 1) if len(month) >= 3 and name.startswith(month))
    return date(int(year), next(names, None) or int(month), int(day))
