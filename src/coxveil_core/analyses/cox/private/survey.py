"""The first rounds: how many events there are, when they happen, and where the covariates lie."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from coxveil_core.analyses.cox.private.sizing import MOST_INTERVALS
from coxveil_core.analyses.cox.private.statistics import MOST_RECURRENCES, SPREAD, SURVEY, SpreadAt, SurveyAt
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import gaussian_blocks, share_out
from coxveil_core.engine.known import Known, outcome_of
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.rowwise import symmetric
from coxveil_core.numerics.denoising import Count, NoisyCovariance, towards
from coxveil_core.numerics.location import OFFSET_RANGE, Location, look_until_settled
from coxveil_core.study.model import Model

_SPREAD = 0.05
"""The largest share of the budget that the spread may take."""
_BLOCK_SHARES = {"patients": 0.1, "cases": 0.1, "recurrences": 0.05, "times": 0.15, "shifts": 0.35, "sizes": 0.3}
_CONFIRMING_SHARES = {"patients": 0.25, "cases": 0.25, "times": 0.1, "shifts": 0.15, "sizes": 0.25}


def quantiles(intervals: int) -> Floats:
    """Where to cut the event times: more finely at both ends, where hazards and risk sets change fastest."""
    even = np.linspace(0, 1, intervals + 1)
    shares: Floats = (even + np.sin(even * np.pi / 2) ** 2) / 2
    return shares


def midpoints(intervals: int) -> Floats:
    """The share of events that precede the middle of each interval."""
    edges = quantiles(intervals)
    return (edges[1:] + edges[:-1]) / 2


@dataclass(frozen=True)
class EventTimes:
    """A distribution function, linear in √time between its knots."""

    times: Floats
    shares: Floats

    def cuts(self, intervals: int) -> Floats:
        return np.maximum.accumulate(np.interp(quantiles(intervals), self.shares, np.sqrt(self.times)) ** 2)


@dataclass(frozen=True)
class Overview:
    times: EventTimes
    location: Location
    patients: Count
    cases: Count
    """Patients with an event."""
    recurrences: Count
    settled: bool = False
    times_recalled: bool = False
    """Whether `times` are another step's, and still stand."""


def survey(sums: Sums, model: Model, rho: float, *, recurrent: bool) -> Overview:
    location = Location.guess(model.ranges, *([OFFSET_RANGE] if model.has_offset else []))
    times = EventTimes(np.array([0, model.time.max]), np.array([0.0, 1.0]))
    guess = Overview(times, location, Count(), Count(), Count())
    look = partial(_look, sums, recurrent)
    if sums.known is not None:
        guess, look = _recalled(guess, sums.known, model), partial(_shared_look, sums, sums.known, model, recurrent)
    return look_until_settled(guess, look, rho, sums.noise_sd(1, rho))


def _recalled(guess: Overview, known: Known, model: Model) -> Overview:
    guess = replace(guess, location=guess.location.recalling(model.terms, known.centres))
    times = known.event_times.get(outcome_of(model.spec.formula))
    return guess if times is None else replace(guess, times=EventTimes(*times), times_recalled=True)


def _shared_look(sums: Sums, known: Known, model: Model, recurrent: bool, before: Overview, rho: float) -> Overview:
    found, outcome = _look(sums, recurrent, before, rho), outcome_of(model.spec.formula)
    if not before.patients.precision:
        found = replace(found, patients=known.sharpened(found.patients), cases=known.sharpened(found.cases, outcome))
    known.learn(found.location.centres(model.terms))
    if found.settled:
        known.event_times.setdefault(outcome, (found.times.times, found.times.shares))
    return found


def measure_spread(sums: Sums, model: Model, found: Overview, guess: NoisyCovariance, rho: float) -> NoisyCovariance:
    """Takes a round only if a small part of `rho` can improve on the guess."""
    terms, patients = len(guess.matrix), found.patients.positive
    whole_noise = sums.noise_sd(1.5 * terms, rho) / patients
    share = float(np.clip((whole_noise / 0.05) ** 2, 0.01, _SPREAD))
    noise = whole_noise / math.sqrt(share)
    if terms == 1 or noise > 0.3:
        return guess
    leverage = 1.5 * terms * math.sqrt(max(1.0, 0.03 / noise))
    at = SpreadAt(found.location.axes, leverage, leverage / 4)
    released = gaussian_blocks(sums, SPREAD, at, clip=math.hypot(leverage, at.count_gain), rho=share * rho)
    weight = float(np.clip(released["count"] / at.count_gain, 0.3 * patients, patients))
    spread = guess.updated(symmetric(released["products"]) / weight, released.sd / weight)
    if sums.known is not None:
        sums.known.learn_spread(model.terms, at.axes.scale, spread)
    return spread


def _look(sums: Sums, recurrent: bool, known: Overview, rho: float) -> Overview:
    location, first = known.location, not known.patients.precision
    bins, radius = 5, location.radius
    shares = _BLOCK_SHARES | ({} if recurrent else {"recurrences": 1e-12})
    if first and location.well_known:
        shares |= _CONFIRMING_SHARES
    if not first:
        bins = int(np.clip(known.cases.positive / sums.noise_sd(8, rho), 3, MOST_INTERVALS))
        radius = location.wider_radius(sums.noise_sd(1, rho), known.patients)
        shares |= {"patients": 0.05, "cases": 0.05}
    gains = share_out(shares, recurrences=MOST_RECURRENCES, shifts=radius, sizes=radius)
    at = SurveyAt(location.origin, location.scale, radius, known.times.cuts(bins), gains)
    seen, noise = gaussian_blocks(sums, SURVEY, at, clip=1, rho=rho).without(gains)
    cases = known.cases.seen(float(seen["cases"]), noise["cases"])
    known = replace(
        known,
        patients=known.patients.seen(float(seen["patients"]), noise["patients"]),
        cases=cases.seen(seen["times"].sum(), noise["times"] * math.sqrt(bins)),
        recurrences=known.recurrences.seen(float(seen["recurrences"]), noise["recurrences"]),
    )

    expected, events = np.diff(quantiles(bins)), known.cases.positive
    masses = towards(expected, 0.5 * expected, seen["times"] / events, noise["times"] / events)[0]
    masses = np.maximum(masses, 1e-3 * expected)
    moved = location.moved(seen, noise, known.patients)
    as_expected = bool((masses / expected).max() < 2)
    recalled = known.times_recalled and as_expected
    settled = recalled and moved.confirms(location) if first else as_expected and moved.is_near(location)
    times = known.times if recalled else EventTimes(at.cuts, np.append(0, np.cumsum(masses)) / masses.sum())
    return replace(known, times=times, location=moved, settled=settled, times_recalled=recalled)
