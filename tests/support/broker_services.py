"""`coxveil serve` in a process of its own, forked from one that has already paid for the imports."""

import multiprocessing
import os
import subprocess

from coxveil.cli import main
from coxveil.operator.serving.local_service import LocalService
from coxveil_core.wire import amqp, amqp_connection

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *(__name__, "pytest", "coxveil.operator.serving.process"),
        *(f"coxveil_{role}.metrics" for role in ("site", "keyholder", "aggregator")),
    ]
)


class ForkedService(LocalService):
    def _spawn(self, arguments):
        process = _Fork(target=_serve, args=(arguments, self.environment, self.log_path), daemon=True)
        process.start()
        return process


class _Fork(_FORKS.Process):
    """As much of `subprocess.Popen` as a service needs."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired("coxveil serve", timeout)
        return self.exitcode


def _serve(arguments, environment, log_path):
    os.environ.clear()
    os.environ.update(environment)
    with log_path.open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    # Pauses that spare a real broker would only keep a test waiting.
    amqp_connection._LONGEST_PAUSE, amqp._TICK_SECONDS = 0.25, 0.25
    main(arguments, prog_name="coxveil")
