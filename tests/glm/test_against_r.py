"""Every family and option against the answers that answers.R stored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.study.dictionary import Category, Identifier, Number
from coxveil_core.study.table import Table

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "answers.json").read_text())


@pytest.fixture(scope="module")
def cohort():
    frame = pd.read_csv(HERE / "cohort.csv").replace({"arm": {"a": "0", "b": "1", "c": "2"}})
    names = frame.columns.drop(["site", "id"])
    dictionary = dict.fromkeys(names, Number()) | {"id": Identifier(), "arm": Category(("a", "b", "c"))}
    return dictionary, {
        site: Table({name: rows[name].to_numpy(float) for name in names}, len(rows), pd.factorize(rows["id"])[0])
        for site, rows in frame.groupby("site")
    }


@pytest.mark.parametrize("name", ANSWERS)
def test_a_fit_matches_r(cohort, name):
    expected = ANSWERS[name]
    fit, sums = Rehearsal(GLM, GlmOptions(**expected["options"]), *cohort).run()
    assert [row.term for row in fit.coefficients] == expected["terms"]
    covariance = np.array(expected["covariance"], float)
    se = np.sqrt(covariance.diagonal())
    scale = np.outer(se, se)
    np.testing.assert_allclose(np.array(fit.covariance, float) / scale, covariance / scale, atol=1e-6)
    estimates = np.array([row.estimate for row in fit.coefficients], float)
    np.testing.assert_allclose(estimates / se, np.array(expected["estimates"], float) / se, atol=1e-6, rtol=1e-11)
    assert [row.p for row in fit.coefficients if row.p is not None] == pytest.approx(expected["p"], rel=1e-4)
    for key in ("n", "deviance", "null_deviance", "df_residual"):
        assert getattr(fit, key) == pytest.approx(expected[key], rel=1e-9), key
    assert fit.converged
    assert not fit.separated
    if name.endswith("plain"):
        assert not fit.warnings
    assert sums.rounds <= {"binomial plain": 7, "gaussian plain": 3, "gaussian cluster": 4}.get(name, 14)
