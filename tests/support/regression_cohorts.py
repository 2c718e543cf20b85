"""Simulated cohorts for private GLMs, with skewed, correlated and rare covariates, and their fits without privacy."""

import numpy as np

from coxveil_core.study.dictionary import Category, Number
from coxveil_core.study.table import Table

COLUMNS = {
    "age": Number(range=(18, 100)),
    "bmi": Number(range=(10, 60)),
    "marker": Number(range=(0, 60)),
    "rare": Number(range=(0, 1)),
    "stage": Category(levels=("I", "II", "III")),
    "years": Number(range=(0.01, 50)),
    "died": Number(range=(0, 1)),
    "visits": Number(),
    "pressure": Number(range=(50, 250)),
}
TERMS = "age + bmi + marker + rare + stage"
FORMULAS = {
    "binomial": f"died ~ {TERMS}",
    "poisson": f"visits ~ {TERMS} + offset(log(years))",
    "gaussian": f"pressure ~ {TERMS}",
}
EFFECTS = np.array([-1.8, 0.03, -0.03, 0.06, 0.6, 0.3, 0.7])
TRUTH = {"binomial": EFFECTS, "poisson": EFFECTS / 2, "gaussian": 10 * EFFECTS + 120 * np.eye(7)[0]}


def draw(patients, seed):
    rng = np.random.default_rng(seed)
    latent = (rng.normal(size=(5, patients)) + 0.7 * rng.normal(size=patients)) / 1.22
    rows = {
        "age": 60 + 12 * latent[0],
        "bmi": 27 + 3 * latent[0] + 2.5 * latent[1],
        "marker": np.exp(1 + 0.8 * latent[2]),
        "rare": 1.0 * (latent[3] > 1.65),
        "stage": 1.0 * np.digitize(latent[4], [-0.3, 0.9]),
        "years": rng.exponential(2, patients) + 0.05,
    }
    x = matrix(rows)
    return rows | {
        "died": 1.0 * (rng.random(patients) < 1 / (1 + np.exp(-x @ TRUTH["binomial"]))),
        "visits": 1.0 * rng.poisson(rows["years"] * np.exp(x @ TRUTH["poisson"])),
        "pressure": x @ TRUTH["gaussian"] + rng.normal(0, 12, patients),
    }


def matrix(rows):
    numbers = [rows[name] for name in ("age", "bmi", "marker", "rare")]
    return np.column_stack([np.ones(len(rows["age"])), *numbers, rows["stage"] == 1, rows["stage"] == 2])


def at_sites(rows, sites=3):
    whole = Table(rows, len(rows["age"]))
    return {f"site-{site}": whole.take(slice(site, None, sites)) for site in range(sites)}


def pooled_fit(rows, family):
    """The maximum-likelihood coefficients and their standard errors."""
    x, y = matrix(rows), rows[FORMULAS[family].split()[0]]
    beta = TRUTH[family]
    for _ in range(12):
        predictor = x @ beta
        if family == "binomial":
            mean = 1 / (1 + np.exp(-predictor))
            variance = mean * (1 - mean)
        elif family == "poisson":
            mean = variance = rows["years"] * np.exp(predictor)
        else:
            mean, variance = predictor, np.ones(len(y))
        inverse = np.linalg.inv((x.T * variance) @ x)
        beta = beta + inverse @ x.T @ (y - mean)
    return beta, np.sqrt(inverse.diagonal() * (np.mean((y - mean) ** 2) if family == "gaussian" else 1))
