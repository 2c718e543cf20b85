"""The files of statistics packages: SAS, Stata and SPSS."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coxveil_core.arrays import Floats
from coxveil_core.errors import DataError
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.labels import LabelledSheet, Labels
from coxveil_site.sources.layout import Layout

_DAY = 86_400
_XPT_RECORD = 80
_XPT_MEMBER = re.compile(rb"HEADER RECORD\*{7}MEMB(?:ER|V8) +HEADER RECORD")


@dataclass(frozen=True)
class Package:
    """A date is a number with a display format. `calendars` gives, for each pattern of formats, the number in a day."""

    name: str
    signature: bytes
    reader: str
    epoch: date
    calendars: dict[str, int]


_SAS_CALENDARS = {
    r"DATETIME|DATEAMPM|MDYAMPM|NLDATM|DT(DATE|MONYY|WKDATX|YEAR)|(E|B|IS)8601D[TNXZ]|EURDFDT": _DAY,
    r"DATE|DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYMON|WEEKDAT|WORDDAT|NLDATE|JULIAN|(E|B|IS)8601DA|EURDF(DD|DE|WDX|WKX|MY)": 1,
}
_PACKAGES = (
    Package("SAS", rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat", date(1960, 1, 1), _SAS_CALENDARS),
    Package("SAS transport", rb"HEADER RECORD\*{7}LIB", "read_xport", date(1960, 1, 1), _SAS_CALENDARS),
    Package(
        "Stata",
        rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
        "read_dta",
        date(1960, 1, 1),
        {r"%-?t[cC]": 1000 * _DAY, r"%-?t?d": 1},
    ),
    Package("SPSS", rb"\$FL[23]", "read_sav", date(1582, 10, 14), {r"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR": _DAY}),
)


def package_of(data: bytes) -> Package | None:
    return next((package for package in _PACKAGES if re.match(package.signature, data)), None)


def read_package(package: Package, data: bytes, path: Path, layout: Layout) -> LabelledSheet:
    """Rows count from 1. pyreadstat gives every user-defined missing value as None."""
    import pyreadstat

    if package.reader == "read_xport":
        _check_transport(data, path)
    with _readable(path, package.name):
        values, about = getattr(pyreadstat, package.reader)(
            io.BytesIO(data), output_format="dict", disable_datetime_conversion=True, encoding=layout.encoding
        )
    named = _catalog_labels(path, about, layout) if package.name.startswith("SAS") else about.variable_value_labels
    columns, labels = [], {}
    for title, column in values.items():
        stored, display = about.readstat_variable_types[title], about.original_variable_types.get(title) or ""
        columns.append(_cells(column, stored, display, package))
        if title in named:
            labels[title] = _usable(named[title], text=columns[-1].typed is None)
    rows = np.arange(len(columns[0]) if columns else 0) + 1
    return LabelledSheet(str(path), list(values), columns, rows, mark=".", labels=labels)


def _check_transport(data: bytes, path: Path) -> None:
    """The format states no count of rows, so a reader takes whatever is there for rows."""
    if len(data) % _XPT_RECORD:
        raise DataError(f"{path} is a SAS transport file that was cut short. Export it again.")
    if len(_XPT_MEMBER.findall(data)) > 1:
        raise DataError(f"{path} holds several SAS data sets. Export the cohort to a file of its own.")


@contextmanager
def _readable(path: Path, kind: str) -> Iterator[None]:
    from pyreadstat import PyreadstatError, ReadstatError

    try:
        yield
    except (ReadstatError, PyreadstatError, UnicodeError) as error:
        cause = "its text is in another encoding" if isinstance(error, UnicodeError) else str(error).rstrip(".")
        raise DataError(
            f"{path} is not a readable {kind} file: {cause}. Export it again, or give its `encoding` in a layout."
        ) from error


def _catalog_labels(path: Path, about: Any, layout: Layout) -> dict[str, dict[Any, str]]:
    """SAS keeps value labels in a file of their own, under the name of a column's format."""
    from pyreadstat import read_sas7bcat

    def stem(display: str | None) -> str:
        return (display or "").upper().rstrip("0123456789.")

    for catalog in filter(Path.is_file, (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))):
        with _readable(catalog, "SAS catalog"):
            formats = read_sas7bcat(catalog, layout.encoding, output_format="dict")[1].value_labels
        known = {stem(name): labels for name, labels in formats.items()}
        return {
            title: known[stem(name)] for title, name in about.original_variable_types.items() if stem(name) in known
        }
    return {}


def _usable(labels: dict[Any, str], *, text: bool) -> Labels:
    """Without blank labels, or those of missing values such as `.a`."""
    return {
        code.strip() if text else code: name.strip()
        for code, name in labels.items()
        if isinstance(code, str) == text and name.strip()
    }


def _cells(values: Sequence[object], stored: str, display: str, package: Package) -> Cells:
    """The file declares each column's type."""
    if stored == "string":
        return Cells(pa.array(values, pa.large_string(), from_pandas=True))
    numbers = np.array(values, dtype=np.float64)
    for pattern, in_a_day in package.calendars.items():
        if re.match(pattern, display, re.IGNORECASE):
            return _dates(numbers / in_a_day, package.epoch)
    return Cells.from_arrow(pa.array(numbers.astype(np.float32) if stored == "float" else numbers, from_pandas=True))


def _dates(days: Floats, epoch: date) -> Cells:
    """A number that is no date spoils only its own cell. pyreadstat's conversion would fail the whole file."""
    ordinals = np.floor(days) + epoch.toordinal()
    valid = (ordinals >= date.min.toordinal()) & (ordinals <= date.max.toordinal())
    since_1970 = np.where(valid, ordinals - date(1970, 1, 1).toordinal(), 0).astype(np.int32)
    texts = pa.array(since_1970, mask=np.isnan(days)).cast(pa.date32()).cast(pa.string())
    return Cells(pc.if_else(pa.array(valid | np.isnan(days)), texts, "a date out of range"))
