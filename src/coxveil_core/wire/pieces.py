"""A signed message that is too large for the broker travels in pieces, each of them signed too.

The message itself is made, masked, charged and stored whole, so nothing above this layer knows of pieces.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from coxveil_core import limits
from coxveil_core.crypto.identity import digest
from coxveil_core.errors import RefusalError
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.messages import Message, Piece

_ENVELOPE_BYTES = 1024
_STALE_SECONDS = 600.0


def in_pieces(data: bytes, sign: Callable[[Message], bytes]) -> Iterator[bytes]:
    """What to send for the envelope `data`: itself, if it fits."""
    if len(data) <= limits.MESSAGE_BYTES:
        yield data
        return
    whole, size = digest("whole", data), limits.MESSAGE_BYTES - _ENVELOPE_BYTES
    starts = range(0, len(data), size)
    for index, start in enumerate(starts):
        yield sign(Piece(whole, index, len(starts), data[start : start + size]))


@dataclass
class _Unfinished:
    touched: float = 0.0
    bodies: dict[int, bytes] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(map(len, self.bodies.values()))


class Pieces:
    """Those received so far. They live in memory: a message that is lost here is asked for again, like any other."""

    def __init__(self) -> None:
        self._unfinished: dict[tuple[str, bytes], _Unfinished] = {}

    def add(self, signed: Signed[Piece]) -> bytes | None:
        """The whole envelope, once this is its last missing piece. Its own signature is yet to be checked."""
        piece, key = signed.message, (signed.sender.name, signed.message.whole)
        message = self._unfinished.pop(key, _Unfinished())
        message.touched, message.bodies[piece.index] = time.monotonic(), piece.body
        if message.size > limits.WHOLE_MESSAGE_BYTES:
            raise RefusalError("limit", f"A message may have at most {limits.WHOLE_MESSAGE_BYTES:,} bytes.")
        if any(index not in message.bodies for index in range(piece.count)):
            self._unfinished[key] = message
            self.prune()
            return None
        data = b"".join(message.bodies[index] for index in range(piece.count))
        if digest("whole", data) != piece.whole:
            raise RefusalError("malformed", f"The pieces from {signed.sender.name} do not make up their message.")
        return data

    def prune(self) -> None:
        """Forget the messages that have waited longest, while they are stale or too many."""
        size, stale = sum(message.size for message in self._unfinished.values()), time.monotonic() - _STALE_SECONDS
        for key, message in list(self._unfinished.items()):
            if message.touched < stale or size > limits.PIECES_BYTES or len(self._unfinished) > limits.SITES:
                size -= self._unfinished.pop(key).size
