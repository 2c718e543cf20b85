"""A block of patients at a site, as spells of follow-up."""

from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.kernel.patients import Patients
from coxveil_core.study.model import Design


@dataclass(frozen=True)
class Spells:
    """Start–stop rows. A patient's are adjacent, in order of entry."""

    site: int
    x: Floats
    offset: Floats
    start: Floats
    stop: Floats
    event: Floats
    stratum: Ints
    weight: Floats
    """In [0, 1]. It multiplies all that a row adds to any sum, so the bounds hold as they do without it."""
    patients: Patients

    @classmethod
    def of(cls, design: Design, site: int) -> "Spells":
        """The design's weights, if it has any, are capped at 1."""
        zeros = np.zeros(len(design.stop))
        start = zeros if design.start is None else design.start
        offset = zeros if design.offset is None else design.offset
        weight = zeros + 1 if design.weights is None else np.minimum(design.weights, 1)
        columns = design.x, offset, start, design.stop, design.event.astype(np.float64), design.stratum, weight
        if design.patients == len(zeros):
            return cls(site, *columns, Patients(np.zeros(len(zeros), np.int64)))
        # Rows that enter together keep the file's order: sorting them by their outcome would bias the fit.
        order = np.lexsort((start, design.patient))
        x, offset, start, stop, event, stratum, weight = (column[order] for column in columns)
        return cls(
            site, x, offset, start, stop, event, stratum.astype(np.int64), weight, Patients.of(design.patient[order])
        )

    def __len__(self) -> int:
        return len(self.stop)

    def take(self, chosen: Ints) -> "Spells":
        """`chosen` lists the rows of whole patients, in order."""
        return replace(self, **{name: column[chosen] for name, column in vars(self).items() if name != "site"})
