"""What to describe."""

from typing import Annotated

from msgspec import Struct

from coxveil_core.engine.options import BOTH, By, Cuts, Option, Weights, Where


class DescribeOptions(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    columns: Annotated[
        tuple[str, ...],
        Option("What to describe. By default, all but the id and the groups.", BOTH, "COLUMN", positional=True),
    ] = ()
    by: By = ()
    cuts: Cuts = {}
    where: Where = None
    weights: Weights = None
    quartiles: Annotated[bool, Option("Add medians and quartiles. Each opens the value of one or two patients.")] = (
        False
    )
    smd: Annotated[bool, Option("Add each group's standardised differences from the first group.")] = False
