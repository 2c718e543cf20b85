"""The private fit's error on simulated cohorts with skewed, correlated and rare covariates.

Run as `python -m benchmarks.awkward_cohorts [STUDIES]`.
"""

import sys
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.arrays import Floats
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from coxveil_core.study.dictionary import Dictionary, Event, Number, Time
from coxveil_core.study.table import Table

HORIZON, EPSILONS = 15.0, (1, 4)
RANGES = {"bell": (-4, 4), "flat": (0, 10), "half": (0, 1), "rare": (0, 1), "count": (0, 50), "lab": (0, 40)}


@dataclass(frozen=True)
class Recipe:
    """`kinds` lists the covariates. If `bent`, risk follows the logarithm of a skewed one, so the model is untrue."""

    patients: int
    event_share: float
    kinds: str
    correlation: float = 0.3
    effect: float = 0.3
    bent: bool = False

    @property
    def terms(self) -> list[str]:
        return [f"{kind}{index}" for index, kind in enumerate(self.kinds.split())]

    @property
    def formula(self) -> str:
        return f"Surv(time, status) ~ {' + '.join(self.terms)}"

    @property
    def dictionary(self) -> Dictionary:
        numbers = {term: Number(range=RANGES[kind]) for term, kind in zip(self.terms, self.kinds.split(), strict=True)}
        return {"time": Time(max=HORIZON), "status": Event(censored=0, event=1), **numbers}

    def draw(self, seed: int, sites: int = 3) -> dict[str, Table]:
        """Sites differ in their baselines and in their patients."""
        rng, kinds, n = np.random.default_rng([seed, 3]), self.kinds.split(), self.patients
        site = np.arange(n) * sites // n
        latent = np.sqrt(self.correlation) * rng.normal(size=(n, 1))
        latent = latent + np.sqrt(1 - self.correlation) * rng.normal(size=(n, len(kinds)))
        latent += rng.normal(0, 0.15, (sites, len(kinds)))[site]
        columns = [_shaped(kind, values) for kind, values in zip(kinds, latent.T, strict=True)]
        risk = rng.normal(0, 0.3, sites)[site]
        for kind, values in zip(kinds, columns, strict=True):
            acting = np.log1p(values) if self.bent and kind in ("count", "lab") else values
            effect = self.effect * (1.3 if acting is not values else rng.normal())
            risk += effect * (acting - acting.mean()) / max(acting.std(), 0.4 * (kind == "rare"))
        death = (np.log(rng.exponential(size=n)) - risk) / rng.uniform(0.8, 1.5)
        end = np.log(rng.uniform(0.2, 0.9, n) * HORIZON)
        death -= np.quantile(death - end, self.event_share)
        outcome = {"time": np.exp(np.minimum(death, end)), "status": (death < end).astype(np.float64)}
        whole = Table(outcome | dict(zip(self.terms, columns, strict=True)), n)
        edges = np.searchsorted(site, np.arange(sites + 1))
        return {f"site-{each:04}": whole.take(slice(edges[each], edges[each + 1])) for each in range(sites)}

    def errors(self, seed: int) -> list[float]:
        """At each ε, the root mean square gap to the exact fit in its standard errors, with all sites honest."""
        study = CoxOptions(self.formula), self.dictionary, self.draw(seed)
        aim, unit = np.array([(row.estimate, row.se) for row in Rehearsal(COX, *study).run()[0].coefficients]).T
        private = Rehearsal(PRIVATE_COX, *study)
        fits = (private.run(rho=rho_of(epsilon, DEFAULT_DELTA), seed=seed)[0] for epsilon in EPSILONS)
        gaps = (np.array([[row.estimate for row in fit.coefficients] for fit in fits]) - aim) / unit
        return [float(error) for error in np.sqrt(np.mean(gaps**2, axis=1))]


def _shaped(kind: str, normal: Floats) -> Floats:
    shapes = {
        "bell": normal,
        "flat": np.rint(5 + 5 * np.tanh(0.8 * normal)),
        "half": normal > 0.3,
        "rare": normal > 2,
        "count": np.minimum(np.floor(np.exp(0.5 + 1.1 * normal)), 50),
        "lab": np.exp(0.7 + 0.7 * normal),
    }
    return np.asarray(shapes[kind], dtype=np.float64)


RECIPES = {
    "small": Recipe(300, 0.55, "bell bell half bell"),
    "small, correlated": Recipe(400, 0.5, "bell bell bell bell flat half", correlation=0.6),
    "skewed": Recipe(1200, 0.5, "bell lab half count half"),
    "skewed, untrue": Recipe(2500, 0.4, "bell half half count flat half", bent=True),
    "rare": Recipe(5000, 0.3, "bell half rare flat", effect=0.5),
    "everything": Recipe(3000, 0.6, "bell bell lab half half rare flat count", bent=True),
    "one skewed term": Recipe(20_000, 0.5, "lab"),
    "one skewed term, untrue": Recipe(20_000, 0.5, "lab", bent=True),
}


def main(studies: int = 12) -> None:
    print("| Cohort | Events | Terms | ε = 1 | ε = 4 |\n|---|---|---|---|---|")
    for name, recipe in RECIPES.items():
        medians = np.median([recipe.errors(seed) for seed in range(100, 100 + studies)], axis=0)
        errors = " | ".join(f"{error:.2f}" for error in medians)
        print(f"| {name} | {recipe.patients * recipe.event_share:,.0f} | {len(recipe.terms)} | {errors} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
