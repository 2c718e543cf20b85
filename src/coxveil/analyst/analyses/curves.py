"""Kaplan–Meier and Aalen–Johansen curves."""

from collections.abc import Iterable

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.command import Command, CutPoints, OrRehearsed
from coxveil.analyst.views.curves import SurvivalCurves
from coxveil.analyst.views.estimates import Estimate
from coxveil_core.analyses.curves import analysis
from coxveil_core.analyses.curves.estimator import Interval
from coxveil_core.analyses.curves.private.analysis import PRIVATE_KM
from coxveil_core.numerics.inference import LEVEL


def km(
    self: Analyses,
    formula: str,
    *,
    where: str | None = None,
    weights: str | None = None,
    cuts: CutPoints | None = None,
    times: Iterable[float] | None = None,
    interval: Interval | None = None,
    level: float = LEVEL,
    robust: bool = False,
    rmst: float | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    rehearse: int | None = None,
) -> SurvivalCurves | OrRehearsed:
    """Estimate survival by group, with medians, numbers at risk and the log-rank test, exactly or privately.

    Exact curves are those of R's survfit and survdiff on the pooled rows. An event column with competing causes gives
    Aalen-Johansen curves.
    """
    return self._run(KM, locals())


class Curves(Command[SurvivalCurves]):
    result, exact, private = SurvivalCurves, analysis.KM, PRIVATE_KM
    usage = (
        "'Surv(time, status) ~ arm' --study study.yaml --local sites/",
        "'Surv(time, status) ~ 1' --epsilon 1 --plot survival.png",
    )

    def estimates(self, result: SurvivalCurves, first: SurvivalCurves) -> list[Estimate]:
        readings = result.at(time for time in first.values.risk_times if time > 0).reset_index()
        columns = readings[["group", "time", "survival", "ci_low", "ci_high"]].to_numpy().tolist()
        found = [Estimate(f"{group}: survival at {time:g}", *figures) for group, time, *figures in columns]
        for curve in result.values.curves:
            if mean := curve.rmst:
                found.append(Estimate(f"{curve.group}: restricted mean", mean.estimate, mean.ci_low, mean.ci_high))
        for gap in result.values.rmst_differences:
            name = f"{gap.group} minus {gap.reference}: restricted mean"
            found.append(Estimate(name, gap.estimate, gap.ci_low, gap.ci_high))
        return found


KM = Curves(km)
COMMANDS = [KM]
