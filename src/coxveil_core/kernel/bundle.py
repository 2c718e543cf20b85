"""Several queries as one, each for a step of the job. Its sum is their sums, end to end."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from coxveil_core import limits
from coxveil_core.arrays import pack, unpack
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.mechanisms import Composition, Exact, Gaussian, Mechanism
from coxveil_core.kernel.query import FLAGS, LOCKSTEP, Query


class Part(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """Without a `step`, the query is for the analysis at hand. `numbers` are those of the step's derived columns."""

    query: Query
    step: Annotated[str, Meta(max_length=200)] = ""
    replicate: Annotated[int, Meta(ge=0, le=limits.REPLICATES)] = 0
    numbers: tuple[float, ...] = ()


def bundle(parts: Sequence[Part], sites: int) -> Query:
    """The mechanism of the whole follows from the parts, so the charge for it covers each of them."""
    slots = sum(part.query.slots(sites) for part in parts)
    return Query(LOCKSTEP, pack(parts), slots - FLAGS, _joint([part.query.mechanism for part in parts]))


def parts_of(query: Query, sites: int) -> tuple[Part, ...]:
    """Refuses a bundle that is not just what `bundle` makes of its parts."""
    try:
        parts = unpack(query.parameters, tuple[Part, ...])
        if 0 < len(parts) <= limits.PARTS and bundle(parts, sites) == query:
            return parts
    except (msgspec.DecodeError, ValueError) as error:
        raise RefusalError("parameters", f"The round's parts are malformed: {error}") from error
    raise RefusalError("parameters", "The round's length or mechanism is not that of its parts.")


def releases_of(mechanism: Mechanism) -> tuple[Mechanism, ...]:
    return mechanism.parts if isinstance(mechanism, Composition) else (mechanism,)


def _joint(mechanisms: list[Mechanism]) -> Mechanism:
    if len(mechanisms) == 1:
        return mechanisms[0]
    if len(exact := [one for one in mechanisms if isinstance(one, Exact)]) == len(mechanisms):
        return Exact(max(one.width for one in exact), min(one.sigma for one in exact))
    releases = [one for mechanism in mechanisms for one in releases_of(mechanism)]
    if len(gaussian := [one for one in releases if isinstance(one, Gaussian)]) == len(releases):
        return Composition(tuple(gaussian))
    raise ValueError("only exact sums, or only Gaussian releases, can share a round")
