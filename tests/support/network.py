"""Real services of every role, on a network that the test can cut."""

import threading
import time

from coxveil.analyst.client import Analyst
from coxveil_aggregator.service import Aggregator
from coxveil_aggregator.store import JobStore
from coxveil_core.wire import envelope, memory
from coxveil_core.wire import messages as m
from tests.support.stage import ROWS, Cast


class Socket:
    """Where a service is plugged in, so that the test can swap it or drop its messages."""

    def __init__(self, federation, name, service):
        self.federation, self.name, self.service, self.lock = federation, name, service, threading.Lock()

    def handle(self, data):
        signed = envelope.verify(data, self.federation.study, m.Message)
        with self.lock:
            for _ in range(self.federation.copies(self.name, signed.message)):
                self.service.handle(data)

    def tick(self):
        with self.lock:
            self.service.tick()


class Federation(Cast):
    def __init__(self, folder, **settings):
        super().__init__(folder, **settings)
        self.copies = lambda receiver, message: 1
        self.network = memory.MemoryNetwork(self.roster)
        names = (*self.roster.holders, *ROWS, "hub")
        self.sockets = {name: Socket(self, name, self.build(name)) for name in names}
        for name, socket in self.sockets.items():
            self.network.serve(name, socket)
        self.ann, self.bob = (Analyst(self.identities[n], self.study, self.network.mailbox(n)) for n in ("ann", "bob"))
        self.until(lambda: all(socket.service.ready for socket in self.sockets.values()))

    def build(self, name, **changes):
        if name == "hub":
            return Aggregator(self.identities[name], self.study, JobStore(self.path(name)), self.network.send)
        return (self.site if name in ROWS else self.holder)(name, self.network.send, **changes)

    def restart(self, name, **changes):
        with self.sockets[name].lock:
            self.sockets[name].service.close()
            self.sockets[name].service = self.build(name, **changes)

    def unplug(self, *names):
        self.copies = lambda receiver, message: receiver not in names

    def stall_after_round_one(self, job):
        self.until(lambda: self.totals("c").queries == 2)
        assert next(one for one in self.ann.jobs() if one.id == job).rounds == 1

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)
