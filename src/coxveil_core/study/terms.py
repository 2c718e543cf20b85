"""R's formula algebra: from the right-hand side to an ordered list of terms."""

from collections.abc import Iterable, Sequence

from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import quoted
from coxveil_core.study.syntax import Node

Term = frozenset[str]
"""The labels of the variables that interact."""


class Expansion:
    """`variables` holds each by its label, in order of appearance. As in R, that includes those of removed terms."""

    def __init__(self, side: Node) -> None:
        self.variables: dict[str, Node] = {}
        self._steps = 0
        self.terms = sorted(self._expand(side), key=len)

    def _expand(self, node: Node) -> list[Term]:
        node = node.bare
        if node.kind == "number" and node.number in (0, 1):
            return []  # A Cox model has no intercept to add or remove.
        if node.kind == "prefix" and node.value in "+-":
            terms = self._expand(node.parts[0])
            return terms if node.value == "+" else []
        if node.kind != "chain" or node.marks[0] not in ("+", "-", "*", "/", ":", "^", "%in%"):
            return [self._variable(node)]
        terms = self._expand(node.parts[0])
        for mark, part in zip(node.marks, node.parts[1:], strict=True):
            terms = self._power(terms, node) if mark == "^" else self._combine(terms, mark, self._expand(part))
        return terms

    def _variable(self, node: Node) -> Term:
        if node.kind == "name" and node.value == ".":
            raise InputError("A formula cannot use `.` for all other columns. Name each column.")
        if not node.names:
            raise InputError(f"{quoted(node)} names no column, so it is not a term. Put arithmetic inside I().")
        self.variables.setdefault(str(node), node)
        return frozenset([str(node)])

    def _combine(self, left: list[Term], mark: str, right: list[Term]) -> list[Term]:
        if mark == "+":
            return self._distinct([*left, *right])
        if mark == "-":
            removed = set(right)
            return self._distinct(term for term in left if term not in removed)
        if not left or not right:
            raise InputError(f"Both sides of `{mark}` must hold a term. Put arithmetic inside I().")
        if mark == "%in%":
            outer = Term().union(*right)
            return self._distinct(term | outer for term in left)
        if mark == "/":
            outer = Term().union(*left)
            return self._distinct([*left, *(term | outer for term in right)])
        products = self._distinct(one | other for one in left for other in right)
        return products if mark == ":" else self._distinct([*left, *right, *products])

    def _power(self, base: list[Term], node: Node) -> list[Term]:
        exponent = node.parts[1]
        if len(base) < 2 or exponent.kind != "number" or exponent.number % 1 or exponent.number < 2:
            raise InputError(
                f"In a formula `^` crosses terms, as in (a + b)^2. For a power, write {quoted(f'I({node})')}."
            )
        terms = base
        for _ in range(int(min(exponent.number, len(base))) - 1):
            terms = self._combine(base, ":", terms)
        return terms

    def _distinct(self, terms: Iterable[Term]) -> list[Term]:
        """Stops at the first term past a limit, so that a product never gets to blow up."""
        seen: dict[Term, None] = {}
        for term in terms:
            seen[term] = None
            self._steps += 1
            if len(seen) > bounds.COEFFICIENTS + _SPECIALS or self._steps > bounds.EXPANSION_STEPS:
                raise too_many_terms()
            if len(term) > bounds.INTERACTION_ORDER:
                raise InputError(f"At most {bounds.INTERACTION_ORDER} variables may interact in one term.")
        return list(seen)


_SPECIALS = 20
"""Room for the terms that have no coefficient: strata, offsets and the cluster."""


def too_many_terms() -> InputError:
    return InputError(
        f"The formula expands to too many terms: a model may have {bounds.COEFFICIENTS} coefficients. "
        "Use fewer terms or interactions."
    )


def has_margin(term: Term, variable: str, earlier: Sequence[Term]) -> bool:
    """R codes a factor by contrasts if the rest of its term lies within an earlier term, and else by all levels."""
    rest = term - {variable}
    return not rest or any(rest <= other for other in earlier)
