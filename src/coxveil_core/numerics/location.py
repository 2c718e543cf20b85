"""The survey that opens a private fit: from each column's public range to its mean and deviation, in a few looks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from coxveil_core.arrays import Bools, Floats
from coxveil_core.kernel.rowwise import Axes
from coxveil_core.numerics import hints
from coxveil_core.numerics.denoising import Count, NoisyCovariance, towards

OFFSET_RANGE = (-6.0, 6.0)
_MOST_LOOKS = 4
# Shares of the budget: the first look, the most for any other, and all others together.
_FIRST, _LOOK, _LATER_LOOKS = 0.04, 0.06, 0.13
_CONFIRMING = 0.015
"""The share of a first look that need only confirm what other steps found, and count the model's own patients."""
_WELL_KNOWN = 0.3
_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal
_RARE_SCALE = 1 / 3  # keeps a rare level within the survey's radius


@dataclass(frozen=True)
class Centre:
    """A term's mean and deviation, as another step found them. Errors are in units of `scale`."""

    origin: float
    scale: float
    origin_sd: float
    scale_sd: float

    @classmethod
    def of_level(cls, share: float, sd: float) -> "Centre":
        scale = float(np.clip(2 * share * (1 - share) / _MEAN_SIZE, _RARE_SCALE, 0.5))
        return cls(share, scale, sd / scale, sd / scale)

    @property
    def error(self) -> float:
        return max(self.origin_sd, self.scale_sd)


@dataclass(frozen=True)
class Location:
    """Each column's mean and deviation. The model's `terms` come first. Errors are in units of `scale`."""

    ranges: Floats
    terms: int
    origin: Floats
    scale: Floats
    origin_sd: Floats
    scale_sd: Floats

    @classmethod
    def guess(cls, term_ranges: Floats, *others: tuple[float, float]) -> "Location":
        ranges = np.vstack([term_ranges, *others])
        width, ones = ranges[:, 1] - ranges[:, 0], np.ones(len(ranges))
        scale = np.where(hints.indicators(ranges) | (width == 0), 0.5, width / 5)
        return cls(ranges, len(term_ranges), ranges.mean(axis=1), scale, 0.7 * ones, 0.35 * ones)

    def recalling(self, terms: Sequence[str], centres: Mapping[str, Centre]) -> "Location":
        """With each term's known centre in place of the guess. Other patients may be missing here, so errors grow."""
        origin, scale, origin_sd, scale_sd = np.array([self.origin, self.scale, self.origin_sd, self.scale_sd])
        for index, term in enumerate(terms):
            if (centre := centres.get(term)) is not None and centre.origin_sd < origin_sd[index]:
                origin[index], origin_sd[index] = centre.origin, math.hypot(centre.origin_sd, 0.03)
                scale[index], scale_sd[index] = centre.scale, min(math.hypot(centre.scale_sd, 0.12), 0.4)
        scale = np.where(hints.rare_levels(self.ranges, origin, scale), np.maximum(scale, _RARE_SCALE), scale)
        return replace(self, origin=origin, scale=scale, origin_sd=origin_sd, scale_sd=scale_sd)

    def centres(self, terms: Sequence[str]) -> dict[str, Centre]:
        rows = np.column_stack([self.origin, self.scale, self.origin_sd, self.scale_sd])[: self.terms]
        return {term: Centre(*row) for term, row in zip(terms, rows.tolist(), strict=True)}

    @property
    def well_known(self) -> bool:
        """Whether a look could only confirm the terms."""
        return bool(self.origin_sd[: self.terms].max(initial=0) < _WELL_KNOWN and self.terms)

    @property
    def rare_levels(self) -> Bools:
        return hints.rare_levels(self.ranges, self.origin, self.scale)[: self.terms]

    @property
    def tails(self) -> Floats:
        return hints.tails(self.ranges, self.origin)[: self.terms]

    @property
    def axes(self) -> Axes:
        return Axes(self.origin[: self.terms], self.scale[: self.terms], np.eye(self.terms))

    @property
    def radius(self) -> float:
        """The least that a look lets a patient deviate by, over all columns."""
        return math.sqrt(1.2 * len(self.origin) + 2)

    def noise(self, count_sd: float, patients: Count) -> float:
        """On an origin, from a look whose budget would give a count this much noise."""
        return 2 * self.radius * count_sd / patients.positive

    def wider_radius(self, count_sd: float, patients: Count) -> float:
        return self.radius * math.sqrt(np.clip(0.03 / self.noise(count_sd, patients), 1, 9))

    def spread(self) -> NoisyCovariance:
        """A guess at the terms' covariance, in units of the scales. A rare level's variance follows from its mean."""
        share = np.clip(hints.edges(self.ranges, self.origin)[0], 0.5 * self.origin_sd * self.scale, 0.5)
        of_levels = np.clip(share * (1 - share) / self.scale**2, 1e-4, 1)[: self.terms]
        variances = np.where(self.rare_levels, of_levels, 1.0)
        errors = np.where(self.rare_levels, 0.8 * variances, 1.5 * self.scale_sd[: self.terms])
        return NoisyCovariance(np.diag(variances), np.diag(errors)).loosened(0.25, 0.2)

    def moved(self, sums: Mapping[str, Floats], noise: Mapping[str, float], patients: Count) -> "Location":
        """From sums of deviations, `shifts`, and of their `sizes`. Unlike a square, a size shows a tiny scale."""
        count = patients.positive
        shift, shift_sd = towards(0.0, self.origin_sd, sums["shifts"] / count, noise["shifts"] / count)
        expected = _MEAN_SIZE * np.sqrt(0.8 + shift**2)
        size, size_sd = towards(expected, _MEAN_SIZE * self.scale_sd, sums["sizes"] / count, noise["sizes"] / count)
        # A size within its error of zero says only that the scale is at most about that error.
        factor = np.sqrt(np.maximum((size / _MEAN_SIZE) ** 2 - shift**2, 0) + size_sd**2 + shift_sd**2)
        factor = np.maximum(factor, np.maximum(0.5 * np.abs(shift), 0.03))
        origin, scale = self.origin + shift * self.scale, self.scale * factor
        # An indicator's mean is a share, and its deviation is at most a half.
        levels = hints.indicators(self.ranges)
        origin = np.where(levels, np.clip(origin, *self.ranges.T), origin)
        scale = np.where(levels, np.minimum(scale, 0.5), scale)
        scale = np.where(hints.rare_levels(self.ranges, origin, scale), np.maximum(scale, _RARE_SCALE), scale)
        factor = scale / self.scale
        # A large move may have been cut short by the radius, and a scale measured around a wrong origin is too large.
        origin_sd = np.minimum(np.hypot(shift_sd, 0.25 * shift) / factor, 1.0)
        scale_sd = np.minimum(np.hypot(size_sd, 0.2 * shift) / factor, 0.4)
        return Location(self.ranges, self.terms, origin, scale, origin_sd, scale_sd)

    def confirms(self, recalled: "Location") -> bool:
        """Whether one look was enough, also for the columns that no other step had surveyed."""
        error = float(np.maximum(self.origin_sd, self.scale_sd).max())
        return recalled.well_known and self.is_near(recalled) and error < _WELL_KNOWN

    def is_near(self, earlier: "Location") -> bool:
        changes = np.log(self.scale / earlier.scale), (self.origin - earlier.origin) / self.scale
        return bool(np.abs(changes).max() < 0.5)


class Surveyed(Protocol):
    @property
    def location(self) -> Location: ...
    @property
    def patients(self) -> Count: ...
    @property
    def settled(self) -> bool: ...


Found = TypeVar("Found", bound=Surveyed)


def look_until_settled(guess: Found, look: Callable[[Found, float], Found], rho: float, count_sd: float) -> Found:
    """Look again while the last look changed much and the budget allows. `count_sd` is a count's noise at `rho`."""
    found, left = look(guess, (_CONFIRMING if guess.location.well_known else _FIRST) * rho), _LATER_LOOKS
    for _ in range(1, _MOST_LOOKS):
        share = float(np.clip((found.location.noise(count_sd, found.patients) / 0.1) ** 2, 0.01, _LOOK))
        if share > left or found.settled:
            break
        found, left = look(found, share * rho), left - share
    return found
