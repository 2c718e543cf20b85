"""Private Cox regression as a job: what it needs from the sites, and what it tells the analyst."""

import numpy as np

from coxveil_core.analyses.analysis import Analysis, Plan, Scope
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.inference import coefficients
from coxveil_core.analyses.private_cox.fit import ROUNDS, Fit, fit_privately, has_ids
from coxveil_core.analyses.private_cox.options import private_model
from coxveil_core.analyses.private_cox.result import PrivateCoxResult
from coxveil_core.analyses.private_cox.rows import Rows
from coxveil_core.analyses.private_cox.statistics import STATISTICS
from coxveil_core.analyses.sums import Sums
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.table import Table


def _plan(scope: Scope, options: CoxOptions) -> Plan:
    return Plan(private_model(scope, options).columns, ROUNDS)


def _prepare(table: Table, scope: Scope, options: CoxOptions, site: int) -> Rows:
    return Rows.of(parse_model(ModelSpec(options.formula, where=options.where), scope.dictionary).design(table), site)


def _drive(sums: Sums, options: CoxOptions) -> PrivateCoxResult:
    model = private_model(sums.scope, options)
    fit = fit_privately(sums, model, sums.rho, pooled=options.pooled)
    noise_share = np.clip(1 - fit.sampling_covariance.diagonal() / fit.covariance.diagonal(), 0, 1)
    return PrivateCoxResult(
        coefficients=coefficients(model.terms, fit.beta, fit.covariance, options.level),
        n=max(0, round(fit.patients)),
        events=max(0, round(fit.events)),
        warnings=_warnings(sums, model, fit),
        covariance=fit.covariance.tolist(),
        noise_share=noise_share.tolist(),
        pooled=options.pooled,
        level=options.level,
    )


def _warnings(sums: Sums, model: Model, fit: Fit) -> list[str]:
    warnings = []
    if swamped := [term for term, flag in zip(model.terms, fit.swamped, strict=True) if flag]:
        warnings.append(
            f"The noise swamps the signal for {'every term' if fit.swamped.all() else ', '.join(swamped)}: such an "
            "estimate is shrunk towards zero, and says little. Use a larger ε, fewer terms or more patients."
        )
    if fit.borrowed > 0.5 and not fit.swamped.all():
        warnings.append(
            "At this ε the sites or strata have too few events for baselines of their own, so theirs were drawn "
            "together. Differences between them may confound the estimates."
        )
    if model.has_start and not has_ids(sums):
        warnings.append(
            "The study has no id column, so each start–stop row was protected as a patient. A patient with k rows "
            "has only the guarantee of k²ρ. Add a column of type id to protect patients whole."
        )
    return warnings


PRIVATE_COX = Analysis("private-cox", True, CoxOptions, PrivateCoxResult, _plan, _prepare, STATISTICS, _drive)
