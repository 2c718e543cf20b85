"""What a model does with rows, and what it refuses."""

import re
import tracemalloc

import numpy as np
import pytest

from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.model import LEFT_OUT_REASONS, ModelSpec, parse_model
from coxveil_core.study.table import Census, Table

NA = np.nan
DICTIONARY = {
    "id": Identifier(),
    "start": Time(100.0),
    "time": Time(100.0),
    "status": Event(censored=1, event=2),
    "outcome": Event(censored=0, causes={"relapse": 7, "death": 9}),
    "age": Number((20.0, 80.0)),
    "dose": Number((0.0, 10.0)),
    "w": Number(),
    "sex": Category(("F", "M")),
    "arm": Category(("a", "b", "c")),
    "single": Category(("only",)),
    "ward": Category(tuple(range(600))),
    **{f"v{index}": Number() for index in range(600)},
}


def model(side, *, surv="time, status", **options):
    return parse_model(ModelSpec(f"Surv({surv}) ~ {side}", **options), DICTIONARY)


def table(patient=None, **columns):
    rows = len(next(iter(columns.values())))
    columns = {"time": np.ones(rows), "status": np.ones(rows), **columns}
    arrays = {name: np.array(values, dtype=float) for name, values in columns.items()}
    return Table(arrays, rows, None if patient is None else np.array(patient))


def total(count, sign="+"):
    return sign.join(f"v{index}" for index in range(count))


def test_each_row_left_out_counts_under_its_first_reason():
    rows = table(
        age=[10, NA, 50, 50, 50, 50, 50, 50, 50, 60],
        dose=[0, 1, NA, 1, 0, -1, 1, 1, 1, 1],
        w=[0, 1, 0, NA, 0, 1, 0, 1, 1, 2],
        start=[1, 0, 0, 0, 1, 0, 1, 1, 2, 0],
    )
    design = model("log(dose)", surv="start, time, status", weights="w", where="age > 18").design(rows)
    assert design.left_out == dict(zip(LEFT_OUT_REASONS, [2, 2, 2, 1, 2], strict=True))
    assert (design.rows.tolist(), design.weights.tolist(), design.start.tolist()) == ([9], [2], [0])


def test_a_product_that_overflows_is_left_out():
    design = model("age:dose").design(table(age=[1e200, 2], dose=[1e200, 3]))
    assert (design.x.tolist(), design.left_out["undefined transform"]) == ([[6]], 1)


def test_blocks_join_up():
    age = np.arange(10_000.0)
    age[::7] = NA
    design = model("age + strata(sex) + offset(age)").design(table(age=age, sex=np.arange(10_000) % 2))
    kept = age[~np.isnan(age)]
    for found, expected in ((design.x[:, 0], kept), (design.offset, kept), (design.stratum, kept % 2)):
        np.testing.assert_array_equal(found, expected)
    assert design.x.flags.c_contiguous


def test_the_matrix_is_not_copied():
    rows = table(**{f"v{index}": np.arange(200_000) for index in range(20)})
    tracemalloc.start()
    design = model(total(20)).design(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.35 * design.x.nbytes


@pytest.mark.parametrize(("side", "terms"), [("1", 0), ("arm * age + strata(sex) + offset(age) + cluster(id)", 5)])
def test_an_empty_table_has_an_empty_design(side, terms):
    design = model(side).design(table(np.empty(0, int), age=[], arm=[], sex=[]))
    assert design.x.shape == design.per_patient(design.x).shape == (0, terms)
    assert design.census() == Census(0, 0)


@pytest.mark.parametrize(
    ("surv", "competing", "events"),
    [
        ("time, outcome", True, [False, True, True]),
        ("time, outcome == 'death'", False, [False, False, True]),
        ("event = outcome == 7, time = time", False, [False, True, False]),
        ("time, outcome > 7", False, [False, False, True]),
        ("time, outcome != 0", False, [False, True, True]),
        ("time, outcome %in% c('death', 7)", False, [False, True, True]),
        ("time, status == 2", False, [True, True, True]),
    ],
)
def test_causes(surv, competing, events):
    chosen = model("1", surv=surv)
    assert (chosen.competing, chosen.design(table(outcome=[0, 1, 2])).event.tolist()) == (competing, events)


@pytest.mark.parametrize("surv", ["start / 4, time / 4, status", "0.25 * start, time * 0.25, status"])
def test_times_may_change_their_unit(surv):
    scaled = model("1", surv=surv)
    design = scaled.design(table(start=[0, 2, 3], time=[1, 6, 3]))
    assert (design.start.tolist(), design.stop.tolist()) == ([0, 0.5], [0.25, 1.5])
    assert (scaled.time.max, scaled.time.resolution, scaled.time.round_up) == (25, 0.25, False)


def test_patients_are_renumbered_and_summed():
    clustered = model("age + cluster(id)")
    design = clustered.design(table([2, 0, 1, 2, 3], age=[1, 2, NA, 4, 8]))
    assert (design.patient.tolist(), design.cluster.tolist(), design.patients) == ([1, 0, 1, 2], [1, 0, 1, 2], 3)
    assert design.per_patient(design.x).tolist() == [[2], [5], [8]]
    assert clustered.columns == {"time", "status", "age"}


def test_sums_by_patient_follow_the_patient_numbers_when_each_has_one_row():
    design = model("age").design(table([2, 0, 1], age=[1, 2, 3]))
    np.testing.assert_array_equal(design.per_patient(design.x)[design.patient], design.x)


def test_a_number_may_name_clusters():
    design = model("age + cluster(w)").design(table(age=[1, 2, 3, 4], w=[70, 5, NA, 70]))
    assert (design.cluster.tolist(), design.patients, design.left_out["missing value"]) == ([1, 0, 1], 3, 1)


@pytest.mark.parametrize(
    ("side", "smallest"),
    [
        ("age", 8),
        ("sex", 4),
        ("sex + arm", 3),
        ("sex * arm", 1),
        ("strata(sex) + strata(arm)", 1),
        ("age:strata(sex)", 4),
        ("I(age > 7)", 1),
        ("dose", 2),
        ("I((age == 3) * 5)", 1),
    ],
)
def test_census_finds_the_smallest_cell(side, smallest):
    rows = table(age=range(1, 9), sex=[0] * 4 + [1] * 4, arm=[0, 0, 0, 2, 0, 0, 2, 2], dose=[0] * 6 + [1] * 2)
    assert model(side).design(rows).census() == Census(8, smallest)


def test_census_counts_patients_and_not_rows():
    assert model("sex").design(table([0, 0, 0, 1, 2], sex=[0, 0, 0, 1, 1])).census() == Census(3, 1)


def test_ranges_follow_from_the_hints():
    ranges = model("I((age - 50)^2) + log(dose) + w + I(1/(age - 50)) + sex:age + I(-sqrt(dose - 1))").ranges
    np.testing.assert_allclose(ranges, [[0, 900], np.log([0.01, 10]), [NA, NA], [NA, NA], [-3, 0], [0, 80], [0, 80]])


def test_a_profile_is_coded_like_a_row():
    fitted = model("arm * log(age) + strata(sex) + offset(dose)", weights="w")
    x, stratum, offset = fitted.encode({"arm": "C", "age": "50", "sex": "M", "dose": 2})
    np.testing.assert_allclose(x, [0, 1, np.log(50), 0, np.log(50)])
    assert (fitted.strata[stratum], offset) == ("sex=M", 2)


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"arm": "a"}, "needs a value for 'age'"),
        ({"arm": "z", "age": 1}, "no value 'z'"),
        ({"arm": "a", "age": "old"}, "must be a number"),
        ({"arm": "a", "age": 0}, "undefined"),
        ({"arm": "a", "agee": 1}, "Did you mean 'age'"),
    ],
)
def test_bad_profiles(profile, message):
    with pytest.raises(InputError, match=message):
        model("arm + log(age)").encode(profile)


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("Age", "Did you mean 'age'"),
        ("age^2", "write 'I(age^2)'"),
        ("age + id", "only in cluster()"),
        ("strata(id)", "only in cluster()"),
        ("log(sex)", "not a number"),
        ("strata(age)", "never taken from the data"),
        ("factor(dose)", "never taken from the data"),
        ("ns(age, df = 3)", "knots from the data"),
        ("ns(age, knots = 50)", "knots from the data"),
        ("ns(age, knots = 90, Boundary.knots = c(20, 80))", "distinct knots between"),
        ("cut(age, 3)", "state all its breaks"),
        ("cut(age, c(0, 50, Inf), labels = 'old')", "a different label for each"),
        ("cut(age, c(0, 50), right = 2)", "TRUE or FALSE"),
        ("factor(sex, labels = c('a', 'a'))", "a different label for each"),
        ("ns(age, Boundary.knots = c(0, Inf))", "too far apart"),
        ("poly(age, 2)", "x + I(x^2)"),
        ("age * 2", "inside I()"),
        ("age:cluster(id)", "term of its own"),
        ("cluster(id) + cluster(w)", "one cluster()"),
        ("cluster(sex)", "cannot span sites"),
        ("relevel(arm, 2)", "in quotes"),
        ("single", "one level"),
        (".", "Name each column"),
        ("body mass", "backticks"),
        ("age +", "ends where"),
        ("system('ls')", "names no column"),
        ("eval(age)", "'eval' is not available"),
        ("__import__('os').getcwd()", "at character 22"),
        ("age; quit()", "at character 25"),
        ("rms::rcs(age)", "package 'rms' is not available"),
        ("base::system(age)", "'system' is not available"),
        ("base::age", "needs a function"),
    ],
)
def test_bad_terms(side, message):
    with pytest.raises(InputError, match=re.escape(message)):
        model(side)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("time ~ age", "must have the form"),
        ("~ age", "must have the form"),
        ("Surv() ~ age", "do not fit Surv"),
        ("Surv(status, time) ~ age", "type time where it has 'status'"),
        ("Surv(time, age) ~ age", "type event, or a condition, where it has 'age'"),
        ("Surv(time, 1 - w) ~ age", "type event, or a condition, where it has 'w'"),
        ("Surv(time / 0, status) ~ age", "divides by zero"),
        ("Surv(time - 100, status) ~ age", "never above zero"),
        ("Surv(time > 5, status) ~ age", "has the condition"),
        ("Surv(time, status == 1 & age > 50) ~ age", "means censored"),
        ("Surv(time, 2 - status) ~ age", "means censored"),
        ("Surv(time, !status) ~ age", "all of which R takes as true"),
        ("Surv(time, status & time < 5) ~ age", "all of which R takes as true"),
        ("Surv(time, status * (time < 5)) ~ age", "can be '0', '1', '2'"),
        ("Surv(time, 1 - status) ~ age", "can be '-1', '0'"),
        ("Surv(time, status, type = 'left') ~ age", "cannot take `type = .left"),
        ("Surv(time, status, type = 'counting') ~ age", "`type` of"),
        ("Surv(time, outcome, type = 'mstate') ~ age", "one cause at a time"),
        ("Surv(time, factor(outcome)) ~ age", "one cause at a time"),
        (f"Surv(time, {'&'.join(f'v{index} > 0' for index in range(40))}) ~ age", "too many codes and conditions"),
        ("Surv(time, outcome > 9) ~ age", "none of its codes"),
        ("Surv(time, outcome != 7) ~ age", "means censored"),
        ("Surv(time, time, status) ~ age", "must name columns"),
        ("Surv(time, status == 1) ~ age", "means censored"),
        ("Surv(time, outcome == 'cure') ~ age", "Choose from"),
    ],
)
def test_bad_responses(formula, message):
    with pytest.raises(InputError, match=message):
        parse_model(ModelSpec(formula), DICTIONARY)


def test_weights_must_be_numbers():
    with pytest.raises(InputError, match="type number"):
        model("age", weights="sex")


def test_the_largest_model_is_accepted():
    assert len(model(total(bounds.COEFFICIENTS) + " + strata(sex) + cluster(id)").terms) == bounds.COEFFICIENTS


PAST_LIMITS = {
    "terms": (total(bounds.COEFFICIENTS + 1), "too many terms"),
    "product": (total(60, "*"), "too many terms"),
    "power": (f"({total(400)})^400", "too many terms"),
    "levels": ("ward:arm", "too many terms"),
    "order": (total(11, ":"), "may interact"),
    "work": (f"({total(22)})^2" + ":v1" * 5000, "too many terms"),
    "strata": ("strata(ward, ward, ward, ward)", "combinations"),
    "strata terms": ("+".join(f"strata(ward, v{index} > 0)" for index in range(400)), "strata.. terms"),
    "length": ("age+" * bounds.TEXT_LENGTH + "age", "longer than"),
    "parentheses": ("(" * 5000 + "age" + ")" * 5000, "nested"),
    "signs": ("-" * 5000 + "age", "nested"),
    "exponents": ("I(" + "age^" * 4000 + "2)", "nested"),
    "left operands": ("I(" + "(" * 40 + "age" + "^2*2+2>2)" * 40 + ")", "nested"),
}


@pytest.mark.parametrize("limit", PAST_LIMITS)
def test_limits(limit):
    side, message = PAST_LIMITS[limit]
    with pytest.raises(InputError, match=message):
        model(side)
