"""Penalised fits of the cohort that tests/lasso/answers.R simulated."""

from pathlib import Path

import pandas as pd

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.study.dictionary import Event, Number, Time
from tests.support.cox_fits import deal

ROWS = pd.read_csv(Path(__file__).parents[1] / "lasso" / "cohort.csv")


def fit(formula, rows=ROWS, **options):
    """The result and its number of rounds."""
    columns = dict.fromkeys(rows, Number()) | {"time": Time(200, 1), "start": Time(200, 1), "status": Event(0, 1)}
    analysis, kind = (COX, CoxOptions) if formula.startswith("Surv") else (GLM, GlmOptions)
    result, sums = Rehearsal(analysis, kind(formula, **options), columns, deal(dict(rows), rows["site"])).run()
    return result, sums.rounds


def estimates(result):
    return [row.estimate for row in result.coefficients]
