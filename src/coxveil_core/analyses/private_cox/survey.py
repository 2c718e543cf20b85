"""The first rounds: how many events there are, when they happen, and where the covariates lie."""

import math
from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.analyses.private_cox import hints
from coxveil_core.analyses.private_cox.denoising import Count, Shape, towards
from coxveil_core.analyses.private_cox.piecewise import Axes
from coxveil_core.analyses.private_cox.sizing import MOST_INTERVALS
from coxveil_core.analyses.private_cox.statistics import MOST_RECURRENCES, SPREAD, SURVEY, SpreadAt, SurveyAt, symmetric
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Bools, Floats
from coxveil_core.study.model import Model

_MOST_LOOKS = 4
# Shares of the budget: the first look, the most for any other, all others together, and the most for the spread.
_FIRST, _LOOK, _LATER_LOOKS, _SPREAD = 0.04, 0.06, 0.13, 0.05
_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal
_RARE_SCALE = 1 / 3  # keeps a rare level within the survey's radius
_OFFSET_RANGE = (-6.0, 6.0)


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
class Location:
    """Each term's mean and deviation, and then the offset's if there is one. Errors are in units of `scale`."""

    origin: Floats
    scale: Floats
    origin_sd: Floats
    scale_sd: Floats

    def rare_levels(self, model: Model) -> Bools:
        return hints.rare_levels(model.ranges, self.origin[: len(model.terms)], self.scale[: len(model.terms)])

    def axes(self, terms: int) -> Axes:
        return Axes(self.origin[:terms], self.scale[:terms], np.eye(terms))


@dataclass(frozen=True)
class Survey:
    times: EventTimes
    location: Location
    patients: Count
    cases: Count
    """Patients with an event."""
    recurrences: Count
    settled: bool = False


def survey(sums: Sums, model: Model, rho: float, *, recurrent: bool) -> Survey:
    """Start from the study's hints, and look again while the last look changed much and the budget allows."""
    ranges = np.vstack([model.ranges, _OFFSET_RANGE]) if model.has_offset else model.ranges
    width, ones = ranges[:, 1] - ranges[:, 0], np.ones(len(ranges))
    scale = np.where(hints.indicators(ranges) | (width == 0), 0.5, width / 5)
    times = EventTimes(np.array([0, model.time.max]), np.array([0.0, 1.0]))
    found = Survey(times, Location(ranges.mean(axis=1), scale, 0.7 * ones, 0.35 * ones), Count(), Count(), Count())
    found, left = _look(sums, model, found, _FIRST * rho, recurrent), _LATER_LOOKS
    for _ in range(1, _MOST_LOOKS):
        share = float(np.clip((_origin_noise(sums, found, rho) / 0.1) ** 2, 0.01, _LOOK))
        if share > left or found.settled:
            break
        found, left = _look(sums, model, found, share * rho, recurrent), left - share
    return found


def guess_spread(model: Model, location: Location) -> Shape:
    """The covariance over all patients, in units of the scales. A rare level's variance follows from its mean."""
    terms, rare = len(model.terms), location.rare_levels(model)
    origin, scale = location.origin[:terms], location.scale[:terms]
    share = np.clip(hints.edges(model.ranges, origin)[0], 0.5 * location.origin_sd[:terms] * scale, 0.5)
    variances = np.where(rare, np.clip(share * (1 - share) / scale**2, 1e-4, 1), 1.0)
    errors = np.where(rare, 0.8 * variances, 1.5 * location.scale_sd[:terms])
    return Shape(np.diag(variances), np.diag(errors)).loosened(0.25, 0.2)


def measure_spread(sums: Sums, found: Survey, guess: Shape, rho: float) -> Shape:
    """Takes a round only if a small part of `rho` can improve on the guess."""
    terms, patients = len(guess.matrix), found.patients.positive
    whole_noise = sums.noise_sd(1.5 * terms, rho) / patients
    share = float(np.clip((whole_noise / 0.05) ** 2, 0.01, _SPREAD))
    noise = whole_noise / math.sqrt(share)
    if terms == 1 or noise > 0.3:
        return guess
    leverage = 1.5 * terms * math.sqrt(max(1.0, 0.03 / noise))
    at = SpreadAt(found.location.axes(terms), leverage, leverage / 4)
    length, clip = terms * (terms + 1) // 2 + 1, math.hypot(leverage, at.count_gain)
    released = sums.gaussian(SPREAD, at, length, clip=clip, rho=share * rho)
    weight = float(np.clip(released.values[-1] / at.count_gain, 0.3 * patients, patients))
    return guess.updated(symmetric(released.values[:-1], terms) / weight, released.sd / weight)


def _radius(covariates: int) -> float:
    return math.sqrt(1.2 * covariates + 2)


def _origin_noise(sums: Sums, found: Survey, rho: float) -> float:
    """In units of the scale, were `rho` spent on one look."""
    return sums.noise_sd(2 * _radius(len(found.location.origin)), rho) / found.patients.positive


def _look(sums: Sums, model: Model, known: Survey, rho: float, recurrent: bool) -> Survey:
    location, first = known.location, not known.patients.precision
    covariates, bins, radius = len(location.origin), 5, _radius(len(location.origin))
    shares = np.array([0.1, 0.1, 0.05 if recurrent else 1e-12, 0.15, 0.35, 0.3])
    if not first:
        bins = int(np.clip(known.cases.positive / sums.noise_sd(8, rho), 3, MOST_INTERVALS))
        radius *= math.sqrt(np.clip(0.03 / _origin_noise(sums, known, rho), 1, 9))
        shares[:2] /= 2
    gains = np.sqrt(shares / shares.sum()) / [1, 1, MOST_RECURRENCES, 1, radius, radius]
    at = SurveyAt(location.origin, location.scale, radius, known.times.cuts(bins), gains)
    released = sums.gaussian(SURVEY, at, 3 + bins + 2 * covariates, clip=1, rho=rho)
    blocks, noise = np.split(released.values, np.cumsum([1, 1, 1, bins, covariates])), released.sd / gains
    everyone, cases, recurrences, times, shifts, sizes = (part / gain for part, gain in zip(blocks, gains, strict=True))
    known = replace(
        known,
        patients=known.patients.seen(everyone[0], noise[0]),
        cases=known.cases.seen(cases[0], noise[1]).seen(times.sum(), noise[3] * math.sqrt(bins)),
        recurrences=known.recurrences.seen(recurrences[0], noise[2]),
    )

    expected, events, patients = np.diff(quantiles(bins)), known.cases.positive, known.patients.positive
    masses = np.maximum(towards(expected, 0.5 * expected, times / events, noise[3] / events)[0], 1e-3 * expected)
    moved = _relocated(model, location, np.array([shifts, sizes]) / patients, noise[4:] / patients)
    changes = np.log(moved.scale / location.scale), (moved.origin - location.origin) / moved.scale
    settled = not first and np.abs(changes).max() < 0.5 and (masses / expected).max() < 2
    cumulative = np.concatenate([[0], np.cumsum(masses)]) / masses.sum()
    return replace(known, times=EventTimes(at.cuts, cumulative), location=moved, settled=bool(settled))


def _relocated(model: Model, old: Location, means: Floats, noise: Floats) -> Location:
    """`means` holds those of the deviations and of their sizes. Unlike a square, a size can pin down a tiny scale."""
    shift, shift_sd = towards(0.0, old.origin_sd, means[0], noise[0])
    size, size_sd = towards(_MEAN_SIZE * np.sqrt(0.8 + shift**2), _MEAN_SIZE * old.scale_sd, means[1], noise[1])
    # A size within its error of zero says only that the scale is at most about that error.
    factor = np.sqrt(np.maximum((size / _MEAN_SIZE) ** 2 - shift**2, 0) + size_sd**2 + shift_sd**2)
    factor = np.maximum(factor, np.maximum(0.5 * np.abs(shift), 0.03))
    origin, scale, terms = old.origin + shift * old.scale, old.scale * factor, len(model.terms)
    # An indicator's mean is a share, and its deviation is at most a half.
    levels = hints.indicators(model.ranges)
    origin[:terms] = np.where(levels, np.clip(origin[:terms], *model.ranges.T), origin[:terms])
    scale[:terms] = np.where(levels, np.minimum(scale[:terms], 0.5), scale[:terms])
    rare = hints.rare_levels(model.ranges, origin[:terms], scale[:terms])
    scale[:terms] = np.where(rare, np.maximum(scale[:terms], _RARE_SCALE), scale[:terms])
    factor = scale / old.scale
    # A large move may have been cut short by the radius, and a scale measured around a wrong origin is too large.
    origin_sd = np.minimum(np.hypot(shift_sd, 0.25 * shift) / factor, 1.0)
    scale_sd = np.minimum(np.hypot(size_sd, 0.2 * shift) / factor, 0.4)
    return Location(origin, scale, origin_sd, scale_sd)
