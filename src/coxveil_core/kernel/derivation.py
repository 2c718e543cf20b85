"""The rows that a step sees: the site's own, resampled or with derived columns. They never leave the site."""

from hashlib import sha256

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.kernel.statistic import Derived, Draws
from coxveil_core.study.table import Table


def with_derived(table: Table, derived: tuple[Derived, ...], numbers: Floats) -> Table:
    """Each recipe takes the next of the `numbers`, and sees only the columns that it declares, derived or not."""
    columns, first = dict(table.columns), 0
    for one in derived:
        seen = Table(columns, table.rows, table.patient).only(one.reads)
        columns[one.name] = one.compute(seen, numbers[first : first + one.length])
        first += one.length
    return Table(columns, table.rows, table.patient)


def with_draws(table: Table, draws: Draws, numbers: Floats, secret: bytes, site: int) -> Table:
    """The seed follows from the secret alone, so a restarted site draws the same values again."""
    seed = int.from_bytes(sha256(b"draws" + secret).digest(), "big")
    drawn = draws.compute(table.only(draws.reads), numbers, seed, site)
    return Table({**table.columns, **drawn}, table.rows, table.patient)


def patient_weights(secret: bytes, replicate: int, patients: int) -> Ints:
    """How often each patient is drawn: Poisson(1), so that no site needs to know another's size."""
    return np.random.default_rng([int.from_bytes(secret, "big"), replicate]).poisson(1.0, patients)


def fold_weights(secret: bytes, replicate: int, folds: int, patients: int) -> Ints:
    """Who is in a replicate of a `folded` step. A site's folds differ in size by at most one patient."""
    rng = np.random.default_rng([int.from_bytes(secret, "big"), 0, folds])
    held_out, fold = divmod(replicate - 1, folds)
    inside = (rng.permutation(patients) + rng.integers(folds)) % folds == fold
    return np.asarray(inside if held_out else ~inside, np.int64)


def resampled(table: Table, weights: Ints) -> Table:
    """Each draw of a patient brings all their rows, as a patient of its own. Case weights would treat ties apart."""
    copies = weights if table.patient is None else weights[table.patient]
    rows = np.repeat(np.arange(table.rows), copies)
    patient = None
    if table.patient is not None:
        copy = np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows]
        patient = (np.cumsum(weights) - weights)[table.patient[rows]] + copy
    return Table({name: values[rows] for name, values in table.columns.items()}, len(rows), patient)
