"""Cox regression."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from coxveil.api.arguments import options_from, several
from coxveil.api.base import Analyses
from coxveil.results.cox import CoxFit
from coxveil_core.analyses.cox.options import CoxOptions, Ties, Transform
from coxveil_core.errors import InputError
from coxveil_core.study.model import ModelSpec, parse_model
from coxveil_core.study.response import split_formula
from coxveil_core.study.terms import Expansion

if TYPE_CHECKING:
    import pandas as pd


class CoxAnalyses(Analyses):
    def fit(
        self,
        formula: str,
        *,
        ties: Ties = "efron",
        robust: bool = False,
        weights: str | None = None,
        where: str | None = None,
        pooled: bool = False,
        ridge: float = 0.0,
        ridge_scale: bool = True,
        level: float = 0.95,
        checks: bool = False,
        concordance: bool = False,
        zph: Transform | None = None,
        nested: str | Sequence[str] = (),
        predict: "Mapping[str, Any] | Sequence[Mapping[str, Any]] | pd.DataFrame" = (),
        baseline_site: str | None = None,
        times: Iterable[float] | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> CoxFit:
        """Fit `Surv(time, status) ~ terms` as R's `coxph` would, with each site a stratum unless `pooled`.

        With `epsilon` the fit is differentially private, and an option that has no private form is refused.
        `checks` asks for both the `concordance` and the proportional-hazards test against the time scale `zph`.
        `nested` lists smaller models to test against, such as `"~ age"`. `predict` lists covariates for which to
        predict survival at `times`, from the `pooled` baseline or that of `baseline_site`.
        """
        if checks and epsilon is not None:
            raise InputError("The checks have no private form. Leave them out, or fit without ε if the sites allow it.")
        options = options_from(
            CoxOptions,
            "fit",
            formula=formula,
            ties=ties,
            robust=robust,
            weights=weights,
            where=where,
            pooled=pooled,
            ridge=ridge,
            ridge_scale=ridge_scale,
            level=level,
            concordance=concordance or checks,
            zph=zph,
            nested=several(nested) or (),
            profiles=_profiles(predict, formula),
            baseline_site=baseline_site,
            times=several(times) or (),
        )
        if checks and zph is None and self._has_terms(formula):
            # R's default is "km", which opens pooled risk sets: only a pooled fit has that permission already.
            options = msgspec.structs.replace(options, zph="km" if pooled else "identity")
        analysis = "cox" if epsilon is None else "private-cox"
        return self._run(CoxFit, analysis, options, formula=formula, epsilon=epsilon, delta=delta)

    def _has_terms(self, formula: str) -> bool:
        study = self.study or self._cohort(formula).study
        return bool(parse_model(ModelSpec(formula), study.columns).terms)


def _profiles(predict: Any, formula: str) -> Any:
    if hasattr(predict, "to_dict"):  # a DataFrame, or one row of it
        # Its other columns may be a patient's, and the options go to every party.
        side = split_formula(formula)[1]
        clusters = {name for node in Expansion(side).variables.values() if node.calls("cluster") for name in node.names}
        predict = predict.filter(items=sorted(side.names - clusters))
        predict = predict.to_dict("records") if predict.ndim == 2 else predict.to_dict()
    return [predict] if isinstance(predict, Mapping) else predict
