"""Whether the private effect's intervals hold the truth in confounded studies, and how wide they are.

Half of each row's studies have no effect. The estimands take turns, and so do good and poor overlap.
"""

import itertools
from functools import cache

import numpy as np

from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.private.analysis import PRIVATE_EFFECT
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from tests.support.confounded_cohorts import (
    ADJUST,
    COLUMNS,
    FORMULA,
    Setting,
    at_sites,
    draw,
    exact_weights,
    weighted_fit,
)

STUDIES, POPULATION, FIRST_SEED = 500, 1_000_000, 100_000
DESIGNS = [
    (Setting(effect, *overlap), estimand)
    for estimand, overlap, effect in itertools.product(("overlap", "ate", "att"), ((1.0, -0.4), (1.5, -1.2)), (0, -0.5))
]


@cache
def truth(setting: Setting, estimand: str) -> float:
    """The weighted log hazard ratio in a very large cohort, with no cap on the weights."""
    if not setting.effect:
        return 0.0
    rows = draw(POPULATION, 0, setting)
    return float(weighted_fit(rows, exact_weights(rows, estimand))[0])


def study(patients: int, epsilon: float, number: int) -> tuple[float, float, bool, bool]:
    """The error, the stated standard error, whether there is no effect, and whether the crude fit finds one."""
    (setting, estimand), seed = DESIGNS[number % len(DESIGNS)], FIRST_SEED + number
    rows = draw(patients, seed, setting)
    rehearsal = Rehearsal(PRIVATE_EFFECT, EffectOptions(FORMULA, ADJUST, estimand), COLUMNS, at_sites(rows))
    (row,) = rehearsal.run(rho=rho_of(epsilon, DEFAULT_DELTA), seed=2 * seed)[0].coefficients
    crude, crude_se = weighted_fit(rows, np.ones(patients))
    return row.estimate - truth(setting, estimand), row.se, not setting.effect, abs(crude) > 1.96 * crude_se


def main() -> None:
    print("| Patients | ε | Coverage | Null significant | Unadjusted | Real error | Median standard error | Ratio |")
    print("|---|---|---|---|---|---|---|---|")
    for patients, epsilon in itertools.product((1000, 10_000), (1, 4)):
        errors, stated, null, crude = map(
            np.array, zip(*(study(patients, epsilon, n) for n in range(STUDIES)), strict=True)
        )
        missed, real, usual = np.abs(errors) > 1.96 * stated, np.sqrt(np.mean(errors**2)), np.median(stated)
        print(
            f"| {patients:,} | {epsilon} | {1 - missed.mean():.1%} | {missed[null].mean():.1%} | "
            f"{crude[null].mean():.0%} | {real:.3f} | {usual:.3f} | {usual / real:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
