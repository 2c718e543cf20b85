"""Array types, and the MessagePack form of anything that crosses a trust boundary."""

from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

THRESHOLD = "threshold"
Thresholds = Annotated[Floats, THRESHOLD]
"""For a statistic's parameter that patients' values are compared with. A verifier allows it no rounding difference."""
Threshold = Annotated[float, THRESHOLD]
_GRID_BITS = 24

T = TypeVar("T")


def on_grid(values: Floats | float, bits: int = _GRID_BITS) -> Floats:
    """Rounded, by default to 24 significant bits, so that a computed threshold is the same on every processor."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(np.ldexp(fractions, bits)), exponents - bits), np.float64)


def pack(value: object) -> bytes:
    """Encode structs and built-in values. Arrays are allowed in fields annotated `Floats`."""
    return msgspec.msgpack.encode(value, enc_hook=_plain)


def unpack(data: bytes | memoryview, kind: type[T]) -> T:
    """Decode and validate. Raises `msgspec.DecodeError` for anything that is not a `kind`."""
    try:
        return msgspec.msgpack.decode(data, type=kind, dec_hook=_array)
    except (RecursionError, UnicodeDecodeError, OverflowError, MemoryError) as error:
        raise msgspec.DecodeError(f"malformed data ({type(error).__name__})") from error


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.shape, value.astype("<f8").tobytes()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"cannot encode {type(value).__name__}")


def _array(_kind: type, value: Any) -> Floats:
    shape, data = msgspec.convert(value, tuple[tuple[int, ...], bytes])
    return np.frombuffer(data, "<f8").reshape(shape)
