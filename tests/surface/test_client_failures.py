"""What an analyst is told, and what is left in the queue, when the aggregator is down or has lost its state."""

import signal
import subprocess
import sys
from functools import partial

import pytest
from click.testing import CliRunner

from coxveil import CoxveilError, Federation
from coxveil.analyst import client
from coxveil.cli import main
from coxveil_core.analyses.count.options import CountOptions, PrivateCountOptions
from coxveil_core.arrays import pack
from coxveil_core.crypto.identity import seal
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.pieces import in_pieces
from coxveil_core.wire.reports import Declined, JobNews, JobSummary, report_context
from tests.support.stage import Cast


class Scripted:
    """A mailbox, and a clock, behind which the aggregator answers each question with the script's next item.

    None is silence, and a function is called in place of an answer.
    """

    def __init__(self, *script):
        self.cast, self.script, self.sent, self.now = Cast(), list(script), [], 1e9
        self.analyst = client.Analyst(self.cast.identities["ann"], self.cast.study, self)

    def time(self):
        return self.now

    def send(self, _address, data):
        self.sent.append(envelope.verify(data, self.cast.study, m.Message).message)

    def receive(self, timeout):
        answer = self.script.pop(0) if self.script else None
        if isinstance(answer, bytes):
            return answer
        if answer is None or callable(answer):
            self.now += timeout
            return answer and answer()
        study, job = self.cast.study, self.sent[0].id
        sealed = seal(self.analyst.identity.card, pack(answer), report_context(study.fingerprint, job))
        sign = partial(envelope.sign, self.cast.identities["hub"], study)
        first, *rest = in_pieces(sign(m.Report(job, sealed)), sign)
        self.script[:0] = rest
        return first

    def close(self):
        pass


def running(rounds):
    return JobNews(JobSummary("0" * 32, "count", "running", 1e9, 1e9 + 30, rounds), "")


@pytest.fixture
def scripted(monkeypatch):
    def start(*script):
        line = Scripted(*script)
        monkeypatch.setattr(client, "time", line)
        return line

    return start


def test_a_detached_command_prints_the_id_at_once_and_says_what_it_waits_for(scripted, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    line = scripted(None, None, interrupt)
    monkeypatch.setattr(Federation, "connect", lambda *_: Federation(line.analyst))
    done = CliRunner().invoke(main, ["count", "--epsilon", "1", "--detach"])
    job = line.sent[0].id
    assert (done.exit_code, done.stdout) == (1, f"{job}\n")
    assert done.stderr.count(f"Waiting for it to accept job {job}") == 1
    assert (line.sent[-1].topic, line.sent[-1].job_id) == ("cancel", job)


_TERMINATED = """
import signal, sys
from coxveil import Federation
from tests.surface.test_client_failures import Scripted, running

line = Scripted(*[running(0)] * int(sys.argv[2]), lambda: signal.raise_signal(int(sys.argv[1])), running(0))
line.send = lambda address, data: Scripted.send(line, address, data) or print(line.sent[-1], flush=True)
line.analyst._inquire = lambda topic, job, kind: print(f"topic={topic!r}", flush=True) or running(0)
Federation(line.analyst).count(epsilon=1)
"""


@pytest.mark.parametrize(("number", "accepted"), [(signal.SIGTERM, 0), (signal.SIGHUP, 1)])
def test_a_terminated_client_cancels_its_job_and_then_ends(number, accepted, request):
    words = [sys.executable, "-c", _TERMINATED, str(int(number)), str(accepted)]
    done = subprocess.run(
        words,
        capture_output=True,
        text=True,
        cwd=request.config.rootpath,
        timeout=120,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # the tests may run under nohup
    )
    assert done.returncode == -number, done.stderr
    assert "topic='cancel'" in done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([running(0), running(1), Declined("ann has no job.")], "lost its state. The last report was of round 1"),
        ([running(0), running(1)], "did not answer.* The last report was of round 1"),
        ([], "did not answer.* can no longer run. No round was reported"),
    ],
)
def test_a_failure_that_the_aggregator_cannot_explain_says_the_most_that_was_spent(scripted, script, cause):
    with pytest.raises(CoxveilError, match=f"{cause}.* up to ε = 2 .*`coxveil budget`"):
        scripted(*script).analyst.run("private-count", PrivateCountOptions(), epsilon=2, deadline=30)
    with pytest.raises(CoxveilError, match=f"{cause}.* up to .* unprotected release"):
        scripted(*script).analyst.run("count", CountOptions(), deadline=30)


def test_a_declined_job_spent_nothing_and_its_queued_copies_are_withdrawn(scripted):
    line = scripted(None, Declined("Try later."))
    with pytest.raises(CoxveilError, match="Nothing was spent"):
        line.analyst.submit("count", CountOptions())
    assert line.sent[-1].topic == "cancel"


def test_an_answer_that_comes_in_pieces_is_put_together(scripted, monkeypatch):
    monkeypatch.setattr("coxveil_core.limits.MESSAGE_BYTES", 4096)
    with pytest.raises(CoxveilError, match=r"^(long ){5000}"):
        scripted(Declined("long " * 5000)).analyst.submit("count", CountOptions())
