"""What a reader must be told about any model's maximum: aliased terms, empty reference levels and separation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.numerics.algebra import ALIASED
from coxveil_core.numerics.newton import MAX_EVALUATIONS


def of_aliasing(terms: Sequence[str], free: Ints, stand_ins: Mapping[str, str], *, by_site: bool) -> Iterator[str]:
    """`stand_ins` comes from `empty_references`."""
    within = " within each site" if by_site else ""
    for column in np.setdiff1d(np.arange(len(terms)), free):
        yield f"{terms[column]} has no estimate: it is constant{within}, or a combination of the terms before it."
    for label, stand_in in stand_ins.items():
        yield (
            f"The reference level of {label} is empty, or has nobody to be compared with. Its other levels are "
            f"therefore compared with {stand_in}, and not with the reference."
        )


def of_search(runaway: Iterable[str], converged: bool, *, example: str, remedy: str) -> Iterator[str]:
    for term in runaway:
        yield (
            f"The coefficient of {term} may be infinite, as when {example}. Its last value is shown, and its interval "
            f"and p-value mean nothing. {remedy}"
        )
    if not converged:
        yield f"The fit did not converge in {MAX_EVALUATIONS} steps. The last values are shown."


def empty_references(
    terms: Sequence[str], labels: Sequence[str], assign: Sequence[int], information: Floats, squares: Floats, free: Ints
) -> dict[str, str]:
    """Each such factor, with the level that stands in: its indicators add up to a constant, so the last is dropped.

    The `information` is what remains after baselines or intercepts, and `squares` the scale of its rounding.
    """
    varying, found = information.diagonal() > ALIASED * squares, {}
    for index, label in enumerate(labels):
        columns = np.flatnonzero((np.array(assign) == index) & varying)
        block = information[np.ix_(columns, columns)]
        if len(columns) > 1 and columns[-1] not in free and abs(block.sum()) < 1e-9 * block.trace():
            found[label] = terms[columns[-1]]
    return found
