"""What both modes require of the options, from public facts alone."""

import math
from collections.abc import Sequence
from itertools import pairwise

from coxveil_core.analyses.cox.site_model import model_of
from coxveil_core.analyses.validate.options import GROUPS, ValidateOptions
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.study.codes import listed, quoted, suggestion
from coxveil_core.study.data_splines import Knots, are_knots
from coxveil_core.study.model import Model
from coxveil_core.study.response import split_formula
from coxveil_core.study.syntax import Node

MAX_TIMES = 10
MAX_GROUPS = 20
_LARGEST = 1e12


def checked_model(scope: Scope, options: ValidateOptions) -> Model:
    model = model_of(scope, options.cox)
    normal_quantile(options.level)
    if not (model.terms or model.has_offset):
        raise InputError("A model with no terms predicts the same for everyone, so there is nothing to validate.")
    if model.cluster_column is not None:
        raise InputError("Validation takes patients as independent. Write the formula without cluster().")
    if options.model is None:
        check_given(model, options)
    _check_times(model, options)
    return model


def check_given(model: Model, options: ValidateOptions) -> None:
    """The numbers of a published model. Those of an earlier step are known only once it has run."""
    given = options.coefficients
    for term in (term for term in given if term not in model.terms):
        hint = suggestion(term, model.terms) or f" Its terms are {listed(model.terms) or 'none'}."
        raise InputError(f"The formula has no term {quoted(term)}.{hint}")
    if options.is_given and (lacking := [term for term in model.terms if term not in given]):
        raise InputError(f"The model needs a coefficient for {listed(lacking)}. Give 0 for a term with no effect.")
    if not all(abs(value) < _LARGEST for value in (*given.values(), options.centre)):
        raise InputError(f"The coefficients and the centre must be numbers between ±{_LARGEST:g}.")
    if (options.baseline or options.knots) and is_fitted(model, options):
        raise InputError("A baseline and knots belong to a published model. Give its coefficients too.")
    if options.centre and not options.baseline:
        raise InputError("The centre is the score at which a baseline holds. Give the baseline too.")
    if options.baseline:
        _check_baseline(options.baseline, options.times)
    sizes = {spline.label: spline.df + 1 for spline in model.covariates.splines}
    for label in (label for label in options.knots if label not in sizes):
        raise InputError(f"The formula has no spline {quoted(label)} that lacks its knots.{suggestion(label, sizes)}")
    for label, size in sizes.items() if options.is_given else ():
        if len(knots := options.knots.get(label, ())) != size or not are_knots(knots):
            raise InputError(
                f"The model needs the {size} knots of {quoted(label)}, rising from one boundary knot to the other. "
                "Give them as `knots`, or state them in the formula."
            )


def is_fitted(model: Model, options: ValidateOptions) -> bool:
    """A formula with only an offset is a whole model already."""
    return bool(model.terms) and not options.is_given


def formulas(options: ValidateOptions) -> tuple[list[Node], str | None]:
    return [split_formula(options.formula)[1]], options.where


def stated_knots(options: ValidateOptions) -> Knots | None:
    return options.knots if options.is_given else None


def cautions(model: Model) -> list[str]:
    if len(model.outcomes) >= len(model.causes):
        return []
    return [
        "Other causes count as censoring, so the risks are those of a world without them, and are higher than the "
        "cumulative incidence."
    ]


def _check_baseline(baseline: Sequence[float], times: Sequence[float]) -> None:
    if len(baseline) != len(times):
        raise InputError(f"Give one baseline survival for each of the times, not {len(baseline)} for {len(times)}.")
    if not (all(0 < later <= earlier for earlier, later in pairwise([1, *baseline])) and baseline[-1] < 1):
        raise InputError("A baseline survival lies between 0 and 1 and cannot rise with time, as in 0.95,0.7.")


def _check_times(model: Model, options: ValidateOptions) -> None:
    times, cuts = options.times, options.risk_cuts
    if not times:
        if cuts or options.groups != GROUPS:
            raise InputError("Risk groups are compared by a time. Give the times too.")
        return
    if len(times) > MAX_TIMES or not _rises(0, times, math.nextafter(model.time.max, math.inf)):
        raise InputError(f"Give at most {MAX_TIMES} rising times, above 0 and up to the study's {model.time.max:g}.")
    if model.has_start or len(model.strata) > 1:
        raise InputError(
            "A risk by a given time needs one baseline and one row from time 0, so not strata() or start times. "
            "Without ε and times, such a model has its concordance and slope."
        )
    if cuts and options.groups != GROUPS:
        raise InputError("Give either the number of risk groups or the risks at which they divide.")
    if not 1 <= options.groups <= MAX_GROUPS or len(cuts) >= MAX_GROUPS:
        raise InputError(f"There may be from 1 to {MAX_GROUPS} risk groups.")
    if not _rises(0, cuts, 1):
        raise InputError("The risk cuts must rise, and lie between 0 and 1, as in 0.1,0.25.")


def _rises(low: float, values: Sequence[float], high: float) -> bool:
    return all(earlier < later for earlier, later in pairwise([low, *values, high]))
