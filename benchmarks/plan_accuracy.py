"""A private plan against its steps as separate jobs, at the same ρ. Run as `python -m benchmarks.plan_accuracy [N]`.

A release draws the same standard normals in the plan as in the separate job. That leaves the law of each as it is, and
takes most of the chance out of their ratio.
"""

import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.plan.analysis import PRIVATE_PLAN
from coxveil_core.analyses.plan.steps import fractions, step_options
from coxveil_core.arrays import Floats
from coxveil_core.engine.rehearsal import Rehearsal, SeededNoise
from coxveil_core.kernel.bundle import parts_of
from coxveil_core.kernel.query import LOCKSTEP, Query
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from tests.support.confounded_cohorts import COLUMNS, SITES, Setting, at_sites, draw, exact_weights, weighted_fit
from tests.support.papers import PAPER

PATIENTS, RHO, MAIN = 1000, rho_of(4.0, DEFAULT_DELTA), ("adjusted", "weighted")
STEPS = {step.name: step_options(PAPER, step) for step in PAPER.steps}


def releases(query: Query, steps: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Each release of a round, named by its steps and its statistic."""
    if query.statistic != LOCKSTEP:
        yield (*steps, query.statistic)
        return
    for part in parts_of(query, SITES):
        yield from releases(part.query, (*steps, part.step) if part.step else steps)


class PairedSite(SeededNoise):
    """A site whose noise follows from a release's name, and from how many of that name came before it."""

    def __init__(self, responder: Any, seed: tuple[int, int], steps: tuple[str, ...]) -> None:
        self._responder, self._seed, self._steps, self._made = responder, seed, steps, Counter[tuple[str, ...]]()

    def answer(self, query: Query, _noise: object) -> Any:
        self._releases = releases(query, self._steps)
        return self._responder.answer(query, self)

    def gaussian(self, sigma: float, count: int) -> Floats:
        name = next(self._releases)
        self._made[name] += 1
        key = [*self._seed, zlib.crc32("/".join(name).encode()), self._made[name]]
        return np.random.default_rng(key).normal(0, sigma, count)


def run(job: Rehearsal[Any, Any], rho: float, seed: int, *steps: str) -> Any:
    job._responders = [PairedSite(each, (seed, site), steps) for site, each in enumerate(job._responders)]  # type: ignore[misc]
    return msgspec.to_builtins(job.run(rho=rho, honest_sites=2, seed=seed)[0])


def squared_errors(seed: int) -> Floats:
    """In exact standard errors. The rows are the `MAIN` steps, and the columns the plan and the separate job."""
    rows = draw(PATIENTS, seed, Setting(effect=-0.3))
    tables = at_sites(rows)
    exact = Rehearsal(COX, STEPS["adjusted"][1], COLUMNS, tables).run()[0].coefficients
    targets = np.array([(row.estimate, row.se) for row in exact]).T, weighted_fit(rows, exact_weights(rows, "overlap"))
    plan = run(Rehearsal(PRIVATE_PLAN, PAPER, COLUMNS, tables), RHO, seed)["steps"]
    errors = []
    for name, (beta, se) in zip(MAIN, targets, strict=True):
        alone = run(Rehearsal(*STEPS[name], COLUMNS, tables), RHO * fractions(PAPER)[name], seed, name)
        estimates = np.array(
            [[row["estimate"] for row in fit["coefficients"]] for fit in (plan[name]["result"], alone)]
        )
        errors.append((((estimates - beta) / se) ** 2).mean(axis=1))
    return np.array(errors)


def main(studies: int = 400) -> bool:
    squares = np.array([squared_errors(seed) for seed in range(10_000, 10_000 + studies)])
    print("| Step | In the plan | As its own job | Ratio (standard error) |\n|---|---|---|---|")
    ratios = []
    for name, pairs in zip(MAIN, squares.transpose(1, 0, 2), strict=True):
        together, apart = np.sqrt(pairs.mean(axis=0))
        error = (pairs / pairs.mean(axis=0) @ [1, -1]).std() / np.sqrt(studies) / 2
        ratios.append(together / apart)
        print(f"| {name} | {together:.2f} | {apart:.2f} | {ratios[-1]:.2f} ({ratios[-1] * error:.2f}) |")
    return bool(max(ratios) < 1)


if __name__ == "__main__":
    if not main(*map(int, sys.argv[1:])):
        sys.exit("The plan is no more accurate than separate jobs.")
