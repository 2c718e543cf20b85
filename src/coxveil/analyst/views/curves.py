"""Kaplan–Meier or Aalen–Johansen curves, exact or private."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from coxveil.analyst.views.base import Cases, Result, View
from coxveil.analyst.views.caveats import composite_facts, composite_sentence
from coxveil.analyst.views.curve_plots import curve_plots
from coxveil.analyst.views.listing import Cell, Field, Listing, number, p_value, percent, whole, with_whole_counts
from coxveil.analyst.views.restricted import restricted_listing, restricted_sentence, risk_listing
from coxveil.analyst.views.time_axis import time_label
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.result import Band, Curve, Curves, LogRank, Median
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import InputError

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
        self._noisy = self.values.left_out is None
        self._causes = list(self.values.curves[0].incidence) if self.values.curves else []

    @property
    def medians(self) -> dict[str, Median]:
        return {curve.group: curve.median for curve in self.values.curves}

    @property
    def log_rank(self) -> list[LogRank]:
        """One test, or one for each competing cause, or none where there is nothing to compare."""
        return self.values.log_rank

    @property
    def gray(self) -> list[LogRank]:
        """Gray's test of each competing cause's cumulative incidence. Private curves have none."""
        return self.values.gray

    @property
    def rmst(self) -> "pd.DataFrame":
        """Each group's restricted mean, and then its difference from the first group's."""
        if not (listings := self._restricted()):
            raise InputError("These curves have no restricted mean. Estimate them again with rmst=T.")
        return listings[0].frame()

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
                rows.append([curve.group, time, *map(whole, [curve.at_risk[step], *exits]), *_reading(curve, time)])
        counts = map(Field, ("group", "time", "at_risk", "n_event", "n_censored"))
        return Listing("", [*counts, *self._state_fields()], rows, index=2)

    def _json_fields(self) -> dict[str, Any]:
        counts = ("n", "events", "at_risk", "risk_table", "n_event", "n_censored", "observed")
        return dict(with_whole_counts(self.outcome.result, () if self._noisy else counts))

    def view(self) -> View:
        values, about = self.values, "about " if self._noisy else ""
        facts = [("Patients" if self._noisy else "Rows", about + _WHOLE(values.n))]
        facts.append(("Events", about + _WHOLE(values.events)))
        facts += [(f"Left out ({reason})", f"{rows:,}") for reason, rows in (values.left_out or {}).items() if rows]
        if values.rounded_up_to is not None:
            facts.append(("Times", f"rounded up to multiples of {values.rounded_up_to:g}"))
        model = self.options.model
        facts += composite_facts(values.composite)
        if model.weights:
            facts.append(("Weights", model.weights))
        title = "Aalen–Johansen curves" if self._causes else "Kaplan–Meier curves"
        return View(
            title=f"Weighted {title}" if model.weights else title,
            subject=model.formula + (f", where {model.where}" if model.where else ""),
            facts=facts,
            listings=[self._medians(), self._readings(), *self._restricted(), *self._tests()] if values.curves else [],
            plots=curve_plots(values, self.options, time_label(self.outcome, model.formula)),
            methods=self._methods(),
            cases=None if values.left_out is None else Cases.of_rows(values.n, values.events, values.left_out),
        )

    def _restricted(self) -> list[Listing]:
        if self.options.rmst is None or not self.values.curves:
            return []
        return [make(self.values, self.options.rmst, self.options.level) for make in (restricted_listing, risk_listing)]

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
        rows: list[list[Cell]] = []
        notes: dict[str, None] = {}
        for each in self.values.curves:
            times = each.median.estimate, each.median.ci_low, each.median.ci_high
            rows.append([each.group, each.n, each.events, *times])
            if None in times and self._noisy:
                rows[-1][3:] = [f"> {number(each.time[-1])}" if time is None else time for time in times]
                notes["> marks where the curve ends. Beyond that, the noise hides whether it falls to one half."] = None
            elif None in times:
                notes["NA: not reached."] = None
            if each.n is None:
                notes["With delayed entry, a private curve does not tell n."] = None
        if self.options.model.weights:
            notes[f"Medians are weighted by {self.options.model.weights}, while n and the events are not."] = None
        if self.values.first_row_only:
            notes["A patient with several rows counts once, by the first. To see another group's, filter to it."] = None
        note = " ".join(notes)
        return Listing("Median time to any event" if self._causes else "Median survival", fields, rows, note)

    def _readings(self) -> Listing:
        rows = [
            [curve.group, time, at_risk, *_reading(curve, time)]
            for curve in self.values.curves
            for time, at_risk in zip(self.values.risk_times, curve.risk_table, strict=True)
            if time <= curve.time[-1] or self.options.times
        ]
        fields = [Field("group", "Group"), Field("time", "Time"), Field("at_risk", "At risk", _WHOLE)]
        title = f"{'Cumulative incidence' if self._causes else 'Survival'} at fixed times"
        return Listing(title, [*fields, *self._state_fields()], rows, self._readings_note(), index=2)

    def _readings_note(self) -> str:
        if self.options.model.weights:
            return f"The estimates and the numbers at risk are weighted by {self.options.model.weights}."
        if not self._noisy:
            return ""
        note = "Counts are noisy, and intervals include the noise."
        faint = [
            f"{curve.group} from time {number(curve.faint_from)}"
            for curve in self.values.curves
            if curve.faint_from is not None
        ]
        if faint:
            note += (
                f" Few are at risk beside the noise in {'; '.join(faint)}. There the noise decides how far a curve "
                "runs, and one that runs far tends to lie too high."
            )
        return note

    def _tests(self) -> list[Listing]:
        return [
            *(self._test(one, f"Gray's test of the cumulative incidence of {one.cause}") for one in self.gray),
            *(
                self._test(one, "Log-rank test" + (f" of the hazard of {one.cause}" if one.cause else ""))
                for one in self.log_rank
            ),
        ]

    def _test(self, result: LogRank, title: str) -> Listing:
        test = result.test
        p = "NA" if test.p is None else p_value(test.p)
        note = f"χ² = {test.statistic:.2f} on {number(test.df)} df, p {'' if p[0] == '<' else '= '}{p}."
        fields = [Field("group", "Group"), Field("observed", "Observed"), Field("expected", "Expected")]
        rows = list(zip(result.groups, result.observed, result.expected, strict=True))
        return Listing(title, fields, rows, note + (" Its variance includes the noise." if self._noisy else ""))

    def _methods(self) -> str:
        estimate = "Cumulative incidence was estimated by the Aalen–Johansen method"
        estimate = estimate if self._causes else "Survival was estimated by the Kaplan–Meier method"
        variance = "the infinitesimal jackknife" if self.values.robust else "Greenwood's formula"
        if self._noisy:
            estimate += ", applied to a life table with Gaussian noise, made monotone and interpolated"
            variance = "the variance of both sampling and noise"
        if self.options.model.weights:
            estimate += f", weighted by {self.options.model.weights}"
        if self.values.rounded_up_to is not None:
            estimate += f", with times rounded up to multiples of {self.values.rounded_up_to:g}"
        scale = self.options.interval or ("plain" if self._noisy else "log")
        test = f" Groups were compared by the {'cause-specific ' if self._causes else ''}log-rank test."
        test += " Their cumulative incidences were compared by Gray's test." * bool(self.gray)
        restricted = "" if self.options.rmst is None else f"{restricted_sentence(self.values, self.options.rmst)} "
        return (
            f"{estimate}. Pointwise {percent(self.options.level)} intervals used {variance}, on the "
            f"{'probability' if scale == 'plain' else scale} scale.{test if self.values.log_rank else ''} "
            f"{restricted}{composite_sentence(self.values.composite)}"
        ).rstrip()


def _reading(curve: Curve, time: float) -> list[Cell]:
    """Each state's estimate, error and interval. A curve that has not reached zero is unknown after its last time."""
    step = bisect_right(curve.time, time + 1e-9 * abs(time)) - 1
    known = time <= curve.time[-1] * (1 + 1e-9) or curve.survival.estimate[-1] == 0

    def cells(band: Band, start: float) -> list[Cell]:
        if step < 0:
            return [start, 0.0, start, start]
        return [column[step] if known else None for column in (band.estimate, band.se, band.ci_low, band.ci_high)]

    return [*cells(curve.survival, 1.0), *(cell for band in curve.incidence.values() for cell in cells(band, 0.0))]
