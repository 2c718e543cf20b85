"""What may stand on the left of a regression's formula, and which rows it keeps."""

import numpy as np
import pytest

from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Category, Event, Number
from coxveil_core.study.model import ModelSpec
from coxveil_core.study.regression import parse_regression
from coxveil_core.study.table import Table

COLUMNS = {
    "y": Number(),
    "x": Number(),
    "grade": Category(("low", "mid", "high")),
    "status": Event(censored=9, causes={"relapse": 1, "death": 2}),
}
CODES = np.array([0, 1, 2, 2, np.nan])
TABLE = Table({"y": CODES, "x": np.arange(5.0), "grade": CODES, "status": CODES}, 5)


@pytest.mark.parametrize(
    ("response", "values", "words"),
    [
        ("y", [0, 1, 2, 2], "y"),
        ("y > 1", [0, 0, 1, 1], "y > 1"),
        ("grade", [0, 1, 1, 1], "grade (mid or high, against low)"),
        ("status", [0, 1, 1, 1], "status (relapse or death, against censored)"),
        ('status == "death"', [0, 0, 1, 1], 'status == "death"'),
    ],
)
def test_a_response_is_coded_as_r_codes_it(response, values, words):
    model = parse_regression(ModelSpec(f"{response} ~ x"), COLUMNS)
    assert (model.design(TABLE).y.tolist(), model.response_in_words) == (values, words)


def test_rows_without_a_response_are_counted_by_reason():
    design = parse_regression(ModelSpec("log(y) ~ x"), COLUMNS).design(TABLE)
    assert design.x[:, 0].tolist() == [1, 2, 3]
    assert (design.left_out["missing value"], design.left_out["undefined transform"]) == (1, 1)


def test_the_rarer_of_two_responses_is_a_cell_for_the_policy():
    assert parse_regression(ModelSpec("grade ~ x"), COLUMNS).design(TABLE).census().smallest_cell == 1


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x - 1", "always has an intercept"),
        ("y ~ 0 + x", "always has an intercept"),
        ("y ~ -1 + x", "always has an intercept"),
        ("y ~ x + y", "both sides"),
        ("y ~ strata(grade)", "belongs to Cox"),
        ("Surv(y, status) ~ x", "Use `fit`"),
        ("cbind(y, x) ~ grade", "as a proportion"),
        ("grade ~ x", "Use the binomial family"),
    ],
)
def test_a_formula_that_would_mean_something_else_in_r_is_refused(formula, words):
    with pytest.raises(InputError, match=words):
        GLM.needs(Scope(COLUMNS, ("a",)), GlmOptions(formula))
