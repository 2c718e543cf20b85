"""How well a rehearsal on a private synthetic cohort predicts the private fit's error on the real one.

Run as `python -m benchmarks.synthetic_rehearsal`. For cohorts of your own, add `STUDY.yaml FOLDER FORMULA` for each.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from coxveil import AnalysisWarning, Federation, Scenario, example, rehearse_synthetic
from coxveil.analyst.analyses.synthesize import COMMAND
from coxveil.analyst.command import Spending
from coxveil.analyst.rehearsing import Repeats
from coxveil.analyst.views.rehearsal import Rehearsed
from coxveil_core.study.loading import parse_study

EPSILON, COHORTS, REPEAT, FACTOR = 1.0, 10, 5, 1.5
_BREAST = """
name: gbsg2
columns:
  time: {type: time, max: 2700}
  cens: {type: event, event: 1, censored: 0}
  horTh: {type: category, levels: ["no", "yes"]}
  age: {type: number, range: [18, 90]}
  tsize: {type: number, range: [0, 150]}
  tgrade: {type: category, levels: [I, II, III]}
  pnodes: {type: number, range: [0, 60]}
  progrec: {type: number, range: [0, 3000]}
"""
_ARRESTS = """
name: rossi
columns:
  week: {type: time, max: 52}
  arrest: {type: event, event: 1, censored: 0}
  fin: {type: number, range: [0, 1]}
  age: {type: number, range: [16, 60]}
  mar: {type: number, range: [0, 1]}
  prio: {type: number, range: [0, 20]}
"""


def public_cohorts() -> Iterator[tuple[Federation, str]]:
    """The example, and two of lifelines' cohorts dealt to three sites.

    Those are the German Breast Cancer Study Group's (Schumacher et al., 1994) and Rossi, Berk and Lenihan's (1980).
    """
    from lifelines.datasets import load_gbsg2, load_rossi

    yield Federation.local(example.SITES, example.STUDY), example.FORMULA
    for rows, study, formula in (
        (load_gbsg2(), _BREAST, "Surv(time, cens) ~ horTh + age + tsize + tgrade + pnodes + progrec"),
        (load_rossi(), _ARRESTS, "Surv(week, arrest) ~ fin + age + mar + prio"),
    ):
        yield Federation.local({f"site-{at}": rows[at::3] for at in range(3)}, parse_study(study)), formula


def error(rehearsed: Rehearsed) -> float:
    """The root mean square of the Error column: the gap to the exact fit, in its standard errors."""
    return float(np.sqrt((rehearsed.summary["error"].astype(float) ** 2).mean()))


def compare(federation: Federation, formula: str) -> tuple[float, list[float], float]:
    """The real error, that on each synthetic cohort, and that on independent bell-shaped columns.

    Those are given the true numbers of patients, events and sites, and no effects.
    """
    real, rows = federation.rehearse(formula, EPSILON, repeat=COHORTS * REPEAT, seed=1), federation._cohort()
    learned = Repeats(COMMAND, {}, [Spending(EPSILON)], COHORTS, rows.study, rows.honest_sites, 1).on([rows.tables])
    predicted = []
    for seed, run in enumerate(learned.fits):
        cohort: Any = run.result
        with Federation.local(cohort.sites, cohort.study) as synthetic:
            predicted.append(error(synthetic.rehearse(formula, EPSILON, repeat=REPEAT, seed=seed)))
    exact = real.fits[0].exact
    scenario = Scenario(exact.n, len(rows.tables), event_share=exact.events / exact.n)
    imagined = rehearse_synthetic(formula, rows.study, scenario, EPSILON, repeat=COHORTS * REPEAT, seed=1)
    return error(real), predicted, error(imagined)


def main(arguments: list[str]) -> None:
    warnings.simplefilter("ignore", AnalysisWarning)
    own = zip(arguments[::3], arguments[1::3], arguments[2::3], strict=True)
    cohorts = [(Federation.local(folder, study), formula) for study, folder, formula in own] or public_cohorts()
    print(f"| Cohort | Real error | Synthetic cohort | Within a factor of {FACTOR} | Bell-shaped columns |")
    print("|---|---|---|---|---|")
    for federation, formula in cohorts:
        with federation:
            real, predicted, imagined = compare(federation, formula)
            name = federation._cohort().study.name
        close = sum(1 / FACTOR <= one / real <= FACTOR for one in predicted)
        spread = f"{np.median(predicted):.2f} ({min(predicted):.2f} to {max(predicted):.2f})"
        print(f"| {name} | {real:.2f} | {spread} | {close} of {COHORTS} | {imagined:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
