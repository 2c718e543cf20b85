"""The private fit from start to end, on a given part of a job's budget."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.private_cox import hints
from coxveil_core.analyses.private_cox.curvature import Curvature, guess_curvature, measure_curvature, whitened
from coxveil_core.analyses.private_cox.newton import Estimate, Point, Probe, occupied_widths, probe, step
from coxveil_core.analyses.private_cox.piecewise import Frame, Hazard
from coxveil_core.analyses.private_cox.prior import Prior
from coxveil_core.analyses.private_cox.sizing import Signal
from coxveil_core.analyses.private_cox.survey import Survey, guess_spread, measure_spread, midpoints, survey
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Bools, Floats
from coxveil_core.study.dictionary import Identifier
from coxveil_core.study.model import Model

ROUNDS = 15
_FIRST_MOMENTS, _SECOND_MOMENTS = 0.08, 0.14
"""Shares of the budget."""
_EARLY_STEPS = 2
"""Those before the second moments. Early scores are made far from the solution, so they get less of the budget."""
_STEP_WEIGHTS = (1, 1.5, 2, 3.5, *[4] * ROUNDS)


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
    swamped: Bools
    """Terms whose estimate owes much to the prior."""
    borrowed: float
    """The part of a typical group's baseline level that comes from the other groups."""


def fit_privately(sums: Sums, model: Model, rho: float, *, pooled: bool = False) -> Fit:
    """Spend `rho` in at most `ROUNDS` rounds. The analysis must offer `STATISTICS`, on data prepared as `Rows`."""
    kept, last_round = sums.rho_left - rho, sums.rounds + ROUNDS
    sums.report("Surveying the cohort")
    found = survey(sums, model, rho, recurrent=has_ids(sums))
    recurrences = max(found.recurrences.mean - 2.5 * found.recurrences.sd, 0) if has_ids(sums) else 0.0
    signal = Signal(len(model.terms), found.cases.positive, recurrences, sums.noise_sd(1, rho))
    known = _set_up(sums, model, found, signal, rho, pooled)
    rare, first_rates = found.location.rare_levels(model), _first_rates(known, found, model)

    point, probes = Point(np.zeros(signal.terms), first_rates), list[Probe]()
    reserved = 0.0 if signal.plentiful else _SECOND_MOMENTS * rho
    weights = list(_STEP_WEIGHTS[: last_round - sums.rounds - bool(reserved)])
    while True:
        sums.report(f"Newton step {len(probes) + 1}")
        share = weights[0] / sum(weights)
        probes.append(probe(sums, known.frame, point, (sums.rho_left - kept - reserved) * share))
        estimate, weights = step(probes, known, _prior(known, rare), first_rates), weights[1:]
        if not weights:
            return _summary(estimate, known, found, signal, rare)
        if reserved and len(probes) == _EARLY_STEPS:
            known, reserved = measure_curvature(sums, known, estimate.point.hazard(known.frame), reserved), 0.0
            estimate = step(probes, known, _prior(known, rare), first_rates)
        moved, point = estimate.point.beta - point.beta, estimate.point
        if signal.plentiful and len(probes) > _EARLY_STEPS and moved @ known.information @ moved < 4 * signal.terms:
            weights = [1]  # that step was within two standard errors a term, so one more with all that is left will do


def has_ids(sums: Sums) -> bool:
    return any(isinstance(column, Identifier) for column in sums.scope.dictionary.values())


def _set_up(sums: Sums, model: Model, found: Survey, signal: Signal, rho: float, pooled: bool) -> Curvature:
    shape, rare = guess_spread(model, found.location), found.location.rare_levels(model)
    if not signal.plentiful:
        shape = measure_spread(sums, found, shape, rho)
    tails = hints.tails(model.ranges, found.location.origin[: signal.terms])
    known = guess_curvature(found, signal, shape, len(sums.scope.sites), len(model.strata), pooled)
    known = whitened(known, rare, tails, 1.0)
    no_hazard = Hazard(np.zeros(signal.terms), np.full_like(known.events, -np.inf))
    return whitened(measure_curvature(sums, known, no_hazard, _FIRST_MOMENTS * rho), rare, tails, signal.widest_axis)


def _first_rates(known: Curvature, found: Survey, model: Model) -> Floats:
    """Events over a guess at the time at risk, in which censoring removes over half of the survivors."""
    cases, middle = found.cases.positive, midpoints(known.frame.intervals)
    at_risk = (max(found.patients.positive, cases) - cases * middle) * (1 - 0.6 * middle)
    events = known.events.sum(axis=0) * cases / known.total
    offset = found.location.origin[-1] if model.has_offset else 0.0
    return np.tile(np.log(events / (at_risk * occupied_widths(known.frame.cuts))) - offset, (len(known.events), 1))


def _prior(known: Curvature, rare: Bools) -> Prior:
    """A typical change in a term is its deviation given the other terms, but never a sliver of a rare level."""
    changes = np.maximum(np.sqrt(known.own_variances), 0.4 * rare)
    return Prior(changes[:, None] * known.frame.axes.to_terms)


def _summary(estimate: Estimate, known: Curvature, found: Survey, signal: Signal, rare: Bools) -> Fit:
    sampling = np.linalg.inv(known.cautious_information(estimate.point.beta)).astype(np.float64)
    noise, prior = estimate.score_variance * sampling @ sampling, _prior(known, rare)
    to_terms = known.frame.axes.to_terms
    return Fit(
        beta=to_terms @ estimate.point.beta,
        covariance=to_terms @ prior.errors(estimate.unshrunk, noise, sampling) @ to_terms.T,
        sampling_covariance=to_terms @ sampling @ to_terms.T,
        patients=found.patients.mean,
        events=found.cases.mean + (found.recurrences.mean if signal.recurrences else 0.0),
        frame=known.frame,
        hazard=estimate.point.hazard(known.frame),
        cell_events=known.events,
        swamped=prior.swamped(noise),
        borrowed=estimate.borrowed,
    )
