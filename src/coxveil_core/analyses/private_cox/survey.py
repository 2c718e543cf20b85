"""The first rounds: how many events there are, when they happen, and where the covariates lie."""

import math
from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.analyses.private_cox.denoising import Shape, towards
from coxveil_core.analyses.private_cox.piecewise import Axes
from coxveil_core.analyses.private_cox.statistics import MOST_RECURRENCES, SPREAD, SURVEY, SpreadAt, SurveyAt, symmetric
from coxveil_core.analyses.private_cox.tune import T
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Floats
from coxveil_core.study.model import Model

MOST_SURVEYS = 4
_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal


@dataclass(frozen=True)
class Count:
    """The precision-weighted mean of noisy counts."""

    weighted: float = 0.0
    precision: float = 0.0

    def seen(self, value: float, sd: float) -> "Count":
        return Count(self.weighted + value / sd**2, self.precision + 1 / sd**2)

    @property
    def mean(self) -> float:
        return self.weighted / self.precision

    @property
    def sd(self) -> float:
        return 1 / math.sqrt(self.precision)

    @property
    def positive(self) -> float:
        """Safe to divide by."""
        return max(self.mean, self.sd, 1.0)


@dataclass(frozen=True)
class Clock:
    """The distribution of event times, linear in √time between knots."""

    times: Floats
    shares: Floats

    def cuts(self, intervals: int) -> Floats:
        cuts: Floats = np.interp(quantiles(intervals), self.shares, np.sqrt(self.times)) ** 2
        return cuts


def quantiles(intervals: int) -> Floats:
    """Where to cut the event times: more finely at both ends, where hazards and risk sets change fastest."""
    even = np.linspace(0, 1, intervals + 1)
    return (even + np.sin(even * np.pi / 2) ** 2) / 2


@dataclass(frozen=True)
class Survey:
    """`origin` and `scale` end with the offset's, where there is one."""

    patients: Count
    cases: Count
    """Patients with an event."""
    recurrences: Count
    clock: Clock
    origin: Floats
    scale: Floats
    origin_sd: Floats
    """In units of `scale`."""
    scale_sd: Floats
    """Relative."""
    settled: bool = False


def survey(sums: Sums, model: Model, rho: float, recurrent: bool) -> Survey:
    """Start from the study's hints, and look again for as long as the last look changed much and budget allows."""
    ranges = np.vstack([model.ranges, [-6.0, 6.0]]) if model.has_offset else model.ranges
    width = ranges[:, 1] - ranges[:, 0]
    width = np.where(width > 0, width, 1.0)
    ones = np.ones(len(ranges))
    clock = Clock(np.array([0, model.time.max]), np.array([0.0, 1.0]))
    scale = np.where(width == 1, 0.5, width / 4)
    found = Survey(Count(), Count(), Count(), clock, ranges.mean(axis=1), scale, 0.7 * ones, 0.35 * ones)
    found = _look(sums, found, T.first * rho, recurrent, model)
    left = T.surveys * rho
    for look in range(1, MOST_SURVEYS):
        share = rho * float(np.clip((_location_noise(sums, found, rho) / T.location) ** 2, 0.01, T.survey_most))
        if share > left or (found.settled and look > 1):
            break
        found, left = _look(sums, found, share, recurrent, model), left - share
    return found


def spread(sums: Sums, found: Survey, terms: int, rho: float) -> Shape:
    """The covariates' correlations over all patients, if a small part of `rho` can tell them from noise."""
    shape = Shape(np.eye(terms), math.hypot(0.25, float(found.scale_sd.mean())), T.corr)
    patients = found.patients.positive
    whole_noise = sums.noise_sd(1.5 * terms, rho) / patients
    share = float(np.clip((whole_noise / 0.05) ** 2, 0.01, T.spread_most))
    noise = whole_noise / math.sqrt(share)
    if terms == 1 or noise > T.spread_skip:
        return shape
    leverage = 1.5 * terms * max(1.0, 0.03 / noise) ** 0.5
    at = SpreadAt(Axes(found.origin[:terms], found.scale[:terms], np.eye(terms)), leverage, leverage / 4)
    released = sums.gaussian(
        SPREAD, at, terms * (terms + 1) // 2 + 1, clip=math.hypot(leverage, at.count_gain), rho=share * rho
    )
    weight = float(np.clip(released.values[-1] / at.count_gain, 0.3 * patients, patients))
    return shape.updated(symmetric(released.values[:-1], terms) / weight, released.sd / weight)


def rare(model: Model, origin: Floats, scale: Floats) -> Floats:
    """Which terms look like the indicator of a rare or nearly universal level."""
    low, high = model.ranges.T
    terms = len(low)
    return (high - low == 1) & (np.minimum(origin[:terms] - low, high - origin[:terms]) < 1.5 * scale[:terms])


def _location_noise(sums: Sums, found: Survey, rho: float) -> float:
    """On a covariate's mean, in units of its scale, were all of `rho` spent on one look."""
    return sums.noise_sd(2 * _radius(len(found.origin)), rho) / found.patients.positive


def _radius(covariates: int) -> float:
    return math.sqrt(1.2 * covariates + 2)


def _look(sums: Sums, known: Survey, rho: float, recurrent: bool, model: Model) -> Survey:
    covariates, bins, radius = len(known.origin), 5, _radius(len(known.origin))
    shares = np.array([0.1, 0.1, 0.05 * recurrent, 0.15, 0.35, 0.3])
    if known.patients.precision:
        bins = int(np.clip(known.cases.positive / sums.noise_sd(8, rho), 3, 32))
        radius *= float(np.clip(0.03 / _location_noise(sums, known, rho), 1, 9)) ** 0.5
        shares[:2] /= 2
    gains = np.sqrt(shares / shares.sum()) / [1, 1, MOST_RECURRENCES, 1, radius, radius]
    cuts = known.clock.cuts(bins)
    at = SurveyAt(known.origin, known.scale, radius, cuts, gains)
    released = sums.gaussian(SURVEY, at, 3 + bins + 2 * covariates, clip=1, rho=rho)
    gains = np.where(gains > 0, gains, 1e-9)
    blocks = np.split(released.values, np.cumsum([1, 1, 1, bins, covariates]))
    everyone, cases, recurrences, times, deviations, sizes = (b / gain for b, gain in zip(blocks, gains, strict=True))
    noise = released.sd / gains
    known = replace(
        known,
        patients=known.patients.seen(everyone[0], noise[0]),
        cases=known.cases.seen(cases[0], noise[1]).seen(times.sum(), noise[3] * math.sqrt(bins)),
        recurrences=known.recurrences.seen(recurrences[0], noise[2]),
    )

    expected, events = np.diff(quantiles(bins)), known.cases.positive
    masses = np.maximum(towards(expected, 0.5 * expected, times / events, noise[3] / events)[0], 1e-3 * expected)
    clock = Clock(cuts, np.concatenate([[0], np.cumsum(masses)]) / masses.sum())

    patients = known.patients.positive
    shift, shift_sd = towards(0.0, known.origin_sd, deviations / patients, noise[4] / patients)
    guess = _MEAN_SIZE * np.sqrt(T.guess + shift**2)
    size, size_sd = towards(guess, known.scale_sd * _MEAN_SIZE, sizes / patients, noise[5] / patients)
    # A size within its error of zero says only that the scale is at most about that error.
    factor = np.sqrt(np.maximum((size / _MEAN_SIZE) ** 2 - shift**2, 0) + size_sd**2 + shift_sd**2)
    factor = np.maximum(factor, np.maximum(0.5 * np.abs(shift), 0.01))
    origin, scale = known.origin + shift * known.scale, known.scale * factor
    floor = np.clip(T.rare * math.sqrt(_location_noise(sums, known, sums.rho)), 0.05, 0.3)
    terms = len(model.terms)
    scale[:terms] = np.where(rare(model, origin, scale), np.clip(scale[:terms], floor, 0.5), scale[:terms])
    factor = scale / known.scale
    # A large move may have been cut short by the radius, and a scale measured around a wrong origin is too large.
    origin_sd = np.minimum(np.hypot(shift_sd, 0.25 * shift) / factor, 1.0)
    scale_sd = np.minimum(np.hypot(size_sd / factor, 0.2 * np.minimum(np.abs(shift) / factor, 2)), 0.4)
    settled = (
        max(np.abs(np.log(factor)).max(), np.abs(shift / factor).max(), np.abs(masses / expected - 1).max() / 2) < 0.5
    )
    return replace(
        known, clock=clock, origin=origin, scale=scale, origin_sd=origin_sd, scale_sd=scale_sd, settled=bool(settled)
    )
