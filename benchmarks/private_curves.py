"""The error, coverage and test size of private curves, on simulated cohorts.

Run as `python -m benchmarks.private_curves [RUNS]`. Every run draws a new cohort, so coverage and size count both
sampling and noise.
"""

import sys
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.curves.analysis import KM
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.private.analysis import PRIVATE_KM
from coxveil_core.analyses.curves.result import Curve, Curves
from coxveil_core.arrays import Floats
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel import zcdp
from coxveil_core.study.dictionary import Category, Dictionary, Event, Time
from coxveil_core.study.model import ModelSpec
from coxveil_core.study.table import Table

YEAR, SITES = 365, 4
DICTIONARY: Dictionary = {
    "start": Time(20 * YEAR),
    "time": Time(20 * YEAR),
    "status": Event(0, 1),
    "arm": Category(("a", "b")),
}
DAYS = np.arange(10 * YEAR + 1, dtype=np.float64)


@dataclass(frozen=True)
class Setting:
    """Weibull survival with a median of 12 years. The smaller arm is censored sooner."""

    patients: int
    epsilon: float
    shape: float = 1.2
    late_entry: bool = False

    def survival(self, days: Floats) -> Floats:
        return np.asarray(0.5 ** ((days / (12 * YEAR)) ** self.shape))

    def draw(self, seed: int, hazard_ratio: float = 1.0) -> dict[str, Table]:
        rng, n = np.random.default_rng([seed, 2]), self.patients
        arm = rng.random(n) < 0.4
        death = 12 * YEAR * (rng.exponential(size=n) / np.log(2) / hazard_ratio**arm) ** (1 / self.shape)
        end = rng.uniform(3, 19 - 5 * arm) * YEAR
        start = np.floor(rng.uniform(-2, 3, n).clip(0) * YEAR) * self.late_entry
        columns = {"start": start, "time": np.ceil(np.minimum(death, end)), "status": death <= end, "arm": arm}
        whole = Table({name: values.astype(np.float64) for name, values in columns.items()}, n)
        return {f"site-{site}": whole.take(slice(site, None, SITES)) for site in range(SITES)}

    def curves(
        self, tables: dict[str, Table], terms: str, seed: int | None, times: tuple[float, ...] | None = None
    ) -> Curves:
        """Private, at the default of all sites but one honest. With no seed, exact."""
        options = CurveOptions(
            model=ModelSpec(f"Surv({'start, ' * self.late_entry}time, status) ~ {terms}"), times=times
        )
        if seed is None:
            return Rehearsal(KM, options, DICTIONARY, tables).run()[0]
        rho = zcdp.rho_of(self.epsilon, zcdp.DEFAULT_DELTA)
        return Rehearsal(PRIVATE_KM, options, DICTIONARY, tables).run(rho=rho, honest_sites=SITES - 1, seed=seed)[0]

    def accuracy(self, runs: int) -> tuple[float, float]:
        """The median of the largest gap from the exact curve in 10 years, and how often bands hold the truth."""
        gaps, covered, years = [], [], np.arange(1, 11.0) * YEAR
        for seed in range(runs):
            tables = self.draw(seed)
            exact, private = (self.curves(tables, "1", each).curves[0] for each in (None, seed))
            gaps.append(np.abs(read(private, "estimate", DAYS) - read(exact, "estimate", DAYS)).max())
            within = years[(years <= private.time[-1]) & (years >= private.time[0])]
            truth = self.survival(within)
            covered += list((read(private, "ci_low", within) <= truth) & (truth <= read(private, "ci_high", within)))
        return float(np.median(gaps)), float(np.mean(covered))

    def rejections(self, runs: int, hazard_ratio: float, *, exact: bool = False) -> float:
        cohorts = ((self.draw(seed, hazard_ratio), None if exact else seed) for seed in range(runs))
        tests = (self.curves(tables, "arm", seed).log_rank for tables, seed in cohorts)
        return sum(bool(test and test[0].test.p is not None and test[0].test.p < 0.05) for test in tests) / runs


def read(curve: Curve, column: str, days: Floats) -> Floats:
    """Beyond its end, a curve keeps its last value."""
    return np.array([1.0, *getattr(curve.survival, column)])[np.searchsorted(curve.time, days, "right")]


SETTINGS = [
    Setting(3000, 1),
    Setting(3000, 1, shape=0.5),
    Setting(3000, 1, late_entry=True),
    Setting(300, 1),
    Setting(300, 4),
    Setting(10_000, 4),
]


def main(runs: int) -> None:
    print("patients  ε  shape  late entry  largest gap  coverage   size  exact size  power at 1.3")
    for each in SETTINGS:
        gap, coverage = each.accuracy(runs // 5)
        size, power = each.rejections(runs, 1.0), each.rejections(runs // 20, 1.3)
        exact = each.rejections(runs, 1.0, exact=True)  # the part of any excess that is these cohorts' chance
        setting = f"{each.patients:8,} {each.epsilon:2g} {each.shape:6g} {'yes' if each.late_entry else 'no':>11}"
        print(f"{setting} {gap:12.3f} {coverage:9.3f} {size:6.3f} {exact:11.3f} {power:13.2f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
