"""Repeated private runs beside the exact result. No job is behind them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from coxveil.analyst.simulate import Scenario
from coxveil.analyst.views.base import Result, View
from coxveil.analyst.views.estimates import Estimate
from coxveil.analyst.views.figures import COLOURS, MUTED, Plot
from coxveil.analyst.views.listing import Cell, Field, Listing, decimals, in_words, number, plural
from coxveil_core.analyses import registry
from coxveil_core.arrays import Floats
from coxveil_core.engine.outcome import Outcome, Privacy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARE = "{:.0%}".format
_MOST_BARS = 60
_EPSILON, _COVERS = Field("epsilon", "ε"), Field("covers", "Covers", _SHARE)
_MEANS = Field("exact", "Exact"), Field("private", "Private")
_TERM_FIELDS = (
    _EPSILON,
    Field("term", "Term"),
    *_MEANS,
    Field("error", "Error", decimals(2)),
    Field("width", "Width", decimals(2)),
    _COVERS,
    Field("power", "Power", _SHARE),
    Field("exact_power", "Exact power", _SHARE),
)
_TERM_NOTE = (
    "Exact and Private are mean coefficients. Error is the root mean square gap between them, and Width the "
    "median private standard error, both in exact standard errors. Covers counts intervals that hold the exact "
    "estimate, and Power those that exclude zero."
)
_FIGURE_FIELDS = (
    _EPSILON,
    Field("figure", "Figure"),
    *_MEANS,
    Field("error", "Error", lambda error: number(error, 2)),
    _COVERS,
    Field("given", "Given", _SHARE),
)
_FIGURE_NOTE = (
    "Private is the mean of the runs, and Error their root mean square gap to the exact figure, in its own units. "
    "Covers counts intervals that hold the exact figure. Given counts the runs that gave the figure at all."
)
_CHOICE_FIELDS = _EPSILON, Field("choice", "Choice"), Field("share", "Runs", _SHARE)


@dataclass(frozen=True)
class RehearsedFit:
    """One private run. `epsilon` is the one asked for, and `reference` the exact result on the same rows, if any."""

    epsilon: float
    result: Result
    reference: Result | None

    @property
    def values(self) -> Any:
        return _values(self.result)

    @property
    def exact(self) -> Any:
        """The `values` of the reference, or None."""
        return self.reference and _values(self.reference)

    @property
    def rounds(self) -> int:
        return self.result.rounds

    @property
    def privacy(self) -> Privacy | None:
        """The guarantee that the same run would have had as a job."""
        return self.result.privacy

    @property
    def sites(self) -> tuple[str, ...]:
        return self.result.outcome.sites


class Rehearsed(Result):
    """`summary` has a row for each ε and figure, `plot()` draws the error, and `fits` holds every run."""

    def __init__(
        self,
        outcome: Outcome,
        result_of: Callable[[Outcome], Result],
        estimates: Callable[[Any, Any], list[Estimate] | str],
    ) -> None:
        super().__init__(outcome)
        references = dict(enumerate(map(result_of, outcome.references))) | {None: None}
        self.fits = [
            RehearsedFit(run.epsilon, result_of(run.outcome), references[run.reference]) for run in outcome.runs
        ]
        self.study, self.epsilons = outcome.study, sorted({fit.epsilon for fit in self.fits})
        self.options = msgspec.convert(outcome.options, registry.find(outcome.analysis).options)
        self.scenario: Scenario | None = msgspec.convert(outcome.result["scenario"], Scenario | None)
        results = filter(None, [*(fit.result for fit in self.fits), *references.values()])
        figures = {result: estimates(result, self.fits[0].result) for result in results}
        self._choices = {result: choice for result, choice in figures.items() if isinstance(choice, str)}
        self._figures = {
            result: {each.label: each for each in found} for result, found in figures.items() if isinstance(found, list)
        }
        self._of_terms = any(each.se is not None for found in self._figures.values() for each in found.values())

    @property
    def warnings(self) -> list[str]:  # type: ignore[override]  # the first release gave a list here
        """For each ε, those of its last run, if most runs there had any."""
        found = []
        for epsilon in self.epsilons:
            warned = [fit.result.warnings for fit in self._at(epsilon) if fit.result.warnings]
            if 2 * len(warned) > len(self._at(epsilon)):
                found += [f"At ε = {epsilon:g}: {warning}" for warning in warned[-1]]
        if self._figures and any(fit.reference is None for fit in self.fits):
            found.append("There is no exact fit to compare with. The cohort may have no events, or no exact analysis.")
        return found

    @property
    def privacy_statement(self) -> str:
        if self.scenario is not None:
            return "This spent no budget, and read no patient's rows."
        return "None. This spent no budget, and it reveals the rows' exact result."

    @property
    def privacy_label(self) -> str:
        return "Rehearsal: no guarantee" if self.scenario is None else "Rehearsal on synthetic rows"

    def table(self) -> Listing:
        title = f"{self._repeats()} at each ε, on {self._cohort()}"
        rows: list[Sequence[Cell]] = []
        if self._choices:
            for epsilon in self.epsilons:
                tally = Counter(self._choices[fit.result] for fit in self._at(epsilon))
                rows += [(epsilon, choice, times / tally.total()) for choice, times in tally.most_common()]
            return Listing(title, _CHOICE_FIELDS, rows, index=2)
        labels = dict.fromkeys(label for fit in self.fits for label in self._figures[fit.result])
        fields, note = (_TERM_FIELDS, _TERM_NOTE) if self._of_terms else (_FIGURE_FIELDS, _FIGURE_NOTE)
        for epsilon in self.epsilons:
            for label in labels:
                cells = self._compared(self._at(epsilon), label)
                rows.append((epsilon, label, *(cells.get(field.key) for field in fields[2:])))
        return Listing(title, fields, rows, note, index=2)

    def view(self) -> View:
        one, table = self.fits[0].result.view(), self.table()
        return View(
            title="Rehearsal",
            subject=": ".join(filter(None, [one.title, one.subject])),
            listings=[table],
            plots=[] if self._choices or not table.rows else [self._plot(table)],
            methods=self._methods(),
        )

    def _methods(self) -> str:
        epsilons = in_words([f"{epsilon:g}" for epsilon in self.epsilons])
        return (
            f"The analysis was rehearsed in {self._repeats()} at ε = {epsilons}, on {self._cohort()}, with the "
            "statistics, noise and steps of a real job, but without encryption and without spending any budget."
        )

    def to_json(self) -> str:
        """Each of `fits` is what the command's own `--json` prints, with no job and no receipts."""
        table = self.table()
        summary = [dict(zip((field.key for field in table.fields), row, strict=True)) for row in table.rows]
        fits = [msgspec.Raw(fit.result.to_json()) for fit in self.fits]
        return msgspec.json.encode({"fits": fits, "summary": summary, "warnings": self.warnings}).decode()

    def _at(self, epsilon: float) -> list[RehearsedFit]:
        return [fit for fit in self.fits if fit.epsilon == epsilon]

    def _repeats(self) -> str:
        return plural(len(self.fits) // len(self.epsilons), "private run")

    def _cohort(self) -> str:
        return "these rows" if self.scenario is None else f"synthetic cohorts of {self.scenario.patients:,}"

    def _compared(self, fits: list[RehearsedFit], label: str) -> dict[str, float | None]:
        """One row's cells. A run counts towards a cell only if it, and its exact result, have what the cell needs."""
        value, low, high, se = self._columns([fit.result for fit in fits], label)
        exact, exact_low, exact_high, exact_se = self._columns([fit.reference for fit in fits], label)
        unit = exact_se if self._of_terms else 1.0
        square, widths = _mean(((value - exact) / unit) ** 2), (se / unit)[np.isfinite(se / unit)]
        return {
            "exact": _mean(exact),
            "private": _mean(value),
            "error": None if square is None else math.sqrt(square),
            "width": float(np.median(widths)) if len(widths) else None,
            "covers": _share((low <= exact) & (exact <= high), low + high + exact),
            "power": _share(low * high > 0, low + high),
            "exact_power": _share(exact_low * exact_high > 0, exact_low + exact_high),
            "given": float(np.isfinite(value).mean()),
        }

    def _columns(self, results: Sequence[Result | None], label: str) -> Floats:
        absent = Estimate(label, None)
        found = [absent if result is None else self._figures[result].get(label, absent) for result in results]
        return np.array([each[1:] for each in found], dtype=np.float64).T

    def _plot(self, table: Listing) -> Plot:
        errors: dict[str, list[float]] = {}
        for _, label, _, _, error, *_ in table.rows:
            errors.setdefault(str(label), []).append(math.nan if error is None else float(error))
        gap = "Gap to the exact " + ("fit, in standard errors" if self._of_terms else "figure, in its own units")
        shown = list(errors)[:_MOST_BARS]

        def lines(axes: "Axes") -> None:
            drawn = [axes.plot(self.epsilons, values, marker="o")[0] for values in errors.values()]
            axes.axhline(1, color=MUTED, linewidth=0.8, linestyle=":")
            axes.set(xscale="log", xlabel="ε", ylabel=gap, ylim=(0, None))
            axes.set_xticks(self.epsilons, [f"{epsilon:g}" for epsilon in self.epsilons])
            axes.minorticks_off()
            axes.legend(drawn, list(errors))

        def bars(axes: "Axes") -> None:
            axes.barh(range(len(shown)), [errors[label][0] for label in shown], color=COLOURS[0])
            axes.set_yticks(range(len(shown)), shown)
            axes.invert_yaxis()
            axes.set_xlabel(gap)

        if len(self.epsilons) > 1:
            return Plot("The error against ε.", lines)
        caption = "The error of each figure." if len(shown) == len(errors) else f"The first {len(shown)} errors."
        return Plot(caption, bars, (7.0, 1.2 + 0.3 * len(shown)))


def _values(result: Result) -> Any:
    return msgspec.convert(result.outcome.result, registry.find(result.outcome.analysis).result)


def _mean(values: Floats) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else None


def _share(holds: Any, inputs: Floats) -> float | None:
    return _mean(np.where(np.isfinite(inputs), holds, math.nan))
