"""A site's sums for an exact validation. Those by time need the job's `times`, which its policy was held to."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.cohort import Stratum
from coxveil_core.analyses.cox.likelihood import Likelihood
from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.analyses.cox.statistics.derivatives import Beta
from coxveil_core.analyses.validate.censoring import Censoring, steps_around
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.predictor import ON_A_CUT, Predictor, group_of
from coxveil_core.arrays import Bools, Floats, Ints, Threshold, Thresholds
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Nothing, Scope, Statistic
from coxveil_core.study.table import Table
from coxveil_core.study.time_grid import TimeGrid

SCORE_BINS = 3000
PARTS = ("patients", "weight", "cases", "loss", "predicted")
"""What a patient adds at one time. Cases and squared errors carry the censoring weight."""
SCORE_MOMENTS_LAYOUT = Layout(rows=(), events=(), first=(), second=())


class Cohort(SiteModel):
    """The rows of a Cox fit, which can also be scored."""

    def __init__(self, table: Table, scope: Scope, options: ValidateOptions, position: int) -> None:
        super().__init__(table, scope, options.cox, position)
        self.times = options.times
        self.risk_cuts = len(options.risk_cuts) or options.groups - 1

    def scores(self, beta: Floats) -> Floats:
        parts = (_centred_scores(part, beta) + part.centre @ np.append(beta, 1.0) for part in self.strata)
        return np.concatenate([np.empty(0), *parts])

    def outcomes(self) -> tuple[Ints, Bools]:
        """Each row's last step on the grid, latest first, and whether it ends in the event."""
        if not self.times:
            raise ValueError("this job opens no sums by time")
        if not self.strata:
            return np.empty(0, np.int64), np.empty(0, np.bool_)
        (only,) = self.strata
        return self.grid.index(only.stop), only.event


class Slope(Struct, frozen=True):
    beta: Floats
    slope: float


class Hazards(Struct, frozen=True):
    beta: Floats
    centre: float
    steps: Thresholds


class Judged(Struct, frozen=True):
    """With no `censoring`, a site uses its own."""

    predictor: Predictor
    censoring: Censoring | None


class Bins(Struct, frozen=True):
    """Bin k ends at (`first` + k) × `width`. The outer two have no other end."""

    beta: Floats
    first: int
    width: Threshold


class Grouped(Struct, frozen=True):
    predictor: Predictor
    cuts: Thresholds


def follow_up_layout(grid: TimeGrid, times: tuple[float, ...]) -> Layout:
    """Counts at each step up to the last time, and then beyond it."""
    steps = steps_around(grid, times[-1])[1] + 2
    return Layout(events=steps, censored=steps, off_grid=())


def hazards_layout(steps: int) -> Layout:
    return Layout(events=steps, at_risk=steps)


def accuracy_layout(times: int) -> Layout:
    """At each time: the products of the `PARTS`, and the pairs of a case and a control with their second moments."""
    return Layout(products=(times, len(PARTS), len(PARTS)), controls=times, pairs=(times, 2), moments=(times, 2, 2))


def groups_layout(groups: int, times: int) -> Layout:
    return Layout(rows=groups, predicted=(groups, times))


def _centred_scores(stratum: Stratum, beta: Floats) -> Floats:
    # BLAS may round two equal rows differently, which would break their tie.
    scores: Floats = (stratum.x * beta).sum(axis=1)
    return scores if stratum.offset is None else scores + stratum.offset


def _score_moments(site: Cohort, at: Beta) -> Floats:
    scores = site.scores(at.beta)
    return SCORE_MOMENTS_LAYOUT.pack(rows=site.rows, events=site.events, first=scores.sum(), second=scores @ scores)


def _slope(site: Cohort, at: Slope) -> Floats:
    strata = (replace(part, x=_centred_scores(part, at.beta)[:, None], offset=None) for part in site.strata)
    return Likelihood(strata, 1, site.options.ties).derivatives(np.array([at.slope])).vector()


def _exits(site: Cohort) -> tuple[Floats, Floats]:
    steps, event = site.outcomes()
    (length,) = follow_up_layout(site.grid, site.times).shapes["events"]
    steps = np.minimum(steps, length - 1)
    events, censored = (np.bincount(steps[some], minlength=length).astype(np.float64) for some in (event, ~event))
    return events, censored


def _follow_up(site: Cohort, _parameters: Nothing) -> Floats:
    events, censored = _exits(site)
    off_grid = sum(int(site.grid.misses(part.stop).sum()) for part in site.strata)
    return follow_up_layout(site.grid, site.times).pack(events=events, censored=censored, off_grid=off_grid)


def _hazards(site: Cohort, at: Hazards) -> Floats:
    steps, event = site.outcomes()
    at_risk = np.append(0.0, np.cumsum(np.exp(site.scores(at.beta) - at.centre)))
    events = np.append(0, np.cumsum(event))
    through, beyond = np.searchsorted(-steps, -at.steps, "right"), np.searchsorted(-steps, -at.steps)
    return hazards_layout(len(at.steps)).pack(events=events[through] - events[beyond], at_risk=at_risk[through])


def _accuracy(site: Cohort, at: Judged) -> Floats:
    (steps, event), scores = site.outcomes(), site.scores(at.predictor.beta)
    censoring, layout = at.censoring or Censoring.of(*_exits(site)), accuracy_layout(len(site.times))
    blocks = layout.unpack(vector := np.zeros(layout.length))
    for index, (time, risk) in enumerate(zip(site.times, at.predictor.risks(scores).T, strict=True)):
        before, after = steps_around(site.grid, time)
        case = event & (steps <= before)
        control = ~case & (steps >= after)
        weight = np.where(case | control, 1 / censoring.until(np.minimum(steps, after)), 0.0)
        parts = np.array([np.ones(len(risk)), weight, weight * case, weight * (case - risk) ** 2, risk])
        pairs = _pairs(scores, weight, case, control)
        blocks["products"][index], blocks["controls"][index] = parts @ parts.T, control.sum()
        blocks["pairs"][index], blocks["moments"][index] = pairs.sum(axis=1) / 2, pairs @ pairs.T
    return vector


def _pairs(scores: Floats, weight: Floats, case: Bools, control: Bools) -> Floats:
    """For each row, the weight of its pairs in which the case scores higher, with half of the ties, and of them all."""
    ranks, pairs = np.unique(scores, return_inverse=True)[1], np.zeros((2, len(scores)))
    for own, others, order in ((case, control, ranks), (control, case, ranks.max(initial=0) - ranks)):
        mass = np.bincount(order, weight * others)
        pairs[0, own], pairs[1, own] = (np.cumsum(mass) - mass / 2)[order[own]], mass.sum()
    return pairs * weight


def _score_counts(site: Cohort, at: Bins) -> Floats:
    bins = np.clip(np.ceil((site.scores(at.beta) - ON_A_CUT) / at.width) - at.first, 0, SCORE_BINS - 1)
    return np.bincount(bins.astype(np.int64), minlength=SCORE_BINS).astype(np.float64)


def _group_risks(site: Cohort, at: Grouped) -> Floats:
    if not site.times or at.cuts.shape != (site.risk_cuts,):
        # Counts between enough cuts would give away a whole column.
        raise ValueError("these are not the job's risk groups")
    scores = site.scores(at.predictor.beta)
    members = group_of(scores, at.cuts) == np.arange(len(at.cuts) + 1)[:, None]
    layout = groups_layout(len(members), len(site.times))
    return layout.pack(rows=members.sum(axis=1), predicted=members @ at.predictor.risks(scores))


SCORE_MOMENTS = Statistic("score-moments", Beta, _score_moments)
SLOPE = Statistic("slope", Slope, _slope)
FOLLOW_UP = Statistic("follow-up", Nothing, _follow_up)
HAZARDS = Statistic("baseline-hazards", Hazards, _hazards)
ACCURACY = Statistic("accuracy", Judged, _accuracy)
SCORE_COUNTS = Statistic("score-counts", Bins, _score_counts)
GROUP_RISKS = Statistic("group-risks", Grouped, _group_risks)
