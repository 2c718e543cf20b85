"""The arms' sizes, event times and weights, and the ceiling that the noise leaves room for."""

import math
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.cox.private.statistics import MOST_RECURRENCES
from coxveil_core.analyses.cox.private.survey import EventTimes, quantiles
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.private.statistics import (
    BINS,
    COUNTS,
    TIMES,
    WEIGHTS,
    NoParameters,
    TimesAt,
    WeightsAt,
)
from coxveil_core.analyses.effect.private.weights import Tapered
from coxveil_core.analyses.effect.result import Arm
from coxveil_core.analyses.effect.weights import Weighting
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import gaussian_blocks, share_out
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.denoising import Count, towards
from coxveil_core.study.groups import has_ids

TIME_LOOKS = 3
_LEAST_ROOM, _MOST_ROOM = 2.0, 40.0
"""Of the ceiling, in typical weights of the arm whose weights are larger."""


@dataclass(frozen=True)
class Sizes:
    """Control and then treated, before trimming. `sd` is the noise on each number of patients."""

    patients: Floats
    events: Floats
    sd: float

    @property
    def shares(self) -> Floats:
        return np.asarray(self.patients / self.patients.sum())


def count_arms(sums: Sums, rho: float) -> Sizes:
    found = gaussian_blocks(sums, COUNTS, NoParameters(), clip=1, rho=rho)
    sd = math.sqrt(2) * found.sd
    patients = np.maximum(found["censored"] + found["failed"], max(sd, 1.0))
    return Sizes(patients, np.clip(found["failed"], 0, patients), sd)


def locate_events(sums: Sums, sizes: Sizes, horizon: float, rho: float) -> tuple[EventTimes, int]:
    """When events happen, and how many to follow a patient for. Each look places its bins by the one before."""
    times, recurrences = EventTimes(np.array([0, horizon]), np.array([0.0, 1.0])), Count()
    events, gain = max(float(sizes.events.sum()), sizes.sd, 1.0), 0.15 * has_ids(sums.scope.dictionary)
    clip, each = math.hypot(1, gain * MOST_RECURRENCES), rho / TIME_LOOKS
    bins = int(np.clip(events / sums.noise_sd(3 * clip, each), 4, 30))
    expected = np.diff(quantiles(bins))
    for look in range(TIME_LOOKS):
        at = TimesAt(times.cuts(bins), gain)
        found = gaussian_blocks(sums, TIMES, at, clip=clip, rho=each)
        masses = towards(expected, expected / (1 + look), found["times"] / events, found.sd / events)[0]
        masses = np.maximum(masses, min(0.2, found.sd / events) * expected)
        times = EventTimes(at.cuts, np.append(0, np.cumsum(masses)) / masses.sum())
        recurrences = recurrences.seen(float(found["recurrences"]) / gain, found.sd / gain) if gain else recurrences
    further = max(recurrences.mean - 2.5 * recurrences.sd, 0) / events if gain else 0.0
    return times, round(1 + 3 * min(further, MOST_RECURRENCES))


def taper(coefficients: Floats, spread: float, sizes: Sizes, options: EffectOptions, noise: float) -> Tapered:
    """The ceiling rises as the events outgrow `noise`, that of a count, so the estimand tends to the exact one."""
    control, treated = sizes.shares.tolist()
    weighting = Weighting.fitted(coefficients, sizes.patients, options.stabilise, options.max_weight)
    room = _LEAST_ROOM * max(1.0, math.sqrt(sizes.events.min()) / noise / 2) ** 0.6
    needed = _LEAST_ROOM * math.exp(3 * min(spread, 5))  # if the log odds are normal, with that deviation
    room = min(room, math.sqrt(room * needed), _MOST_ROOM)
    if options.estimand == "overlap":
        ceiling = 1.0
    elif options.estimand == "att":
        ceiling = max(1.0, 1.5 * room * treated / control)
    else:
        ceiling = room if options.stabilise else room / min(control, treated)
    return Tapered(weighting, min(weighting.cap, float(f"{ceiling:.2g}")))


def expected_totals(tapered: Tapered, sizes: Sizes, options: EffectOptions, overlap: float) -> Floats:
    """A guess at each arm's sum of shares. `overlap` is the sum of e(1 - e) over the patients."""
    whole = {"overlap": overlap, "att": sizes.patients[1], "ate": sizes.patients.sum()}[options.estimand]
    return np.asarray(np.minimum(np.array(tapered.weighting.factors) * whole / tapered.ceiling, sizes.patients))


@dataclass(frozen=True)
class Weights:
    """For each arm, in shares of the ceiling."""

    total: Floats
    typical: Floats
    """The sum of squares over the sum. An arm counts as `total / typical` patients of this weight."""
    arms: list[Arm]


def weigh_arms(
    sums: Sums,
    tapered: Tapered,
    sizes: Sizes,
    expected: Floats,
    spread: float,
    options: EffectOptions,
    labels: tuple[str, str],
    rho: float,
) -> Weights:
    """`expected` is a guess at each arm's total."""
    shares = {"weight": 0.25, "square": 0.25, "bins": 0.35}
    shares |= {"tapered": 0.15} if options.estimand != "overlap" or options.max_weight else {}
    shares |= {"trimmed": 0.15, "trimmed_failed": 0.05} if options.trim else {}
    gains = share_out(shares)
    seen, noise = gaussian_blocks(sums, WEIGHTS, WeightsAt(tapered.numbers, gains), clip=1, rho=rho).without(gains)

    trimmed = np.clip(seen.get("trimmed", np.zeros(2)), 0, sizes.patients - 1)
    patients = sizes.patients - trimmed
    events = np.clip(sizes.events - np.clip(seen.get("trimmed_failed", 0.0), 0, trimmed), 0, patients)
    weight = np.clip(towards(expected, 0.2 * expected, seen["weight"], noise["weight"])[0], 0.5, patients)
    mean = weight / patients
    guess = mean + np.minimum(mean * _variation(options, sizes, spread), (1 - mean) / 3)
    typical = np.clip(towards(guess, 0.3 * guess, seen["square"] / weight, noise["square"] / weight.min())[0], mean, 1)
    bins = _histograms(seen["bins"], sizes.patients)
    arms = [
        Arm(
            label=label,
            n=float(patients[arm]),
            events=float(events[arm]),
            weight=float(weight[arm] * tapered.ceiling),
            effective_n=float(weight[arm] / typical[arm]),
            trimmed=float(trimmed[arm]),
            capped=float(np.clip(seen["tapered"][arm], 0, patients[arm])) if "tapered" in seen else 0.0,
            propensity=bins[arm].tolist() if sizes.patients[arm] > BINS / 2 * noise["bins"] else [],
        )
        for arm, label in enumerate(labels)
    ]
    return Weights(weight, typical, arms)


def _variation(options: EffectOptions, sizes: Sizes, spread: float) -> Floats:
    """A guess at each arm's variance of weights over their squared mean, if the log odds are normal."""
    of_odds = math.expm1(min(spread, 3) ** 2)
    if options.estimand == "overlap":
        return spread**2 * sizes.shares**2
    return np.array([of_odds, 0]) if options.estimand == "att" else of_odds * (1 - sizes.shares) ** 2


def _histograms(counts: Floats, totals: Floats) -> Floats:
    """The nearest shares that are not negative and add up to 1."""
    shares = counts / totals[:, None]
    excess = (np.cumsum(-np.sort(-shares), axis=1) - 1) / np.arange(1, BINS + 1)
    return np.asarray(np.maximum(shares - excess.max(axis=1, keepdims=True), 0))
