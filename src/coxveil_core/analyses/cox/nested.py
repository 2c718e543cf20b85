"""A nested model is the full one with some coefficients held at zero, so both always use the same rows."""

import numpy as np

from coxveil_core.arrays import Ints
from coxveil_core.engine.knots import with_bases
from coxveil_core.errors import InputError
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.response import split_formula
from coxveil_core.study.terms import Expansion


def nested_step(index: int) -> str:
    return f"nested model {index + 1}"


def nested_columns(model: Model, formula: str, dictionary: Dictionary) -> Ints:
    """Which of the model's coefficients `formula` keeps. It takes its strata and offset from the model."""
    response, tilde, side = formula.partition("~")
    if not (tilde and response.strip()):
        formula = f"{model.spec.formula.partition('~')[0]} ~ {side if tilde else response}"
    smaller = parse_model(ModelSpec(formula), with_bases([split_formula(formula)[1]], dictionary))
    if (smaller.response.columns, smaller.outcomes) != (model.response.columns, model.outcomes):
        raise InputError(f"The nested model {quoted(formula)} has another response. Give only its right-hand side.")
    full, kept = _keys(model), _keys(smaller)
    strangers = [term for term, key in zip(smaller.terms, kept, strict=True) if key not in full]
    strangers += sorted(_specials(formula) - _specials(model.spec.formula))
    if strangers:
        raise InputError(
            f"{quoted(formula)} is not nested in the full model, which has no term {quoted(strangers[0])}. A nested "
            "model may only leave terms out."
        )
    if len(kept) == len(full):
        raise InputError(f"The nested model {quoted(formula)} has every term of the full model. Leave some out.")
    return np.flatnonzero([key in kept for key in full])


def _keys(model: Model) -> list[tuple[list[str], list[str]]]:
    """Names in which a:b and b:a are the same."""
    labels = (model.labels[index] for index in model.assign)
    return [
        (sorted(label.split(":")), sorted(term.split(":"))) for label, term in zip(labels, model.terms, strict=True)
    ]


def _specials(formula: str) -> set[str]:
    variables = Expansion(split_formula(formula)[1]).variables
    return {label for label, node in variables.items() if any(map(node.calls, ("strata", "offset", "cluster")))}
