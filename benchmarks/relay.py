"""A loopback TCP relay to the broker, which can delay its traffic and cut its connections."""

import queue
import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, target_port: int, delay: float = 0.0) -> None:
        """`delay` is in seconds, in each direction."""
        self._target, self._delay = ("127.0.0.1", target_port), delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open: list[socket.socket] = []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.bytes_sent = 0
        """Toward the broker."""
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        while self._open:
            _hang_up(self._open.pop())

    def close(self) -> None:
        _hang_up(self._listener)
        self.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._open += (near, far)
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    in_flight: queue.Queue[tuple[float, bytes]] = queue.Queue()
                    threading.Thread(target=self._read, args=(source, in_flight, source is near), daemon=True).start()
                    threading.Thread(target=_write, args=(sink, in_flight), daemon=True).start()

    def _read(self, source: socket.socket, in_flight: "queue.Queue[tuple[float, bytes]]", counted: bool) -> None:
        with suppress(OSError):
            while data := source.recv(2**20):
                self.bytes_sent += len(data) * counted
                in_flight.put((time.monotonic() + self._delay, data))
        in_flight.put((0.0, b""))


def _write(sink: socket.socket, in_flight: "queue.Queue[tuple[float, bytes]]") -> None:
    with suppress(OSError):
        while (parcel := in_flight.get())[1]:
            time.sleep(max(0.0, parcel[0] - time.monotonic()))
            sink.sendall(parcel[1])
    _hang_up(sink)


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
