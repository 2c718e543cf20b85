"""What a site holds for the length of a job or of a replicate, and the sums that it gives."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.effect.comparison import Comparison, comparison_of
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.risk_sets import ArmRiskSets, Runs, Spans, TwoArmLikelihood, risk_sets_layout
from coxveil_core.analyses.effect.weights import Weighting
from coxveil_core.analyses.glm import statistics as glm
from coxveil_core.analyses.glm.families import FAMILIES
from coxveil_core.arrays import Floats, Ints, Thresholds
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Nothing, Scope, Statistic
from coxveil_core.numerics.bands import BANDS, mark
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.study.design import LEFT_OUT_REASONS
from coxveil_core.study.table import Census, Table
from coxveil_core.study.time_grid import TimeGrid

BINS = 40
_FINE = 10


class Moments(Struct, frozen=True):
    """Here and below, `numbers` are those of a `Weighting`."""

    numbers: Floats
    centre: Floats


class Weighted(Struct, frozen=True):
    numbers: Floats


class Times(Struct, frozen=True):
    """Points of the study's grid, in rising order. Each stratum has a copy of the grid, after the last one's."""

    numbers: Floats
    times: Thresholds
    stratified: bool
    runs: Runs | None = None


class LogRatio(Struct, frozen=True):
    numbers: Floats
    beta: float


def opens_risk_sets(options: EffectOptions) -> bool:
    """Curves on the cohort itself are a step of their own."""
    return options.pooled or (options.bootstrap > 0 and options.rmst is not None)


def survey_layout(comparison: Comparison) -> Layout:
    """Nothing here tells the arms apart."""
    outcome = comparison.outcome
    return Layout(
        rows=(),
        events=(),
        other_values=(),
        switched=(),
        off_grid=(),
        left_out=len(LEFT_OUT_REASONS),
        size=(len(comparison.confounders.names), BANDS),
        grid_events=(len(outcome.strata), TimeGrid(outcome.time).points if opens_risk_sets(comparison.options) else 0),
    )


def moments_layout(terms: int) -> Layout:
    """By arm. `units`, `first` and `second` are from before trimming, and all others from after it."""
    return Layout(
        units=2,
        first=(2, terms),
        second=(2, terms),
        kept=2,
        events=2,
        capped=2,
        weight=2,
        squared_weight=2,
        weighted=(2, terms),
    )


class SiteArms:
    def __init__(self, table: Table, scope: Scope, options: EffectOptions, _position: int) -> None:
        self._table = table
        self.options, self.comparison = options, comparison_of(options, scope.dictionary)
        self.compared, self.grid = self.comparison.rows(table), TimeGrid(self.comparison.outcome.time)
        self._likelihood: tuple[bytes, TwoArmLikelihood] | None = None

    def census(self) -> Census:
        """Balance tells each confounder's levels apart within each arm."""
        design, arm = self.compared.design, self.compared.arm
        if not design.patients:
            return design.census()
        baseline = np.zeros(self._table.rows, dtype=np.bool_)
        baseline[design.rows[self.compared.baseline]] = True
        unit = np.searchsorted(np.flatnonzero(baseline), design.rows[self.compared.baseline])[self.compared.unit]
        with np.errstate(all="ignore"):
            levels = self.comparison.confounders.groupings(self._table.columns, baseline)
            groups = [*design.groupings(), *(2 * level[unit] + arm for level in levels)]
        return replace(design, groupings=lambda: groups).census()

    def weights(self, numbers: Floats) -> Floats:
        """Of each unit."""
        return Weighting.of(numbers).weights(self.compared, self.options)

    def row_weights(self, numbers: Floats) -> Floats:
        return np.where(self.compared.switched, 0.0, self.weights(numbers)[self.compared.unit])

    def spans(self, start: Ints | None, stop: Ints, points: int, *, stratified: bool) -> Spans:
        """From times as whole numbers below `points`. A row that ends in an event is always at risk of it."""
        design = self.compared.design
        origin = design.stratum * points if stratified else 0
        start = np.full(len(stop), -1) if start is None else np.minimum(start, stop - design.event)
        return Spans(origin + start, origin + stop, design.event, self.compared.arm)

    def likelihood(self, numbers: Floats) -> TwoArmLikelihood:
        """On the site's own baseline. A search asks for the same weights several times."""
        if self._likelihood is None or self._likelihood[0] != numbers.tobytes():
            design = self.compared.design
            times = np.unique(design.stop[design.event])
            # Twice the rank among the event times, and one less for a time that lies between two of them.
            start, stop = (
                None if edge is None else np.searchsorted(times, edge) + np.searchsorted(times, edge, "right")
                for edge in (design.start, design.stop)
            )
            assert stop is not None
            spans = self.spans(start, stop, 2 * len(times) + 1, stratified=True)
            sets = ArmRiskSets.of(spans, self.row_weights(numbers), np.unique(spans.stop[spans.event])).tidied()
            self._likelihood = (
                numbers.tobytes(),
                TwoArmLikelihood(sets.take(sets.eventful), self.options.ties == "efron"),
            )
        return self._likelihood[1]


def _survey(site: SiteArms, _parameters: Nothing) -> Floats:
    compared, design, layout = site.compared, site.compared.design, survey_layout(site.comparison)
    events, off_grid = np.zeros(layout.shapes["grid_events"]), 0
    if events.size:
        np.add.at(events, (design.stratum[design.event], site.grid.index(design.stop[design.event])), 1)
        starts = False if design.start is None else site.grid.misses(design.start)
        off_grid = int(np.count_nonzero(site.grid.misses(design.stop) | starts))
    return layout.pack(
        rows=len(design.stop),
        events=design.event.sum(),
        other_values=compared.other_values,
        switched=len(np.unique(compared.unit[compared.switched])),
        off_grid=off_grid,
        left_out=[design.left_out[reason] for reason in LEFT_OUT_REASONS],
        size=mark(np.abs(compared.x).max(axis=1, initial=0.0)),
        grid_events=events,
    )


def _moments(site: SiteArms, at: Moments) -> Floats:
    compared, weights = site.compared, site.weights(at.numbers)
    arms, x = np.array([~compared.treated, compared.treated], dtype=np.float64), compared.x.T - at.centre
    kept = site.row_weights(at.numbers) > 0
    return moments_layout(x.shape[1]).pack(
        units=arms.sum(axis=1),
        first=arms @ x,
        second=arms @ x**2,
        kept=arms @ (weights > 0),
        events=np.bincount(compared.arm, kept & compared.design.event, 2),
        capped=arms @ (weights == Weighting.of(at.numbers).cap),
        weight=arms @ weights,
        squared_weight=arms @ weights**2,
        weighted=(arms * weights) @ x,
    )


def _propensities(site: SiteArms, at: Weighted) -> Floats:
    """A histogram's tails would be cells of one or two patients. So each is spread over several bins, by a normal
    kernel one bin wide, and the sums are rounded to whole patients: one who stands alone leaves no trace."""
    compared, fine = site.compared, BINS * _FINE
    propensity = 1 / (1 + np.exp(-Weighting.of(at.numbers).log_odds(compared)))
    place = np.minimum(propensity * fine, fine - 1).astype(np.int64)
    counts = np.bincount(compared.treated * fine + place, minlength=2 * fine).reshape(2, fine)
    points, middles = (np.arange(fine)[:, None] + 0.5) / _FINE, np.arange(BINS) + 0.5
    kernel = np.exp(-((points - middles) ** 2) / 2)
    return np.asarray(np.rint(counts @ (kernel / kernel.sum(axis=1, keepdims=True))).ravel())


def _risk_sets(site: SiteArms, at: Times) -> Floats:
    design, grid = site.compared.design, site.grid
    start = None if design.start is None else grid.index(design.start)
    spans = site.spans(start, grid.index(design.stop), grid.points, stratified=at.stratified)
    sets = ArmRiskSets.of(spans, site.row_weights(at.numbers), at.times.astype(np.int64))
    sets = sets if at.runs is None else sets.merged(at.runs)
    return risk_sets_layout(len(sets.count)).pack(**vars(sets))


def _propensity_derivatives(site: SiteArms, at: glm.At) -> Floats:
    """What the propensity step would answer, without preparing each replicate's rows a second time."""
    x = np.vstack([np.ones(len(site.compared.treated)), site.compared.x - at.centre[:-1, None]])
    deviance, residual, variance = FAMILIES["binomial"].terms(
        site.compared.treated.astype(np.float64), 0.0, at.beta @ x
    )
    information = (x * variance) @ x.T
    return Derivatives(-float(deviance.sum()) / 2, 0.0, x @ residual, information.diagonal(), information).vector()


SURVEY: Statistic[SiteArms, Nothing] = Statistic("survey", Nothing, _survey)
UNITS: Statistic[SiteArms, Nothing] = Statistic(
    "units", Nothing, lambda site, _: np.bincount(site.compared.treated, minlength=2).astype(np.float64)
)
MOMENTS: Statistic[SiteArms, Moments] = Statistic("moments", Moments, _moments)
PROPENSITIES: Statistic[SiteArms, Weighted] = Statistic("propensities", Weighted, _propensities)
RISK_SETS: Statistic[SiteArms, Times] = Statistic("arm-risk-sets", Times, _risk_sets)
LOG_RATIO: Statistic[SiteArms, LogRatio] = Statistic(
    "arm-derivatives", LogRatio, lambda site, at: site.likelihood(at.numbers).derivatives(at.beta).vector()
)
PROPENSITY_DERIVATIVES: Statistic[SiteArms, glm.At] = Statistic(glm.DERIVATIVES.name, glm.At, _propensity_derivatives)
