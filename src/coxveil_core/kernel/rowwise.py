"""Arithmetic on rows in which no row can touch another's value, even by rounding."""

import math

import numpy as np
from msgspec import Struct

from coxveil_core.arrays import Floats, Ints

WIDEST = 256
"""The most entries that einsum may add along a row. Past 8,192, its order depends on the number of rows."""
_WHOLE_BITS, _FRACTION_BITS = 10, 16
_CACHED_ROWS = 440


class Axes(Struct, frozen=True):
    """Coordinates in which covariates are roughly uncorrelated, with unit variance."""

    origin: Floats
    scale: Floats
    whitening: Floats

    def place(self, x: Floats) -> Floats:
        require_shapes((self.origin, x.shape[1:]), (self.scale, x.shape[1:]), (self.whitening, x.shape[1:] * 2))
        standard = x - self.origin
        standard /= self.scale
        return exact_product(standard, self.whitening)

    @property
    def to_terms(self) -> Floats:
        """Turns coefficients on these axes into coefficients of the model's terms."""
        return self.whitening / self.scale[:, None]


def exact_product(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix` to about six digits, for rows within ±1024.

    BLAS adds in an order that depends on where a row lies in its block, and hostile parameters could magnify that
    last bit into a whole vector. So both sides are first rounded to integers whose products add without any rounding.
    """
    whole = np.clip(rows, -(2.0**_WHOLE_BITS), 2.0**_WHOLE_BITS)
    whole *= 2.0**_FRACTION_BITS
    np.rint(whole, out=whole)
    bits = 52 - _WHOLE_BITS - _FRACTION_BITS - len(matrix).bit_length()
    matrix = np.clip(np.nan_to_num(matrix), -1e100, 1e100)
    units = np.frexp(np.abs(matrix).max(axis=0, initial=1e-100))[1] - bits
    product: Floats = whole @ np.ldexp(np.rint(np.ldexp(matrix, -units)), units - _FRACTION_BITS)
    return product


def require_edges(edges: Floats, most: int = WIDEST) -> None:
    """numpy starts each search from the last one's result, so unsorted edges would let one row steer the next."""
    if edges.ndim != 1 or not 2 <= len(edges) <= most or not np.isfinite(edges).all() or (np.diff(edges) < 0).any():
        raise ValueError("the edges are not few, finite and in order")


def require_shapes(*expected: tuple[Floats, tuple[int, ...]]) -> None:
    """Broadcasting could line a misshapen parameter up with the rows."""
    if any(array.shape != shape for array, shape in expected):
        raise ValueError("a parameter has the wrong shape")


def squared_norms(rows: Floats) -> Floats:
    """Summed along contiguous rows, so that not even a norm's last bit depends on the other rows."""
    rows = np.ascontiguousarray(rows)
    squares: Floats = np.einsum("ij,ij->i", rows, rows) if rows.shape[1] <= WIDEST else np.square(rows).sum(axis=1)
    return squares


def bounded_deviations(values: Floats, origin: Floats, scale: Floats, radius: float, weights: Floats) -> Floats:
    """Each row's distance from `origin` in units of `scale`, shortened to `radius` and then weighted."""
    require_shapes((origin, values.shape[1:]), (scale, values.shape[1:]))
    deviations = values - origin
    deviations /= scale
    np.clip(deviations, -radius, radius, out=deviations)
    deviations *= (weights * radius / np.maximum(np.sqrt(squared_norms(deviations)), radius))[:, None]
    return deviations


def pairs(columns: int) -> int:
    """The length of a row of `products`."""
    return columns * (columns + 1) // 2


def products(values: Floats, weights: Floats) -> Floats:
    """The upper triangle of each row's weighted outer product, scaled to have the whole matrix's norm."""
    width = values.shape[1]
    triangles = np.empty((len(values), pairs(width)))
    for first in range(0, len(values), _CACHED_ROWS):
        part = slice(first, first + _CACHED_ROWS)
        columns = values[part].T.copy()
        weighted = columns * (math.sqrt(2) * weights[part])
        by_slot, slot = np.empty(triangles[part].T.shape), 0
        for column in range(width):
            np.multiply(columns[column:], weighted[column], out=by_slot[slot : slot + width - column])
            by_slot[slot] /= math.sqrt(2)
            slot += width - column
        triangles[part] = by_slot.T
    return triangles


def symmetric(triangle: Floats) -> Floats:
    """The matrix behind a sum of `products`."""
    width = math.isqrt(2 * len(triangle))
    upper = np.zeros((width, width))
    upper[np.triu_indices(width)] = triangle
    matrix: Floats = (upper + upper.T) / np.where(np.eye(width), 2, math.sqrt(2))
    return matrix


def outer(left: Floats, right: Floats) -> Floats:
    """Each row's outer product."""
    matrices: Floats = np.einsum("ij,ik->ijk", left, right)
    return matrices


def one_hot(index: Ints, length: int, values: Floats | float) -> Floats:
    matrix = np.zeros((len(index), length))
    matrix[np.arange(len(index)), index] = values
    return matrix
