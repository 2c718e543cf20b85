"""The published noisy-likelihood experiment."""

import warnings
from collections.abc import Iterable

import msgspec

from coxveil.api.arguments import options_from, several
from coxveil.api.base import Analyses
from coxveil.api.local import Cohort
from coxveil.results.cox import CoxFit
from coxveil.results.sweep import Sweep
from coxveil_core.analyses.analysis import Scope
from coxveil_core.analyses.cox.options import Ties
from coxveil_core.analyses.sweep.options import OPTIMISERS, SIGMAS, Optimiser, Reference, SweepOptions
from coxveil_core.privacy.zcdp import DEFAULT_DELTA
from coxveil_core.study.model import ModelSpec, parse_model


class SweepAnalyses(Analyses):
    def sweep(
        self,
        formula: str,
        *,
        sigmas: float | Iterable[float] = SIGMAS,
        optimisers: Optimiser | Iterable[Optimiser] = OPTIMISERS,
        where: str | None = None,
        ties: Ties = "efron",
        sensitivity: float = 1.0,
        delta: float = DEFAULT_DELTA,
    ) -> Sweep:
        """Hand a noisy Cox log-likelihood to general-purpose optimisers, once for each σ. It protects nothing.

        Errors are measured from lifelines' fit of local rows, or else from an exact fit, which is a job of its own.
        `sensitivity` is assumed, and with `delta` it serves only the budget table. The whole sweep takes thousands
        of rounds, so raise `deadline` first.
        """
        from coxveil_core.analyses.sweep.analysis import SWEEP, cox_options

        asked = {"sigmas": several(sigmas), "optimisers": several(optimisers), "sensitivity": sensitivity}
        options = options_from(SweepOptions, "sweep", formula=formula, where=where, ties=ties, delta=delta, **asked)
        study = self.study or self._cohort(formula).study
        SWEEP.plan(Scope(study.columns, ()), options)  # a mistake must not cost the reference fit's releases
        reference = _cleartext(self._cohort(formula), options) if self.is_local else None
        if reference is None:
            exact = self._run(CoxFit, "cox", cox_options(options), formula=formula)
            reference = Reference("exact", tuple(row["estimate"] for row in exact.outcome.result["coefficients"]))
        return self._run(Sweep, "sweep", msgspec.structs.replace(options, reference=reference), formula=formula)


def _cleartext(cohort: Cohort, options: SweepOptions) -> Reference | None:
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
