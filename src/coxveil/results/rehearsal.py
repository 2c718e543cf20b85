"""Repeated private fits beside the exact one. No job is behind them."""

import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from coxveil.results.base import write_csv, write_plot
from coxveil.results.figures import MUTED, Plot
from coxveil.results.listing import Field, Listing, decimals, paragraph, plural, printable
from coxveil.simulate import Scenario
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.result import CoxResult
from coxveil_core.analyses.inference import Coefficient
from coxveil_core.analyses.outcome import Privacy
from coxveil_core.analyses.private_cox.result import PrivateCoxResult

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_SHARE = "{:.0%}".format
_TERM_FIELDS = (
    Field("epsilon", "ε"),
    Field("term", "Term"),
    Field("exact", "Exact"),
    Field("private", "Private"),
    Field("error", "Error", decimals(2)),
    Field("width", "Width", decimals(2)),
    Field("covers", "Covers", _SHARE),
    Field("power", "Power", _SHARE),
    Field("exact_power", "Exact power", _SHARE),
)
_NOTE = (
    "Exact and Private are mean log hazard ratios. Error is the root mean square gap between them, and Width the "
    "median private standard error, both in exact standard errors. Covers counts intervals that hold the exact "
    "estimate, and Power those that exclude zero."
)


@dataclass(frozen=True)
class RehearsedFit:
    """`epsilon` is the one asked for, and `exact` is the fit in the clear to the same rows, if there is one."""

    epsilon: float
    values: PrivateCoxResult
    rounds: int
    privacy: Privacy
    sites: tuple[str, ...]
    exact: CoxResult | None


class Rehearsed:
    """`summary` has a row for each ε and term, and `plot()` draws the error against ε."""

    def __init__(self, study: str, options: CoxOptions, fits: list[RehearsedFit], scenario: Scenario | None) -> None:
        self.study, self.options, self.fits, self.scenario = study, options, fits, scenario
        self.epsilons = sorted({fit.epsilon for fit in fits})
        self._terms = [coefficient.term for coefficient in fits[0].values.coefficients]

    @property
    def summary(self) -> "pd.DataFrame":
        return self.table().frame()

    @property
    def warnings(self) -> list[str]:
        """For each ε, those of its last fit, if most fits there had any."""
        found = []
        for epsilon in self.epsilons:
            warned = [fit.values.warnings for fit in self._at(epsilon) if fit.values.warnings]
            if 2 * len(warned) > len(self._at(epsilon)):
                found += [f"At ε = {epsilon:g}: {warning}" for warning in warned[-1]]
        if any(fit.exact is None for fit in self.fits):
            found.append("A cohort has no exact fit to compare with. It may have no events.")
        return found

    def table(self) -> Listing:
        rows = [
            (epsilon, term, *self._figures(self._at(epsilon), place))
            for epsilon in self.epsilons
            for place, term in enumerate(self._terms)
        ]
        repeats = plural(len(self.fits) // len(self.epsilons), "private fit")
        cohort = "these rows" if self.scenario is None else f"synthetic cohorts of {self.scenario.patients:,}"
        return Listing(f"{repeats} at each ε, on {cohort}", _TERM_FIELDS, rows, _NOTE, index=2)

    def text(self, *, warnings: bool = True) -> str:
        blocks = [printable(f"Rehearsal: {self.options.formula}"), self.table().text()]
        blocks += [paragraph(f"Warning: {warning}") for warning in self.warnings if warnings]
        if self.scenario is None:
            blocks.append(paragraph("Privacy: none. This spent no budget, and it reveals the rows' exact fit."))
        return "\n\n".join(blocks)

    def to_json(self) -> str:
        """Each of `fits` has the keys of `coxveil fit --json`, with no job and no receipts."""
        table = self.table()
        summary = [dict(zip((field.key for field in table.fields), row, strict=True)) for row in table.rows]
        fields = {"fits": list(map(self._as_fit, self.fits)), "summary": summary, "warnings": self.warnings}
        return msgspec.json.encode(fields).decode()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(path, self.table())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        return Plot("The error against ε", self._draw).show(ax)

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        write_plot(path, Plot("The error against ε", self._draw))

    def __repr__(self) -> str:
        return self.text()

    def _at(self, epsilon: float) -> list[RehearsedFit]:
        return [fit for fit in self.fits if fit.epsilon == epsilon]

    def _as_fit(self, fit: RehearsedFit) -> dict[str, Any]:
        job = {"analysis": "private-cox", "options": self.options, "study": self.study, "sites": fit.sites, "job": None}
        return {
            **msgspec.structs.asdict(fit.values),
            **job,
            "rounds": fit.rounds,
            "privacy": fit.privacy,
            "receipts": [],
        }

    @staticmethod
    def _figures(fits: list[RehearsedFit], place: int) -> list[float | None]:
        estimate, se, low, high = np.array([_numbers(fit.values.coefficients[place]) for fit in fits]).T
        exact = np.array([_numbers(fit.exact.coefficients[place]) if fit.exact else [math.nan] * 4 for fit in fits])
        private, power = float(estimate.mean()), float(np.mean(low * high > 0))
        if not (kept := np.isfinite(exact).all(axis=1)).any():  # the term is aliased, or there is no exact fit
            return [None, private, None, None, None, power, None]
        target, unit, exact_low, exact_high = exact[kept].T
        error = math.sqrt(np.mean(((estimate[kept] - target) / unit) ** 2))
        width, covers = (
            float(np.median(se[kept] / unit)),
            float(np.mean((low[kept] <= target) & (target <= high[kept]))),
        )
        return [float(target.mean()), private, error, width, covers, power, float(np.mean(exact_low * exact_high > 0))]

    def _draw(self, axes: "Axes") -> None:
        lines = []
        for place in range(len(self._terms)):
            errors = [self._figures(self._at(epsilon), place)[2] or math.nan for epsilon in self.epsilons]
            lines += axes.plot(self.epsilons, errors, marker="o")
        axes.axhline(1, color=MUTED, linewidth=0.8, linestyle=":")
        axes.set(xscale="log", xlabel="ε", ylabel="Gap to the exact fit, in standard errors", ylim=(0, None))
        axes.set_xticks(self.epsilons, [f"{epsilon:g}" for epsilon in self.epsilons])
        axes.minorticks_off()
        axes.legend(lines, self._terms)


def _numbers(coefficient: Coefficient) -> list[float]:
    values = coefficient.estimate, coefficient.se, coefficient.ci_low, coefficient.ci_high
    return [math.nan if value is None else value for value in values]
