"""One baseline for all sites: risk sets are summed at the event times on the study's grid.

A site sends S₀ and S₁ for each time, but no matrix for each. The information's sum over rows needs the hazard at the
new β, which only the end of that round brings, so the sites use the hazard foreseen from the last round. The result is
the true risk-set covariances under slightly wrong weights. The score is exact, the error shrinks with the square of the
step, and the search goes on until it has vanished. That halves the rounds.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from coxveil_core import limits
from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.cox.hazard import Baseline, Events, Hazard, scaled
from coxveil_core.analyses.cox.likelihood import Derivatives, log_numerators
from coxveil_core.analyses.cox.newton import Point
from coxveil_core.analyses.cox.risk_sets import Rescaled, Risks, RiskSets
from coxveil_core.analyses.cox.site import Site
from coxveil_core.analyses.cox.stratified import Asker, next_bounds, opening_bounds
from coxveil_core.analyses.cox.survey import Survey
from coxveil_core.analyses.query import FLAGS
from coxveil_core.analyses.sums import WIDEST, Sums
from coxveil_core.analyses.time_grid import TimeGrid
from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import AnalysisError, NotEvaluableError

_FORESEEN = 1e-7
"""The information counts as exact once no risk set is further than this from what was foreseen."""


class SharedBaseline(Struct, frozen=True):
    """One stratum's `Baseline` as the sites receive it."""

    stratum: int
    times: Floats
    count: Floats
    weight: Floats
    shift: Floats
    total: Floats
    dying: Floats
    sums: Floats
    dying_sums: Floats


class At(Struct, frozen=True):
    """A β and, in a pooled fit, the centre and baselines that the sites share."""

    beta: Floats
    centre: Floats | None = None
    baselines: tuple[SharedBaseline, ...] = ()


class Pooled:
    """`strata` lists those with events, and `times` their event times, latest first."""

    def __init__(self, sums: Sums, survey: Survey, grid: TimeGrid, efron: bool, centre: Floats, reach: Floats) -> None:
        self._sum, self._survey, self._efron, self.centre, self._reach = Asker(sums), survey, efron, centre, reach
        self.strata: list[int] = np.flatnonzero(survey.grid_events.any(axis=1)).tolist()
        points = [np.flatnonzero(survey.grid_events[stratum])[::-1] for stratum in self.strata]
        self.times = [grid.times(some) for some in points]
        self._counts: list[Ints] = [survey.grid_events[s, some] for s, some in zip(self.strata, points, strict=True)]
        self._sizes = [len(count) + efron * int((count > 1).sum()) for count in self._counts]
        if (slots := (sum(self._sizes) + len(centre) // 2 + 2) * len(centre) + FLAGS) > limits.SLOTS:
            raise AnalysisError(
                f"Pooling these risk sets takes {slots:,} values a round, and the limit is {limits.SLOTS:,}. Use fewer "
                "terms, Breslow's ties, or a coarser `resolution` in the study file with `round_up: true`."
            )

    def null(self) -> Point:
        """A small round first finds the risk sets' sizes, so that there is something to foresee."""
        beta, most = np.zeros(len(self.centre) - 1), self._survey.rows * self._survey.heaviest
        events = [Events(count, np.ones(len(count)), self._efron) for count in self._counts]
        at = self.share(
            beta, tuple(_unit_baseline(some, np.zeros(len(some.weight)), np.zeros(len(some.tied))) for some in events)
        )
        lengths = [length for some in events for length in (len(some.weight), len(some.weight), len(some.tied))]
        bound = most * np.exp(min(self._reach[-1], 24.0))
        totals = _split(self._sum(SIZES, at, np.full(sum(lengths), bound), WIDEST), lengths)
        foreseen = []
        for count in self._counts:
            weight, total, dying = next(totals), _positive(next(totals)), next(totals)
            exact = Events(count, weight, self._efron)
            foreseen.append(_unit_baseline(exact, np.log(total), dying / total[exact.tied]))
        reach = np.where(self._reach > 0, self._reach, 1.0)[:-1]
        bounds = [np.tile(reach, (size, 1)) for size in self._sizes]
        return self._ask(beta, foreseen, opening_bounds(self._survey, self._reach), bounds, 4.0, WIDEST)

    def evaluate(self, beta: Floats, near: Point, width: int) -> Point:
        step, sums = beta - near.beta, near.sums
        typical = np.sqrt(np.where(sums.squares > 0, sums.squares / sums.weight, 1.0))
        foreseen, bounds = [], []
        for baseline in near.baselines:
            tied, means = baseline.events.tied, scaled(baseline.sums, 1 / baseline.total)
            share = baseline.dying / baseline.total[tied]
            dying_means = scaled(baseline.dying_sums, 1 / np.maximum(baseline.dying, 1e-9 * baseline.total[tied]))
            growth = np.exp(np.minimum((dying_means - means[tied]) @ step, 50.0))
            shift = baseline.shift + np.log(baseline.total) + means @ step
            foreseen.append(_unit_baseline(baseline.events, shift, np.clip(share * growth, 0.0, 1.0)))
            bounds.append(4 * typical + np.abs(np.concatenate([means, means[tied]])))
        far = step @ sums.information @ step > 1e-3 * sums.weight
        return self._ask(beta, foreseen, next_bounds(near), bounds, 1024.0 if far else 4.0, width)

    def share(self, beta: Floats, baselines: tuple[Baseline, ...]) -> At:
        shared = (
            SharedBaseline(
                stratum,
                times,
                count.astype(np.float64),
                b.events.weight,
                b.shift,
                b.total,
                b.dying,
                b.sums,
                b.dying_sums,
            )
            for stratum, times, count, b in zip(self.strata, self.times, self._counts, baselines, strict=True)
        )
        return At(beta, self.centre, tuple(shared))

    def _ask(
        self, beta: Floats, foreseen: list[Baseline], head: Floats, means: list[Floats], growth: float, width: int
    ) -> Point:
        """`head` bounds the derivatives, `means` each risk set's x̄, and `growth` its size against that foreseen."""
        bounds = [head, *(growth * np.column_stack([np.ones(len(some)), some]).ravel() for some in means)]
        lengths, at = [len(some) for some in bounds], self.share(beta, tuple(foreseen))
        parts = _split(self._sum(RISK_SETS, at, np.concatenate(bounds), width), lengths)
        sums, baselines, error, scale = Derivatives.of(next(parts), len(beta)), [], 0.0, 0.0
        for guess, part in zip(foreseen, parts, strict=True):
            events, used = guess.events, guess.hazard
            at_risk, dying = np.split(part.reshape(-1, len(beta) + 1), [len(guess.total)])
            total = _positive(at_risk[:, 0])
            true = Baseline(events, guess.shift, total, dying[:, 0], at_risk[:, 1:], dying[:, 1:])
            sums.loglik -= float(events.log_denominators(total, true.dying))
            sums.score += (used.jump - true.hazard.jump) @ true.sums
            sums.score -= (used.spared - true.hazard.spared) @ true.dying_sums
            mixed = Hazard.of(events, total, true.dying, (guess.total, guess.dying))
            sums.information -= mixed.outer_means(slice(0, len(total)), true.sums, true.dying_sums)
            scale += float((events.weight / total).sum()) / sums.weight
            error = max(error, np.abs(total - 1).max(), np.abs(true.dying - guess.dying).max(initial=0.0))
            baselines.append(true)
        # Most of the foresight's error is a factor common to all times.
        sums.information, sums.squares = scale * sums.information, scale * sums.squares
        return Point(beta, sums, tuple(baselines), bool(error < _FORESEEN))


def site_risks(site: Site, at: At) -> Iterator[tuple[Risks | None, Baseline]]:
    """Each shared baseline, with the site's risks on its scale, or None if the site has no rows in that stratum."""
    if not site.options.pooled or at.centre is None:
        # The site's policy was held to the signed options, and an aggregator may not go beyond them.
        raise ValueError("this job does not pool risk sets")
    strata = {stratum.index: stratum for stratum in site.strata}
    for shared in at.baselines:
        events = Events(shared.count.astype(np.int64), shared.weight, site.options.ties == "efron")
        baseline = Baseline(events, shared.shift, shared.total, shared.dying, shared.sums, shared.dying_sums)
        risks = None
        if shared.stratum in strata:
            sets = RiskSets(strata[shared.stratum].around(at.centre), shared.times, events.tied)
            risks = Rescaled(sets.at(at.beta), shared.shift)
        yield risks, baseline


def _sizes(site: Site, at: At) -> Floats:
    parts: list[Floats] = []
    for risks, baseline in site_risks(site, at):
        if risks is None:
            parts.append(np.zeros(2 * len(baseline.total) + len(baseline.dying)))
        else:
            parts += [risks.sets.weight(), risks.total, risks.dying]
    return np.concatenate(parts)


def _risk_sets(site: Site, at: At) -> Floats:
    head, parts = Derivatives.zero(site.terms), []
    for risks, baseline in site_risks(site, at):
        if risks is None:
            parts.append(np.zeros((len(baseline.total) + len(baseline.dying)) * (site.terms + 1)))
        else:
            head.loglik += log_numerators(risks)
            head.add_rows(risks, baseline.hazard.jump, baseline.hazard.spared, risks.sets.event_weights)
            parts.append(np.column_stack([risks.total, risks.all_sums()]).ravel())
            parts.append(np.column_stack([risks.dying, risks.dying_sums()]).ravel())
    return np.concatenate([head.vector(), *parts])


def _unit_baseline(events: Events, shift: Floats, dying: Floats) -> Baseline:
    """Risk sets whose size is all in their `shift`."""
    return Baseline(events, shift, np.ones(len(shift)), dying, np.empty(0), np.empty(0))


def _split(values: Floats, lengths: list[int]) -> Iterator[Floats]:
    return iter(np.split(values, np.cumsum(lengths)[:-1]))


def _positive(totals: Floats) -> Floats:
    if not (totals > 0).all():
        raise NotEvaluableError("A pooled risk set is too small to sum. Narrow the range of the offset or the weights.")
    return totals


SIZES: Statistic[Site, At] = Statistic("risk-set-sizes", At, _sizes)
RISK_SETS: Statistic[Site, At] = Statistic("risk-sets", At, _risk_sets)
