"""What holds for every kind of source."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

from coxveil_core.errors import DataError
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_site.sources import Layout, read_table
from coxveil_site.sources.layout import Source
from tests.support.cox_fits import simulate
from tests.support.sources import KINDS, exact_fit, save

DICTIONARY = {
    "id": Identifier(),
    "time": Time(200.0),
    "status": Event(censored=0, event=1),
    "x": Number(),
    "ward": Category(("Nord", "Süd")),
}
LAYOUT = Layout(columns={"time": Source(start="entry", to="exit", unit="days")})


@pytest.fixture(scope="module")
def cohort():
    frame = pd.DataFrame(simulate(120)).astype({"status": int})
    frame["x"] = (frame.x / 3).round(3).mask(frame.index % 17 == 0)
    frame["ward"] = frame.z.map({0: "Nord", 1: "Süd"}).mask(frame.index % 23 == 5, None)
    frame["entry"] = pd.Timestamp("1959-11-01") + pd.to_timedelta(frame.index, "D")
    return frame.assign(id=frame.index + 10**12, exit=frame.entry + pd.to_timedelta(frame.time, "D"))


@pytest.fixture(scope="module")
def reference(cohort):
    fit = CoxPHFitter().fit(cohort.dropna(), "time", "status", formula="x + z", fit_options={"r_precision": 1e-14})
    return [fit.params_, fit.standard_errors_]


@pytest.mark.parametrize("kind", KINDS)
def test_one_cohort_gives_one_fit(cohort, reference, kind, tmp_path, request):
    table = read_table(save(cohort.drop(columns=["time", "z"]), kind, tmp_path, request), DICTIONARY, LAYOUT)
    expected = cohort[["time", "status", "x"]].assign(ward=cohort.z.mask(cohort.ward.isna()))
    np.testing.assert_array_equal(pd.DataFrame(table.columns), expected)
    assert table.patients == len(cohort)
    np.testing.assert_allclose(exact_fit(table, DICTIONARY, "Surv(time, status) ~ x + ward"), reference, rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_column_is_named(cohort, kind, tmp_path, request):
    with pytest.raises(DataError, match="has no column 'ward'"):
        read_table(save(cohort.drop(columns="ward"), kind, tmp_path, request), DICTIONARY, Layout())
