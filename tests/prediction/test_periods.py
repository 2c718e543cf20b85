"""Coefficients that change over periods of time, against R's survSplit. answers.R made the answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from coxveil import CoxveilError
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Category, Event, Time
from coxveil_core.study.table import Table

ANSWERS = json.loads((Path(__file__).parent / "answers.json").read_text())
FORMULA, PERIODS = "Surv(tied, status) ~ age + arm + dose", {"age": (6,), "arm": (3, 9)}


@pytest.mark.parametrize("case", ANSWERS["periods"])
def test_the_fit_and_its_survival_are_those_of_split_rows(fit, patients, case):
    answer, times = ANSWERS["periods"][case], tuple(ANSWERS["times"])
    options = {"pooled": answer["site"] is None, "robust": answer["robust"], "concordance": True}
    found = fit(answer["formula"], periods=PERIODS, baseline=True, times=times, **options)
    assert found.summary["estimate"].tolist() == approx(answer["estimate"], rel=1e-6)
    assert found.summary["se"].tolist() == approx(answer["se"], rel=1e-6)
    assert (found.n, found.loglik) == (260, approx(answer["loglik"]))
    _, arm = found.values.constancy
    assert (arm.term, arm.test.df, arm.test.statistic) == ("arm", 4, approx(answer["arm_test"], rel=1e-6))
    if answer["site"]:
        assert found.concordance.estimate == approx(answer["concordance"])
    survival = found.predict(patients, times=times, site=answer["site"])
    for key, values in answer["survival"].items():
        assert survival[key].tolist() == approx(values, rel=2e-6, abs=1e-9)


def test_periods_are_named_for_readers_and_for_contrasts(fit, patients):
    found = fit(FORMULA, periods=PERIODS)
    assert found.summary.index[:4].tolist() == ["age:(0,6]", "age:(6,Inf)", "armb:(0,3]", "armc:(0,3]"]
    assert [one.label for one in found.values.captions.terms[1:3]] == ["age, after time 6", "arm: b, time 0 to 3"]
    assert found.contrast("age:(0,6] - age:(6,Inf)").test.p == approx(found.values.constancy[0].test.p)
    assert "one effect in all periods" in found.text() and "change at time 3 and 9" in found.view().methods
    with pytest.raises(CoxveilError, match="no single risk score"):
        found.predict(patients, type="lp")


def test_subgroups_and_sites_are_fitted_with_the_periods(fit):
    options = {"periods": {"age": (6,)}}
    found = fit(FORMULA, subgroups=("sex",), heterogeneity=True, **options)
    women = fit(FORMULA, where='sex == "f"', **options).summary["hazard_ratio"]
    assert found.subgroups["hazard_ratio"].iloc[:2].tolist() == approx(women.iloc[:2].tolist())
    assert [row.term for row in found.values.heterogeneity] == women.index.tolist()


def test_a_period_after_the_last_event_has_no_estimate(fit):
    found = fit("Surv(tied, status) ~ age", where="tied <= 10", periods={"age": (4, 10)})
    assert np.isnan(found.summary["estimate"]).tolist() == [False, False, True]
    assert found.values.constancy[0].test.df == 1 and "age:(10,Inf)" in found.warnings[0]


def test_a_site_counts_each_period_as_a_cell():
    columns = {"time": Time(max=20), "status": Event(censored=0, event=1), "arm": Category(("a", "b"))}
    table = Table({"time": np.arange(1.0, 21), "status": np.ones(20), "arm": np.arange(20.0) % 2}, 20)

    def smallest(**options):
        asked = CoxOptions("Surv(time, status) ~ arm", **options)
        return SiteModel(table, Scope(columns, ("one",)), asked, 0).census.smallest_cell

    assert (smallest(), smallest(periods={"arm": (16,)})) == (10, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"periods": {"sex": (3,)}}, "a term of the formula, not 'sex'"),
        ({"periods": {"arm": (9, 3)}}, "above zero and rising"),
        ({"periods": {"arm": (0,)}}, "above zero and rising"),
        ({"periods": {"arm": ()}}, "one or more"),
        ({"periods": {"arm": (20,)}}, "before the study's horizon"),
        ({"periods": {"arm": tuple(np.arange(1, 22) / 2)}}, "20 cuts"),
        ({"periods": {"arm": (2.5,)}, "pooled": True}, "on the time grid"),
        ({"periods": PERIODS, "ridge": 1}, "no ridge"),
        ({"periods": PERIODS, "zph": "km"}, "Use identity or log"),
        ({"periods": PERIODS, "epsilon": 1}, "For periods there is no private form"),
    ],
)
def test_what_periods_cannot_do_is_refused(federation, options, message):
    with pytest.raises(CoxveilError, match=message):
        federation.fit(FORMULA, **options)
