"""The weighted hazard ratio: a working model from two tables, and then a few releases of one bounded score.

The score is a weighted sum of (arm - the treated share of events) × (events - expected events). An error in either
factor alone does not move it, so the working model may be rough, and most of the budget goes to a single number.
The constants were chosen on simulated cohorts. They bear on accuracy alone, never on privacy.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.private.newton import occupied_widths
from coxveil_core.analyses.cox.private.piecewise import Bounds, Frame, Hazard
from coxveil_core.analyses.effect.private.curves import LifeTables
from coxveil_core.analyses.effect.private.statistics import GROUPS, SCORE, SQUARES, Fitted, GroupsAt, ScoreAt, SquaresAt
from coxveil_core.analyses.effect.private.weights import Tapered
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import gaussian_blocks, share_out
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.rowwise import Axes
from coxveil_core.numerics.denoising import towards

_ARM = Axes(np.zeros(1), np.ones(1), np.eye(1))
_LEVEL_SD, _SHARE_SD = 0.35, 0.2
"""How much groups are expected to differ: in their log hazard, and in the treated share of their events."""
_SLOPE_ERROR, _LONGEST_STEP = 0.1, 1.0
_SMALL_NOISE = 0.22
"""In standard errors, the noise below which the bounds widen."""
_MOST_OWN_SLOTS = 1500


@dataclass(frozen=True)
class WorkingModel:
    """Rates are those at each group's centre, so they hardly change with `beta`. All counts are weighted."""

    tapered: Tapered
    frame: Frame
    log_rates: Floats
    beta: float
    events: Floats
    """By group and interval."""
    events_sd: float
    """Of their total."""
    leak: float
    """The variance that errors in both rates and centres add to the score."""
    borrowed: float = 0.0
    """The part of a typical group's centre that comes from the other groups."""

    @classmethod
    def pooled(cls, tables: LifeTables, tapered: Tapered) -> "WorkingModel":
        """One group, from the life tables behind the curves."""
        cells, sd, edges = tables.cells, tables.sd, tables.ends * tables.curve_set.model.time.resolution
        intervals, failing = len(edges) - 1, cells[:, :, 1:].sum(axis=2)
        noise = sd * math.sqrt(cells.shape[2] - 1)
        by_arm = np.maximum(failing.sum(axis=1), max(noise * math.sqrt(intervals), 0.5))
        expected = by_arm.sum() * tables.masses
        events, error = towards(expected, 0.4 * expected, failing.sum(axis=0), math.sqrt(2) * noise)
        events = np.maximum(events, np.maximum(0.2 * expected, 1e-6))

        blur = sd * np.sqrt(np.arange(intervals, 0, -1) * cells.shape[2])
        at_risk = np.cumsum(cells.sum(axis=2)[:, ::-1], axis=1)[:, ::-1] - failing / 2
        at_risk = np.maximum(at_risk, np.maximum(blur, np.outer(by_arm / by_arm.sum(), events) / 2))
        rates = events / at_risk.sum(axis=0)
        ratios, blurs = np.log(at_risk[1] / at_risk[0]), blur * np.hypot(*1 / at_risk)
        usual = float(np.average(ratios, weights=events / (blurs**2 + 0.01)))
        beta = float(np.clip(math.log(by_arm[1] / by_arm[0]) - usual, -3, 3))
        # The arm with the higher hazard empties sooner.
        thinning = -2 * math.tanh(beta / 2) * (np.cumsum(rates) - rates / 2)
        guess = usual + thinning - np.average(thinning, weights=events)
        shrunk, ratio_error = towards(guess / blurs, 0.15 / blurs, ratios / blurs, 1.0)
        shares = 1 / (1 + np.exp(-shrunk * blurs - beta))
        centre = float(np.average(shares, weights=events))

        others = 1 - shares + shares * math.exp(-beta)  # the control arm's rate over the mean rate
        log_rates = np.log(rates * others / np.diff(edges)) + beta * centre
        cuts = np.append(edges[:-1], max(edges[-1], tables.curve_set.model.time.max))
        frame = Frame(_ARM, cuts, 1, 1, True, np.array([[centre]]), (shares - centre)[:, None], Bounds(1, 1, 1, 1))
        misfit = error**2 + 2 * (events * blur / at_risk.sum(axis=0)) ** 2
        leak = float(misfit @ (ratio_error * blurs * shares * (1 - shares)) ** 2)
        return cls(tapered, frame, log_rates[None], beta, events[None], noise * math.sqrt(2 * intervals), leak)

    @property
    def shares(self) -> Floats:
        return np.clip(self.frame.centres + self.frame.drift.T, 0.005, 0.995)

    @property
    def information(self) -> float:
        return float(np.sum(self.events * self.shares * (1 - self.shares)))

    @property
    def fitted(self) -> Fitted:
        return Fitted(self.tapered.numbers, self.frame, Hazard(np.array([self.beta]), self.log_rates))

    def stretch(self, noise: float, typical: float) -> float:
        """Tight bounds lessen the `noise`, that of a count. Wide ones follow patients for longer, as Cox's fit does."""
        affordable = (_SMALL_NOISE * math.sqrt(typical * self.information) / (0.55 * noise)) ** 0.7
        # Where few patients expect more than one event, wider bounds would add little but noise.
        needed = float(np.exp(self.log_rates[0] + abs(self.beta) / 2) @ occupied_widths(self.frame.cuts))
        return float(np.clip(min(affordable, max(needed, math.sqrt(affordable))), 1, 12))

    def by_group(
        self, sums: Sums, strata: int, pooled: bool, most: int, stretch: float, typical: float, rho: float
    ) -> "WorkingModel":
        """One round. Each stratum of each site gets its own rates and centre, as far as its events outweigh the noise.

        A patient is followed up to the `most` events.
        """
        sites = 1 if pooled else len(sums.scope.sites)
        groups, total, (over_time,) = sites * strata, float(self.events.sum()), self.events / self.events.sum()
        affordable = min(math.sqrt(total / groups / sums.noise_sd(5 * most, rho)), _MOST_OWN_SLOTS / (groups * sites))
        affordable = min(affordable, math.sqrt(total / typical / groups) / 5)  # a rate needs events, even without noise
        periods, centre = int(np.clip(affordable, 1, self.frame.intervals)), float(self.frame.centres[0, 0])
        # Beside so long an intercept the arm's length is nothing, and the bound is one on the expected events.
        bounds = Bounds(100 * 1.1 * stretch, 1, 100, most)
        frame = structs.replace(
            self.frame,
            periods=periods,
            strata=strata,
            pooled=pooled,
            centres=np.full((groups, 1), centre),
            bounds=bounds,
        )
        start = replace(self, frame=frame, log_rates=np.tile(self.log_rates, (groups, 1)))
        gains = share_out({"events": 0.65, "residuals": 0.35}, residuals=stretch)
        at = GroupsAt(start.fitted, gains)
        released = gaussian_blocks(sums, GROUPS, at, clip=most, rho=rho, own_from=frame.own_from("events"))
        seen, noise = released.without(gains)

        counts, count_sd = seen["events"].sum(axis=1), noise["events"] * math.sqrt(2)
        change, error = towards(
            0.0, np.hypot(self.events_sd, 0.05 * total), counts.sum() - total, count_sd * groups**0.5
        )
        total = max(total + float(change), total / 4) if most == 1 else max(float(counts.sum()), total)
        counts = np.maximum(towards(total / groups, 0.6 * total / groups, counts, count_sd)[0], 1e-3 * total / groups)
        counts *= total / counts.sum()
        excess, excess_sd = (
            seen["events"] @ np.array([-centre, 1 - centre]),
            noise["events"] * math.hypot(centre, 1 - centre),
        )
        excess, excess_error = towards(0.0, _SHARE_SD * counts, excess, excess_sd)
        moves = np.clip(centre + excess / counts, 0.005, 0.995) - centre

        in_period = np.outer(counts, np.bincount(frame.period_of, over_time))
        residuals, residual_error = towards(0.0, _LEVEL_SD * in_period, seen["residuals"], noise["residuals"])
        levels = -np.log(np.clip(1 - residuals / in_period, 0.1, 10))
        return replace(
            start,
            frame=structs.replace(frame, centres=centre + moves[:, None]),
            log_rates=start.log_rates + levels[:, frame.period_of] + self.beta * moves[:, None],
            events=np.outer(counts, over_time),
            events_sd=float(error),
            leak=self.leak + float((residual_error**2).sum(axis=1) @ (excess_error / counts) ** 2),
            borrowed=float(np.average(1 - (excess_error / excess_sd) ** 2, weights=counts)) * (groups > 1),
        )

    def bounded(self, stretch: float) -> "WorkingModel":
        farthest = np.maximum(self.shares, 1 - self.shares).max(axis=1)
        reach = 1.03 * stretch * float(np.average(farthest, weights=self.events.sum(axis=1)))
        bounds = Bounds(reach, 1, 0.02, self.frame.bounds.events)
        return replace(self, frame=structs.replace(self.frame, bounds=bounds))

    @property
    def longest(self) -> float:
        """Of a patient's score."""
        return self.frame.bounds.reach * self.frame.bounds.events


@dataclass(frozen=True)
class Probe:
    """Where a released score points to. `sd` is the noise on that."""

    beta: float
    root: float
    sd: float


def probe(sums: Sums, model: WorkingModel, rho: float) -> Probe:
    found = gaussian_blocks(sums, SCORE, ScoreAt(model.fitted), clip=model.longest, rho=rho)
    return Probe(model.beta, model.beta + float(found["score"]) / model.information, found.sd / model.information)


def average(model: WorkingModel, probes: list[Probe]) -> tuple[float, float]:
    """The root and the variance of its noise. A probe is trusted less the farther from the root that it was made."""
    betas, roots, sds = np.array([(one.beta, one.root, one.sd) for one in probes]).T
    slope_error, root = math.hypot(_SLOPE_ERROR, model.events_sd / float(model.events.sum())), roots[-1]
    for _ in range(2):
        precisions = 1 / (sds**2 + (slope_error * (betas - root)) ** 2)
        root = precisions @ roots / precisions.sum()
    step = float(np.clip(root - model.beta, -_LONGEST_STEP, _LONGEST_STEP))
    unfinished = float(root) - model.beta - step
    return model.beta + step, float(1 / precisions.sum()) + unfinished**2 + model.leak / model.information**2


def sampling_variance(sums: Sums, model: WorkingModel, typical: float, rho: float) -> float:
    """One round. It is the robust variance of the exact fit, and starts from a guess by the `typical` weight."""
    top = (model.longest * min(1.0, 5 * typical)) ** 2
    found = gaussian_blocks(sums, SQUARES, SquaresAt(model.fitted), clip=top, rho=rho)
    guess = typical * model.information
    squares, error = map(float, towards(guess, 0.3 * guess, found["square"], found.sd))
    return (max(squares, guess / 2) + error / 4) / model.information**2
