"""Symmetric matrices whose columns differ widely in scale, and may depend on one another."""

from functools import lru_cache

import numpy as np

from coxveil_core.arrays import Floats, Ints

ALIASED = 1e-11
"""A column is aliased when those before it explain all but this share of it."""


def triangle_length(size: int) -> int:
    return size * (size + 1) // 2


@lru_cache(maxsize=16)
def _triangle(size: int) -> tuple[Ints, Ints]:
    return np.triu_indices(size)


def upper(matrix: Floats) -> Floats:
    return matrix[_triangle(len(matrix))]


def symmetric(triangle: Floats, size: int) -> Floats:
    """The inverse of `upper`."""
    matrix, (rows, columns) = np.empty((size, size)), _triangle(size)
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return matrix


def independent(matrix: Floats, scales: Floats, candidates: Ints) -> Ints:
    """The candidates that earlier ones do not explain, as in R. `scales` is the size of each diagonal entry's terms."""
    return _eliminate(matrix, scales, candidates, np.zeros(len(matrix)))[0]


def invert(matrix: Floats, scales: Floats, columns: Ints) -> tuple[Floats, float]:
    """The inverse on these columns, zero elsewhere, and the least share of a column that is its own.

    Raises `numpy.linalg.LinAlgError` unless the matrix is positive definite on them.
    """
    if not (scales[columns] > 0).all():
        raise np.linalg.LinAlgError("a column has no variance")
    block, roots = np.ix_(columns, columns), np.sqrt(scales[columns])
    factor = np.linalg.cholesky(matrix[block] / np.outer(roots, roots))
    half = np.linalg.inv(factor) / roots
    inverse = np.zeros_like(matrix)
    inverse[block] = half.T @ half
    return inverse, float(factor.diagonal().min(initial=1.0)) ** 2


def relative_size(change: Floats, inverse: Floats) -> float:
    """A change to a matrix, as a share of that matrix, whose `inverse` is given."""
    relative = inverse @ change
    return float(np.sqrt(abs(np.sum(relative * relative.T))))


def quadratic_form(vector: Floats, matrix: Floats) -> float:
    """vᵀM⁻¹v, over the columns of M that are not aliased."""
    return _eliminate(matrix, matrix.diagonal(), np.arange(len(vector)), vector)[1]


def _eliminate(matrix: Floats, scales: Floats, candidates: Ints, vector: Floats) -> tuple[Ints, float]:
    """A Cholesky factorisation that skips aliased columns. Gives the columns that it kept, and vᵀM⁻¹v on them."""
    candidates = candidates[scales[candidates] > 0]
    roots = np.sqrt(scales[candidates])
    rest, remainder = matrix[np.ix_(candidates, candidates)] / np.outer(roots, roots), vector[candidates] / roots
    kept, form = np.zeros(len(candidates), bool), 0.0
    for column in range(len(candidates)):
        pivot, later = rest[column, column], slice(column + 1, None)
        if pivot > ALIASED:
            kept[column], shares = True, rest[later, column] / pivot
            form += remainder[column] ** 2 / pivot
            rest[later, later] -= np.outer(shares, rest[later, column])
            remainder[later] -= shares * remainder[column]
    return np.compress(kept, candidates), float(form)
