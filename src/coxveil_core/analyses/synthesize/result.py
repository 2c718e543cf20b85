"""A synthetic cohort in its stored form, and the rows that it stands for."""

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.synthesize.axes import axes_of
from coxveil_core.arrays import Floats
from coxveil_core.study.dictionary import Column
from coxveil_core.study.table import Table

MOST_PATIENTS = 1_000_000
NOT_FOR_INFERENCE = (
    "These rows are synthetic, and are not for inference. Use them to write and rehearse plans. An estimate, interval "
    "or p-value from them is no finding about the patients."
)


class Margin(Struct, frozen=True):
    """For each cell of an axis, its share of the patients and its group."""

    columns: list[str]
    shares: list[float]
    groups: list[int]


class Synthesis(Struct, frozen=True):
    """Each of the `patterns` has a digit for each margin, which is a group, and says how often it was drawn."""

    n: int
    site_sizes: list[int]
    columns: dict[str, Column]
    whole: list[str]
    margins: list[Margin]
    patterns: dict[str, int]
    measured: list[list[str]]
    """The columns of each table that was fitted."""
    seed: int
    warnings: list[str]

    def __post_init__(self) -> None:
        if not 0 < self.n == sum(self.site_sizes) <= 2 * MOST_PATIENTS or sum(self.patterns.values()) > self.n:
            raise ValueError("its numbers of rows do not agree")


def draw_sites(cohort: Synthesis) -> list[Table]:
    """The same rows every time. Sites differ only in size."""
    rng = np.random.default_rng(cohort.seed)
    patterns = np.repeat([list(map(int, pattern)) for pattern in cohort.patterns], list(cohort.patterns.values()), 0)
    rows = rng.permutation(patterns)[np.arange(cohort.n) % len(patterns)]
    values: dict[str, Floats] = {}
    for axis, margin, groups in zip(axes_of(cohort.columns, cohort.whole), cohort.margins, rows.T, strict=True):
        cells = np.zeros(cohort.n, np.int64)
        for group in np.unique(groups):
            shares, members = np.where(np.equal(margin.groups, group), margin.shares, 0), groups == group
            cells[members] = rng.choice(len(shares), members.sum(), p=shares / shares.sum())
        values |= axis.draw(cells, rng)
    everyone, ends = Table(values, cohort.n), np.cumsum(cohort.site_sizes)
    return [everyone.take(slice(end - size, end)) for size, end in zip(cohort.site_sizes, ends, strict=True)]
