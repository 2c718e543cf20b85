"""The one operation: a named statistic at public parameters, summed over all sites."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from coxveil_core import limits
from coxveil_core.arrays import Floats, Ints
from coxveil_core.kernel.mechanisms import Approximate, Exact, Mechanism

PRIME_BITS = 29
FLAGS = 2
"""An unprotected sum ends with two counts of sites: those out of range, and those not finite."""
APPROXIMATE_RANGE = 2.0**24
LOCKSTEP = "lockstep"
"""The statistic of a query whose parameters are other queries: see `bundle.py`."""


class Query(Struct, frozen=True, forbid_unknown_fields=True):
    """`length` is that of a site's or a patient's vector, whose last `own` entries are not summed across sites."""

    statistic: Annotated[str, Meta(max_length=64)]
    parameters: Annotated[bytes, Meta(max_length=limits.PARAMETER_BYTES)]
    length: Annotated[int, Meta(ge=1, le=limits.SLOTS)]
    mechanism: Mechanism
    own: Annotated[int, Meta(ge=0, le=limits.SLOTS)] = 0
    exponents: bytes = b""
    """An exact sum's grid: each slot's unit is 2 to the power of a little-endian int16."""

    def __post_init__(self) -> None:
        if self.own > self.length:
            raise ValueError("more own entries than entries")
        has_grid = isinstance(self.mechanism, Exact) and self.statistic != LOCKSTEP
        if len(self.exponents) != (2 * self.length if has_grid else 0):
            raise ValueError("the grid does not match the slots")

    @property
    def width(self) -> int:
        """The number of primes. Two hold 2^32 clipped patients and their noise."""
        if isinstance(self.mechanism, Exact):
            return self.mechanism.width
        return 1 if isinstance(self.mechanism, Approximate) else 2

    @property
    def grid(self) -> Ints:
        return np.frombuffer(self.exponents, "<i2").astype(np.int64)

    def slots(self, sites: int) -> int:
        """The length of the sum. Only an exact or approximate one uses its flags for their purpose."""
        return self.length + self.own * (sites - 1) + FLAGS


def site_capacity_bits(width: int, sites: int) -> int:
    """Each site's integers stay below 2 to this power, so that the total cannot wrap."""
    return PRIME_BITS * width - 2 - (sites - 1).bit_length()


Answer = Floats | Ints
"""One site's part of a sum, `Query.slots` long. Under BFV its entries are whole numbers, or NaN to void a slot."""
