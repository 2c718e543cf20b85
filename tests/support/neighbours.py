"""Whether a serving site reads each patient's rows alone, in any format."""

import re

import numpy as np

from coxveil_core.errors import DataError
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_site.sources import examine, read_table

DICTIONARY = {
    "id": Identifier(),
    "time": Time(4000.0),
    "status": Event(censored=0, event=1),
    "creatinine": Number((0.0, 12.0)),
    "arm": Category(("A", "B")),
}
HEADER = ["id", "time", "status", "creatinine", "arm", "note"]
ODD_TEXTS = (
    *(
        "0,9",
        "1,540",
        "1.540",
        "1.234,5",
        "1,234.5",
        "1.234.567",
        "1 200",
        "1e3",
        "1.",
        "+1",
        "-0",
        "007",
        "1,0",
        "1.0",
    ),
    *("", " ", "NA", "-", "unknown", "[Not Available]", "TRUE", "inf", "nan", "0x10", "１２", "1e999", "9" * 30),
    *("13/01/2024", "01/13/2024", "2024-01-31", "Total", "Max", "#", "# note", "id", "time", "a", "é", "男", "\ufeff1"),
    *('"', '5"', '"5', ' "x"', '""', "a,b", "a;b;c;d;e;f;g", "a\tb", "a|b", "a b", "x\ny", "x\ry", "\x1a", "\\"),
)


def cohort(rng, patients=12):
    """Rows of text as in HEADER. Each creatinine would also read as thousands."""
    return [
        [
            f"p{patient}",
            str(rng.integers(1, 4000)),
            str(rng.integers(2)),
            f"{rng.uniform(1, 4):.3f}",
            str(rng.choice(["A", "B", ""])),
            str(rng.choice(["", "seen", "two words"])),
        ]
        for patient in range(patients)
        for _ in range(rng.integers(1, 3))
    ]


def assert_rows_are_read_alone(serve, *, first_row, rows=None, odd=ODD_TEXTS, trials=100, seed=0):
    """Adding one patient's rows leaves the others' values as they were, or is refused with one of those rows named.

    `serve(rows)` writes HEADER and these rows, and returns the table that a serving site reads. `first_row` is the
    number that messages give the first of them. The patient's cells are another's, with some taken from `odd`.
    """
    rng = np.random.default_rng(seed)
    rows = cohort(rng) if rows is None else rows
    before, refusals = serve(rows), 0
    assert before.rows == len(rows)
    for _ in range(trials):
        count = int(rng.integers(1, 3))
        places = sorted(rng.choice([0, 1, len(rows) + count - 1, *range(2, len(rows), 3)], count, replace=False))
        mixed = list(rows)
        for place in places:
            row = ["new", *rows[rng.integers(len(rows))][1:]]
            for column in rng.choice(len(row), rng.integers(1, 3)):
                row[column] = odd[rng.integers(len(odd))]
            mixed.insert(place, row)
        added = [mixed[place] for place in places]
        try:
            after = serve(mixed)
        except DataError as error:
            # A line break that the format leaves bare makes two rows of one.
            breaks = sum(len(re.findall("[\r\n]", str(cell))) for row in added for cell in row)
            allowed = {first_row + place + extra for place in places for extra in range(breaks + 1)}
            named = set(map(int, re.findall(r", row (\d+)", str(error))))
            assert named and named <= allowed, f"{added} at {places}: {error}"
            refusals += 1
        else:
            assert any(_same(before, after.take(others)) for others in _others(len(rows), places, after.rows)), added
    assert 0 < refusals < trials


def _others(count, places, rows):
    """Where the others' rows may now be, since an added row can count as none or, if it has a line break, as more."""
    extra = rows - count
    for first in range(extra + 1) if len(places) == 2 else [extra]:
        index = np.arange(count)
        yield index + first * (index >= places[0]) + (extra - first) * (index >= places[-1] - len(places) + 1)


def _same(one, other):
    values = all(one.columns[name].tobytes() == other.columns[name].tobytes() for name in one.columns)
    if one.patient is None:
        return values and other.patient is None
    return values and np.array_equal(one.patient[:, None] == one.patient, other.patient[:, None] == other.patient)


def checked_and_served(source, dictionary, layout=None):
    """The table that `check` reads, which a serving site must also read by the layout that `check` proposes."""
    found = examine(source, dictionary, layout)
    assert _same(found.table, read_table(source, dictionary, found.layout))
    return found.table
