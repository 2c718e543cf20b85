"""Simulated studies in which an arm's hazard ratio may change in mid follow-up, and their private tests."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from coxveil_core.study.dictionary import Category, Event, Number, Time
from coxveil_core.study.table import Table

COLUMNS = {
    "time": Time(10),
    "status": Event(0, 1),
    "arm": Category(levels=("A", "B")),
    "age": Number((18, 100)),
    "marker": Number((0, 40)),
    "rare": Number((0, 1)),
    "score": Number((-5, 5)),
}
FORMULA, NESTED = "Surv(time, status) ~ arm + age + marker + rare + score", "~ arm + age + marker"
_FOLLOW_UP, _EVENT_SHARE = 8.0, 0.5


@dataclass(frozen=True)
class Setting:
    """The arm's hazard ratio is `early` for the first half of follow-up. `shape` is the Weibull baseline's."""

    events: int
    early: float = 1.5
    late: float = 1.5
    shape: float = 1.2
    epsilon: float = 4.0
    score: float = 0.0
    """The effect of a term that the nested model leaves out."""


def draw(setting: Setting, seed: int) -> dict[str, Table]:
    """The marker is skewed, the score correlates with age, and 5% have the rare trait, which has no effect."""
    rng, patients = np.random.default_rng(seed), round(setting.events / _EVENT_SHARE)
    age, other, skewed = rng.normal(size=(3, patients))
    marker, score = np.exp(0.8 + 0.7 * skewed), 0.6 * age + 0.8 * other
    arm, rare = rng.random(patients) < 0.5, rng.random(patients) < 0.05
    site = rng.choice(3, patients, p=[0.5, 0.3, 0.2])
    needed = rng.exponential(size=patients) / np.exp(0.4 * age + 0.06 * marker + setting.score * score + 0.25 * site)
    censoring = np.minimum(rng.uniform(0, 3 * _FOLLOW_UP, patients), _FOLLOW_UP)
    early, late = np.where(arm, setting.early, 1), np.where(arm, setting.late, 1)
    turn, clock = (_FOLLOW_UP / 2) ** setting.shape, censoring**setting.shape
    needed /= np.quantile(needed / (early * np.minimum(clock, turn) + late * np.maximum(clock - turn, 0)), _EVENT_SHARE)
    failure = np.where(needed < early * turn, needed / early, turn + (needed - early * turn) / late)
    rows = {"time": np.minimum(failure, clock) ** (1 / setting.shape), "status": failure <= clock, "arm": arm}
    rows |= {"age": 62 + 11 * age, "marker": marker, "rare": rare, "score": score}
    cohort = Table({name: values.astype(float) for name, values in rows.items()}, patients)
    return {f"site-{each}": cohort.take(np.flatnonzero(site == each)) for each in range(3)}


def p_values(setting: Setting, seed: int, transform="rank") -> tuple[float, float, float]:
    """Of the arm's trend, the global trend and the nested model, with two of the three sites honest."""
    options = CoxOptions(FORMULA, zph=transform, nested=(NESTED,))
    rehearsal = Rehearsal(PRIVATE_COX, options, COLUMNS, draw(setting, 2 * seed))
    fit = rehearsal.run(rho=rho_of(setting.epsilon, DEFAULT_DELTA), honest_sites=2, seed=2 * seed + 1)[0]
    return fit.proportional_hazards.terms[0].test.p, fit.proportional_hazards.overall.p, fit.comparisons[0].test.p
