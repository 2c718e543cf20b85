"""The embedded federation's transport: a queue and a thread for each party, in one process."""

import logging
import queue
import threading
import time
from contextlib import suppress

from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Roster
from coxveil_core.wire.transport import HOLDERS, SITES, Send, Service
from coxveil_core.wire.turns import share_heaps, tick_pace, turn

log = logging.getLogger("coxveil")
TICK_SECONDS = 1.0


class MemoryMailbox:
    def __init__(self, send: Send, inbox: "queue.Queue[bytes | None]") -> None:
        self._send, self._inbox = send, inbox

    def send(self, address: str, data: bytes) -> None:
        self._send(address, data)

    def receive(self, timeout: float) -> bytes | None:
        try:
            return self._inbox.get(timeout=max(timeout, 0))
        except queue.Empty:
            return None

    def close(self) -> None:
        pass


class MemoryNetwork:
    def __init__(self, roster: Roster) -> None:
        share_heaps()
        self._groups = {SITES: roster.sites, HOLDERS: roster.holders}
        self._inboxes: dict[str, queue.Queue[bytes | None]] = {name: queue.Queue() for name in roster.cards}
        self._threads: list[threading.Thread] = []
        self._closed, self._roster = False, roster

    def send(self, address: str, data: bytes) -> None:
        for name in self._groups.get(address, (address,)):
            self._inboxes[name].put(data)

    def mailbox(self, name: str) -> MemoryMailbox:
        return MemoryMailbox(self.send, self._inboxes[name])

    def serve(self, name: str, service: Service) -> None:
        thread = threading.Thread(target=self._work, args=(name, service), name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def close(self) -> None:
        self._closed = True
        for inbox in self._inboxes.values():
            inbox.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self, name: str, service: Service) -> None:
        mailbox, card, due = self.mailbox(name), self._roster.cards[name], 0.0
        while not self._closed:
            try:
                if time.monotonic() >= due:
                    with turn(card):
                        service.tick()
                    due = time.monotonic() + TICK_SECONDS * tick_pace(card, self._roster)
                if (data := mailbox.receive(due - time.monotonic())) is not None:
                    with turn(card), suppress(RefusalError):
                        service.handle(data)
            except Exception:  # a broker would dead-letter the message, and the service would carry on
                log.exception("%s failed", name)
