"""Cox regression."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Struct, structs

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.command import (
    Arguments,
    Columns,
    Command,
    CutPoints,
    Names,
    OrRehearsed,
    Request,
    Spending,
    Tables,
)
from coxveil.analyst.views.cox import CoxFit
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import Ties, Transform
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.engine.knots import with_bases
from coxveil_core.engine.lasso.options import FOLDS, Rule
from coxveil_core.engine.options import BOTH, Option
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import LEVEL
from coxveil_core.study.model import ModelSpec, parse_model
from coxveil_core.study.response import split_formula
from coxveil_core.study.table import Table
from coxveil_core.study.terms import Expansion

if TYPE_CHECKING:
    import pandas as pd

    from coxveil.analyst.commands.options import Sites
    from coxveil.analyst.commands.output import Output


def fit(
    self: Analyses,
    formula: str,
    *,
    ties: Ties = "efron",
    robust: bool = False,
    weights: str | None = None,
    where: str | None = None,
    pooled: bool = False,
    ridge: float = 0.0,
    ridge_scale: bool = True,
    level: float = LEVEL,
    checks: bool = False,
    concordance: bool = False,
    zph: Transform | None = None,
    nested: str | Sequence[str] = (),
    predict: "Mapping[str, Any] | Sequence[Mapping[str, Any]] | pd.DataFrame" = (),
    baseline_site: str | None = None,
    times: Iterable[float] | None = None,
    bootstrap: int = 0,
    subgroups: Names = (),
    cuts: CutPoints | None = None,
    heterogeneity: bool = False,
    baseline: bool = False,
    periods: CutPoints | None = None,
    impute: int = 0,
    impute_using: str | None = None,
    impute_by_site: bool = False,
    fine_gray: bool = False,
    lasso: float | Rule | None = None,
    alpha: float = 1.0,
    folds: int = FOLDS,
    epsilon: float | None = None,
    delta: float | None = None,
    rehearse: int | None = None,
) -> CoxFit | OrRehearsed:
    """Fit a Cox model as R's coxph would, exactly or privately. Each site is a stratum unless the fit is pooled."""
    predict = _profiles(predict, formula)
    return self._run(FIT, locals())


def _profiles(predict: Any, formula: str) -> Any:
    if not hasattr(predict, "to_dict") or not isinstance(formula, str):
        return predict
    # A DataFrame, or one row of it. Its other columns may be a patient's, and the options go to every party.
    side = split_formula(formula)[1]
    clusters = {name for node in Expansion(side).variables.values() if node.calls("cluster") for name in node.names}
    predict = predict.filter(items=sorted(side.names - clusters))
    return predict.to_dict("records") if predict.ndim == 2 else predict.to_dict()


class _Shortcuts(Struct):
    checks: Annotated[
        bool,
        Option(
            "Add both the concordance and the test of proportional hazards. A command with --report does so unasked. "
            "With ε it adds only the test, and only when asked.",
            BOTH,
            flag="--checks/--no-checks",
        ),
    ] = False


class Fit(Command[CoxFit]):
    result, exact, private, shortcuts = CoxFit, COX, PRIVATE_COX, _Shortcuts
    files = (*Command.files, "survival")
    usage = (
        "'Surv(time, status) ~ age + sex' --study study.yaml --local sites/",
        "'Surv(time, status) ~ age + sex' --epsilon 2 --report fit.html",
    )

    def request(self, values: Arguments, spending: Spending, columns: Columns) -> Request:
        request = super().request(values, spending, columns)
        if not values.get("checks"):
            return request
        options, zph = request.options, request.options.zph
        if spending.epsilon is not None:  # ranks spread the test's bounded weight most evenly over the events
            return replace(request, options=structs.replace(options, zph=zph or "rank"))
        dictionary = with_bases([split_formula(options.formula)[1]], columns())
        if zph is None and options.lasso is None and parse_model(ModelSpec(options.formula), dictionary).terms:
            # R's default is "km", which opens pooled risk sets: only a pooled fit has that permission already.
            zph = "km" if options.pooled and not (options.periods or options.fine_gray) else "identity"
        concordance = options.concordance or not options.fine_gray
        return replace(request, options=structs.replace(options, concordance=concordance, zph=zph))

    def reference(self, values: Arguments, tables: Tables, columns: Columns) -> tuple[Request, Tables] | None:
        if values.get("pooled"):  # as one site, so that times need not lie on the study's grid
            parts = list(tables.values())
            joined = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
            tables = {"all": Table(joined, sum(part.rows for part in parts))}
        extras = {"pooled", "checks", "zph", "nested", "predict", "baseline", "baseline_site", "times"}
        return super().reference({name: values[name] for name in values.keys() - extras}, tables, columns)

    def in_shell(self, given: dict[str, Any], sites: "Sites", output: "Output") -> "Sites":
        if "ridge_scale" in given and not given.get("ridge"):
            raise InputError("--no-ridge-scale needs --ridge. Add a penalty, or leave it out.")
        if output.survival is not None and "predict" not in given:
            raise InputError("--survival needs --predict, which says for whom. Add a profile, or leave it out.")
        given.setdefault("checks", output.report is not None and "epsilon" not in given)
        return sites


FIT = Fit(fit)
COMMANDS = [FIT]
