"""The private fit against the exact one, on cohorts that stress each part of it."""

import math
from dataclasses import replace

import numpy as np
import pytest

from coxveil.analyst.simulate import Scenario, simulate
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import InputError
from coxveil_core.kernel.zcdp import rho_of
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.table import Table

COLUMNS = {
    "entry": Time(max=10),
    "time": Time(max=10),
    "status": Event(censored=0, causes={"relapse": 1, "death": 2}),
    "age": Number(range=(20, 100)),
    "marker": Number(range=(1, 9)),
    "stage": Category(levels=("I", "II", "III")),
}
FORMULA = "Surv(time, status) ~ age + marker + stage"
EFFECTS = {"age": 0.03, "marker": -0.2, "stageIII": 0.6}


def cohort(patients=1500, formula=FORMULA, effects=EFFECTS, **scenario):
    return simulate(COLUMNS, formula, Scenario(patients, effects=effects, **scenario), seed=1)


def fit(tables, epsilon, formula=FORMULA, columns=COLUMNS, seed=2, **options):
    rehearsal = Rehearsal(PRIVATE_COX, CoxOptions(formula, **options), columns, tables)
    result, sums = rehearsal.run(rho=rho_of(epsilon, 1e-5), seed=seed)
    assert sums.rounds <= 15
    assert sums.spent == pytest.approx(sums.rho, rel=1e-6)
    return result


def gaps(tables, epsilon, formula=FORMULA, columns=COLUMNS, seed=2, **options):
    """Each term's gap to the exact fit, and its private standard error, in exact standard errors."""
    exact = Rehearsal(COX, CoxOptions(formula, **options), columns, tables).run()[0].coefficients
    private = fit(tables, epsilon, formula, columns, seed, **options).coefficients
    assert [each.term for each in private] == [each.term for each in exact]
    return np.array([((a.estimate - b.estimate) / b.se, a.se / b.se) for a, b in zip(private, exact, strict=True)]).T


def assert_near_exact(*arguments, **options):
    gap, width = gaps(*arguments, **options)
    assert math.sqrt(np.mean(gap**2)) < 0.5
    assert 0.9 < np.median(width) < 1.3


def changed(tables, **changes):
    return {
        site: replace(table, columns={**table.columns, **{name: to(table.columns) for name, to in changes.items()}})
        for site, table in tables.items()
    }


@pytest.mark.parametrize(
    "terms",
    [
        "age + marker + stage",
        "age * stage",
        "log(marker) + sqrt(age)",
        "ns(age, knots = c(50, 70), Boundary.knots = c(30, 90)) + marker",
        "age + marker + strata(stage)",
        "marker + offset(0.1 * age)",
    ],
)
def test_a_large_epsilon_gives_the_exact_fit(terms):
    formula = f"Surv(time, status) ~ {terms}"
    assert_near_exact(cohort(formula=formula, effects={}) if "offset" in terms else cohort(), 100, formula)


def test_a_filter_a_cause_and_pooling_change_the_fit_as_they_do_the_exact_one():
    tables = changed(
        cohort(3000),
        time=lambda rows: np.ceil(rows["time"] * 100) / 100,
        status=lambda rows: rows["status"] * np.where(rows["marker"] > 5.5, 2, 1),
    )
    columns = COLUMNS | {"time": Time(max=10, resolution=0.01)}
    assert_near_exact(
        tables, 100, 'Surv(time, status == "death") ~ age + stage', columns, where="age < 70", pooled=True
    )


def test_a_landmark_leaves_out_the_events_before_it():
    tables, formula = cohort(3000), "Surv(time - 1, status) ~ age + marker"
    exact = Rehearsal(COX, CoxOptions(formula, where="time > 1"), COLUMNS, tables).run()[0].coefficients
    for ours, theirs in zip(fit(tables, 100, formula).coefficients, exact, strict=True):
        assert ours.estimate == pytest.approx(theirs.estimate, abs=0.5 * theirs.se)


def test_strong_effects_and_a_rising_hazard_leave_no_bias():
    assert_near_exact(cohort(3000, effects={"age": 0.12, "marker": -0.7}, shape=2.5, event_share=0.8), 50)


def test_loose_hints_and_a_far_horizon_cost_little():
    loose = COLUMNS | {"time": Time(max=1000), "age": Number(range=(-1000, 1500)), "marker": Number(range=(-50, 80))}
    assert_near_exact(cohort(3000), 30, FORMULA, loose)


@pytest.mark.slow
def test_a_thousand_events_at_epsilon_one_are_within_about_a_standard_error():
    tables = cohort(2000)
    runs = np.array([gaps(tables, 1, seed=seed)[0] for seed in range(25)])
    assert np.median(np.sqrt(np.mean(runs**2, axis=1))) < 1.1


def test_start_stop_rows_of_one_patient_are_one_vector():
    def split(table):
        rows, half = table.columns, table.columns["time"] / 2
        first = {**rows, "time": half, "status": 0 * half}
        second = {**rows, "entry": half, "marker": 0.8 * rows["marker"] + 1}
        both = {name: np.concatenate([second[name], first[name]]) for name in rows}
        return Table(both, 2 * table.rows, np.tile(np.arange(table.rows), 2))

    tables, formula = (
        {site: split(table) for site, table in cohort().items()},
        "Surv(entry, time, status) ~ age + marker",
    )
    with_ids = COLUMNS | {"id": Identifier()}
    assert_near_exact(tables, 100, formula, with_ids)
    protected = fit(tables, 100, formula, with_ids)
    assert protected.n == pytest.approx(1500, abs=10)
    assert protected.warnings == []
    by_row = fit({site: replace(table, patient=None) for site, table in tables.items()}, 100, formula)
    assert by_row.n == pytest.approx(3000, abs=10)
    assert "no id column" in by_row.warnings[0]


def test_recurrent_events_are_followed():
    tables = {site: replace(table, patient=np.arange(table.rows) // 3) for site, table in cohort(3000).items()}
    columns = COLUMNS | {"id": Identifier()}
    assert_near_exact(tables, 300, FORMULA, columns)
    assert fit(tables, 300, FORMULA, columns).events == pytest.approx(1500, abs=30)


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [0.01, 1, 1000])
@pytest.mark.parametrize("case", ["ordinary", "empty", "no events", "tiny sites", "constant", "one time", "absurd"])
def test_every_cohort_gives_finite_numbers(case, epsilon):
    tables = {
        "ordinary": lambda: cohort(200),
        "empty": lambda: {site: table.take(slice(0)) for site, table in cohort(9).items()},
        "no events": lambda: changed(cohort(200), status=lambda rows: 0 * rows["status"]),
        "tiny sites": lambda: cohort(30, sites=15),
        "constant": lambda: changed(cohort(200), age=lambda rows: 0 * rows["age"] + 50),
        "one time": lambda: changed(cohort(200), time=lambda rows: 0 * rows["time"]),
        "absurd": lambda: changed(cohort(200), age=lambda rows: np.where(rows["age"] > 60, 1e300, rows["age"])),
    }[case]()
    result = fit(tables, epsilon)
    assert all(math.isfinite(each.estimate) and 0 < each.se < math.inf for each in result.coefficients)
    if epsilon == 0.01 or case in ("empty", "no events"):
        assert "swamps the signal for every term" in result.warnings[0]


@pytest.mark.slow
def test_a_hundred_sites_still_give_the_fit_and_say_when_baselines_are_shared():
    tables = cohort(3000, sites=100)
    assert np.abs(gaps(tables, 2)[0]).max() < 2
    assert "drawn together" in fit(tables, 2).warnings[0]


def test_small_sites_share_a_baseline_and_a_large_one_keeps_its_own(monkeypatch):
    """The large site's patients are older but do as well, so pooling all sites would blur the effect of age."""
    formula, whole = "Surv(time, status) ~ age", cohort(3200, sites=2, site_sd=0.0)
    large = changed(whole, age=lambda rows: rows["age"] + 15)["site-1"]
    small = changed(whole, age=lambda rows: rows["age"] - 15)["site-2"]
    tables = {f"small-{site}": small.take(slice(site, 400, 20)) for site in range(20)} | {"large": large}
    slots, send = [], Sums.send
    monkeypatch.setattr(
        Sums, "send", lambda sums, query: slots.append((query.statistic, query.own)) or send(sums, query)
    )
    [age] = fit(tables, 0.3, formula).coefficients
    assert [each for each in slots if each[1]] == [("spread", 1)]
    assert age.estimate == pytest.approx(EFFECTS["age"], abs=0.008)


def test_a_large_cohort_stops_early():
    tables = cohort(20_000)
    assert Rehearsal(PRIVATE_COX, CoxOptions(FORMULA), COLUMNS, tables).run(rho=20.0, seed=1)[1].rounds <= 9
    assert_near_exact(tables, 50)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"weights": "marker"}, "weights"),
        ({"robust": True}, "robust"),
        ({"formula": f"{FORMULA} + cluster(marker)"}, "cluster"),
        ({"ridge": 1.0}, "ridge"),
        ({"concordance": True}, "concordance"),
        ({"formula": "Surv(time, status) ~ 1"}, "at least one term"),
        ({"formula": "Surv(time, status) ~ age + dose"}, "has none for dose"),
    ],
)
def test_what_has_no_private_form_is_refused_by_name(options, name):
    with pytest.raises(InputError, match=name):
        Rehearsal(PRIVATE_COX, CoxOptions(**{"formula": FORMULA, **options}), COLUMNS | {"dose": Number()}, cohort(9))
