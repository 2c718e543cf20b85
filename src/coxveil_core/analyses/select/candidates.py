"""Public lists of candidates."""

from collections.abc import Sequence

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Dictionary, Number, Time
from coxveil_core.study.groups import analysable, ordered_points, public_range, round_steps

MAX_CANDIDATES = 2048


def require_candidates(count: int) -> None:
    if count < 2:
        raise InputError(f"A choice needs at least two different candidates, and there are {count}. Give more.")
    if count > MAX_CANDIDATES:
        raise InputError(f"There are {count:,} candidates, and a job takes {MAX_CANDIDATES:,}. Give fewer.")


def candidate_values(name: str, given: Sequence[float] | None, dictionary: Dictionary, steps: int) -> Floats:
    """The given values in order, or else at most `steps` round steps over the column's range."""
    column = analysable(name, dictionary)
    if not isinstance(column, Number | Time):
        raise InputError(f"{name!r} is not a number or a time. Choose a column that is.")
    if given is None:
        if (span := public_range(column)) is None:
            raise InputError(f"{name!r} has no range in the study. Give the candidates, as in --candidates 1,2,5.")
        given = round_steps(*span, steps)
    require_candidates(len(set(given)))
    return ordered_points(given, "The candidates")
