"""The status of `Surv(...)`: which rows end in the event.

R decides how to read a numeric status from the values in the data. Here every value that the status could take is
worked out from the study's codes, so that all sites read it alike and no row affects another.
"""

import math
from collections.abc import Callable

import numpy as np

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import label, listed, quoted
from coxveil_core.study.dictionary import Category, Column, Dictionary, Event, Number, find_column, spellings, type_name
from coxveil_core.study.expressions import Values, compile_expression, is_comparison
from coxveil_core.study.syntax import Node

_TRUTH = Category((False, True))


class Events:
    """`causes` are the names of the event column's causes, or one name if the status reads none or several.

    `outcomes` number the causes that can count as the event, with 0 if censoring does. `competing` means that the
    status leaves several causes apart. `composite` names the causes, or event columns, that count as one event.
    """

    def __init__(self, status: Node | None, dictionary: Dictionary) -> None:
        self._status = status
        named = {name: find_column(dictionary, name) for name in sorted(status.names if status else ())}
        self._columns = {name: column for name, column in named.items() if isinstance(column, Event)}
        self._only = next(iter(self._columns)) if len(self._columns) == 1 else None
        self.causes = self._columns[self._only].names if self._only else ("event",)
        self.outcomes, self.competing = tuple(range(1, 1 + len(self.causes))), False
        self._occurs: Callable[[Values], Floats] | None = None
        counted = list(self._columns)
        if status and status.kind == "name":
            if not self._only:
                raise _no_event(status.value, named[status.value])
            self.competing = len(self.causes) > 1
            self._occurs = lambda values: np.sign(values[status.value])
        elif status:
            counted = self._interpret(status, dictionary)
        if self._only:
            counted = [self.causes[outcome - 1] for outcome in self.outcomes if outcome]
        self.composite = tuple(counted) if len(counted) > 1 else ()

    def evaluate(self, values: Values, rows: int) -> tuple[Bools, Bools]:
        """Which rows end in the event, and for which that is known. Call it with numpy's warnings off."""
        truth = np.ones(rows) if self._occurs is None else self._occurs(values)
        return truth == 1, ~np.isnan(truth)

    def cause(self, values: Values, kept: Bools, event: Bools) -> Ints:
        """For the kept rows, the cause that ended follow-up. One that the status passes over as too late is none."""
        if not self._only:
            return event.astype(np.int64)
        cause = np.fmax(values[self._only][kept], 0).astype(np.int64)
        counts = np.zeros(1 + len(self.causes), np.bool_)
        counts[list(self.outcomes)] = True
        cause[counts[cause] & ~event] = 0
        return cause

    def refusal(self, problem: str) -> InputError:
        choices = "".join(
            f" Choose from {listed(column.codes[1:])} for {quoted(name)}, where the study takes "
            f"{listed(column.censoring_codes)} as censored."
            for name, column in self._columns.items()
        )
        return InputError(f"The event, {quoted(self._status)}, {problem}.{choices}")

    def _interpret(self, status: Node, dictionary: Dictionary) -> list[str]:
        """Set the reading of an expression, and give the event columns that can each bring the event about."""
        evaluate = compile_expression(status, dictionary).evaluate
        results = _possible_results(status, self._columns, dictionary)
        no, yes = self._coding(results)
        happens = np.isin(results, yes)
        if not happens.any():
            raise self.refusal("holds for none of its codes")
        # The first row is that of a patient censored in every event column. The status is the wrong way round if
        # it can hold for that patient, and never holds for another where it fails for that one.
        by_code = happens.reshape(-1, happens.shape[-1])
        reverses = bool(self._columns) and by_code[0].any() and not (by_code & ~by_code[0]).any()
        possible = np.array(by_code.any(axis=1) if self._only else [False, True])
        self.outcomes = (0,) * int(reverses) + tuple((1 + np.flatnonzero(possible[1:])).tolist())
        # `%in%` is false for a missing status, which would pass it off as censoring.
        lone = self._only if len(status.names) == 1 and not any(node.calls("is.na") for node in status.walk()) else None

        def occurs(values: Values) -> Floats:
            found = evaluate(values)
            truth = np.where(np.isin(found, yes), 1.0, np.where(found == no, 0.0, np.nan))
            return np.where(np.isnan(values[lone]), np.nan, truth) if lone else truth

        self._occurs = occurs
        alone = (np.moveaxis(happens, axis, 0) for axis in range(len(self._columns)))
        return [name for name, each in zip(self._columns, alone, strict=True) if _suffices(each)]

    def _coding(self, results: Floats) -> tuple[float, list[float]]:
        """The result that means censored, and those that mean an event."""
        found = set(np.unique(results).tolist())
        if found <= {0, 1}:
            return 0, [1]
        codes = self._columns[self._only].codes if self._only else ()
        if len(codes) > 2 and not any(isinstance(code, str) for code in codes):
            # As in `ifelse(time > 5, 0, status)`, a row either keeps its cause or is censored.
            own = results == np.array(codes, np.float64)[:, None]
            if own.any(axis=1).all() and (own | (results == codes[0])).all():
                self.competing = True
                return float(codes[0]), [float(code) for code in codes[1:]]
        if found <= {1, 2}:
            return 1, [2]
        codings = "".join(f" {quoted(name)} has the codes {spellings(each)}." for name, each in self._columns.items())
        raise InputError(
            f"The event, {quoted(self._status)}, can be {listed(map(label, sorted(found)))}, and only 0/1, 1/2 and "
            f"TRUE/FALSE say which is the event.{codings} Write a condition, as in `status == 2 & time <= 1826`."
        )


def _suffices(happens: Bools) -> bool:
    """Whether the first axis' column makes an event of a patient who is censored in all the others."""
    others_censored = happens.reshape(len(happens), -1, happens.shape[-1])[:, 0]
    return bool((others_censored[1:] & ~others_censored[0]).any())


def _possible_results(status: Node, events: dict[str, Event], dictionary: Dictionary) -> Floats:
    """With an axis for each event column's values, and a last one for every state of whatever else is read.

    A test that involves another column is taken as free to be true or false.
    """
    tests: dict[Node, str] = {}

    def freed(node: Node) -> Node | None:
        if node.calls("is.na") or (is_comparison(node) and not node.names <= events.keys()):
            return Node("name", tests.setdefault(node, f"`{len(tests)}"))  # no column's name holds a backtick
        return None

    skeleton = status.rewritten(freed)
    columns = {**dictionary, **dict.fromkeys(tests.values(), _TRUTH)}
    names = [*events, *sorted(skeleton.names - events.keys())]
    axes = [_table_values(name, columns[name]) for name in names]
    if math.prod(map(len, axes)) > bounds.STATUS_CASES or len(axes) > bounds.STATUS_PARTS:
        raise InputError(f"The event, {quoted(status)}, combines too many codes and conditions. Simplify it.")
    cases = {name: axis.ravel() for name, axis in zip(names, np.meshgrid(*axes, indexing="ij"), strict=True)}
    with np.errstate(all="ignore"):
        results = np.broadcast_to(compile_expression(skeleton, columns).evaluate(cases), len(cases[names[0]]))
    return results.reshape(*map(len, axes[: len(events)]), -1)


def _table_values(name: str, column: Column) -> Floats:
    if isinstance(column, Event | Category):
        return np.arange(len(column.codes), dtype=np.float64)
    if isinstance(column, Number) and column.levels:
        return np.array(column.levels, np.float64)
    raise _no_event(name, column)


def _no_event(name: str, column: Column) -> InputError:
    return InputError(
        f"Surv() needs a column of type event, or a condition, where it has {quoted(name)}, whose type is "
        f"{type_name(column)}. Its arguments are one or two times and then the event."
    )
