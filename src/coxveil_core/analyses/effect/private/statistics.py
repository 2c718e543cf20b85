"""What a site computes for each patient, beside the steps' own statistics. Every parameter is public."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.private.following import follow
from coxveil_core.analyses.cox.private.piecewise import Frame, Hazard
from coxveil_core.analyses.cox.private.spells import Spells
from coxveil_core.analyses.cox.private.statistics import MOST_RECURRENCES
from coxveil_core.analyses.effect.comparison import Compared, comparison_of
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.private.weights import Tapered
from coxveil_core.arrays import Floats, Ints
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.patients import Patients
from coxveil_core.kernel.rowwise import (
    Axes,
    bounded_deviations,
    exact_product,
    one_hot,
    outer,
    require_edges,
    require_shapes,
    squared_norms,
)
from coxveil_core.kernel.statistic import PatientStatistic, Scope
from coxveil_core.study.table import Table

BINS = 10


@dataclass(frozen=True)
class Arms:
    """A block of patients. The units of `compared`, like the rows of `spells`, are adjacent for each patient."""

    options: EffectOptions
    compared: Compared
    patients: Patients
    """Whose each unit is."""
    spells: Spells
    unit: Ints
    """Of each spell."""

    @classmethod
    def of(cls, table: Table, scope: Scope, options: EffectOptions, site: int) -> "Arms":
        compared = comparison_of(options, scope.dictionary).rows(table)
        design = compared.design
        owners = design.patient[compared.baseline]
        order = np.argsort(owners, kind="stable")
        unit = np.argsort(order)[compared.unit]
        compared = replace(
            compared,
            baseline=compared.baseline[order],
            unit=unit,
            treated=compared.treated[order],
            x=compared.x[:, order],
        )
        # The spells are sorted, so each takes its unit along as a last covariate.
        staying = (~compared.switched).astype(np.float64)
        spells = Spells.of(replace(design, x=np.column_stack([design.x, unit]), weights=staying), site)
        unit = spells.x[:, -1].astype(np.int64)
        return cls(options, compared, Patients.of(owners[order]), replace(spells, x=spells.x[:, :-1]), unit)

    def by_arm(self, values: Floats | float) -> Floats:
        return one_hot(self.compared.treated.astype(np.int64), 2, values)

    def averaged(self, vectors: Floats) -> Floats:
        """Each patient's mean over their units, so that several rows count as one patient."""
        vectors /= self.patients.row_counts()[:, None]
        return self.patients.vectors(vectors.shape[1], vectors.__getitem__)

    def placed(self, axes: Axes) -> Floats:
        """Each unit's 1 for the intercept, and its confounders on the axes."""
        return np.column_stack([np.ones(len(self.compared.treated)), axes.place(self.compared.x.T.copy())])


class NoParameters(Struct, frozen=True):
    @property
    def layout(self) -> Layout:
        return Layout(censored=2, failed=2)


class SpreadAt(Struct, frozen=True):
    origin: Floats
    scale: Floats
    radius: float
    gains: dict[str, float]

    @property
    def layout(self) -> Layout:
        return Layout(shifts=(2, len(self.origin)), squares=(2, len(self.origin)))


class ImbalanceAt(Struct, frozen=True):
    numbers: Floats
    origin: Floats
    scale: Floats
    radius: float

    @property
    def layout(self) -> Layout:
        return Layout(gap=len(self.origin))


class WeightsAt(Struct, frozen=True):
    numbers: Floats
    gains: dict[str, float]

    @property
    def layout(self) -> Layout:
        return Layout(weight=2, square=2, tapered=2, trimmed=2, trimmed_failed=2, bins=(2, BINS))


class TimesAt(Struct, frozen=True):
    cuts: Floats
    recurrence_gain: float

    @property
    def layout(self) -> Layout:
        return Layout(times=len(self.cuts) - 1, recurrences=())


class Fitted(Struct, frozen=True):
    """The numbers of the weights, and a model whose one covariate is the arm."""

    numbers: Floats
    frame: Frame
    hazard: Hazard


class GroupsAt(Struct, frozen=True):
    fitted: Fitted
    gains: dict[str, float]

    @property
    def layout(self) -> Layout:
        frame = self.fitted.frame
        return Layout(events=(frame.strata, 2), residuals=(frame.strata, frame.periods))


class ScoreAt(Struct, frozen=True):
    fitted: Fitted

    @property
    def layout(self) -> Layout:
        return Layout(score=())


class SquaresAt(Struct, frozen=True):
    fitted: Fitted

    @property
    def layout(self) -> Layout:
        return Layout(square=())


class GradientAt(Struct, frozen=True):
    fitted: Fitted
    axes: Axes

    @property
    def layout(self) -> Layout:
        return Layout(gradient=1 + len(self.axes.origin))


class DirectionAt(Struct, frozen=True):
    numbers: Floats
    axes: Axes
    direction: Floats
    reach: float

    @property
    def layout(self) -> Layout:
        return Layout(score=())


def _failed(arms: Arms) -> Floats:
    """Whether each unit has an event."""
    events = np.bincount(arms.unit, arms.spells.event * arms.spells.weight, len(arms.compared.treated))
    return np.asarray(np.minimum(events, 1.0))


def _propensities(arms: Arms, tapered: Tapered) -> Floats:
    return np.asarray(1 / (1 + np.exp(-tapered.weighting.log_odds(arms.compared))))


def _counts(arms: Arms, at: NoParameters) -> Floats:
    failed = _failed(arms)
    return arms.averaged(at.layout.pack_rows(len(failed), censored=arms.by_arm(1 - failed), failed=arms.by_arm(failed)))


def _spread(arms: Arms, at: SpreadAt) -> Floats:
    """Each arm's unweighted deviations and their squares."""
    arm, x = arms.by_arm(1.0), arms.compared.x.T.copy()
    deviations = bounded_deviations(x, at.origin, at.scale, at.radius, np.ones(len(x)))
    blocks = {"shifts": deviations, "squares": np.square(deviations)}
    return arms.averaged(
        at.layout.pack_rows(len(x), **{name: outer(at.gains[name] * arm, block) for name, block in blocks.items()})
    )


def _imbalance(arms: Arms, at: ImbalanceAt) -> Floats:
    """The weighted deviations, with a minus for the control arm."""
    signed = Tapered.of(at.numbers).shares(arms.compared, arms.options)[0] * np.where(arms.compared.treated, 1, -1)
    deviations = bounded_deviations(arms.compared.x.T.copy(), at.origin, at.scale, 1e3 * at.radius, signed)
    # Shortening comes after the weight, so that a light patient far out still counts in full.
    deviations *= (at.radius / np.maximum(np.sqrt(squared_norms(deviations)), at.radius))[:, None]
    return arms.averaged(deviations)


def _weights(arms: Arms, at: WeightsAt) -> Floats:
    tapered = Tapered.of(at.numbers)
    shares, factors = tapered.shares(arms.compared, arms.options)
    trimmed = shares == 0
    lowered = (factors < 1) | (shares * tapered.ceiling >= tapered.weighting.cap * (1 - 1e-9))
    place = np.clip(np.nan_to_num(_propensities(arms, tapered)) * BINS, 0, BINS - 1).astype(np.int64)
    blocks = {
        "weight": arms.by_arm(shares),
        "square": arms.by_arm(shares**2),
        "tapered": arms.by_arm(lowered.astype(np.float64)),
        "trimmed": arms.by_arm(trimmed.astype(np.float64)),
        "trimmed_failed": arms.by_arm(trimmed * _failed(arms)),
        "bins": outer(arms.by_arm(1.0), one_hot(place, BINS, 1.0)),
    }
    scaled = {name: at.gains.get(name, 0.0) * block for name, block in blocks.items()}
    return arms.averaged(at.layout.pack_rows(len(shares), **scaled))


def _times(arms: Arms, at: TimesAt) -> Floats:
    """When a patient's events happen, with a total of 1, and how many follow the first."""
    require_edges(at.cuts)
    spells = arms.spells
    events = spells.patients.totals(spells.event)
    share = spells.event / np.maximum(events, 1)
    vectors = at.layout.pack_rows(
        len(spells),
        times=one_hot(np.searchsorted(at.cuts[1:-1], spells.stop), len(at.cuts) - 1, share),
        recurrences=at.recurrence_gain * share * np.minimum(events - 1, MOST_RECURRENCES),
    )
    return spells.patients.vectors(at.layout.length, vectors.__getitem__)


def _spell_shares(arms: Arms, fitted: Fitted) -> Floats:
    return Tapered.of(fitted.numbers).shares(arms.compared, arms.options)[0][arms.unit]


def _groups(arms: Arms, at: GroupsAt) -> Floats:
    """In each stratum, the weighted events of each arm, and the residuals of each period."""
    spells, frame, shares = arms.spells, at.fitted.frame, _spell_shares(arms, at.fitted)
    seen = follow(spells, frame, at.fitted.hazard)
    residuals = one_hot(seen.interval, frame.intervals, seen.observed) - seen.expected
    residuals = at.gains["residuals"] * exact_product(residuals, np.eye(frame.periods)[frame.period_of])
    events = one_hot(spells.x[:, 0].astype(np.int64), 2, at.gains["events"] * seen.observed)

    def of_rows(rows: slice) -> Floats:
        stratum = one_hot(spells.stratum[rows], frame.strata, shares[rows])
        blocks = {"events": outer(stratum, events[rows]), "residuals": outer(stratum, residuals[rows])}
        return at.layout.pack_rows(len(stratum), **blocks)

    return spells.patients.vectors(at.layout.length, of_rows)


def _unweighted_scores(arms: Arms, fitted: Fitted) -> Floats:
    """Of each spell."""
    seen = follow(arms.spells, fitted.frame, fitted.hazard)
    distances = seen.centred - fitted.frame.drift[:, 0]
    observed = seen.observed * distances[np.arange(len(distances)), seen.interval]
    scores: Floats = observed - np.einsum("ij,ij->i", seen.expected, distances)
    return scores


def _score(arms: Arms, at: ScoreAt | SquaresAt) -> Floats:
    return arms.spells.patients.sums(_unweighted_scores(arms, at.fitted) * _spell_shares(arms, at.fitted))[:, None]


def _squares(arms: Arms, at: SquaresAt) -> Floats:
    return np.square(_score(arms, at))


def _gradient(arms: Arms, at: GradientAt) -> Floats:
    """How the weighted score moves with the propensity model's coefficients on the axes."""
    slopes = Tapered.of(at.fitted.numbers).slopes(arms.compared, arms.options)
    pulls = _unweighted_scores(arms, at.fitted) * slopes[arms.unit]
    placed = arms.placed(at.axes)
    return arms.spells.patients.vectors(at.layout.length, lambda rows: placed[arms.unit[rows]] * pulls[rows, None])


def _direction(arms: Arms, at: DirectionAt) -> Floats:
    """The propensity model's score in one direction. Its bound does not depend on the arm, so it has no bias."""
    require_shapes((at.direction, (1 + len(arms.compared.x),)))
    propensities = _propensities(arms, Tapered.of(at.numbers))
    limits = at.reach / np.maximum(propensities, 1 - propensities) / arms.patients.row_counts()
    along = np.clip(np.einsum("ij,j->i", arms.placed(at.axes), at.direction), -limits, limits)
    return arms.patients.sums(along * (arms.compared.treated - propensities))[:, None]


COUNTS = PatientStatistic("arm-counts", NoParameters, _counts)
SPREAD = PatientStatistic("arm-spread", SpreadAt, _spread)
IMBALANCE = PatientStatistic("imbalance", ImbalanceAt, _imbalance)
WEIGHTS = PatientStatistic("arm-weights", WeightsAt, _weights)
GRADIENT = PatientStatistic("effect-gradient", GradientAt, _gradient)
DIRECTION = PatientStatistic("propensity-direction", DirectionAt, _direction)
TIMES = PatientStatistic("event-times", TimesAt, _times)
GROUPS = PatientStatistic("effect-groups", GroupsAt, _groups)
SCORE = PatientStatistic("effect-score", ScoreAt, _score)
SQUARES = PatientStatistic("effect-squares", SquaresAt, _squares)
STATISTICS = (COUNTS, SPREAD, IMBALANCE, WEIGHTS, TIMES, GROUPS, SCORE, SQUARES, GRADIENT, DIRECTION)
