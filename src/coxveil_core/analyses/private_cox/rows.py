"""A block of patients at a site, and arithmetic in which no patient can touch another's value, even by rounding."""

from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.study.model import Design

WIDEST = 256
"""The most entries that are ever added along a row. Past 8,192, numpy's order depends on the number of rows."""
_WHOLE_BITS, _FRACTION_BITS = 10, 16


@dataclass(frozen=True)
class Rows:
    """A patient's rows are adjacent, in order of entry. `rank` counts that patient's earlier rows."""

    site: int
    x: Floats
    offset: Floats
    start: Floats
    stop: Floats
    event: Floats
    stratum: Ints
    rank: Ints

    @classmethod
    def of(cls, design: Design, site: int) -> "Rows":
        zeros = np.zeros(len(design.stop))
        start = zeros if design.start is None else design.start
        offset = zeros if design.offset is None else design.offset
        columns = design.x, offset, start, design.stop, design.event.astype(np.float64), design.stratum
        if design.patients == len(zeros):
            return cls(site, *columns, np.zeros(len(zeros), np.int64))
        # Rows that enter together keep the file's order: sorting them by their outcome would bias the fit.
        order = np.lexsort((start, design.patient))
        patient = design.patient[order]
        rank = np.arange(len(patient)) - np.searchsorted(patient, patient)
        x, offset, start, stop, event, stratum = (column[order] for column in columns)
        return cls(site, x, offset, start, stop, event, stratum.astype(np.int64), rank)

    def __len__(self) -> int:
        return len(self.rank)

    def take(self, chosen: Ints) -> "Rows":
        """`chosen` lists the rows of whole patients, in order."""
        return replace(self, **{name: column[chosen] for name, column in vars(self).items() if name != "site"})

    def earlier(self, values: Floats) -> Floats:
        """For each row, the sum over the same patient's earlier rows.

        This is a scan by doubling. Differences of one running sum would carry other patients' rounding and infinities.
        """
        sums = np.where(self.rank > 0, np.roll(values, 1), 0.0)
        step = 1
        while (later := np.flatnonzero(self.rank > step)).size:
            sums[later] += sums[later - step]
            step *= 2
        return sums

    def per_patient(self, vectors: Floats) -> Floats:
        vectors = np.ascontiguousarray(vectors)  # numpy adds in an order that depends on the layout
        if not self.rank.any():
            return vectors
        return np.add.reduceat(vectors, np.flatnonzero(self.rank == 0), axis=0)

    def patient_total(self, values: Floats) -> Floats:
        """For each row, the sum over all the same patient's rows."""
        totals: Floats = self.per_patient(values)[np.cumsum(self.rank == 0) - 1]
        return totals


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
    """Past `WIDEST` columns einsum sums a lone row in another order, so those take the slower, steady way."""
    narrow = rows.shape[1] <= WIDEST
    squares: Floats = np.einsum("ij,ij->i", rows, rows) if narrow else np.square(rows, order="C").sum(axis=1)
    return squares
