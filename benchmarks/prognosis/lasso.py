"""A path of 100 penalties with 10-fold cross-validation."""

from benchmarks.prognosis.bench import FORMULA, Bench
from coxveil_core.analyses.cox.options import CoxOptions

_IN_R = "cv.glmnet(model.matrix(model, rows)[, -1], Surv(rows$time, rows$status), family = 'cox')"
"""With sites as strata, glmnet leaves its compiled code and is far slower. So this has one baseline."""


def measure(bench: Bench) -> None:
    options = CoxOptions(FORMULA, ties="breslow", lasso="min")
    bench.run("A cross-validated lasso path", "cox", options, seconds=60, rounds=60)
    bench.in_r("cv.glmnet, with no strata", "glmnet", _IN_R)
