"""Times and events that are expressions, against R's coxph and survfit. See r/responses.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from coxveil.analyst.simulate import Scenario, simulate
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.analyses.curves.analysis import KM
from coxveil_core.analyses.curves.options import CurveModel, CurveOptions
from coxveil_core.analyses.curves.private.analysis import PRIVATE_KM
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.study.dictionary import Category, Event, Number, Time
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.table import Table
from coxveil_site.sources import table_from_frame
from coxveil_site.sources.inference import infer_dictionary
from tests.support import cox_fits

R = json.loads((Path(__file__).parent / "r" / "responses.json").read_text(encoding="utf-8"))
FRAME = pd.DataFrame(R["cohort"])
DICTIONARY = {
    **dict.fromkeys(("time", "rtime", "start"), Time(3650.0)),
    **dict.fromkeys(("status", "recur"), Event(censored=0, event=1)),
    "coded12": Event(censored=1, event=2),
    "CNSR": Event(censored=1, event=0),
    "reason": Event(censored=(1, 2), event=0),
    "alive": Event(censored=True, event=False),
    "cause": Event(censored=0, causes={"relapse": 1, "death": 2}),
    "x": Number((-4.0, 4.0)),
    "age": Number((50.0, 70.0)),
}
TABLE = table_from_frame(FRAME, DICTIONARY, "cohort")
AGE_SCALE = "Surv(age, age + time / 365.25, status)"
FIVE_YEARS = "Surv(pmin(time, 1826), status == 1 & time <= 1826)"
each_case = pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["response"])


def run(analysis, options, dictionary=DICTIONARY, table=TABLE, **privacy):
    sites = {f"site-{site}": table.take(slice(site, None, 3)) for site in range(3)}
    return Rehearsal(analysis, options, dictionary, sites).run(**privacy)[0]


def curve_options(response, where=None, **options):
    return CurveOptions(model=CurveModel(formula=f"{response} ~ 1", where=where), **options)


def summary(fit):
    return [*cox_fits.estimates(fit)[0], fit.loglik, fit.n, fit.events]


def model(response, dictionary=DICTIONARY):
    return Model(ModelSpec(f"{response} ~ 1"), dictionary, reversible=True)


@each_case
@pytest.mark.parametrize("baseline", ["by_site", "pooled"])
def test_fits_are_those_of_r(case, baseline):
    options = CoxOptions(f"{case['response']} ~ x", where=case["where"], pooled=baseline == "pooled")
    assert summary(run(COX, options)) == approx(case[baseline], rel=1e-7)


@each_case
def test_curves_are_those_of_r(case):
    [curve] = run(KM, curve_options(case["response"], case["where"])).curves
    steps = np.searchsorted(curve.time, np.array(case["times"]) - 1e-9)
    assert np.array(curve.time)[steps] == approx(case["times"], rel=1e-12)
    assert np.array(curve.survival.estimate)[steps] == approx(case["survival"], rel=1e-9)


@each_case
def test_a_dictionary_read_off_the_data_gives_the_same_fit(case):
    formula = f"{case['response']} ~ x"
    dictionary = infer_dictionary([FRAME], formula)
    fit = run(COX, CoxOptions(formula, where=case["where"]), dictionary, table_from_frame(FRAME, dictionary, "cohort"))
    assert summary(fit) == approx(case["by_site"], rel=1e-7)


@each_case
def test_a_row_does_not_depend_on_the_others(case):
    chosen = model(case["response"])
    whole, alone = chosen.design(TABLE), [chosen.design(TABLE.take(slice(row, row + 1))) for row in range(40)]
    for field in ("stop", "event", "cause", *["start"] * chosen.has_start):
        apart = np.concatenate([getattr(design, field) for design in alone])
        assert apart.tobytes() == getattr(whole, field)[: len(apart)].tobytes()


@pytest.mark.parametrize("status", ["{}", "factor({})", "{}, type = 'mstate'"])
def test_causes_stay_apart_when_follow_up_is_cut_short(status):
    response = f"Surv(pmin(time, 1826), {status.format('ifelse(time > 1826, 0, cause)')})"
    [curve] = run(KM, curve_options(response)).curves
    assert [curve.incidence[cause].estimate[-1] for cause in ("relapse", "death")] == approx(R["incidence"])


def test_a_package_stays_in_the_name_of_a_term():
    fit = run(COX, CoxOptions(R["packaged"]["formula"], pooled=True))
    assert {row.term: row.estimate for row in fit.coefficients} == approx(R["packaged"]["coefficients"], rel=1e-6)


def test_specials_may_name_their_package():
    fitted = parse_model(
        ModelSpec("Surv(time, status) ~ x + survival::strata(age > 60) + stats::offset(x)"), DICTIONARY
    )
    assert (fitted.terms, len(fitted.strata), fitted.has_offset) == (("x",), 2, True)


@pytest.mark.parametrize(
    ("response", "horizon", "step"),
    [
        (FIVE_YEARS, 1826, 1),
        ("Surv(pmin(time, 5 * 365.25), status)", 1826.25, 0.25),
        ("Surv(time - 365, status)", 3285, 1),
        (AGE_SCALE, 70 + 3650 / 365.25, 1 / 1461),
        ("Surv(0.5, time, status)", 3650, 0.5),
        ("Surv(ceiling(10 * sqrt(time)) / 10, status)", 60.5, 0.1),
    ],
)
def test_horizon_and_grid_follow_from_the_study(response, horizon, step):
    scale = model(response).time
    assert (scale.max, scale.resolution, scale.round_up) == (horizon, step, False)


def test_times_that_may_be_rounded_up_keep_their_own_step():
    scale = model(AGE_SCALE, DICTIONARY | {"time": Time(3650.0, 30.0, round_up=True)}).time
    assert (scale.resolution, scale.round_up) == (30 / 365.25, True)


@pytest.mark.parametrize(
    ("response", "changed", "message"),
    [
        (AGE_SCALE, {"age": Number()}, "Give 'age' a `range`"),
        ("Surv(sqrt(time), status)", {}, r"'sqrt\(time\)' lies on none"),
        ("Surv(time / age, status)", {}, "'time/age' lies on none"),
    ],
)
def test_what_the_study_does_not_imply_is_refused_only_where_it_is_needed(response, changed, message):
    dictionary = DICTIONARY | changed
    assert run(COX, CoxOptions(f"{response} ~ x"), dictionary).n == 148
    for analysis, options in ((COX, CoxOptions(f"{response} ~ x", pooled=True)), (KM, curve_options(response))):
        with pytest.raises(InputError, match=message):
            run(analysis, options, dictionary)


@pytest.mark.parametrize(("analysis", "options"), [(PRIVATE_COX, CoxOptions(f"{AGE_SCALE} ~ x")), (PRIVATE_KM, None)])
def test_a_private_job_without_a_horizon_is_refused(analysis, options):
    with pytest.raises(InputError, match="Give 'age' a `range`"):
        run(analysis, options or curve_options(AGE_SCALE), DICTIONARY | {"age": Number()}, rho=1)


@pytest.mark.parametrize(
    ("response", "changed", "message"),
    [
        ("Surv(time - 365, status)", {}, "Leave out negative times"),
        (AGE_SCALE, {"age": Number((50.0, 60.0))}, "'age' is whole and within its `range`"),
        ("Surv(time + abs(x), status)", {}, "'x' is whole"),
    ],
)
def test_rows_beyond_a_derived_grid_are_not_moved_onto_it(response, changed, message):
    for analysis, options in ((COX, CoxOptions(f"{response} ~ x", pooled=True)), (KM, curve_options(response))):
        with pytest.raises(AnalysisError, match=message):
            run(analysis, options, DICTIONARY | changed)


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(3)
    x, age = rng.normal(size=6000), rng.integers(50, 71, 6000).astype(float)
    event, censoring = np.ceil(rng.exponential(2000 / np.exp(0.5 * x))), np.ceil(rng.uniform(500, 3650, 6000))
    return Table({"x": x, "age": age, "time": np.minimum(event, censoring), "status": (event <= censoring) * 1.0}, 6000)


@pytest.mark.parametrize(
    ("response", "where", "at"),
    [(FIVE_YEARS, None, 1800), ("Surv(time - 365, status)", "time > 365", 1000), (AGE_SCALE, "age < 55", 57)],
)
def test_private_results_approach_the_exact_ones(large, response, where, at):
    options = CoxOptions(f"{response} ~ x", where=where)
    exact, se = cox_fits.estimates(run(COX, options, table=large))[0]
    assert cox_fits.estimates(run(PRIVATE_COX, options, table=large, rho=5, seed=1))[0, 0] == approx(exact, abs=se)
    options = curve_options(response, where)
    curves = run(KM, options, table=large), run(PRIVATE_KM, options, table=large, rho=5, seed=1)
    exact, private = (np.interp(at, each.curves[0].time, each.curves[0].survival.estimate) for each in curves)
    assert private == approx(exact, abs=0.03)


@pytest.mark.parametrize(
    ("status", "composite"),
    [
        ("status", ()),
        ("cause", ("relapse", "death")),
        ("cause > 0 & time < 9", ("relapse", "death")),
        ("cause == 'death' & time < 9", ()),
        ("recur | status", ("recur", "status")),
        ("recur == 0 & status == 1", ()),
    ],
)
def test_a_composite_outcome_names_its_parts(status, composite):
    assert model(f"Surv(time, {status})").composite == composite


@pytest.mark.parametrize("status", ["1 - status", "!status", "CNSR == 1 & time < 9", "reason > 0", "2 - coded12"])
def test_only_curves_may_count_censoring(status):
    assert 0 in model(f"Surv(time, {status})").outcomes
    with pytest.raises(InputError, match="means censored"):
        parse_model(ModelSpec(f"Surv(time, {status}) ~ x"), DICTIONARY)


@pytest.mark.parametrize(
    "text", ["reason == 1", "reason > 1", "reason %in% c(0, 2)", "reason * x > 0", "1 - reason > x"]
)
def test_censoring_codes_cannot_be_told_apart(text):
    with pytest.raises(InputError, match="tells apart the censoring codes '1', '2'"):
        parse_filter(text, DICTIONARY)


def test_several_censoring_codes_may_be_words_beside_named_causes():
    dictionary = {"time": Time(9.0), "end": Event(("lost", "censored"), causes={"relapse": "R", "death": "D"})}
    table = table_from_frame(pd.DataFrame({"time": 1, "end": ["lost", "Censored", "R", "D"]}), dictionary, "rows")
    assert table.columns["end"].tolist() == [0, 0, 1, 2]
    assert model("Surv(time, end == 'death')", dictionary).design(table).event.tolist() == [False, False, False, True]
    with pytest.raises(InputError, match=r"Choose from 'lost', 'censored', 'R', 'D', 'relapse', 'death'\."):
        model("Surv(time, end == 'cure')", dictionary)


@pytest.mark.parametrize(
    "response", [FIVE_YEARS, AGE_SCALE, "Surv(time)", "Surv(365, time, !reason)", "Surv(time, 1 - CNSR)"]
)
def test_a_synthetic_cohort_has_the_effect_that_was_asked_for(response):
    formula = f"{response} ~ x"
    tables = simulate(DICTIONARY, formula, Scenario(3000, effects={"x": 0.4}), seed=1)
    [(estimate, se)] = cox_fits.estimates(Rehearsal(COX, CoxOptions(formula), DICTIONARY, tables).run()[0])
    assert se < 0.04 and estimate == approx(0.4, abs=3 * se)


def test_a_synthetic_cohort_has_one_time_and_one_event():
    with pytest.raises(InputError, match="one time column and one event column"):
        simulate(DICTIONARY, "Surv(pmin(rtime, time), recur | status) ~ x", Scenario(30))


def test_a_test_on_a_covariate_makes_cells_for_the_policy():
    oldest = np.count_nonzero(FRAME.age == 70)
    assert model("Surv(time, recur == 1 & age == 70)").design(TABLE).census().smallest_cell == oldest


def test_a_model_is_parsed_once_for_the_same_columns():
    spec, numbered = ModelSpec("Surv(time, status) ~ g"), DICTIONARY | {"g": Category((0, 1))}
    assert parse_model(spec, numbered) is parse_model(spec, dict(numbered))
    numbered["g"] = Category((False, True))
    assert parse_model(spec, numbered).terms == ("gTRUE",)


@pytest.mark.parametrize("response", ["Surv(time, status)", "Surv(start, time, status)"])
@pytest.mark.parametrize(
    ("origin", "unit", "outlier"),
    [(1.7e9, 1, False), (1.7e9, 1e-3, False), (1.7e12, 1, False), (45_000, 1 / 86_400, False), (1.7e9, 1, True)],
)
def test_calendar_times_give_the_fit_of_times_that_start_at_zero(response, origin, unit, outlier):
    columns = {name: FRAME[name].to_numpy(float) for name in ("start", "time", "x")}
    columns["status"] = FRAME.recur.to_numpy(float)
    stamped = columns | {name: origin + unit * columns[name] for name in ("start", "time")}
    if outlier:
        columns["start"], columns["time"] = (
            np.append([-2, -2, -2], columns["start"][3:]),
            np.append([-1] * 3, columns["time"][3:]),
        )
        stamped["start"][:3], stamped["time"][:3] = 0, 1
    fits = [cox_fits.fit(each, f"{response} ~ x")[0] for each in (columns, stamped)]
    assert summary(fits[1]) == approx(summary(fits[0]), rel=1e-10)


def test_merging_near_ties_never_empties_an_interval():
    """Days that are recorded to the second, over thirty years."""
    columns = {name: FRAME[name].to_numpy(float) for name in ("start", "time", "x")}
    columns["status"] = FRAME.recur.to_numpy(float)
    era = np.arange(len(FRAME)) // 50
    apart = columns | {name: 4000 * era + columns[name] for name in ("start", "time")}
    apart["time"][:3] = apart["start"][:3] + 1
    days = {name: 5000 * era + (apart[name] - 4000 * era) / 86_400 for name in ("start", "time")}
    fits = [cox_fits.fit(each, "Surv(start, time, status) ~ x")[0] for each in (apart, apart | days)]
    assert summary(fits[1]) == approx(summary(fits[0]), rel=1e-10)
