import numpy as np
import pandas as pd
import pytest

from coxveil import example
from coxveil_core.analyses.describe.analysis import DESCRIBE, PRIVATE_DESCRIBE
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.describe.statistic import VECTORS, FromRanges
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from tests.support.dealing import deal, lymphoma, run


def test_the_exact_table_is_that_of_the_pooled_rows():
    frame = pd.concat(map(pd.read_csv, example.SITES.iterdir())).query("BMP6 > -1")
    table = run(DESCRIBE, DescribeOptions(by=("status",), where="BMP6 > -1"), *lymphoma())
    assert [group.group for group in table.groups] == ["all", "status=censored", "status=event", "status=(missing)"]
    for group, rows in zip(table.groups, [frame, frame[frame.status == 0], frame[frame.status == 1]], strict=False):
        assert group.n == len(rows)
        for variable in group.variables:
            column = rows[variable.column]
            assert variable.share_missing == pytest.approx(column.isna().mean())
            if variable.levels is None:
                assert (variable.mean, variable.sd) == pytest.approx((column.mean(), column.std()), rel=1e-10)
            else:
                shares = column.value_counts(normalize=True).to_dict()
                assert {level.level: level.share for level in variable.levels} == pytest.approx(shares)
    assert table.groups[-1].variables[0].mean is None


@pytest.mark.parametrize(("centre", "spread"), [(1e9, 1), (1e12, 1e6), (0, 1e-9), (5, 0)])
def test_extreme_scales_keep_their_precision(centre, spread):
    values = centre + spread * np.random.default_rng(0).normal(size=500)
    (variable,) = run(DESCRIBE, DescribeOptions(), {"x": Number()}, deal({"x": values})).groups[0].variables
    assert (variable.mean, variable.sd) == pytest.approx((values.mean(), values.std(ddof=1)), rel=1e-6, abs=0)


def test_a_patient_has_their_first_values_latest_time_and_first_event():
    study = {"id": Identifier(), "age": Number(), "time": Time(9), "status": Event(0, causes={"a": 1, "b": 2})}
    rows = {"id": [1, 1, 1, 2], "age": [40, 41, 42, 60], "time": [1, 2, 3, 5], "status": [0, 2, 1, 0]}
    (group,) = run(DESCRIBE, DescribeOptions(), study, deal(rows)).groups
    age, time, status = group.variables
    assert (group.n, age.mean, time.mean) == (2, 50, 4)
    assert [level.count for level in status.levels] == [1, 0, 1]


def test_private_errors_are_as_large_as_stated():
    options = DescribeOptions(columns=("time", "IPI"), by=("status",))
    exact = run(DESCRIBE, options, *lymphoma()).groups
    rehearsal = Rehearsal(PRIVATE_DESCRIBE, options, *lymphoma())
    tables = [rehearsal.run(rho=8, seed=seed)[0] for seed in range(300)]
    for group in (0, 1):
        truth, noisy = exact[group].variables[0], [table.groups[group].variables[0] for table in tables]
        for key in ("mean", "sd"):
            errors = np.array(
                [(getattr(each, key) - getattr(truth, key)) / getattr(each, f"{key}_noise") for each in noisy]
            )
            assert abs(errors.mean()) < 0.2
            assert errors.std() == pytest.approx(1, abs=0.15)
    low = [table.groups[1].variables[1].levels[0].count for table in tables]
    assert np.mean(low) == pytest.approx(exact[1].variables[1].levels[0].count, abs=0.1)
    assert np.std(low) == pytest.approx(tables[0].count_noise, rel=0.15)


def test_a_private_table_clamps_to_ranges_and_needs_them():
    study, tables = {"x": Number((0, 10)), "y": Number()}, deal({"x": [2, 4, 1e6], "y": [1, 2, 3]})
    table = run(PRIVATE_DESCRIBE, DescribeOptions(), study, tables, rho=1e10, seed=0)
    assert [each.mean for each in table.groups[0].variables] == pytest.approx([16 / 3], abs=1e-3)
    assert "left out: y" in table.warnings[0]
    with pytest.raises(InputError, match="needs a range in the study for y"):
        run(PRIVATE_DESCRIBE, DescribeOptions(columns=("x", "y")), study, tables, rho=1)


EYES = {"id": Identifier(), "arm": Category(("laser", "none")), "status": Event(0, 1), "risk": Number((0, 20))}
TWO_EYES = {"id": np.arange(600) // 2, "arm": [0, 1] * 300, "status": [0, 1, 0, 0, 1, 1] * 100, "risk": [4, 8] * 300}


def sizes_and_events(table):
    return {group.group: (group.n, group.variables[0].levels[1].count) for group in table.groups if group.n}


def test_an_arm_that_varies_within_a_patient_has_its_own_rows_events():
    table = run(DESCRIBE, DescribeOptions(by=("arm",)), EYES, deal(TWO_EYES))
    assert sizes_and_events(table) == {"all": (300, 200), "arm=laser": (300, 100), "arm=none": (300, 200)}
    assert [group.variables[1].mean for group in table.groups[1:3]] == pytest.approx([4, 8])
    assert "300 patients have rows in more than one group of arm" in table.warnings[0]


def test_a_private_table_sets_apart_those_whose_arm_varies():
    table = run(PRIVATE_DESCRIBE, DescribeOptions(by=("arm",)), EYES, deal(TWO_EYES), rho=1e6, seed=0)
    assert sizes_and_events(table) == {"all": (300, 200), "(several groups)": (300, 200)}
    assert "About 300 patients have rows in more than one group" in table.warnings[0]


def test_a_later_event_or_a_value_recorded_once_does_not_part_a_patient():
    rows = {"id": [1, 1, 2], "arm": [1, np.nan, 1], "status": [0, 1, 0], "risk": [1, 2, 3]}
    table = run(DESCRIBE, DescribeOptions(by=("arm", "status")), EYES, deal(rows))
    found = {group.group: group.n for group in table.groups if group.n}
    assert (found, table.warnings) == ({"all": 2, "arm=none, status=censored": 1, "arm=none, status=event": 1}, [])


TRIAL = {
    "arm": Category(("a", "b")),
    "size": Category((1, 2, 3)),
    "pgr": Number((0, 6000)),
    "chemo": Number(levels=(0, 1)),
}


def private_tables(missing=0):
    rng, n = np.random.default_rng(1), 3000
    rows = {"arm": rng.random(n) < 0.1, "size": rng.integers(3, size=n), "pgr": rng.exponential(150, n)}
    rows["chemo"] = np.where(np.arange(n) < missing, np.nan, np.arange(n) % 5 == 0)
    rehearsal = Rehearsal(PRIVATE_DESCRIBE, DescribeOptions(by=("arm",)), TRIAL, deal(rows))
    return [rehearsal.run(rho=0.02, seed=seed)[0] for seed in range(30)]


@pytest.mark.parametrize("missing", [0, 200])
def test_a_private_table_adds_up_and_shows_only_missing_values_that_are_there(missing):
    for table in private_tables(missing):
        everyone, *groups = table.groups
        assert everyone.n == sum(group.n for group in groups) == pytest.approx(3000, abs=60)
        assert [each.missing for each in everyone.variables] == [0, 0, pytest.approx(missing, rel=0.3)]
        for place in (0, 2):
            cells = np.array(
                [
                    [each.missing, *(level.count for level in each.levels)]
                    for each in (g.variables[place] for g in table.groups)
                ]
            )
            assert cells.min() >= 0 and not (cells % 1).any()
            assert cells.sum(axis=1).tolist() == [group.n for group in table.groups]
            assert cells[0].tolist() == cells[1:].sum(axis=0).tolist()


def test_a_swamped_mean_is_given_as_an_interval():
    small = [table.groups[2].variables[1] for table in private_tables()]
    swamped = [each.mean_between for each in small if each.mean is None]
    assert len(swamped) > 20
    assert np.mean([low <= 150 <= high for low, high in swamped]) > 0.9
    assert all(each.mean > 1.9 * each.mean_noise for each in small if each.mean is not None)


def test_a_number_of_two_levels_is_counted_and_keeps_its_mean():
    (chemo,) = (
        run(DESCRIBE, DescribeOptions(columns=("chemo",)), TRIAL, deal({"chemo": [0, 1, 0, 0, np.nan]}))
        .groups[0]
        .variables
    )
    assert [(level.level, level.count) for level in chemo.levels] == [("0", 3), ("1", 1)]
    assert (chemo.missing, chemo.mean, chemo.sd) == pytest.approx((1, 0.25, 0.5))


def test_a_patient_of_many_rows_has_one_bounded_vector_that_no_other_patient_changes():
    rng = np.random.default_rng(2)
    rows = {name: rng.choice([0, 1, np.nan], 90) for name in ("arm", "status", "risk")} | {
        "id": rng.integers(30, size=90)
    }
    table, options = deal(rows, sites=1)["site-0"], DescribeOptions(by=("arm", "status"), columns=("risk", "status"))

    def vectors(block):
        return VECTORS.compute(PRIVATE_DESCRIBE.prepare(block, Scope(EYES, ("a",)), options, 0), FromRanges())

    together = vectors(table)
    np.testing.assert_array_equal(together, np.vstack([vectors(block) for block in table.blocks(1)]))
    assert len(together) == table.patients
    assert (together**2).sum(axis=1).max() <= 3 + 1e-12
