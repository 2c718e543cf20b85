"""The partial likelihood of a site whose strata each have a baseline of their own."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from coxveil_core.analyses.cox.cohort import Stratum, chunks, stratify
from coxveil_core.analyses.cox.hazard import Baseline, Events, Hazard, scaled
from coxveil_core.analyses.cox.options import Ties
from coxveil_core.analyses.cox.risk_sets import RUNNING_SPAN, Risks, RiskSets
from coxveil_core.analyses.cox.subdistribution import risk_sets
from coxveil_core.arrays import Floats
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.study.design import Design

_BATCH_VALUES = 2**17


class Likelihood:
    """Sorts once, and then evaluates at any β."""

    def __init__(self, strata: Iterable[Stratum], terms: int, ties: Ties) -> None:
        self.terms = terms
        tied = None if ties == "efron" else np.empty(0, np.int64)
        sets = (risk_sets(stratum, stratum.event_times(), tied) for stratum in strata if stratum.event.any())
        self._parts = [(part, part.events()) for part in sets]

    @classmethod
    def of(cls, design: Design, ties: Ties = "efron") -> "Likelihood":
        """This takes over `design.x`."""
        return cls(stratify(design), design.x.shape[1], ties)

    def logliks(self, betas: Floats) -> Floats:
        """The log-likelihood alone, at each row of `betas`."""
        logliks = np.zeros(len(betas))
        for sets, events in self._parts:
            size = max(1, _BATCH_VALUES // len(sets.stratum.stop))
            for first in range(0, len(betas), size):
                batch = betas[first : first + size]
                plain = sets.last is None and sets.stratum.competing is None
                values = _batch_logliks(sets, events, batch) if plain else np.full(len(batch), np.nan)
                for index in np.flatnonzero(np.isnan(values)):
                    values[index] = _loglik(sets.at(batch[index]), events)
                logliks[first : first + size] += values
        return logliks

    def deviances(self, betas: Floats) -> Floats:
        """Twice the distance from Breslow's saturated log-likelihood, as in `glmnet`."""
        saturated = -sum(float(events.weight @ np.log(events.weight)) for _, events in self._parts)
        return 2 * (saturated - self.logliks(betas))

    def derivatives(self, beta: Floats, factor: Callable[[Floats], Floats] | None = None) -> Derivatives:
        """With a `factor`, each event's terms in the score and information are multiplied by that function of time."""
        total = Derivatives.zero(self.terms)
        for sets, events in self._parts:
            risks, observed = sets.at(beta), sets.event_weights
            total.loglik += _loglik(risks, events)
            hazard = Hazard.of(events, risks.total, risks.dying)
            if factor is not None:
                factors = factor(sets.stratum.event_times())
                hazard, observed = hazard.times(factors), observed * factors[sets.when]
            add_rows(total, risks, hazard, observed)
            dying = risks.dying_sums()
            for times, sums in risks.sums():
                total.information -= hazard.outer_means(times, sums, dying)
        return total

    def baselines(self, beta: Floats) -> Iterator[tuple[Risks, Baseline]]:
        """One for each stratum that has events."""
        for sets, events in self._parts:
            risks = sets.at(beta)
            yield risks, Baseline(events, risks.shift, risks.total, risks.dying, risks.all_sums(), risks.dying_sums())


def add_rows(total: Derivatives, risks: Risks, hazard: Hazard, observed: Floats) -> None:
    """Add what is a sum over rows once the hazard is known. `observed` is the weight of each event."""
    x, events = risks.sets.stratum.x, risks.sets.event_rows
    expected = risks.faced(hazard.jump, hazard.spared)
    second = np.zeros_like(total.information)
    for rows in chunks(*x.shape):
        residuals, some = -expected[rows], slice(*events.searchsorted([rows.start, rows.stop]))
        residuals[events[some] - rows.start] += observed[some]
        total.score += residuals @ x[rows]
        second += scaled(x[rows], expected[rows]).T @ x[rows]
    total.weight += float(observed.sum())
    total.squares += second.diagonal()
    total.information += second


def log_numerators(risks: Risks) -> float:
    """Σ w·(η − shift) over the events."""
    sets, weights = risks.sets, risks.sets.event_weights
    pieces = (
        (risks.eta[sets.event_rows[some]] - risks.shift[sets.when[some]]) @ weights[some]
        for some in chunks(len(weights), 1)
    )
    return float(sum(pieces))


def _loglik(risks: Risks, events: Events) -> float:
    return log_numerators(risks) - float(events.log_denominators(risks.total, risks.dying))


def _batch_logliks(sets: RiskSets, events: Events, betas: Floats) -> Floats:
    """Many β at once, for rows without start times. It is NaN where the predictors cannot share one scale."""
    rows, weights = slice(sets.ends[-1]), sets.stratum.weights
    eta = sets.stratum.predictor(betas)[:, rows]
    eta -= eta.max(axis=1, keepdims=True)
    wide = eta.min(axis=1) < -RUNNING_SPAN
    eta[wide] = 0.0
    risk = np.exp(eta) if weights is None else np.exp(eta) * weights[rows]
    total = np.cumsum(risk, axis=1)[:, sets.ends - 1]
    dying = np.add.reduceat(risk[:, sets.tied_rows], events.tied_first, axis=1)
    return np.where(wide, np.nan, eta[:, sets.event_rows] @ sets.event_weights - events.log_denominators(total, dying))
