"""Names, order, contrasts and values against R's coxph. See r/model_matrices.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.model import ModelSpec, parse_model
from coxveil_site.sources import table_from_frame

R = json.loads((Path(__file__).parent / "r" / "model_matrices.json").read_text(encoding="utf-8"))
ARMS = Category(("none", "low dose", ">50"))
DICTIONARY = {
    "id": Identifier(),
    "time": Time(10.0),
    "status": Event(censored=0, event=1),
    "x": Number((-4.0, 4.0)),
    "z": Number((0.5, 9.0)),
    "grade": Number(levels=(1, 2, 3)),
    "old": Category((False, True)),
    "sex": Category(("F", "M")),
    "arm": ARMS,
    "stage": Category((1, 2)),
    "body mass": Number((18.0, 35.0)),
    "größe": Number((1.0, 2.0)),
    "ph.ecog": Number((0.0, 2.0)),
    "risk group": ARMS,
}
TABLE = table_from_frame(pd.DataFrame(R["cohort"]), DICTIONARY, "cohort")
each_case = pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"].partition("~ ")[2])


@each_case
def test_design_is_that_of_coxph(case):
    model = parse_model(ModelSpec(case["formula"]), DICTIONARY)
    design = model.design(TABLE)
    assert list(model.terms) == case["terms"]
    assert (list(model.labels), list(model.assign)) == (case["labels"], case["assign"])
    assert design.rows.tolist() == case["rows"]
    checksums = np.sin(np.arange(len(design.x)) + 1) @ design.x
    np.testing.assert_allclose(checksums, case["checksums"], rtol=1e-11, atol=1e-11)
    assert (np.unique(design.stratum, return_inverse=True)[1] + 1).tolist() == (case["stratum"] or [1] * len(design.x))
    assert model.has_offset == (case["offset"] is not None)
    if model.has_offset:
        np.testing.assert_allclose(design.offset - design.offset.mean(), case["offset"], atol=1e-12)


@each_case
def test_ranges_hold_the_values(case):
    model = parse_model(ModelSpec(case["formula"]), DICTIONARY)
    x = model.design(TABLE).x
    assert (model.ranges[:, 0] <= x.min(axis=0) + 1e-3).all()
    assert (model.ranges[:, 1] >= x.max(axis=0) - 1e-3).all()


def test_a_row_does_not_depend_on_the_others():
    formula = "Surv(time, status) ~ ns(z, knots = 4, Boundary.knots = c(1, 8)) * arm + log(x) + strata(sex)"
    model = parse_model(ModelSpec(formula), DICTIONARY)
    alone = [model.design(TABLE.take(slice(row, row + 1))).x for row in range(TABLE.rows)]
    np.testing.assert_array_equal(np.concatenate(alone), model.design(TABLE).x)
