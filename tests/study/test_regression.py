"""Formulas with a plain response."""

import numpy as np
import pytest

from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Category, Event, Number, Time
from coxveil_core.study.model import ModelSpec
from coxveil_core.study.regression import parse_regression
from coxveil_core.study.table import Table

COLUMNS = {
    "x": Number((0, 9)),
    "arm": Category(("a", "b", "c")),
    "status": Event(censored=2, causes={"relapse": 0, "death": 1}),
    "time": Time(9),
}
VALUES = {"x": [1, 2, np.nan, 4, 5], "arm": [0, 1, 2, 2, np.nan], "status": [0, 1, 2, 2, 0], "time": [1, 2, 3, 4, 0]}
TABLE = Table({name: np.array(values, float) for name, values in VALUES.items()}, 5)


@pytest.mark.parametrize(
    ("formula", "y", "binary", "levels"),
    [
        ("arm ~ x", [0, 1, 1], True, ("a", "b or c")),
        ("status ~ x", [0, 1, 1, 0], True, ("censored", "relapse or death")),
        ("(x > 1) ~ arm", [0, 1, 1], True, ("FALSE", "TRUE")),
        ("log2(time) ~ x", [0, 1, 2], False, ()),
    ],
)
def test_the_response_is_coded_as_in_r(formula, y, binary, levels):
    model = parse_regression(ModelSpec(formula), COLUMNS)
    design = model.design(TABLE)
    assert (design.y.tolist(), model.binary, model.response_levels) == (y, binary, levels)
    assert len(design.x) + sum(design.left_out.values()) == 5


def test_each_value_of_a_binary_response_is_a_cell():
    assert parse_regression(ModelSpec("arm ~ 1"), COLUMNS).design(TABLE).census().smallest_cell == 1
    assert parse_regression(ModelSpec("time ~ 1"), COLUMNS).design(TABLE).census().smallest_cell == 5


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("time ~ x - 1", "intercept"),
        ("time ~ 0 + x", "intercept"),
        ("time ~ -1 + x", "intercept"),
        ("time ~ x + strata(arm)", "strata"),
        ("Surv(time, status) ~ x", "Cox model"),
    ],
)
def test_what_a_regression_cannot_mean_is_refused(formula, message):
    with pytest.raises(InputError, match=message):
        parse_regression(ModelSpec(formula), COLUMNS)
