"""The private fit from start to end, on a given part of a job's budget."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.private_cox.curvature import (
    Curvature,
    guess_curvature,
    measure_curvature,
    midpoints,
    whitened,
)
from coxveil_core.analyses.private_cox.newton import Estimate, Point, Probe, probe, step
from coxveil_core.analyses.private_cox.piecewise import Frame, Hazard
from coxveil_core.analyses.private_cox.prior import Prior
from coxveil_core.analyses.private_cox.survey import Survey, quantiles, rare, spread, survey
from coxveil_core.analyses.private_cox.tune import T
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Floats
from coxveil_core.study.dictionary import Identifier
from coxveil_core.study.model import Model

ROUNDS = 15


@dataclass(frozen=True)
class Fit:
    """`beta` and the covariances are in the model's terms. `hazard` is the same fit on the frame's axes."""

    beta: Floats
    covariance: Floats
    sampling_covariance: Floats
    """The inverse of the information: what the covariance would be without noise."""
    patients: float
    events: float
    frame: Frame
    hazard: Hazard
    cell_events: Floats
    """Weighted events by group and interval, which is the information on each cell's log rate."""


def fit_privately(sums: Sums, model: Model, rho: float, *, pooled: bool = False) -> Fit:
    """Spend `rho` in at most `ROUNDS` rounds. The analysis must offer `STATISTICS`, on data prepared as `Rows`."""
    kept, last_round = sums.rho_left - rho, sums.rounds + ROUNDS
    terms = len(model.terms)
    sums.report("Surveying the cohort")
    found = survey(sums, model, rho, any(isinstance(column, Identifier) for column in sums.scope.dictionary.values()))
    known = guess_curvature(sums, model, pooled, found, spread(sums, found, terms, rho), rho)
    no_hazard = Hazard(np.zeros(terms), np.full_like(known.events, -1e3))
    known = whitened(measure_curvature(sums, known, no_hazard, T.m1 * rho))
    first_rates = _first_rates(known, found, model)

    point, prior = Point(np.zeros(terms), first_rates), _prior(known, found, model)
    shares = [*T.early, *T.late]
    shares += [shares[-1]] * (last_round - sums.rounds - 1 - len(shares))
    reserved = T.m2 * rho
    probes: list[Probe] = []
    for number, share in enumerate(shares):
        if number == len(T.early):
            known, reserved = measure_curvature(sums, known, point.hazard(known.frame), reserved), 0.0
            prior = _prior(known, found, model)
            point = step(probes, known, prior, first_rates).point
        sums.report(f"Newton step {number + 1}")
        probes.append(probe(sums, known.frame, point, (sums.rho_left - kept - reserved) * share / sum(shares[number:])))
        estimate = step(probes, known, prior, first_rates)
        point = estimate.point
    return _summary(estimate, known, prior, found)


def _first_rates(known: Curvature, found: Survey, model: Model) -> Floats:
    """Events over a guess at the time at risk."""
    frame, cases = known.frame, found.cases.positive
    middle, widths = midpoints(frame.intervals), np.diff(frame.cuts)
    widths[-1] = min(widths[-1], 3 * widths[-2])  # the horizon may lie far beyond the data
    at_risk = (max(found.patients.positive, cases) - cases * middle) * (1 - 0.6 * middle)
    events = known.events.sum(axis=0) * cases / known.events.sum()
    offset = found.origin[-1] if model.has_offset else 0.0
    return np.tile(
        np.log(events / (at_risk * np.maximum(widths, 1e-9 * frame.cuts[-1]))) - offset, (len(known.events), 1)
    )


def _prior(known: Curvature, found: Survey, model: Model) -> Prior:
    """A typical change in a term is its deviation given the other terms, but never a sliver of a rare indicator."""
    to_terms = known.frame.axes.to_terms
    changes = 1 / np.sqrt((to_terms @ np.linalg.solve(known.information / known.events.sum(), to_terms.T)).diagonal())
    changes = np.where(rare(model, found.origin, found.scale), np.maximum(changes, 0.4), changes)
    return Prior(changes[:, None] * to_terms)


def _summary(estimate: Estimate, known: Curvature, prior: Prior, found: Survey) -> Fit:
    values, vectors = np.linalg.eigh(known.shape.matrix)
    # The information is itself noisy, and too much of it would make intervals too narrow.
    cautious = known.size * values**2 / (values + T.low * known.shape.error)
    sampling = (vectors / cautious) @ vectors.T
    noise = estimate.score_variance * sampling @ sampling
    to_terms = known.frame.axes.to_terms
    recurrences = found.recurrences.mean if known.frame.bounds.events > 1 else 0.0
    return Fit(
        to_terms @ estimate.point.beta,
        to_terms @ prior.errors(estimate.unshrunk, noise, sampling) @ to_terms.T,
        to_terms @ sampling @ to_terms.T,
        found.patients.mean,
        found.cases.mean + recurrences,
        known.frame,
        estimate.point.hazard(known.frame),
        known.events,
    )
