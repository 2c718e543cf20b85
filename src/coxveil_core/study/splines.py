"""The basis of R's `splines::ns`, held as one cubic for each interval between knots."""

import math
from collections.abc import Sequence

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.study.intervals import Interval, hull


class NaturalSpline:
    """`knots` rise strictly, and include the two boundary knots."""

    def __init__(self, knots: Sequence[float]) -> None:
        self._knots = np.array(knots, dtype=np.float64)
        padded = np.pad(self._knots, 3, mode="edge")
        # Taylor coefficients at each knot, by power, knot and B-spline. With no intercept the first B-spline goes.
        taylor = np.array([_b_splines(padded, self._knots, order) / math.factorial(order) for order in range(4)])
        taylor = taylor[:, :, 1:] @ _null_space(taylor[2, [0, -1], 1:].T)
        # Beyond the boundary knots the spline is a line.
        pieces = np.concatenate([taylor[:, :1], taylor], axis=1)
        pieces[2:, [0, -1]] = 0
        self._pieces = pieces.transpose(0, 2, 1).copy()
        self._origins = np.concatenate([self._knots[:1], self._knots])

    def basis(self, x: Floats) -> Floats:
        """One row for each basis function."""
        piece = np.searchsorted(self._knots, x, side="right")
        distance = x - self._origins[piece]
        result: Floats = self._pieces[3].take(piece, axis=1)
        for power in (2, 1, 0):
            result *= distance
            result += self._pieces[power].take(piece, axis=1)
        return result

    def ranges(self, hint: Interval) -> list[Interval]:
        """Of each basis function, read off a fine grid."""
        grid = np.clip(np.concatenate([hint, np.linspace(self._knots[:-1], self._knots[1:], 65).ravel()]), *hint)
        return [hull((row.min(), row.max())) for row in self.basis(grid)]


def _b_splines(knots: Floats, x: Floats, derivative: int) -> Floats:
    """A derivative of the cubic B-splines, by de Boor's recursion. The last knot belongs to the interval before it."""
    interval = np.minimum(np.searchsorted(knots, x, side="right") - 1, len(knots) - 5)
    values: Floats = np.eye(len(knots) - 1)[interval]
    for degree in (1, 2, 3):
        spans = knots[degree:] - knots[:-degree]
        scaled = np.divide(values, spans, out=np.zeros_like(values), where=spans > 0)
        if degree > 3 - derivative:
            values = degree * (scaled[:, :-1] - scaled[:, 1:])
        else:
            rising, falling = x[:, None] - knots[: -degree - 1], knots[degree + 1 :] - x[:, None]
            values = rising * scaled[:, :-1] + falling * scaled[:, 1:]
    return values


def _null_space(constraints: Floats) -> Floats:
    """The last columns of Q in LINPACK's QR. Any other basis of that space would give other coefficients than R's."""
    reduced, q = constraints.copy(), np.eye(len(constraints))
    for column in range(2):
        normal = reduced[:, column].copy()
        normal[:column] = 0
        normal /= np.linalg.norm(normal) * (-1 if normal[column] < 0 else 1)
        normal[column] += 1
        reflection = np.eye(len(normal)) - np.outer(normal, normal) / normal[column]
        reduced, q = reflection @ reduced, q @ reflection
    return q[:, 2:]
