"""A Gaussian release read by the names of its blocks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Statistic


class LaidOut(Protocol):
    @property
    def layout(self) -> Layout: ...


P = TypeVar("P", bound=LaidOut)


@dataclass(frozen=True)
class NoisyBlocks:
    """Every entry carries independent noise of standard deviation `sd`."""

    blocks: dict[str, Floats]
    sd: float

    def __getitem__(self, name: str) -> Floats:
        return self.blocks[name]

    def without(self, gains: Mapping[str, float]) -> tuple[dict[str, Floats], dict[str, float]]:
        """The blocks in their own units, and the noise on each, given what the sites multiplied them by."""
        return {name: self[name] / gains[name] for name in gains}, {name: self.sd / gains[name] for name in gains}


def share_out(shares: Mapping[str, float], **lengths: float) -> dict[str, float]:
    """Gains that give each block its share of a squared norm of 1. A block is at most 1 long unless `lengths` says."""
    return {name: math.sqrt(share / sum(shares.values())) / lengths.get(name, 1) for name, share in shares.items()}


def gaussian_blocks(
    sums: Sums, statistic: Statistic[Any, P], at: P, *, clip: float, rho: float, own_from: str | None = None
) -> NoisyBlocks:
    """Blocks from `own_from` on stay per site, and come back with the sites' one after another on their first axis."""
    layout = at.layout
    shared = layout.length if own_from is None else layout.slices[own_from].start
    released = sums.gaussian(statistic, at, layout.length, clip=clip, rho=rho, own=layout.length - shared)
    blocks = {}
    for name, shape in layout.shapes.items():
        part = layout.slices[name]
        if own_from is None or part.start < shared:
            blocks[name] = released.values[part].reshape(shape)
        else:
            blocks[name] = np.reshape(released.own[:, part.start - shared : part.stop - shared], (-1, *shape[1:]))
    return NoisyBlocks(blocks, released.sd)
