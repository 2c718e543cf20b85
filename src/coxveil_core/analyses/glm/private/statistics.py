"""What a site computes for each patient in a private GLM. Every parameter is public."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct

from coxveil_core.arrays import Floats, Ints
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.patients import Patients
from coxveil_core.kernel.rowwise import Axes, bounded_deviations, pairs, products, require_shapes, squared_norms
from coxveil_core.kernel.statistic import PatientStatistic

Family = Literal["binomial", "poisson", "gaussian"]
SIZE_RANGE, EXCESS_RANGE = 1.2, 1.5
"""How far the two gauges of the residuals read, in a residual's allowances."""
_GAUGE = 0.28
"""The length of each gauge, as a part of the longest score."""
_LARGEST_PREDICTOR = 50.0


@dataclass(frozen=True)
class Observations:
    """A block's rows, with each patient's adjacent. `x` has no column for the intercept."""

    x: Floats
    response: Floats
    offset: Floats
    patients: Patients

    @classmethod
    def of(cls, x: Floats, response: Floats, offset: Floats | None, patient: Ints) -> "Observations":
        order = np.argsort(patient, kind="stable")
        offset = np.zeros(len(order)) if offset is None else offset[order]
        return cls(x[order], response[order], offset, Patients.of(patient[order]))


class SurveyAt(Struct, frozen=True):
    """The columns are the terms, the offset where the model has one, and the response."""

    origin: Floats
    scale: Floats
    radius: float
    gains: dict[str, float]

    @property
    def layout(self) -> Layout:
        return Layout(patients=(), shifts=len(self.origin), sizes=len(self.origin))


class Candidate(Struct, frozen=True):
    """The linear predictor of the response over `unit` is `level + offset / unit + (1, placed covariates)·beta`."""

    family: Family
    axes: Axes
    level: float
    unit: float
    beta: Floats
    reach: float
    """The longest score, in residuals' deviations."""
    deviations: float
    """How many of them a residual is allowed, where the response has no bound of its own."""

    def allowance(self, mean: Floats) -> Floats:
        """The size that few residuals exceed at a dispersion of 1. It does not depend on the response."""
        if self.family == "binomial":
            return np.maximum(mean, 1 - mean)
        return self.deviations * np.sqrt(mean) + 1 if self.family == "poisson" else np.full_like(mean, self.deviations)


class MomentsAt(Struct, frozen=True):
    candidate: Candidate
    typical_variance: float
    leverage: float

    @property
    def layout(self) -> Layout:
        return Layout(products=pairs(len(self.candidate.beta)))


class ScoreAt(Struct, frozen=True):
    candidate: Candidate
    deviation: float
    """The root of the dispersion. Residuals are released in this unit."""
    typical_allowance: float

    @property
    def layout(self) -> Layout:
        return Layout(score=len(self.candidate.beta), size=(), excess=())

    @property
    def gauge(self) -> float:
        """A binomial residual is never cut short and has no dispersion, so the score gets the whole norm."""
        return 0.0 if self.candidate.family == "binomial" else _GAUGE * self.candidate.reach

    @property
    def longest(self) -> float:
        return math.hypot(self.candidate.reach, self.gauge, self.gauge)


def mean_and_variance(family: Family, predictor: Floats) -> tuple[Floats, Floats]:
    """Under the canonical link, where the variance is also the mean's derivative."""
    if family == "gaussian":
        return predictor, np.ones_like(predictor)
    grown = np.exp(np.clip(predictor, -_LARGEST_PREDICTOR, _LARGEST_PREDICTOR))
    return (grown, grown) if family == "poisson" else (grown / (1 + grown), grown / (1 + grown) ** 2)


@dataclass(frozen=True)
class _Fitted:
    placed: Floats
    mean: Floats
    variance: Floats
    allowance: Floats
    room: Floats
    """The reach, over the longest score that the row's patient would have with every residual at its allowance."""

    @classmethod
    def at(cls, rows: Observations, candidate: Candidate) -> "_Fitted":
        require_shapes((candidate.beta, (1 + rows.x.shape[1],)))
        placed = np.ones((len(rows.x), len(candidate.beta)))
        placed[:, 1:] = candidate.axes.place(rows.x)
        predictor = np.einsum("ij,j->i", placed, candidate.beta) + candidate.level + rows.offset / candidate.unit
        mean, variance = mean_and_variance(candidate.family, predictor)
        allowance = candidate.allowance(mean)
        room = candidate.reach / rows.patients.totals(np.sqrt(squared_norms(placed)) * allowance)
        return cls(placed, mean, variance, allowance, room)

    @property
    def weight(self) -> Floats:
        """It depends on the covariates alone, so the score keeps a mean of zero. Clipping the vector would not."""
        return np.minimum(self.room, 1)


def _survey(rows: Observations, at: SurveyAt) -> Floats:
    offset = [rows.offset] if len(at.origin) > rows.x.shape[1] + 1 else []
    share, gains = 1 / rows.patients.row_counts(), at.gains
    shifts = bounded_deviations(
        np.column_stack([rows.x, *offset, rows.response]), at.origin, at.scale, at.radius, share
    )
    vectors = at.layout.pack_rows(
        len(share),
        patients=gains["patients"] * share,
        shifts=gains["shifts"] * shifts,
        sizes=gains["sizes"] * np.abs(shifts),
    )
    return rows.patients.vectors(at.layout.length, vectors.__getitem__)


def _moments(rows: Observations, at: MomentsAt) -> Floats:
    """The score's derivative. Each patient's trace is capped at the leverage."""
    fitted = _Fitted.at(rows, at.candidate)
    weights = fitted.weight * fitted.variance / at.typical_variance
    weights *= at.leverage / np.maximum(rows.patients.totals(weights * squared_norms(fitted.placed)), at.leverage)
    return rows.patients.vectors(at.layout.length, lambda part: products(fitted.placed[part], weights[part]))


def _score(rows: Observations, at: ScoreAt) -> Floats:
    """The weighted residual times the covariates, a gauge of the residuals' size, and one of what was cut off them."""
    fitted, patients = _Fitted.at(rows, at.candidate), rows.patients
    residuals = (rows.response / at.candidate.unit - fitted.mean) / at.deviation
    limit = fitted.allowance * np.maximum(fitted.room, 1)
    kept = np.clip(residuals, -limit, limit)
    scores = fitted.placed * (fitted.weight * kept)[:, None]
    size = patients.sums(np.minimum(np.square(residuals / (SIZE_RANGE * fitted.allowance)), 1) / patients.row_counts())
    excess = patients.sums(fitted.weight * (residuals - kept)) / (EXCESS_RANGE * at.typical_allowance)
    return at.layout.pack_rows(
        len(size),
        score=patients.vectors(scores.shape[1], scores.__getitem__),
        size=at.gauge * size,
        excess=at.gauge * np.clip(excess, -1, 1),
    )


SURVEY = PatientStatistic("glm-survey", SurveyAt, _survey)
MOMENTS = PatientStatistic("glm-moments", MomentsAt, _moments)
SCORE = PatientStatistic("glm-score", ScoreAt, _score)
STATISTICS = (SURVEY, MOMENTS, SCORE)
