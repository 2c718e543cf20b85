"""Kaplan–Meier or Aalen–Johansen curves, exact or private."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from coxveil.results.base import Result, View
from coxveil.results.curve_plots import curve_plots
from coxveil.results.listing import Cell, Field, Listing, number, p_value, percent
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.result import Band, Curve, Curves, LogRank, Median
from coxveil_core.analyses.outcome import Outcome

if TYPE_CHECKING:
    import pandas as pd

_PROBABILITY = "{:.3f}".format
_WHOLE = "{:,.0f}".format


class SurvivalCurves(Result):
    """`summary` has a row for each step of each curve. `values` holds all that `--json` prints."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.options = msgspec.convert(outcome.options, CurveOptions)
        self.values = msgspec.convert(outcome.result, Curves)
        self._causes = list(self.values.curves[0].incidence) if self.values.curves else []

    @property
    def medians(self) -> dict[str, Median]:
        return {curve.group: curve.median for curve in self.values.curves}

    @property
    def log_rank(self) -> list[LogRank]:
        """One test, or one for each competing cause, or none where there is nothing to compare."""
        return self.values.log_rank

    def at(self, times: Iterable[float]) -> "pd.DataFrame":
        """Each curve at these times, with NaN beyond its end. It spends nothing."""
        wanted = list(times)
        rows = [[curve.group, time, *_reading(curve, time)] for curve in self.values.curves for time in wanted]
        return Listing("", [Field("group"), Field("time"), *self._state_fields()], rows, index=2).frame()

    def table(self) -> Listing:
        rows: list[list[Cell]] = []
        for curve in self.values.curves:
            for step, time in enumerate(curve.time):
                exits = [counts[step] if counts else None for counts in (curve.n_event, curve.n_censored)]
                rows.append([curve.group, time, curve.at_risk[step], *exits, *_reading(curve, time)])
        counts = map(Field, ("group", "time", "at_risk", "n_event", "n_censored"))
        return Listing("", [*counts, *self._state_fields()], rows, index=2)

    def view(self) -> View:
        values, about = self.values, "about " if self.privacy else ""
        facts = [("Patients" if self.privacy else "Rows", about + _WHOLE(values.n))]
        facts.append(("Events", about + _WHOLE(values.events)))
        facts += [(f"Left out ({reason})", f"{rows:,}") for reason, rows in (values.left_out or {}).items() if rows]
        if values.rounded_up_to is not None:
            facts.append(("Times", f"rounded up to multiples of {values.rounded_up_to:g}"))
        model = self.options.model
        return View(
            title="Aalen–Johansen curves" if self._causes else "Kaplan–Meier curves",
            subject=model.formula + (f", where {model.where}" if model.where else ""),
            facts=facts,
            listings=[self._medians(), self._readings(), *map(self._test, values.log_rank)] if values.curves else [],
            plots=curve_plots(values, self.options.level),
            methods=self._methods(),
        )

    def _state_fields(self) -> list[Field]:
        level = percent(self.options.level)
        return [
            Field(key, heading, _PROBABILITY)
            for state, prefix in [("survival", ""), *((f"incidence_{name}", f"{name}_") for name in self._causes)]
            for key, heading in [
                (state, prefix[:-1] or ("Event-free" if self._causes else "Survival")),
                (f"{prefix}se", "se"),
                (f"{prefix}ci_low", f"lower {level}"),
                (f"{prefix}ci_high", f"upper {level}"),
            ]
        ]

    def _medians(self) -> Listing:
        level = percent(self.options.level)
        fields = [Field("group", "Group"), Field("n", "n", _WHOLE), Field("events", "Events", _WHOLE)]
        fields += [Field("median", "Median"), Field("ci_low", f"lower {level}"), Field("ci_high", f"upper {level}")]
        rows: list[list[Cell]] = [
            [each.group, each.n, each.events, each.median.estimate, each.median.ci_low, each.median.ci_high]
            for each in self.values.curves
        ]
        note = "NA: not reached." if any(None in row for row in rows) else ""
        return Listing("Median time to any event" if self._causes else "Median survival", fields, rows, note)

    def _readings(self) -> Listing:
        rows = [
            [curve.group, time, at_risk, *_reading(curve, time)]
            for curve in self.values.curves
            for time, at_risk in zip(self.values.risk_times, curve.risk_table, strict=True)
            if time <= curve.time[-1] or self.options.times
        ]
        fields = [Field("group", "Group"), Field("time", "Time"), Field("at_risk", "At risk", _WHOLE)]
        note = "Counts are noisy, and intervals include the noise." if self.privacy else ""
        return Listing("At fixed times", [*fields, *self._state_fields()], rows, note, index=2)

    def _test(self, result: LogRank) -> Listing:
        test = result.test
        p = "NA" if test.p is None else p_value(test.p)
        note = f"χ² = {test.statistic:.2f} on {number(test.df)} df, p {'' if p[0] == '<' else '= '}{p}."
        fields = [Field("group", "Group"), Field("observed", "Observed"), Field("expected", "Expected")]
        rows = list(zip(result.groups, result.observed, result.expected, strict=True))
        title = "Log-rank test" + (f" of the hazard of {result.cause}" if result.cause else "")
        return Listing(title, fields, rows, note + (" Its variance includes the noise." if self.privacy else ""))

    def _methods(self) -> str:
        estimate = "Cumulative incidence was estimated by the Aalen–Johansen method"
        estimate = estimate if self._causes else "Survival was estimated by the Kaplan–Meier method"
        variance = "the infinitesimal jackknife" if self.values.robust else "Greenwood's formula"
        if self.privacy:
            estimate += ", applied to a life table with Gaussian noise, made monotone and interpolated linearly"
            variance = "the variance of both sampling and noise"
        if self.options.model.weights:
            estimate += f", weighted by {self.options.model.weights}"
        if self.values.rounded_up_to is not None:
            estimate += f", with times rounded up to multiples of {self.values.rounded_up_to:g}"
        scale = self.options.interval or ("plain" if self.privacy else "log")
        test = f" Groups were compared by the {'cause-specific ' if self._causes else ''}log-rank test."
        return (
            f"{estimate}. Pointwise {percent(self.options.level)} intervals used {variance}, on the "
            f"{'probability' if scale == 'plain' else scale} scale.{test if self.values.log_rank else ''}"
        )


def _reading(curve: Curve, time: float) -> list[Cell]:
    """Each state's estimate, error and interval. A curve that has not reached zero is unknown after its last time."""
    step = bisect_right(curve.time, time + 1e-9 * abs(time)) - 1
    known = time <= curve.time[-1] * (1 + 1e-9) or curve.survival.estimate[-1] == 0

    def cells(band: Band, start: float) -> list[Cell]:
        if step < 0:
            return [start, 0.0, start, start]
        return [column[step] if known else None for column in (band.estimate, band.se, band.ci_low, band.ci_high)]

    return [*cells(curve.survival, 1.0), *(cell for band in curve.incidence.values() for cell in cells(band, 0.0))]
