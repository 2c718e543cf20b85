"""A job's own thread at a service, which hands it the job's messages."""

import queue
import threading

from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.messages import Message


class JobThread(threading.Thread):
    def __init__(self, name: str) -> None:
        super().__init__(name=name, daemon=True)
        # None only wakes the thread.
        self._inbox: queue.Queue[Signed[Message] | None] = queue.Queue()
        self._interrupted = False

    def deliver(self, signed: Signed[Message]) -> None:
        self._inbox.put(signed)

    def interrupt(self) -> None:
        self._interrupted = True
        self._inbox.put(None)
