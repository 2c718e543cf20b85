"""How often a private fit's 95% interval for a new patient's survival holds the truth, in seeded studies."""

import argparse
from itertools import product

import numpy as np

from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel import zcdp
from coxveil_core.study.dictionary import Category, Event, Number, Time
from coxveil_core.study.table import Table

COLUMNS = {
    "time": Time(max=15),
    "status": Event(censored=0, event=1),
    "age": Number(range=(20, 100)),
    "arm": Category(("a", "b")),
    "marker": Number(range=(-4, 4)),
}
BETA, TIMES = np.array([0.04, -0.5, 0.4]), (1.0, 3.0, 6.0)
PATIENTS = np.array([[45.0, 1, -1], [60, 0, 0], [75, 0, 1]])
LEVELS = {"east": 0.7, "north": 1.0, "west": 1.4}
"""Each site's hazard, unless the study is pooled."""


def _scale(x: np.ndarray, level: float) -> np.ndarray:
    """The cumulative hazard is this times t^1.3."""
    return np.asarray(0.06 * level * np.exp((x - [60, 0, 0]) @ BETA))


def _site(rng: np.random.Generator, rows: int, level: float) -> Table:
    x = np.column_stack([rng.normal(60, 10, rows), rng.integers(2, size=rows), rng.normal(size=rows)])
    death, end = (rng.exponential(size=rows) / _scale(x, level)) ** (1 / 1.3), rng.uniform(2, 12, rows)
    outcome = {"time": np.minimum(death, end), "status": (death <= end) * 1.0}
    return Table(outcome | dict(zip(("age", "arm", "marker"), x.T, strict=True)), rows)


def study(patients: int, epsilon: float, pooled: bool, seed: int) -> np.ndarray:
    """Whether each interval holds the truth, its estimate's error, and its width, by patient and time."""
    rng = np.random.default_rng([patients, seed])
    tables = {site: _site(rng, patients // 3, 1.0 if pooled else level) for site, level in LEVELS.items()}
    profiles = tuple({"age": age, "arm": "ab"[int(arm)], "marker": marker} for age, arm, marker in PATIENTS.tolist())
    site = None if pooled else "west"
    options = CoxOptions(
        "Surv(time, status) ~ age + arm + marker", pooled=pooled, profiles=profiles, baseline_site=site, times=TIMES
    )
    rehearsal = Rehearsal(PRIVATE_COX, options, COLUMNS, tables)
    fit, _ = rehearsal.run(rho=zcdp.rho_of(epsilon, 1e-5), honest_sites=2, seed=seed)
    truth = np.exp(-np.outer(_scale(PATIENTS, LEVELS[site] if site else 1.0), np.power(TIMES, 1.3)))
    found, low, high = np.array([(one.survival, one.ci_low, one.ci_high) for one in fit.predictions]).swapaxes(0, 1)
    return np.array([(low <= truth) & (truth <= high), np.abs(found - truth), high - low])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=50)
    studies = parser.parse_args().studies
    print(
        "| Patients | Baseline | ε | Coverage | Worst patient and time | Mean error | Mean width |\n" + "|---" * 7 + "|"
    )
    for patients, pooled, epsilon in product((600, 6000), (True, False), (1, 4)):
        held, error, width = np.mean([study(patients, epsilon, pooled, seed) for seed in range(studies)], axis=0)
        setting = f"{patients:,} | {'pooled' if pooled else 'one site'} | {epsilon}"
        print(
            f"| {setting} | {held.mean():.1%} | {held.min():.0%} | {error.mean():.3f} | {width.mean():.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
