"""On a service's PYTHONPATH, this makes it send some messages twice, late and so out of order."""

import os
import random
import threading
from contextlib import suppress
from typing import Any

from coxveil_core.crypto.identity import Identity
from coxveil_core.study.study import Study
from coxveil_core.wire.party import Party
from coxveil_core.wire.transport import Send, TransportError

SHARE = 0.04
original = Party.__init__


def meddle(self: Any, identity: Identity, study: Study, send: Send) -> None:
    rng = random.Random(f"{os.environ['CHAOS_SEED']} {identity.name}")

    def send_late(address: str, data: bytes) -> None:
        with suppress(TransportError):
            send(address, data)

    def unreliable(address: str, data: bytes) -> None:
        luck = rng.random()
        if luck < 2 * SHARE:
            timer = threading.Timer(rng.expovariate(2.0), send_late, (address, data))
            timer.daemon = True
            timer.start()
        if luck >= SHARE:
            send(address, data)

    original(self, identity, study, unreliable)


Party.__init__ = meddle  # type: ignore[method-assign]
