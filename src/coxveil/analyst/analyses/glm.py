"""Logistic, Poisson and linear regression."""

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.command import Command, OrRehearsed
from coxveil.analyst.views.glm import GlmFit
from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.options import FamilyName
from coxveil_core.analyses.glm.private.analysis import PRIVATE_GLM
from coxveil_core.engine.lasso.options import FOLDS, Rule
from coxveil_core.numerics.inference import LEVEL


def glm(
    self: Analyses,
    formula: str,
    *,
    family: FamilyName = "gaussian",
    weights: str | None = None,
    where: str | None = None,
    robust: bool = False,
    site_intercepts: bool = False,
    level: float = LEVEL,
    lasso: float | Rule | None = None,
    alpha: float = 1.0,
    folds: int = FOLDS,
    impute: int = 0,
    impute_using: str | None = None,
    impute_by_site: bool = False,
    epsilon: float | None = None,
    delta: float | None = None,
    rehearse: int | None = None,
) -> GlmFit | OrRehearsed:
    """Fit a logistic, Poisson or linear model as R's glm would on the pooled rows, exactly or privately."""
    return self._run(COMMAND, locals())


class Glm(Command[GlmFit]):
    result, exact, private = GlmFit, GLM, PRIVATE_GLM
    usage = (
        "'treated ~ age + sex' --family binomial --study study.yaml --local sites/",
        "'visits ~ arm + offset(log(years))' --family poisson --robust --report rates.html",
    )


COMMAND = Glm(glm)
COMMANDS = [COMMAND]
