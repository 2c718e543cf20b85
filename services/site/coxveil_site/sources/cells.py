"""One column of a file, before anyone has said what it means.

Values cross to and from numpy as buffers, because Arrow's own
conversions import pandas, which takes longer than reading a small file.
"""

from collections.abc import Sequence
from decimal import Decimal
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
        typed = [value if isinstance(value, Real | Decimal) else np.nan for value in values]
        return cls.from_texts([cell_text(value) for value in values], np.array(typed, dtype=np.float64))

    @classmethod
    def from_arrow(cls, array: Any) -> "Cells":
        kind = array.type
        if pa.types.is_dictionary(kind):
            return cls.from_arrow(array.cast(kind.value_type))
        if pa.types.is_float64(kind) or pa.types.is_integer(kind):
            return cls(array, np.array(array.to_numpy(zero_copy_only=False), dtype=np.float64))
        if pa.types.is_decimal(kind):
            text = array.cast(pa.string())  # An id may have more digits than a float holds.
            return cls(text, cls.from_arrow(text.cast(pa.float64())).typed)
        if pa.types.is_float32(kind):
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

    def codes(self) -> Ints:
        """A number for each cell, which is the same for the same text."""
        return _to_numpy(self._text.dictionary_encode().indices.cast(pa.int64()), np.int64)

    def blank(self) -> Bools:
        if self.typed is not None and not np.isnan(self.typed).any():
            return np.zeros(len(self), dtype=np.bool_)
        return ~_to_numpy(pc.binary_length(self._text), np.int64).astype(np.bool_)

    def ruled(self) -> Bools:
        """Blank, or nothing but dashes."""
        if self.typed is not None and not np.isnan(self.typed).any():
            return np.zeros(len(self), dtype=np.bool_)
        ruled = ~self.end_in_digit()
        ruled[ruled] = self.where(ruled).matches("^[-=_]*$")
        return ruled

    def end_in_digit(self) -> Bools:
        return np.asarray(self.byte_from_end(1) - np.uint8(ord("0")) < 10)

    def byte_from_end(self, place: int) -> NDArray[np.uint8]:
        """Zero where the text is too short. A test of one byte is far quicker than a pattern."""
        text, data = self._text, _bytes(self._text).view(np.uint8)
        if not len(data) or not len(text):
            return np.zeros(len(text), dtype=np.uint8)
        offsets = np.frombuffer(text.buffers()[1], np.int64)[text.offset : text.offset + len(text) + 1]
        places = offsets[1:] - place
        return np.asarray(data.take(places, mode="clip") * (places >= offsets[:-1]))

    def matches(self, pattern: str) -> Bools:
        return _to_numpy(pc.match_substring_regex(self._text, pattern).cast(pa.uint8()), np.bool_)

    def mentions(self, character: str) -> bool:
        """Whether any cell may hold this ASCII character."""
        return bool((_bytes(self._text) == ord(character)).any())

    def floats(self, mark: str) -> Floats:
        """Raises ArrowInvalid unless every cell holds a plain number with this decimal mark."""
        if mark != "." and self.mentions(".") and self.matches("[.]").any():
            raise pa.ArrowInvalid("a point is not the decimal mark")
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
