"""The effect of a treatment on survival, by propensity weighting."""

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.command import Command, CutPoints, Names, OrRehearsed
from coxveil.analyst.views.effect import TreatmentEffect
from coxveil_core.analyses.cox.options import Ties
from coxveil_core.analyses.effect.analysis import EFFECT
from coxveil_core.analyses.effect.options import Estimand
from coxveil_core.analyses.effect.private.analysis import PRIVATE_EFFECT
from coxveil_core.numerics.inference import LEVEL


def effect(
    self: Analyses,
    formula: str,
    adjust: str,
    *,
    estimand: Estimand = "ate",
    where: str | None = None,
    pooled: bool = False,
    ties: Ties = "efron",
    stabilise: bool = False,
    trim: float = 0.0,
    max_weight: float | None = None,
    curves: bool = True,
    rmst: float | None = None,
    bootstrap: int = 0,
    subgroups: Names = (),
    cuts: CutPoints | None = None,
    level: float = LEVEL,
    impute: int = 0,
    impute_using: str | None = None,
    impute_by_site: bool = False,
    epsilon: float | None = None,
    delta: float | None = None,
    rehearse: int | None = None,
) -> TreatmentEffect | OrRehearsed:
    """Compare two arms after weighting them by a propensity score: balance, curves and the hazard ratio, in one job.

    The treatment's second level, or 1, is the treated arm. The weights never leave the sites.
    """
    return self._run(COMMAND, locals())


class Effect(Command[TreatmentEffect]):
    result, exact, private = TreatmentEffect, EFFECT, PRIVATE_EFFECT
    usage = (
        "'Surv(time, status) ~ arm' --adjust 'age + sex + stage' --study study.yaml --local sites/",
        "'Surv(time, status) ~ arm' --adjust 'age + sex' --estimand att --pooled --rmst 1825 --report effect.html",
    )


COMMAND = Effect(effect)
COMMANDS = [COMMAND]
