"""A simulated cohort with known coefficients, whose covariates go missing at random."""

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.study.dictionary import Category, Dictionary, Event, Number, Time

COLUMNS: Dictionary = {
    "time": Time(2000),
    "status": Event(0, 1),
    "ill": Number(levels=(0, 1)),
    "arm": Number(levels=(0, 1)),
    "age": Number(),
    "marker": Number(),
    "smoker": Category(("no", "yes")),
    "stage": Category(("I", "II", "III")),
}
TERMS = "age + log(marker) + smoker + stage"
TRUTH = np.array([0.4, 0.5, 0.5, 0.3, 0.6])
"""Log hazard ratios, and log odds ratios for `ill`. The arm follows the covariates, and has no effect."""


def cohort(patients: int, seed: int) -> dict[str, Floats]:
    rng = np.random.default_rng([seed, 0])
    age, log_marker, habit, spread = 0.5 * rng.normal(size=patients) + 0.87 * rng.normal(size=(4, patients))
    smoker, stage = 1.0 * (habit > 0.3), 1.0 * np.digitize(spread, [-0.4, 0.5])
    risk = TRUTH @ np.array([age, log_marker, smoker, stage == 1, stage == 2])
    event, censoring = rng.exponential(3000 * np.exp(-risk)), rng.uniform(200, 2000, patients)
    ill, arm = 1.0 * (rng.logistic(size=(2, patients)) < [risk, 0.6 * (risk - 0.5)])
    outcomes = {"time": np.ceil(np.minimum(event, censoring)), "status": 1.0 * (event <= censoring), "ill": ill}
    return outcomes | {"arm": arm, "age": age, "marker": np.exp(log_marker), "smoker": smoker, "stage": stage}


def blanked(columns: dict[str, Floats], outcome: str, seed: int) -> dict[str, Floats]:
    """Each of three columns loses 30% of its values, most often in older or treated patients with the outcome."""
    rng = np.random.default_rng([seed, 1])
    tendency = columns[outcome] * (1.2 * columns["age"] + columns["arm"])
    draws = tendency + rng.logistic(size=(3, len(tendency)))
    lost = draws > np.quantile(draws, 0.7)
    names = "marker", "smoker", "stage"
    return columns | {name: np.where(gone, np.nan, columns[name]) for name, gone in zip(names, lost, strict=True)}
