"""Parties of the last release, taken from git, beside parties of this one."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from coxveil import example
from coxveil.party.bookings import bookings_of
from coxveil.party.documents import Membership
from coxveil.party.home import Home
from coxveil_core.analyses.count.options import PrivateCountOptions
from coxveil_core.analyses.select.options import Quantile, SelectOptions
from coxveil_core.errors import JobError
from tests.formats.test_stored_federation import FACTS, STORED
from tests.support.stored import serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(200)]
LAST_RELEASE = "9812e9c"
SITES = ("abc", "gcb", "type-iii")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    tree, root = tmp_path_factory.mktemp("release"), Path(__file__).parents[2]
    subprocess.run(["git", "archive", "-o", tree / "tree.tar", LAST_RELEASE, "src", "services"], cwd=root, check=True)
    subprocess.run(["tar", "xf", "tree.tar"], cwd=tree, check=True)
    return tree


class Relay:
    """Stands on the network for a party of the other process."""

    def __init__(self, name, connection, lock):
        self.name, self.connection, self.lock = name, connection, lock

    def handle(self, data):
        with self.lock, suppress(OSError):
            self.connection.send((self.name, data))

    def tick(self):
        pass

    def close(self):
        pass


@contextmanager
def mixed(release, homes, old):
    """Yields this release's analyst, and the process in which the `old` parties run."""
    shutil.copytree(STORED / "homes", homes)
    for site in SITES:
        path = homes / site / "policy.yaml"
        rules = yaml.safe_load(path.read_text())
        path.write_text(yaml.safe_dump(rules | {"data": f"{example.SITES / site}.csv", "selectors": ["keyholder-1"]}))
    for home in map(Home, homes.iterdir()):
        stored = home.membership().invitation
        invitation = replace(stored, study_text=stored.study_text.replace("selector: null", "selector: keyholder-1"))
        home.save(Membership.signed(home.identity, invitation))
    (ours, theirs), lock = Pipe(), threading.Lock()
    paths = os.pathsep.join(map(str, (release / "src", *release.glob("services/*"))))
    command = [sys.executable, Path(__file__).with_name("last_release.py"), str(theirs.fileno()), homes, *old]
    settings = {"cwd": release, "env": os.environ | {"PYTHONPATH": paths}, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        stack.enter_context(closing(ours))
        analyst, _ = stack.enter_context(serving(homes, {name: Relay(name, ours, lock) for name in old}))
        with closing(theirs):
            process = stack.enter_context(subprocess.Popen(command, pass_fds=[theirs.fileno()], **settings))

        def listen():
            with suppress(EOFError, OSError):
                while True:
                    analyst._mailbox.send(*ours.recv())

        listener = threading.Thread(target=listen)
        listener.start()
        stack.callback(listener.join)
        stack.callback(process.kill)
        yield analyst, process


def rounds_charged(homes):
    for site in SITES:
        with bookings_of(Home(homes / site)) as bookings:
            yield bookings.budget(None, "").standing.queries - FACTS["rounds"]


@pytest.mark.parametrize(("role", "name"), [("site", "abc"), ("key holder", "keyholder-2"), ("aggregator",) * 2])
def test_an_old_service_is_named_and_nothing_is_spent(release, tmp_path, role, name):
    with mixed(release, tmp_path / "homes", [name]) as (analyst, _), pytest.raises(JobError) as refusal:
        analyst.run("private-count", PrivateCountOptions(), rho=0.01)
    assert f"The {role} {name} runs Coxveil 0.1.0" in str(refusal.value)
    assert list(rounds_charged(tmp_path / "homes")) == [0, 0, 0]


def test_an_old_analyst_is_named_and_nothing_is_spent(release, tmp_path):
    with mixed(release, tmp_path / "homes", ["analyst"]) as (_, process):
        assert "The analyst analyst runs Coxveil 0.1.0" in process.stdout.readline()
    assert list(rounds_charged(tmp_path / "homes")) == [0, 0, 0]


def test_new_key_holders_and_analysts_work_with_old_sites_and_their_aggregator(release, tmp_path):
    with mixed(release, tmp_path / "homes", [*SITES, "aggregator"]) as (analyst, _):
        count = analyst.run("private-count", PrivateCountOptions(), rho=0.01)
        chosen = analyst.run("select", SelectOptions(Quantile(column="LN_sig")), rho=0.01)
    assert chosen.result["mechanism"] == "exponential"
    assert list(rounds_charged(tmp_path / "homes")) == [count.rounds + chosen.rounds] * 3
