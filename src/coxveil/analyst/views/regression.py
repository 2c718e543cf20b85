"""What a Cox fit and a GLM share: each is a model of its formula, so it predicts and draws its splines."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from coxveil.analyst.views.base import View
from coxveil.analyst.views.contrasts import ModelFit
from coxveil.analyst.views.lasso import path_table, with_lasso
from coxveil.analyst.views.splines import METHODS, SplineCurve, spline_curves, spline_plot, spline_tests
from coxveil_core.engine.lasso.result import Selection
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import Coefficient
from coxveil_core.study.codes import listed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class RegressionFit(ModelFit):
    predicts = True

    @cached_property
    def splines(self) -> list[SplineCurve]:
        """Each spline as a curve on the scale of the coefficients, with its test of non-linearity."""
        return spline_curves(self.outcome)

    @property
    def lasso(self) -> Selection | None:
        """The penalty, and the path if cross-validation chose it."""
        found: Selection | None = msgspec.convert(self.outcome.result.get("lasso"), Selection | None)
        return found

    @property
    def path(self) -> "pd.DataFrame":
        """For each λ, the cross-validated deviance and the coefficients."""
        return path_table(self.lasso, self._rows()).frame()

    def plot_spline(self, of: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the spline of this column or expression, by default the first."""
        for curve in (curve for curve in self.splines if of in (None, curve.subject, curve.term)):
            return spline_plot(curve, self.measure, self.outcome.result["level"]).show(ax)
        others = f" It has {listed(curve.subject for curve in self.splines)}." if self.splines else ""
        raise InputError(f"This fit has no such spline, outside interactions, to draw.{others}")

    def _with_lasso(self, view: View) -> View:
        if (selection := self.lasso) is None:
            return view
        return with_lasso(view, selection, self._rows(), self.measure, self.outcome.result.get("intercepts", 0))

    def _with_splines(self, view: View) -> View:
        """The curves come last, so that `plot()` still draws the forest."""
        tests = list(spline_tests(self.splines, self.privacy is not None))
        plots = [spline_plot(curve, self.measure, self.outcome.result["level"]) for curve in self.splines]
        methods = f"{view.methods} {METHODS}" if any(curve.non_linearity for curve in self.splines) else view.methods
        return replace(view, listings=[*view.listings, *tests], plots=[*view.plots, *plots], methods=methods)

    def _rows(self) -> list[Coefficient]:
        return msgspec.convert(self.outcome.result["coefficients"], list[Coefficient])

    def _json_fields(self) -> dict[str, Any]:
        return super()._json_fields() | {"splines": self.splines}
