import numpy as np
import pandas as pd
import pytest

from coxveil import example
from coxveil_core.analyses.describe.analysis import DESCRIBE, PRIVATE_DESCRIBE
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Event, Identifier, Number, Time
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
