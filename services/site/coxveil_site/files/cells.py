"""One column of a file, before anyone has said what it means.

Values cross to and from numpy as buffers, because Arrow's own
conversions import pandas, which takes longer than reading a small file.
"""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coxveil_core.arrays import Bools, Floats, Ints

_Scalar = TypeVar("_Scalar", bound=np.generic)


class Cells:
    """Every cell has a text, which is "" if it is empty. `typed` is NaN but where the file itself stored a number."""

    def __init__(self, array: Any, typed: Floats | None = None) -> None:
        self._array, self.typed = array, typed

    @classmethod
    def from_texts(cls, texts: Sequence[str], typed: Floats | None = None) -> "Cells":
        encoded = [text.encode(errors="replace") for text in texts]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
        return cls(pa.Array.from_buffers(pa.large_string(), len(encoded), buffers), typed)

    @classmethod
    def from_values(cls, values: Sequence[object]) -> "Cells":
        typed = np.array([value if isinstance(value, Real) else np.nan for value in values], dtype=np.float64)
        return cls.from_texts([cell_text(value) for value in values], typed)

    @classmethod
    def from_arrow(cls, array: Any) -> "Cells":
        kind = array.type
        if pa.types.is_dictionary(kind):
            return cls.from_arrow(array.cast(kind.value_type))
        if pa.types.is_float64(kind) or pa.types.is_integer(kind):
            return cls(array, np.array(array.to_numpy(zero_copy_only=False), dtype=np.float64))
        if pa.types.is_float32(kind) or pa.types.is_decimal(kind):
            # By way of its shortest text, a single-precision 0.1 becomes 0.1 and not 0.10000000149.
            return cls.from_arrow(array.cast(pa.string()).cast(pa.float64()))
        if kind in (pa.string(), pa.large_string(), pa.bool_(), pa.date32()):
            return cls(array)
        return cls.from_values(array.to_pylist())

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, row: int) -> str:
        return str(self._text[row].as_py())

    @cached_property
    def _text(self) -> Any:
        text = self._array.cast(pa.large_string())
        if isinstance(text, pa.ChunkedArray):
            text = text.combine_chunks() if text.num_chunks else pa.nulls(0, pa.large_string())
        text = text.fill_null("") if text.null_count else text
        # As signed bytes, spaces of every kind are at most 32.
        may_have_spaces = _bytes(text).min(initial=127) <= 32
        # The text takes the original's place, so that a large file is not held twice.
        self._array = pc.utf8_trim_whitespace(text) if may_have_spaces else text
        return self._array

    def where(self, rows: Bools) -> "Cells":
        if rows.all():
            return self
        mask = pa.Array.from_buffers(pa.bool_(), len(rows), [None, pa.py_buffer(np.packbits(rows, bitorder="little"))])
        return Cells(self._array.filter(mask), None if self.typed is None else self.typed[rows])

    def head(self, rows: int) -> "Cells":
        return Cells(self._array.slice(0, rows), None if self.typed is None else self.typed[:rows])

    def distinct(self) -> tuple[list[str], Ints]:
        """The different texts in order of appearance, and each cell's index among them."""
        coded = self._text.dictionary_encode()
        return coded.dictionary.to_pylist(), _to_numpy(coded.indices.cast(pa.int64()), np.int64)

    def blank(self) -> Bools:
        if self.typed is not None and not np.isnan(self.typed).any():
            return np.zeros(len(self), dtype=np.bool_)
        return ~_to_numpy(pc.binary_length(self._text), np.int64).astype(np.bool_)

    def matches(self, pattern: str) -> Bools:
        return _to_numpy(pc.match_substring_regex(self._text, pattern).cast(pa.uint8()), np.bool_)

    def mentions(self, character: str) -> bool:
        """Whether any cell may hold this ASCII character."""
        return bool((_bytes(self._text) == ord(character)).any())

    def floats(self, mark: str) -> Floats:
        """Of cells that all hold a plain number with this decimal mark."""
        text = self._text if mark == "." else pc.replace_substring(self._text, mark, ".")
        return _to_numpy(text.cast(pa.float64()), np.float64)


def cell_text(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else str(value)


def _bytes(text: Any) -> NDArray[np.int8]:
    return np.frombuffer(text.buffers()[2] or b"", np.int8)


def _to_numpy(array: Any, kind: type[_Scalar]) -> NDArray[_Scalar]:
    return np.frombuffer(array.buffers()[1] or b"", kind)[array.offset : array.offset + len(array)]
