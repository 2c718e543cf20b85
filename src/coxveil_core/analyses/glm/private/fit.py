"""The private GLM from start to end, on a given part of a job's budget."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.glm.private.equations import FIRST_MOMENTS, GlmEquations
from coxveil_core.analyses.glm.private.survey import Outline, survey
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.estimating import Covariances, covariances, solve, swamped_warning

ROUNDS = 15
_SECOND_MOMENTS, _LAST_MOMENTS = 0.06, 0.08
"""Shares of the budget."""
_NOTABLE_DISPERSION = 1.5


@dataclass(frozen=True)
class GlmFit:
    """`beta` and the covariances are in the model's terms, with the intercept first."""

    beta: Floats
    errors: Covariances
    patients: float
    patients_sd: float
    dispersion: float
    """Estimated for a Gaussian model, and otherwise 1."""
    overdispersed: bool

    def warnings(self, terms: list[str]) -> list[str]:
        """`terms` leaves out the intercept."""
        found = swamped_warning(terms, self.errors.swamped[1:])
        if self.overdispersed:
            found.append("The counts vary more than a Poisson model allows, so its intervals are too narrow.")
        return found


def fit_privately(sums: Sums, outline: Outline, rho: float) -> GlmFit:
    """Spend `rho` in at most `ROUNDS` rounds. The analysis must offer `STATISTICS`, on `Observations`."""
    kept, last_round = sums.rho_left - rho, sums.rounds + ROUNDS
    sums.report("Surveying the cohort")
    found = survey(sums, outline, rho)
    equations = GlmEquations(sums, outline, found, rho)
    if not equations.spread_recalled:
        equations.measure(FIRST_MOMENTS * rho)
    equations.whiten(1.0)
    equations.measure(_SECOND_MOMENTS * rho)
    equations.whiten(equations.sizing.widest_axis)
    rounds, plentiful = last_round - sums.rounds, equations.sizing.plentiful
    solve(
        equations,
        lambda: sums.rho_left - kept,
        rounds,
        reserved=_LAST_MOMENTS * rho,
        plentiful=plentiful,
        report=sums.report,
    )

    candidate, root, gaussian = equations.candidate, equations.final_root(), outline.family == "gaussian"
    to_terms = candidate.unit * equations.information.to_terms
    to_terms[0, 1:] = -candidate.axes.origin @ to_terms[1:, 1:]
    beta = to_terms @ root.beta
    beta[0] += candidate.unit * candidate.level
    inverse = np.linalg.inv(equations.slope).astype(np.float64)
    dispersion, dispersion_sd = equations.dispersion, equations.dispersion_sd
    sampling = inverse * (dispersion + dispersion_sd / 2 if gaussian else 1)
    return GlmFit(
        beta=beta,
        errors=covariances(root, inverse, sampling, equations.shrinkage, to_terms),
        patients=found.patients.mean,
        patients_sd=found.patients.sd,
        dispersion=dispersion * candidate.unit**2 if gaussian else 1.0,
        overdispersed=outline.family == "poisson" and dispersion - 2 * dispersion_sd > _NOTABLE_DISPERSION,
    )
