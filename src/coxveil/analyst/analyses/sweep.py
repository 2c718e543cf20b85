"""The published noisy-likelihood experiment."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from msgspec import structs

from coxveil import example
from coxveil.analyst.analyses.cox import FIT
from coxveil.analyst.api.base import Analyses
from coxveil.analyst.api.local import LocalRows
from coxveil.analyst.command import Command, Request
from coxveil.analyst.views.sweep import Sweep
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import Ties
from coxveil_core.analyses.sweep import analysis
from coxveil_core.analyses.sweep.options import OPTIMISERS, SIGMAS, Optimiser, Reference, SweepOptions
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.zcdp import DEFAULT_DELTA
from coxveil_core.study.model import ModelSpec, parse_model

if TYPE_CHECKING:
    from coxveil.analyst.commands.options import Sites
    from coxveil.analyst.commands.output import Output

_DEADLINE = 3600.0


def sweep(
    self: Analyses,
    formula: str,
    *,
    sigmas: float | Iterable[float] = SIGMAS,
    optimisers: Optimiser | Iterable[Optimiser] = OPTIMISERS,
    where: str | None = None,
    ties: Ties = "efron",
    sensitivity: float = 1.0,
    delta: float = DEFAULT_DELTA,
) -> Sweep:
    """Add noise to the Cox log-likelihood and hand it to BFGS and Nelder-Mead, as published. It protects nothing.

    Errors are measured from lifelines' fit of local rows, or else from an exact fit, which is a job of its own. The
    whole sweep takes thousands of rounds, so in Python raise the deadline first. The command allows an hour, and
    without a formula it runs on the lymphoma example.
    """
    values, spending = SWEEP.read({name: value for name, value in locals().items() if name != "self"})
    columns = self._columns(formula)
    request = SWEEP.request(values, spending, columns)
    request.analysis.needs(Scope(columns(), ()), request.options)  # a mistake must not cost the reference's releases
    reference = _cleartext(self._cohort(formula), request.options) if self.is_local else None
    if reference is None:
        exact = self._job(FIT.result, Request(COX, analysis.cox_options(request.options)), formula)
        reference = Reference("exact", tuple(row.estimate for row in exact.coefficients))
    return self._job(Sweep, replace(request, options=structs.replace(request.options, reference=reference)), formula)


class NoiseExperiment(Command[Sweep]):
    result, exact, optional_in_shell = Sweep, analysis.SWEEP, ("formula",)
    usage = ("--optimiser bfgs --sigma 0 --sigma 0.01", "'Surv(time, status) ~ age + sex' --local sites/")

    def in_shell(self, given: dict[str, Any], sites: "Sites", output: "Output") -> "Sites":
        if sites.detach:
            raise InputError("A sweep is two jobs, the reference fit and the experiment, so it cannot take --detach.")
        if sites.honest_sites is not None:
            raise InputError("A sweep has no guarantee for --honest-sites to change. Leave it out.")
        if "formula" not in given:
            if sites.local or sites.study or sites.home:
                raise InputError("Give a FORMULA for these sites, as in 'Surv(time, status) ~ age + sex'.")
            given["formula"], sites = example.FORMULA, replace(sites, study=str(example.STUDY), local=example.SITES)
        return replace(sites, deadline=sites.deadline or _DEADLINE)


SWEEP = NoiseExperiment(sweep)
COMMANDS = [SWEEP]


def _cleartext(cohort: LocalRows, options: SweepOptions) -> Reference | None:
    """lifelines' fit of the pooled rows, or None for a model that it cannot fit cleanly."""
    import pandas as pd
    from lifelines import CoxPHFitter

    model = parse_model(ModelSpec(options.formula, where=options.where), cohort.study.columns)
    if model.has_offset or model.has_start or options.ties != "efron":
        return None
    designs = map(model.design, cohort.tables.values())
    frames = [
        pd.DataFrame(design.x)
        .add_prefix("x")
        .assign(time=design.stop, event=design.event, stratum=design.stratum + site * len(model.strata))
        for site, design in enumerate(designs)
    ]
    rows = pd.concat(frames, ignore_index=True)
    if not rows["event"].any():
        return None
    precision = {"precision": 1e-12, "r_precision": 1e-15}  # by default it stops a few digits short
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # its warnings of convergence are of this kind
        try:
            fit = CoxPHFitter().fit(rows, "time", "event", strata="stratum", fit_options=precision)
        except (ValueError, ArithmeticError, RuntimeWarning):
            return None
    return Reference("lifelines", tuple(fit.params_.tolist()))
