"""Validations in the clear, of the lymphoma example or of cohorts whose true risks are known."""

import numpy as np
from scipy.stats import norm

from coxveil import example
from coxveil_core.analyses.validate.analysis import VALIDATE
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.private.analysis import PRIVATE_VALIDATE
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.zcdp import rho_of
from coxveil_core.study.dictionary import Event, Number, Time
from coxveil_core.study.loading import load_study
from coxveil_site.sources import read_table, site_files
from tests.support.cox_fits import deal

COLUMNS = load_study(example.STUDY).columns
TABLES = {name: read_table(path, COLUMNS) for name, path in site_files(example.SITES).items()}
FORMULA = "Surv(time, status) ~ BMP6 + LN_sig + IPI"
PUBLISHED = {"BMP6": 0.3, "LN_sig": -0.2, "IPIMedium": 0.5, "IPIHigh": 1.0}
SIMULATED = {"time": Time(max=20), "status": Event(censored=0, event=1), "x": Number()}


def validate(formula=FORMULA, tables=TABLES, columns=COLUMNS, **options):
    return Rehearsal(VALIDATE, ValidateOptions(formula, **options), columns, tables).run()[0]


def true_risk(x):
    """By time 5, in any `simulated` cohort."""
    return -np.expm1(-0.4 * np.exp(0.8 * x))


def simulated(patients, rng, shape=1.0, follow_up=12.0):
    """Weibull times, with censoring spread evenly over the `follow_up`."""
    x = rng.normal(size=patients)
    event = 5 * (rng.exponential(size=patients) / (0.4 * np.exp(0.8 * x))) ** (1 / shape)
    censoring = rng.uniform(0, follow_up, patients)
    return {"time": np.minimum(event, censoring), "status": event <= censoring, "x": x}


def private_coverage(patients, epsilon, runs, *, shape=1.0, follow_up=12.0, seed=0):
    """For the Brier score, observed over expected, and the groups' risks: each interval's width, and whether it held.

    The model overstates both the slope and the risk, so no truth follows from its own predictions.
    """
    options = ValidateOptions("Surv(time, status) ~ x", coefficients={"x": 1.0}, baseline=(0.6,), times=(5.0,))
    x = norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    risk, predicted = true_risk(x), 1 - 0.6 ** np.exp(x)
    truths = np.mean(risk * (1 - risk) + (risk - predicted) ** 2), risk.mean() / predicted.mean()
    rng, found = np.random.default_rng(seed), {"brier": [], "observed_expected": [], "groups": []}
    for run in range(runs):
        tables = deal(simulated(patients, rng, shape, follow_up))
        rehearsal = Rehearsal(PRIVATE_VALIDATE, options, SIMULATED, tables)
        result = rehearsal.run(rho=rho_of(epsilon, 1e-5), honest_sites=2, seed=seed * runs + run)[0]
        group = np.searchsorted(result.score_cuts, x)
        judged = [(one.measure, one, truth) for one, truth in zip(result.measures, truths, strict=True)]
        judged += [("groups", one, risk[group == one.group - 1].mean()) for one in result.calibration]
        for name, one, truth in judged:
            if one.ci_low is not None:
                found[name].append((one.ci_high - one.ci_low, one.ci_low <= truth <= one.ci_high))
    return {name: np.array(rows).reshape(-1, 2) for name, rows in found.items()}
