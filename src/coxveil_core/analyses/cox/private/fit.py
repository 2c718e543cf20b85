"""The private fit from start to end, on a given part of a job's budget."""

import math
from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.analyses.cox.private.curvature import Curvature, guess_curvature, measure_curvature, whitened
from coxveil_core.analyses.cox.private.newton import CoxEquations, occupied_widths
from coxveil_core.analyses.cox.private.piecewise import Frame, Hazard
from coxveil_core.analyses.cox.private.sizing import Signal
from coxveil_core.analyses.cox.private.small_sites import Merger, merge_small_sites
from coxveil_core.analyses.cox.private.survey import Overview, measure_spread, midpoints, survey
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.denoising import NoisyCovariance
from coxveil_core.numerics.estimating import Covariances, covariances, solve
from coxveil_core.study.dictionary import Identifier
from coxveil_core.study.model import Model

ROUNDS = 15
_FIRST_MOMENTS, _SECOND_MOMENTS = 0.08, 0.08
"""Shares of the budget."""
_DILUTION = 0.04
"""About how far a shared baseline pulls coefficients towards zero, if the true log baselines differ by 0.3."""
_EARLY_WEIGHTS = (0.4, 0.8, 2, 3.5)
"""The first steps start from a guess at the baseline, so their scores count for little in the end."""


@dataclass(frozen=True)
class Fit:
    """`beta` and the covariances are in the model's terms. `hazard` is the same fit on the frame's axes."""

    beta: Floats
    errors: Covariances
    patients: float
    events: float
    frame: Frame
    hazard: Hazard
    cell_events: Floats
    """Weighted events by group and interval, which is the information on each cell's log rate."""
    borrowed: float
    """The part of a typical group's baseline level that comes from the other groups."""
    counts_sd: tuple[float, float]
    """Of `patients` and of `events`."""
    unshrunk: Floats
    unshrunk_covariance: Floats
    shape: NoisyCovariance
    """The information for each event, on the frame's axes."""
    leak: float
    """The variance that errors in both the baseline and the centres add to each entry of a score."""


def fit_privately(sums: Sums, model: Model, rho: float, *, pooled: bool = False) -> Fit:
    """Spend `rho` in at most `ROUNDS` rounds. The analysis must offer `STATISTICS`, on data prepared as `Spells`."""
    kept, last_round = sums.rho_left - rho, sums.rounds + ROUNDS
    sums.report("Surveying the cohort")
    found = survey(sums, model, rho, recurrent=has_ids(sums))
    recurrences = max(found.recurrences.mean - 2.5 * found.recurrences.sd, 0) if has_ids(sums) else 0.0
    signal = Signal(len(model.terms), found.patients.positive, found.cases.positive, recurrences, sums.noise_sd(1, rho))
    merger = None if pooled else merge_small_sites(sums, signal, len(model.strata), rho)
    known, rare = _set_up(sums, model, found, signal, rho, pooled, merger), found.location.rare_levels
    equations = CoxEquations(sums, known, rare, _first_rates(known, found, model))
    rounds, reserved = last_round - sums.rounds, 0.0 if signal.plentiful else _SECOND_MOMENTS * rho
    solve(
        equations,
        lambda: sums.rho_left - kept,
        rounds,
        reserved=reserved,
        plentiful=signal.plentiful,
        report=sums.report,
        early_weights=_EARLY_WEIGHTS,
    )

    known, estimate = equations.known, equations.estimate
    hazard, to_terms = estimate.point.hazard(known.frame), known.frame.axes.to_terms
    inverse = np.linalg.inv(known.cautious_information(hazard.beta)).astype(np.float64)
    frame, events, borrowed = known.frame, known.events, estimate.borrowed
    if merger is not None:
        (frame, hazard, events), borrowed = merger.by_site(frame, hazard, events), max(borrowed, merger.share)
    root, further = estimate.root, found.recurrences.sd if signal.recurrences else 0.0
    beta, errors = to_terms @ hazard.beta, covariances(root, inverse, inverse, known.shrinkage(rare), to_terms)
    diluted = (_DILUTION * borrowed) ** 2 * np.outer(beta, beta)
    # Where the noise may be all the events that there are, the information could be noise too.
    swamped = errors.swamped | (found.cases.mean < found.cases.sd)
    return Fit(
        beta=beta,
        errors=replace(errors, whole=errors.whole + diluted, noise=errors.noise + diluted, swamped=swamped),
        patients=found.patients.mean,
        events=found.cases.mean + (found.recurrences.mean if signal.recurrences else 0.0),
        frame=frame,
        hazard=hazard,
        cell_events=events,
        borrowed=borrowed,
        counts_sd=(found.patients.sd, math.hypot(found.cases.sd, further)),
        unshrunk=to_terms @ root.unshrunk,
        unshrunk_covariance=to_terms @ (inverse + root.error(inverse)) @ to_terms.T,
        shape=known.shape,
        leak=estimate.leak,
    )


def has_ids(sums: Sums) -> bool:
    return any(isinstance(column, Identifier) for column in sums.scope.dictionary.values())


def _set_up(
    sums: Sums, model: Model, found: Overview, signal: Signal, rho: float, pooled: bool, merger: Merger | None
) -> Curvature:
    shape, rare, tails = found.location.spread(), found.location.rare_levels, found.location.tails
    if not signal.plentiful:
        shape = measure_spread(sums, model, found, shape, rho)
    pooled, apart = (pooled, ()) if merger is None else (True, merger.apart)
    known = guess_curvature(found, signal, shape, len(sums.scope.sites), len(model.strata), pooled, apart)
    known = whitened(known, rare, tails, 1.0)
    no_hazard = Hazard(np.zeros(signal.terms), np.full_like(known.events, -np.inf))
    known = measure_curvature(sums, known, no_hazard, _FIRST_MOMENTS * rho)
    known = replace(known, flat=known.information.flat_terms(found.location.axes.scale, rare))
    steady = not model.has_start  # where covariates change, a first row is no guide to what the tails will need
    return whitened(known, rare, tails, signal.widest_axis(apart=steady), apart=steady)


def _first_rates(known: Curvature, found: Overview, model: Model) -> Floats:
    """Events over a guess at the time at risk, in which censoring removes over half of the survivors."""
    cases, middle = found.cases.positive, midpoints(known.frame.intervals)
    at_risk = (max(found.patients.positive, cases) - cases * middle) * (1 - 0.6 * middle)
    events = known.events.sum(axis=0) * cases / known.total
    offset = found.location.origin[-1] if model.has_offset else 0.0
    return np.tile(np.log(events / (at_risk * occupied_widths(known.frame.cuts))) - offset, (len(known.events), 1))
