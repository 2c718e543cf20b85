"""Validation of a prognostic model."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.arguments import checked, checked_path, several
from coxveil.analyst.command import Arguments, Command, CutPoints, OrRehearsed, Spending
from coxveil.analyst.views.base import Result
from coxveil.analyst.views.estimates import Estimate
from coxveil.analyst.views.loading import load
from coxveil.analyst.views.validation import MEASURES, Validation
from coxveil_core.analyses.cox.options import Ties
from coxveil_core.analyses.validate.adoption import FITS, adopted
from coxveil_core.analyses.validate.analysis import VALIDATE
from coxveil_core.analyses.validate.options import GROUPS
from coxveil_core.analyses.validate.private.analysis import PRIVATE_VALIDATE
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import LEVEL
from coxveil_core.study.codes import quoted

if TYPE_CHECKING:
    from coxveil.analyst.commands.options import Sites
    from coxveil.analyst.commands.output import Output


def validate(
    self: Analyses,
    formula: str | None = None,
    *,
    model: str | os.PathLike[str] | Result | None = None,
    coefficients: Mapping[str, float] | None = None,
    baseline: float | Iterable[float] = (),
    centre: float = 0.0,
    knots: CutPoints | None = None,
    times: float | Iterable[float] = (),
    groups: int = GROUPS,
    risk_cuts: float | Iterable[float] = (),
    where: str | None = None,
    ties: Ties = "efron",
    pooled: bool = False,
    ridge: float = 0.0,
    bootstrap: int = 0,
    folds: int = 0,
    by_site: bool = False,
    level: float = LEVEL,
    epsilon: float | None = None,
    delta: float | None = None,
    rehearse: int | None = None,
) -> Validation | OrRehearsed:
    """Measure how well a Cox model predicts: one fitted here from a formula, a saved one, or a published one.

    It gives the concordance and the calibration slope. With times it adds the AUC, the Brier score, and calibration
    and curves by risk group. With ε it takes a given model, and gives the Brier score and the calibration.
    """
    return self._run(COMMAND, locals())


@dataclass(frozen=True)
class _EarlierStep:
    name: str


class Validate(Command[Validation]):
    result, exact, private = Validation, VALIDATE, PRIVATE_VALIDATE
    usage = (
        "'Surv(time, status) ~ age + sex' --times 365,1825 --bootstrap 200 --report validation.html",
        "--model fit.json --times 1825 --by-site --plot calibration.png",
        "'Surv(time, status) ~ age' --coefficient age=0.03 --centre 1.8 --times 1825 --baseline 0.7 --epsilon 2",
    )

    def read(self, given: Arguments) -> tuple[dict[str, Any], Spending]:
        model = given.get("model")
        if model is not None and (given.get("coefficients") is not None or given.get("knots") is not None):
            raise InputError("A fitted model has its own coefficients and knots. Give either those or the model.")
        if isinstance(model, _EarlierStep):
            given = {**given, "model": model.name}
        elif model is not None:
            given = _as_published(given, model if isinstance(model, Result) else load(checked_path("model", model)))
        if given.get("formula") is None:
            raise InputError("validate needs a formula, or a saved fit as its model.")
        if hasattr(terms := given.get("coefficients", ()), "items"):  # a mapping, or a pandas Series
            given = {**given, "coefficients": {term: _alone(value) for term, value in terms.items()}}
        return super().read(given)

    def in_plan(
        self, given: dict[str, Any], earlier: Mapping[str, Arguments], folder: Path
    ) -> tuple[dict[str, Any], str | None]:
        if not isinstance(model := given.get("model"), str):
            return given, None
        if model in earlier:
            return {"formula": earlier[model].get("formula", "")} | given | {"model": _EarlierStep(model)}, model
        if not Path(model).suffix:
            raise InputError(f"{quoted(model)} names no earlier step. Put that step first, or give a saved fit's file.")
        saved = load(folder / Path(model).expanduser())
        return {"formula": saved.outcome.options.get("formula")} | given | {"model": saved}, None

    def in_shell(self, given: dict[str, Any], sites: "Sites", output: "Output") -> "Sites":
        for flag, path in output.files.items():
            if "model" in given and path.resolve() == Path(given["model"]).expanduser().resolve():
                raise InputError(f"{flag} {path} would overwrite the model. Choose another name.")
        return sites

    def estimates(self, result: Validation, first: Validation) -> list[Estimate]:
        """Risk groups are the same in every run only where their cuts are given."""
        private = {(one.measure, one.time) for one in first.values.measures}
        found = [
            Estimate(f"{MEASURES[one.measure]} by {one.time:g}", one.estimate, one.ci_low, one.ci_high)
            for one in result.values.measures
            if (one.measure, one.time) in private
        ]
        cuts = result.options.risk_cuts
        for point in result.values.calibration if cuts else ():
            label = f"Risk by {point.time:g} in group {point.group}"
            found.append(Estimate(label, point.observed, point.ci_low, point.ci_high))
        return found


def _alone(value: object) -> object:
    """A flag of the form NAME=X gives a list of one."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _as_published(given: Arguments, fit: Result) -> Arguments:
    outcome = fit.outcome
    if outcome.analysis not in FITS or outcome.runs:
        kind = "a rehearsal" if outcome.runs else f"a result of {outcome.analysis}"
        raise InputError(f"The model must be one Cox fit, and this is {kind}. Give what `fit --save` wrote.")
    times, baseline = (
        checked(name, [] if given.get(name) is None else several(given[name]), tuple[float, ...])
        for name in ("times", "baseline")
    )
    own = {"model": None, "formula": given.get("formula") or outcome.options["formula"]}
    fields = adopted(outcome.options, outcome.result, () if baseline else times)
    return {**given, "times": times, "baseline": baseline, **own, **fields}


COMMAND = Validate(validate)
COMMANDS = [COMMAND]
