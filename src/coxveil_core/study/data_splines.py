"""A spline whose knots are quantiles of the pooled data, as in `ns(age, df = 4)`.

An earlier step opens the knots. The model then reads the basis from derived columns, which this names and fills.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.expressions import Values, compile_expression, numbers
from coxveil_core.study.splines import NaturalSpline
from coxveil_core.study.syntax import Node

Knots = Mapping[str, Sequence[float]]
"""By a spline's label, all its knots in order, with the two boundary knots."""
STATED_KNOTS = "ns(age, knots = c(50, 65), Boundary.knots = c(30, 85))"
_ARGUMENTS = "x", "df", "knots", "Boundary.knots"


class DataSpline:
    def __init__(self, node: Node, dictionary: Dictionary) -> None:
        given = node.arguments(*_ARGUMENTS)
        self.label, self.reads = str(node), given["x"].names
        if not self.reads:
            raise InputError(f"{quoted(node)} must name a column.")
        if "df" in given and "knots" in given:
            raise InputError(f"{quoted(node)} has both `df` and `knots`. Give one of them.")
        self._subject = compile_expression(given["x"], dictionary)
        self._inner = sorted(numbers(given["knots"])) if "knots" in given else None
        self._boundary = sorted(numbers(given["Boundary.knots"])) if "Boundary.knots" in given else None
        df, *more = numbers(given["df"]) if "df" in given else [1 + len(self._inner or ())]
        if more or df not in range(1, bounds.KNOTS + 2):
            raise InputError(
                f"{quoted(node)} needs a whole number of degrees of freedom, from 1 to {bounds.KNOTS + 1}."
            )
        if self._boundary is not None and not (len(self._boundary) == 2 and are_knots(self._boundary)):
            raise InputError(f"{quoted(node)} needs two distinct boundary knots.")
        self.df = int(df)
        self.columns = tuple(f"{self.label}[{index + 1}]" for index in range(self.df))
        shares = (np.arange(1, self.df) * (1 / self.df)).tolist() if self._inner is None else []
        self.probabilities: list[float] = shares if self._boundary else [0.0, *shares, 1.0]

    def sample(self, values: Values) -> Floats:
        """What the quantiles are of, with NaN for the rest. As in R, values beyond stated boundary knots are not."""
        x, (low, high) = self._subject.evaluate(values), self._boundary or (-np.inf, np.inf)
        return np.where((low <= x) & (x <= high), x, np.nan)

    def knots(self, quantiles: Sequence[float]) -> list[float]:
        low, *inner, high = [self._boundary[0], *quantiles, self._boundary[1]] if self._boundary else quantiles
        return [low, *(inner if self._inner is None else self._inner), high]

    def basis(self, values: Values, knots: Sequence[float]) -> Floats:
        """One row for each of `columns`. Numbers that cannot be knots leave every value missing."""
        x = self._subject.evaluate(values)
        return NaturalSpline(knots).basis(x) if are_knots(knots) else np.full((self.df, len(x)), np.nan)


def are_knots(knots: Sequence[float]) -> bool:
    return all(1e-30 < high - low < 1e30 for low, high in pairwise(knots))


def needs_data(node: Node) -> bool:
    if not node.calls("ns"):
        return False
    given = node.arguments(*_ARGUMENTS)
    return "df" in given or "Boundary.knots" not in given


def data_splines(sides: Iterable[Node], dictionary: Dictionary) -> list[DataSpline]:
    nodes = {str(node): node for side in sides for node in side.walk() if needs_data(node)}
    return [DataSpline(node, dictionary) for node in nodes.values()]


def any_knots(splines: Iterable[DataSpline]) -> Knots:
    """For a check that does not depend on where the knots are."""
    return {spline.label: range(spline.df + 1) for spline in splines}
