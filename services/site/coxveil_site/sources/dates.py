"""Calendar dates, and the order of their day, month and year."""

import re
from collections.abc import Mapping
from datetime import date, datetime

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.study.codes import fold, quoted
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.layout import DATE_ORDERS
from coxveil_site.sources.missing import Missing
from coxveil_site.sources.sheet import Sheet

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_CLOCK = re.compile(r"[t :,]+[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)? ?([ap]m)? ?(z|utc|[+-][0-9:]{2,5})?\Z")
_SEPARATORS = re.compile(r"[-/., ]+|(?<=[0-9])(?=[a-z])|(?<=[a-z])(?=[0-9])")
_YEARS = range(1800, 2200)

DateColumns = Mapping[str, tuple[Cells, Missing]]


def read_dates(sheet: Sheet, columns: DateColumns, style: str | None) -> dict[str, Floats]:
    """Day numbers, or NaN. The time of day is ignored."""
    reading = _days(columns, style or "ymd")
    for name, days in reading.items():
        if (bad := days < 0).any():
            text = columns[name][0][int(bad.argmax())]
            if style is None and (parse_date(text, "dmy") or parse_date(text, "mdy")):
                cause = "does not start with its year. Put `dates: dmy` or `dates: mdy` in the layout."
            else:
                cause = (
                    "is not a date like the file's others. Write dates as 2024-01-31, give their pattern in a layout, "
                    'as in `dates: "%d/%m/%y"`, or list it under `missing`.'
                )
            raise sheet.problem(name, bad, f"{quoted(text)} {cause}")
    return reading


def guess_order(sheet: Sheet, columns: DateColumns) -> str | None:
    """The order that fits most of a file's dates, or None if they need none."""
    readings = {order: _days(columns, order) for order in DATE_ORDERS}
    faults = {order: sum(np.count_nonzero(days < 0) for days in read.values()) for order, read in readings.items()}
    if faults["ymd"] == min(faults.values()):
        return None
    if faults["dmy"] == faults["mdy"] == 0:
        for name, days in readings["dmy"].items():
            if (bad := np.abs(days - readings["mdy"][name]) > 0).any():
                raise sheet.problem(
                    name,
                    bad,
                    f"{quoted(columns[name][0][int(bad.argmax())])} is ambiguous, because the day or the month could "
                    "come first. Put `dates: dmy` or `dates: mdy` in the layout.",
                )
    return min(faults, key=faults.__getitem__)


def _days(columns: DateColumns, style: str) -> dict[str, Floats]:
    """With -1 for what is not a date."""
    reading = {}
    for name, (cells, missing) in columns.items():
        texts, index = cells.distinct()
        parsed = [np.nan if missing.among_figures(text) else parse_date(text, style) or -1 for text in texts]
        reading[name] = np.array(parsed, dtype=np.float64)[index]
    return reading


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
