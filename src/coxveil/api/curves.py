"""Kaplan–Meier and Aalen–Johansen curves."""

from collections.abc import Iterable

from coxveil.api.arguments import CutPoints, cut_points, options_from, several
from coxveil.api.base import Analyses
from coxveil.results.curves import SurvivalCurves
from coxveil_core.analyses.curves.estimator import Interval
from coxveil_core.analyses.curves.options import CurveOptions


class CurveAnalyses(Analyses):
    def km(
        self,
        formula: str,
        *,
        where: str | None = None,
        weights: str | None = None,
        cuts: CutPoints | None = None,
        times: Iterable[float] | None = None,
        interval: Interval | None = None,
        level: float = 0.95,
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> SurvivalCurves:
        """Estimate `Surv(time, status) ~ groups` as R's `survfit` and `survdiff` would on the pooled rows.

        An event column with causes gives Aalen–Johansen curves. `cuts` divides a numeric term into groups, as in
        `{"age": [50, 65]}`. `times` are where survival and the numbers at risk are tabulated, and `interval` is
        R's `conf.type`. With `epsilon` the curves and the log-rank test are differentially private.
        """
        options = options_from(
            CurveOptions,
            "km",
            model={"formula": formula, "weights": weights, "where": where},
            cuts=cut_points(cuts),
            times=several(times),
            interval=interval,
            level=level,
        )
        analysis = "km" if epsilon is None else "private-km"
        return self._run(SurvivalCurves, analysis, options, formula=formula, epsilon=epsilon, delta=delta)
