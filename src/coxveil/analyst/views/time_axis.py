"""The label of a figure's time axis."""

from coxveil_core.engine.outcome import Outcome
from coxveil_core.study.dictionary import Time
from coxveil_core.study.response import split_formula


def time_label(outcome: Outcome, formula: str) -> str:
    """With the study's unit, unless the formula computes the time, as `days / 365.25` does."""
    time = split_formula(formula)[0].exit
    column = outcome.columns.get(time.value) if time.kind == "name" else None
    return f"Time ({column.unit})" if isinstance(column, Time) and column.unit else "Time"
