"""The cohort of tests/cox at three sites, and four new patients."""

import warnings
from pathlib import Path

import pandas as pd
import pytest

from coxveil import Federation
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.study.table import Table
from tests.support.saved_fits import result

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def federation():
    cohort = pd.read_csv(HERE.parent / "cox" / "cohort.csv")
    sites = {site: rows.drop(columns="site") for site, rows in cohort.groupby("site")}
    with Federation.local(sites, HERE / "study.yaml") as opened:
        yield opened


@pytest.fixture(scope="module")
def fit(federation):
    rows = federation._cohort()
    return lambda *given, **options: result(COX, CoxOptions(*given, **options), rows.study.columns, rows.tables)


@pytest.fixture(scope="module")
def glm(federation):
    rows = federation._cohort()
    return lambda *given, **options: result(GLM, GlmOptions(*given, **options), rows.study.columns, rows.tables)


@pytest.fixture(scope="module")
def by_row(federation):
    """The columns and tables with each row as a patient."""
    rows = federation._cohort()
    columns = {name: column for name, column in rows.study.columns.items() if name != "id"}
    return columns, {site: Table(table.columns, table.rows) for site, table in rows.tables.items()}


@pytest.fixture
def patients():
    return pd.read_csv(HERE / "patients.csv", dtype={"name": str}, index_col="name")


@pytest.fixture(autouse=True)
def _quiet():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "In 1 row, 'age' lies outside|This result keeps the baseline")
        yield
