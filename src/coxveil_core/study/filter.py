"""Row filters, such as `age >= 60 and IPI in ("Medium", "High")`."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Bools
from coxveil_core.errors import InputError
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.expressions import Expression, compile_condition
from coxveil_core.study.syntax import parse
from coxveil_core.study.table import Table


@dataclass(frozen=True)
class Filter:
    columns: frozenset[str]
    _condition: Expression

    def mask(self, table: Table) -> Bools:
        """The rows where the condition is true, and not false or unknown. No value makes it raise."""
        with np.errstate(all="ignore"):
            truth = self._condition.evaluate(table.columns)
        return np.full(table.rows, truth == 1, dtype=np.bool_)


def parse_filter(text: str, dictionary: Dictionary) -> Filter:
    node = parse(text, "filter")
    try:
        return Filter(node.names, compile_condition(node, dictionary))
    except InputError as error:
        raise InputError(f"In the filter {quoted(text)}: {error}") from error
