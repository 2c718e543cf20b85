"""Do a private fit's 95% intervals hold the truth? Run as `python -m benchmarks.coverage [STUDIES]`."""

import itertools
import sys
from dataclasses import dataclass

import numpy as np

from coxveil.analyst.simulate import Scenario, simulate
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.arrays import Bools
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from coxveil_core.study.dictionary import Category, Dictionary, Event, Number, Time

DICTIONARY: Dictionary = {
    "time": Time(max=10),
    "status": Event(censored=0, event=1),
    "age": Number(range=(18, 100)),
    "arm": Category(levels=("A", "B")),
    "mutation": Number(range=(0, 1)),
    "null": Number(range=(-5, 5)),
}
FORMULA = "Surv(time, status) ~ age + arm + mutation + null"
TRUTH = {"age": 0.04, "armB": -0.5, "mutation": 0.7, "null": 0.0}
RARE = 0.05
CENSORING = {"light": 0.2, "heavy": 0.75}


@dataclass(frozen=True)
class Setting:
    events: int
    censoring: str
    epsilon: float


SETTINGS = [Setting(*values) for values in itertools.product((200, 5000), CENSORING, (1.0, 4.0))]


def covered(setting: Setting, studies: int) -> Bools:
    """By study and term, whether the interval holds the truth. For `null`, a miss is a false positive."""
    share = 1 - CENSORING[setting.censoring]
    scenario = Scenario(round(setting.events / share), 3, TRUTH, share, {"mutation": RARE}, shape=1.3)
    rho, first = rho_of(setting.epsilon, DEFAULT_DELTA), 2_000_000 * SETTINGS.index(setting)
    held = []
    for seed in range(first, first + 2 * studies, 2):
        rehearsal = Rehearsal(
            PRIVATE_COX, CoxOptions(FORMULA), DICTIONARY, simulate(DICTIONARY, FORMULA, scenario, seed)
        )
        fit = rehearsal.run(rho=rho, honest_sites=2, seed=seed + 1)[0]
        bounds = np.array([(each.ci_low, each.ci_high) for each in fit.coefficients], dtype=np.float64)
        held.append([low <= truth <= high for (low, high), truth in zip(bounds, TRUTH.values(), strict=True)])
    return np.array(held)


def _line(label: str, held: Bools) -> str:
    return f"| {label} | {held.mean():.1%} | {held.mean(axis=0).min():.1%} | {1 - held[:, -1].mean():.1%} |"


def main(studies: int = 500) -> bool:
    print("| Events | Censoring | ε | Coverage | Worst term | Null called significant |\n|---|---|---|---|---|---|")
    results = []
    for setting in SETTINGS:
        results.append(covered(setting, studies))
        print(_line(f"{setting.events:,} | {setting.censoring} | {setting.epsilon:g}", results[-1]), flush=True)
    overall = np.vstack(results)
    print(_line("All | |", overall))
    each_holds = all(held.mean() >= 0.91 and held[:, -1].mean() >= 0.91 for held in results)
    return bool(each_holds and overall.mean() >= 0.93 and overall[:, -1].mean() >= 0.93)


if __name__ == "__main__":
    if not main(*map(int, sys.argv[1:])):
        sys.exit("Coverage is below its target: 93% overall and 91% in each setting, for all terms and for the null.")
