"""A statistic's vector as named blocks, declared once for the site that packs it and the driver that unpacks it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from coxveil_core.arrays import Floats


class Layout:
    """`Layout(loglik=(), score=3, sums=(5, 3))` is a number, a vector and a matrix, in that order."""

    def __init__(self, **shapes: int | tuple[int, ...]) -> None:
        self.shapes = {name: shape if isinstance(shape, tuple) else (shape,) for name, shape in shapes.items()}
        self.slices: dict[str, slice] = {}
        self.length = 0
        for name, shape in self.shapes.items():
            self.slices[name] = slice(self.length, self.length + math.prod(shape))
            self.length = self.slices[name].stop

    def pack(self, **blocks: ArrayLike) -> Floats:
        """A site's vector. A block is broadcast to its shape, so one number fills it."""
        return self._filled((), blocks)

    def pack_rows(self, rows: int, /, **blocks: ArrayLike) -> Floats:
        """A vector for each row or patient. Values are only copied, so no row can touch another's."""
        return self._filled((rows,), blocks)

    def unpack(self, values: Floats) -> dict[str, Floats]:
        """Views of the blocks, along the last axis."""
        if values.shape[-1] != self.length:
            raise ValueError(f"{values.shape[-1]} values do not fit a layout of {self.length}")
        lead = values.shape[:-1]
        return {name: values[..., self.slices[name]].reshape(lead + shape) for name, shape in self.shapes.items()}

    def _filled(self, lead: tuple[int, ...], blocks: dict[str, ArrayLike]) -> Floats:
        if blocks.keys() != self.shapes.keys():
            raise ValueError(f"the blocks {sorted(blocks)} are not the layout's {sorted(self.shapes)}")
        values = np.empty((*lead, self.length))
        for name, view in self.unpack(values).items():
            view[...] = blocks[name]
        return values
