"""The first rounds: how many patients there are, and where their covariates and responses lie."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from coxveil_core.analyses.glm.private.statistics import SURVEY, Family, SurveyAt
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import gaussian_blocks, share_out
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.denoising import Count
from coxveil_core.numerics.location import OFFSET_RANGE, Location, look_until_settled

_BLOCK_SHARES = {"patients": 0.1, "shifts": 0.5, "sizes": 0.4}
_CONFIRMING_SHARES = {"patients": 0.3, "shifts": 0.5, "sizes": 0.2}
_USUAL_COUNTS = (0.0, 5.0)


@dataclass(frozen=True)
class Outline:
    """What a private fit needs to know of a model, all of it public. Every model has an intercept."""

    family: Family
    ranges: Floats
    """A rough low and high for each term but the intercept."""
    has_offset: bool = False
    response_range: tuple[float, float] | None = None
    """A Gaussian model needs it."""
    terms: tuple[str, ...] = ()
    """Their names, by which the steps of a plan share what they know of them."""


@dataclass(frozen=True)
class Findings:
    location: Location
    patients: Count
    settled: bool = False

    def start(self, outline: Outline) -> tuple[float, float, float, float]:
        """With no effects: the response's unit, and in it the mean response, the intercept and the dispersion."""
        where = self.location
        mean, scale, error = where.origin[-1], where.scale[-1], where.origin_sd[-1] * where.scale[-1]
        offset, spread = (where.origin[-2], where.scale[-2]) if outline.has_offset else (0.0, 0.0)
        if outline.family == "gaussian":
            return scale, mean / scale, (mean - offset) / scale, 1.0
        if outline.family == "poisson":
            mean = max(mean, error)
            return 1.0, mean, math.log(mean) - offset - min(spread**2 / 2, 0.5), max(1.0, scale**2 / mean)
        mean = float(np.clip(mean, min(error, 0.5), max(1 - error, 0.5)))
        return 1.0, mean, math.log(mean / (1 - mean)) - offset, 1.0


def survey(sums: Sums, outline: Outline, rho: float) -> Findings:
    offset = [OFFSET_RANGE] if outline.has_offset else []
    location = Location.guess(outline.ranges, *offset, _response_range(outline))
    if sums.known is not None:
        location = location.recalling(outline.terms, sums.known.centres)
    return look_until_settled(Findings(location, Count()), partial(_look, sums, outline), rho, sums.noise_sd(1, rho))


def _response_range(outline: Outline) -> tuple[float, float]:
    if outline.family == "binomial":
        return 0.0, 1.0
    if outline.family == "poisson":
        # Counts are mostly far below the top of their range, and the survey climbs more easily than it descends.
        return _USUAL_COUNTS if outline.response_range is None else (0.0, max(outline.response_range[1] / 4, 2.0))
    assert outline.response_range is not None, "a Gaussian model needs the range of its response"
    return outline.response_range


def _look(sums: Sums, outline: Outline, known: Findings, rho: float) -> Findings:
    location, first = known.location, not known.patients.precision
    radius = location.radius if first else location.wider_radius(sums.noise_sd(1, rho), known.patients)
    gains = share_out(
        _CONFIRMING_SHARES if first and location.well_known else _BLOCK_SHARES, shifts=radius, sizes=radius
    )
    at = SurveyAt(location.origin, location.scale, radius, gains)
    seen, noise = gaussian_blocks(sums, SURVEY, at, clip=1, rho=rho).without(gains)
    patients = known.patients.seen(float(seen["patients"]), noise["patients"])
    if sums.known is not None and first:
        patients = sums.known.sharpened(patients)
    moved = location.moved(seen, noise, patients)
    if sums.known is not None:
        sums.known.learn(moved.centres(outline.terms))
    return Findings(moved, patients, moved.confirms(location) if first else moved.is_near(location))
