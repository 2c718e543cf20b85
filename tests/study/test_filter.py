import re

import numpy as np
import pytest

from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Category, Event, Identifier, Number
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.table import Table

NA = np.nan
DICTIONARY = {
    "id": Identifier(),
    "age": Number(),
    "body mass": Number(),
    "IPI": Category(("Low", "Medium", "High")),
    "sex": Category((1, 2)),
    "outcome": Event(censored=0, causes={"relapse": 7, "death": 9}),
}
COLUMNS = {
    "age": [40, 60, 80, NA, NA],
    "body mass": [20, 30, 20, 30, 20],
    "IPI": [0, 1, NA, 2, NA],
    "sex": [0, 1, 0, 1, 0],
    "outcome": [0, 1, 2, 0, 1],
}
TABLE = Table({name: np.array(values, dtype=float) for name, values in COLUMNS.items()}, 5)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("age >= 60", [1, 2]),
        ("age != 60", [0, 2]),
        ("not age >= 60", [0]),
        ("!(age >= 60)", [0]),
        ("age > 50 | IPI == 'High'", [1, 2, 3]),
        ("NOT (age > 50 AND sex == 2)", [0, 2, 4]),
        ("!(age > 70 || sex == 2)", [0]),
        ("sex == 2 or sex == 1 and age < 50", [0, 1, 3]),
        ('IPI in ("Low", "high")', [0, 3]),
        ("IPI in ['Low']", [0]),
        ("IPI not in ('Low')", [1, 3]),
        ("not IPI in c('Low')", [1, 3]),
        ("!IPI %in% c('Low')", [1, 2, 3, 4]),
        ("age %in% 59:61", [1]),
        ("'Low' != IPI", [1, 3]),
        ("is.na(age) & !is.na(IPI)", [3]),
        ("age / `body mass` == 2", [0, 1]),
        ("log(age - 50) > -1e3", [1, 2]),
        ("outcome == 'relapse'", [1, 4]),
        ("outcome != 0", [1, 2, 4]),
        ("TRUE", [0, 1, 2, 3, 4]),
    ],
)
def test_rows_chosen(text, rows):
    chosen = parse_filter(text, DICTIONARY)
    assert np.flatnonzero(chosen.mask(TABLE.only(chosen.columns))).tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends where"),
        ("age", "not a condition"),
        ("age = 60", "Compare with `==`"),
        ("40 < age < 60", "between two comparisons"),
        ("age == NA", "is.na"),
        ("age == 'old'", "only be compared with a category"),
        ("IPI == Low", "text in quotes"),
        ("IPI == “Low”", "straight quotes"),
        ("IPI == 'Lo'", "Choose from 'Low', 'Medium', 'High'"),
        ("IPI > 'Low'", "not a number"),
        ("sex == TRUE", "no value"),
        ("id == 7", "only in cluster()"),
        ("is.na(id)", "only in cluster()"),
        ("age > mean(age)", "'mean' is not available"),
        ("!" * 100 + "TRUE", "nested"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_filter(text, DICTIONARY)
