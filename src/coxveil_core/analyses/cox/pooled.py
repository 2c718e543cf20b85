"""One baseline for all sites: risk sets are summed at the event times on the study's grid.

A site sends S₀ and S₁ for each time, but no matrix for each. The information's sum over rows needs the hazard at the
new β, which only the end of that round brings, so the sites use the hazard foreseen from the last round. The result is
the true risk-set covariances under slightly wrong weights. The score is exact, the error shrinks with the square of the
step, and the search goes on until it has vanished. That halves the rounds.

Where S₁ would fill several ciphertexts, the rounds between the first and the last send only a sketch of it, and the
risk sets' means are interpolated. That bends the path of the search a little, but not its end.
"""

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.hazard import Baseline, Events, Hazard, scaled
from coxveil_core.analyses.cox.inventory import Inventory
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.statistics.risk_set_sums import (
    RISK_SETS,
    SIZES,
    At,
    SharedBaseline,
    risk_sets_layout,
    sizes_layout,
    sketched,
)
from coxveil_core.analyses.cox.stratified import CoxPoint, opening_bounds
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.sums import WIDEST, Sums, Widening
from coxveil_core.errors import AnalysisError, NotEvaluableError
from coxveil_core.kernel.query import FLAGS
from coxveil_core.numerics.algebra import independent, invert, relative_size
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.study.time_grid import TimeGrid

_FORESEEN = 1e-7
"""The information counts as exact once no risk set is further than this from what was foreseen."""
_SITE_SAVES, _STUDY_SAVES = 16_000, 200_000
"""The values that a sketch must save in a round, at each site and at all, to pay for the further rounds."""
_FAINT = 1e-10
"""On two primes, a sum below this share of its bound has too few digits to give a scale."""
_SKETCH_ERROR = 0.05
_MOST_SKETCHES = 8
_LAST_STEP = 1e-13
"""A step whose squared length in standard errors is below this should be the last."""


class Pooled:
    """`strata` lists those with events, and `times` their event times, latest first."""

    def __init__(
        self, sums: Sums, inventory: Inventory, grid: TimeGrid, options: CoxOptions, centre: Floats, reach: Floats
    ) -> None:
        self._sum, self._count, self._inventory = Widening(sums), sums.counts, inventory
        self._efron, self.centre, self._reach = options.ties == "efron", centre, reach
        fractional = inventory.fractional or options.fine_gray or inventory.size[-1] > 0
        self._whole_sizes = not fractional and inventory.rows * inventory.heaviest < 2**53
        self.strata: list[int] = np.flatnonzero(inventory.grid_events.any(axis=1)).tolist()
        points = [np.flatnonzero(inventory.grid_events[stratum])[::-1] for stratum in self.strata]
        self.times = [grid.times(some) for some in points]
        self._counts: list[Ints] = [inventory.grid_events[s, some] for s, some in zip(self.strata, points, strict=True)]
        self._lengths = [(len(count), self._efron * int((count > 1).sum())) for count in self._counts]
        self._layouts = {sketch: risk_sets_layout(len(centre) - 1, self._lengths, sketch) for sketch in (False, True)}
        saved, self._sketches_left = self._layouts[False].length - self._layouts[True].length, 0
        self._sketching_pays = saved > max(_SITE_SAVES, _STUDY_SAVES / len(sums.scope.sites))
        if (slots := self._layouts[False].length + FLAGS) > sums.capacity:
            raise AnalysisError(
                f"Pooling these risk sets takes {slots:,} values a round, and the limit is {sums.capacity:,}. Use "
                "fewer terms, Breslow's ties, or a coarser `resolution` in the study file with `round_up: true`."
            )

    def null(self) -> CoxPoint:
        """A small round first finds the risk sets' sizes, so that there is something to foresee."""
        beta, most = np.zeros(len(self.centre) - 1), self._inventory.rows * self._inventory.heaviest
        events = [Events(count, np.ones(len(count)), self._efron) for count in self._counts]
        at = self.share(
            beta, tuple(_unit_baseline(some, np.zeros(len(some.weight)), np.zeros(len(some.tied))) for some in events)
        )
        layout, bound = sizes_layout(self._lengths), most * np.exp(min(self._reach[-1], 24.0))
        if self._whole_sizes:
            totals = layout.unpack(self._count(SIZES, at, layout.length).astype(np.float64))
        else:
            totals = layout.unpack(self._sum(SIZES, at, np.full(layout.length, bound), WIDEST))
        foreseen = []
        for index, count in enumerate(self._counts):
            weight, total, dying = (
                totals[f"weight {index}"],
                _positive(totals[f"total {index}"]),
                totals[f"dying {index}"],
            )
            exact = Events(count, weight, self._efron)
            foreseen.append(_unit_baseline(exact, np.log(total), dying / total[exact.tied]))
        reach = np.where(self._reach > 0, self._reach, 1.0)[:-1]
        bounds = [np.tile(reach, (times, 1)) for times, _ in self._lengths]
        head = opening_bounds(self._inventory, self._reach)
        if not self._sketching_pays:
            return self._ask(beta, foreseen, head, bounds, 4.0, WIDEST)
        # The sketch finds the scale, so that the full round needs fewer primes. That in turn tests the sketch.
        sketch = self._ask(beta, foreseen, head, bounds, 4.0, 2, sketch=True)
        faint = sketch.sums.squares < _FAINT * Derivatives.of(head, len(beta)).squares
        if faint.any():
            sketch = self._ask(beta, foreseen, head, bounds, 4.0, WIDEST, sketch=True)
        full = self.evaluate(beta, sketch, 2 if _pivot(sketch.sums) > 1e-2 else WIDEST)
        self._sketches_left = _MOST_SKETCHES * (_disagreement(full.sums, sketch.sums) < _SKETCH_ERROR)
        return full

    def evaluate(self, beta: Floats, near: CoxPoint, width: int) -> CoxPoint:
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
            bounds.append(4 * typical + np.abs(means))
        length = float(step @ sums.information @ step) / sums.weight
        sketch = self._sketches_left > 0 and width == 2 and length * self._inventory.events > _LAST_STEP
        self._sketches_left -= sketch
        return self._ask(beta, foreseen, sums.next_bounds(), bounds, 1024.0 if length > 1e-3 else 4.0, width, sketch)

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
        self,
        beta: Floats,
        foreseen: list[Baseline],
        head: Floats,
        means: list[Floats],
        growth: float,
        width: int,
        sketch: bool = False,
    ) -> CoxPoint:
        """`head` bounds the derivatives, `means` each risk set's x̄, and `growth` its size against that foreseen."""
        layout, bounds = self._layouts[sketch], dict[str, Floats | float](derivatives=head)
        for index, (guess, some) in enumerate(zip(foreseen, means, strict=True)):
            bounds |= {f"total {index}": growth, f"dying {index}": growth}
            bounds[f"sums {index}"] = growth * (some[sketched(len(some))] if sketch else some)
            bounds[f"dying sums {index}"] = growth * (some[:0] if sketch else some[guess.events.tied])
        at = structs.replace(self.share(beta, tuple(foreseen)), sketch=sketch)
        totals = layout.unpack(self._sum(RISK_SETS, at, layout.pack(**bounds), width))
        sums, baselines, error, scale = Derivatives.of(totals["derivatives"], len(beta)), [], 0.0, 0.0
        for index, guess in enumerate(foreseen):
            events, used = guess.events, guess.hazard
            total, dying = _positive(totals[f"total {index}"]), totals[f"dying {index}"]
            at_risk, dying_sums = totals[f"sums {index}"], totals[f"dying sums {index}"]
            if sketch:
                between = _interpolated(at_risk, total)
                at_risk, dying_sums = scaled(between, total), scaled(between[events.tied], dying)
            true = Baseline(events, guess.shift, total, dying, at_risk, dying_sums)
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
        return CoxPoint(beta, sums, bool(error < _FORESEEN) and not sketch, tuple(baselines))


def _interpolated(sums: Floats, total: Floats) -> Floats:
    """Every risk set's x̄, from S₁ at the sketched times."""
    times, known = np.arange(len(total)), sketched(len(total))
    return np.column_stack([np.interp(times, known, column / total[known]) for column in sums.T])


def _pivot(sums: Derivatives) -> float:
    """The least share of a column that is its own. It is zero if one is aliased."""
    try:
        return invert(sums.information, sums.squares, np.arange(len(sums.score)))[1]
    except np.linalg.LinAlgError:
        return 0.0


def _disagreement(true: Derivatives, rough: Derivatives) -> float:
    """The relative error of the rough information."""
    free = independent(true.information, true.squares, np.arange(len(true.score)))
    return relative_size(rough.information - true.information, invert(true.information, true.squares, free)[0])


def _unit_baseline(events: Events, shift: Floats, dying: Floats) -> Baseline:
    """Risk sets whose size is all in their `shift`."""
    return Baseline(events, shift, np.ones(len(shift)), dying, np.empty(0), np.empty(0))


def _positive(totals: Floats) -> Floats:
    if not (totals > 0).all():
        raise NotEvaluableError("A pooled risk set is too small to sum. Narrow the range of the offset or the weights.")
    return totals
