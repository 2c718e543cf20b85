"""Cox regression."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from coxveil.api.base import Analyses
from coxveil.results.cox import CoxFit
from coxveil_core.analyses.cox.options import CoxOptions, Ties, Transform
from coxveil_core.errors import InputError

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
        times: Iterable[float] = (),
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> CoxFit:
        """Fit `Surv(time, status) ~ terms` as R's `coxph` would, with each site a stratum unless `pooled`.

        With `epsilon` the fit is differentially private, and an option that has no private form is refused.
        `checks` asks for both the `concordance` and the proportional-hazards test against the time scale `zph`.
        `nested` lists smaller models to test against, such as `"~ age"`. `predict` lists covariates for which to
        predict survival at `times`, from the `pooled` baseline or that of `baseline_site`.
        """
        asked = {
            "formula": formula,
            "ties": ties,
            "robust": robust,
            "weights": weights,
            "where": where,
            "pooled": pooled,
            "ridge": ridge,
            "ridge_scale": ridge_scale,
            "level": level,
            "concordance": concordance or checks,
            "zph": zph or (("km" if pooled else "identity") if checks else None),
            "nested": [nested] if isinstance(nested, str) else nested,
            "profiles": _profiles(predict),
            "baseline_site": baseline_site,
            "times": list(times) if isinstance(times, Iterable) else [times],
        }
        try:
            options = msgspec.convert(msgspec.to_builtins(asked, enc_hook=_plain), CoxOptions)
        except (msgspec.ValidationError, TypeError) as error:
            raise InputError(f"An argument of fit is wrong: {error}. See help(Federation.fit).") from error
        analysis = "cox" if epsilon is None else "private-cox"
        return self._run(CoxFit, analysis, options, formula=formula, epsilon=epsilon, delta=delta)


def _profiles(predict: Any) -> Any:
    if hasattr(predict, "to_dict"):  # a DataFrame, or one row of it
        predict = predict.to_dict("records") if predict.ndim == 2 else predict.to_dict()
    return [predict] if isinstance(predict, Mapping) else predict


def _plain(value: Any) -> Any:
    """Numpy's numbers and arrays, as Python's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not text or a number")
    return value.tolist()
