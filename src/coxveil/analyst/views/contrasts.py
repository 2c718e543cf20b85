"""Linear contrasts of any result that has coefficients and their covariance. They ask the sites nothing."""

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from coxveil.analyst.arguments import checked
from coxveil.analyst.views import coefficient_tables
from coxveil.analyst.views.base import Result, View
from coxveil.analyst.views.coefficient_tables import HAZARD_RATIO, Measure
from coxveil.analyst.views.forest import forest
from coxveil.analyst.views.imputation import combined_of
from coxveil.analyst.views.listing import Listing, p_value, percent
from coxveil_core.errors import InputError
from coxveil_core.numerics.algebra import independent, quadratic_form
from coxveil_core.numerics.contrasts import parse_contrast
from coxveil_core.numerics.inference import coefficients, nullable, wald
from coxveil_core.study.codes import listed, quoted

if TYPE_CHECKING:
    import pandas as pd


class ModelFit(Result):
    """A result whose outcome has `coefficients`, `covariance` and `level`."""

    @property
    def measure(self) -> Measure:
        return HAZARD_RATIO

    @property
    def covariance(self) -> "pd.DataFrame":
        import pandas as pd

        terms = [row["term"] for row in self.outcome.result["coefficients"]]
        return pd.DataFrame(self.outcome.result["covariance"], index=terms, columns=terms, dtype=float)

    def contrast(self, *contrasts: str, level: float | None = None) -> "Contrasts":
        """Estimate sums of coefficients, such as 'armb - armc' or '10 * age'. It spends nothing.

        `level` is by default that of the fit.
        """
        texts = [checked("contrasts", text, str) for text in contrasts]
        return Contrasts(self, texts, checked("level", level, float | None))


class Contrasts(Result):
    """`summary` has a row for each contrast, and `test` is the Wald test that all are zero."""

    def __init__(self, fit: ModelFit, contrasts: Sequence[str], level: float | None) -> None:
        super().__init__(fit.outcome)
        if not contrasts:
            raise InputError("Give at least one contrast, such as 'armb - armc'.")
        values, self._fit = fit.outcome.result, fit
        terms = [row["term"] for row in values["coefficients"]]
        estimates = np.array([row["estimate"] for row in values["coefficients"]], dtype=np.float64)
        covariance = np.array(values["covariance"], dtype=np.float64)
        matrix = np.array([parse_contrast(text, terms) for text in contrasts])
        for text, row in zip(contrasts, matrix, strict=True):
            if lacking := [terms[at] for at in np.flatnonzero(row) if not math.isfinite(covariance[at, at])]:
                raise InputError(f"The contrast {quoted(text)} uses {listed(lacking)}, with no standard error.")
        found, self._covariance = matrix @ np.nan_to_num(estimates), matrix @ np.nan_to_num(covariance) @ matrix.T
        self.level: float = values["level"] if level is None else level
        self._t_df: int | None = values.get("t_df")
        self.coefficients = coefficients(contrasts, found, self._covariance, self.level, self._t_df)
        df = len(independent(self._covariance, self._covariance.diagonal(), np.arange(len(found))))
        self.test = wald(quadratic_form(found, self._covariance), df, self._t_df)
        if combined := combined_of(values):
            combined = combined.contrasted(matrix)
            self.coefficients, self.test = combined.coefficients(contrasts, self.level), combined.wald()

    def table(self) -> Listing:
        return coefficient_tables.summary(self.coefficients, self._fit.measure, self._t_df)

    def view(self) -> View:
        whole, measure, test, note = self._fit.view(), self._fit.measure, self.test, ""
        if len(self.coefficients) > 1 and test.p is not None:
            statistic = f"χ² = {test.statistic:.2f} on {test.df:g}"
            if self._t_df:
                statistic = f"F = {test.statistic / test.df:.2f} on {test.df:g} and {self._t_df:,}"
            note = f"Wald test that all are zero: {statistic} df, p: {p_value(test.p)}."
        return View(
            title=f"{whole.title}, contrasts",
            subject=whole.subject,
            listings=[coefficient_tables.shown(self.table(), measure, self.level, note)],
            plots=[forest(self.coefficients, self.level, measure)],
            methods=f"{whole.methods} Linear contrasts were computed from the coefficients and their covariance, with "
            f"{percent(self.level)} Wald confidence intervals and no adjustment for multiplicity.",
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the fit, from which the contrasts can be computed again."""
        self._fit.save(path)

    def _json_fields(self) -> dict[str, Any]:
        covariance = nullable(self._covariance)
        return {"coefficients": self.coefficients, "covariance": covariance, "level": self.level, "test": self.test}
