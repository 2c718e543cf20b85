"""Counts of patients, with their error bars."""

import math
from typing import TYPE_CHECKING, Any

import msgspec

from coxveil.analyst.views.base import Result, View
from coxveil.analyst.views.figures import COLOURS, INK, Plot
from coxveil.analyst.views.listing import Field, Listing, number, percent, whole, with_whole_counts
from coxveil.analyst.views.privacy import ceiling
from coxveil_core.analyses.count.result import Count, Counts
from coxveil_core.engine.outcome import Outcome
from coxveil_core.study.groups import SEVERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HOW = {
    "exact": "exactly",
    "gaussian": "with discrete Gaussian noise",
    "laplace": "with discrete Laplace noise, at a pure ε = {}",
    "randomized": "by randomized response at a local ε = {}, and the totals were debiased",
}
_MOST_BARS = 60


class PatientCounts(Result):
    """`summary` has a row for each count, and `plot()` draws them as bars. `values` holds all that `--json` prints."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.values = msgspec.convert(outcome.result, Counts)

    @property
    def counts(self) -> list[Count]:
        return self.values.counts

    @property
    def privacy_label(self) -> str:
        if self.values.local_epsilon is not None:
            return f"Local ε = {ceiling(self.values.local_epsilon)}, no guarantee"
        pure = self.values.pure_epsilon
        return super().privacy_label if pure is None else f"Private: pure ε = {ceiling(pure)}"

    @property
    def privacy_statement(self) -> str:
        values, usual = self.values, super().privacy_statement
        if values.local_epsilon is not None:
            return (
                f"Each patient's answers were randomized at their site, at a local ε = {ceiling(values.local_epsilon)}"
                f" for all of them together. That hides answers but not membership: the number of patients, "
                f"{values.asked:,}, is exact. So the sites' ledgers record an unprotected release, with no guarantee."
            )
        if values.pure_epsilon is None or self.privacy is None:
            return usual
        keepers = f"{self.privacy.honest_sites} of the {len(self.outcome.sites)} sites keep their noise secret"
        return (
            f"This release is differentially private at a pure ε = {ceiling(values.pure_epsilon)}, with δ = 0, while "
            f"{keepers}. The ledgers charge it as ρ = ε²/2, and their reading of that ρ also holds. {usual}"
        )

    def table(self) -> Listing:
        fields = [Field(name) for name in Count.__struct_fields__]
        rows = [(*_names(count), *map(whole, msgspec.structs.astuple(count)[2:])) for count in self.counts]
        return Listing("", fields, rows, index=2)

    def _json_fields(self) -> dict[str, Any]:
        keys = ("count", "ci_low", "ci_high") if self.values.mechanism == "exact" else ()
        return dict(with_whole_counts(self.outcome.result, keys))

    def view(self) -> View:
        values, level = self.values, percent(self.outcome.options["level"])
        show = "{:,.1f}".format if 0 < self.counts[0].se < 3 else lambda count: f"{round(count):,}"
        fields = [Field("label", "Patients"), Field("count", "Count", show)]
        rows = [(_label(count), count.count, count.se, count.ci_low, count.ci_high) for count in self.counts]
        if values.mechanism == "exact":
            listings = [Listing("", fields, [row[:2] for row in rows])]
        else:
            fields += [Field("se"), Field("ci_low", f"lower {level}", show), Field("ci_high", f"upper {level}", show)]
            note = "Each interval is for the exact count. The noise is unbiased, so a small count may be negative."
            if any(count.group == SEVERAL for count in self.counts):
                note += f" Patients with rows in more than one group count only under {SEVERAL}."
            listings = [Listing("", fields, rows, note), *([self._composition()] if values.composition else [])]
        own_epsilon = values.pure_epsilon or values.local_epsilon or 0.0
        bars = min(len(rows), _MOST_BARS)
        caption = "Counts of patients" + ("." if values.mechanism == "exact" else f", with {level} intervals.")
        return View(
            title="Counts",
            facts=[("Mechanism", values.mechanism)],
            listings=listings,
            plots=[Plot(caption, self._draw, (7.0, 1.2 + 0.3 * bars))],
            methods=f"Patients were counted {_HOW[values.mechanism].format(ceiling(own_epsilon))}.",
        )

    def _composition(self) -> Listing:
        rows = [(f"{each.rule} composition", each.query_epsilon, each.se) for each in self.values.composition]
        fields = [Field("rule", "Accounting"), Field("query_epsilon", "ε a query"), Field("se")]
        note = "Composition gives each query a Laplace release of its own, within the same total ε."
        note += f" The advanced rule also needs δ = {number(self.outcome.options['delta'])}."
        this = [("this release", None, self.counts[0].se)]
        return Listing("The error of each count, by accounting", fields, [*this, *rows], note)

    def _draw(self, axes: "Axes") -> None:
        places, counts = range(len(self.counts)), [count.count for count in self.counts]
        axes.barh(places, counts, color=COLOURS[0], alpha=0.8)
        if self.values.mechanism != "exact":
            margins = [count.ci_high - count.count for count in self.counts]
            axes.errorbar(counts, places, xerr=margins, fmt="none", color=INK, capsize=2, linewidth=1)
        named = slice(None, None, math.ceil(len(counts) / _MOST_BARS))
        axes.set_yticks(places[named], [_label(count) for count in self.counts[named]])
        axes.invert_yaxis()
        axes.locator_params(axis="x", integer=True)
        axes.set_xlabel("Patients")


def _names(count: Count) -> tuple[str, str]:
    return count.filter or "all", count.group or "all"


def _label(count: Count) -> str:
    return "; ".join(filter(None, [count.filter, count.group])) or "all"
