"""A party that cannot serve says so: to its own operator, to the aggregator and in its metrics."""

import datetime
import math
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from msgspec import structs

from coxveil.analyst.client import PartyStatus
from coxveil.cli import main
from coxveil.operator.enrolment.development import DevelopmentFederation, Settings
from coxveil.operator.serving import checks
from coxveil.operator.serving.roles import builder
from coxveil_aggregator import metrics as aggregator_metrics
from coxveil_aggregator.service import Aggregator
from coxveil_aggregator.store import JobStore
from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import RefusalError
from coxveil_core.storage import StorageError
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_site import metrics as site_metrics
from tests.support.stage import Cast, Stage, policy

SERVICES = ("abc", "keyholder-1", "aggregator")
PING = m.Ping("0" * 32)


def readings(collector, name):
    samples = (sample for family in collector.collect() for sample in family.samples)
    return {sample.labels["party"]: sample.value for sample in samples if sample.name == name}


@contextmanager
def full_disk():
    """File modes would not stop root."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def served(request, tmp_path, monkeypatch):
    monkeypatch.setattr("coxveil.operator.serving.state._PROBE_SECONDS", 0)
    federation = DevelopmentFederation(tmp_path)
    study, home = federation.create(Settings()), federation.home(request.param)
    with closing(builder(home)) as maker:
        maker.prepare(study)
        with closing(maker.build(study, lambda *_: None)) as service:
            yield home, service


@pytest.mark.parametrize("served", SERVICES, indirect=True)
def test_a_full_disk_is_reported_for_as_long_as_it_lasts(served):
    home, service = served
    before = service.trouble
    with full_disk():
        told = service.presence(PING.nonce, "").trouble
        findings = checks.examine(home, None, wait=0)
        state = next(finding for finding in findings if finding.check == "state")
    assert "cannot be written" in told and str(home.state) not in told
    assert state.status == "failed"
    assert service.trouble == before


@pytest.mark.parametrize("served", SERVICES, indirect=True)
def test_a_store_that_is_deleted_under_its_service_is_reported(served):
    home, service = served
    shutil.rmtree(home.state)
    assert "cannot be written" in service.trouble
    home.make_state()
    assert "deleted or replaced" in service.trouble


def test_a_store_that_fails_is_reported_and_pings_are_still_answered():
    stage = Stage()
    for database in (stage.stores["h1"]._db, stage.ledgers["a"].db):
        database._connection.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
    with pytest.raises(StorageError):
        stage.parties["h1"].handle(stage.sign("a", m.Recall(PING.nonce)))
    for name in ("h1", "a"):
        stage.parties[name].handle(stage.sign("hub", PING))
        assert "cannot be used" in stage.drain(kind=m.Presence)[name].message.trouble
        assert not stage.parties[name].ready


def amended(stage):
    return structs.replace(stage.study, federation=structs.replace(stage.roster, revision=2))


def test_parties_on_another_revision_tell_the_aggregator_until_it_agrees_with_them():
    stage = Stage()
    with closing(Aggregator(stage.identities["hub"], amended(stage), JobStore(None), stage.send)) as hub:
        hub.tick()
        for name, party in stage.parties.items():
            with pytest.raises(RefusalError):
                party.handle(stage.inboxes[name].pop())
            assert "another revision of the study (1)" in party.trouble
        for data in stage.inboxes.pop("hub"):
            assert envelope.verify(data, hub.study, m.Presence).message.budget is None
            hub.handle(data)
        assert readings(aggregator_metrics.collector([hub]), "coxveil_party_ready") == dict.fromkeys(stage.parties, 0)
        assert "another revision of the study (2)" in hub.trouble
    stage.parties["a"].handle(stage.sign("hub", PING))
    assert stage.parties["a"].ready


def test_another_signers_revision_counts_only_while_the_aggregator_is_silent(monkeypatch):
    stage = Stage()
    site = stage.parties["a"]
    monkeypatch.setattr("coxveil_core.wire.revisions.SILENCE_SECONDS", math.inf)
    with pytest.raises(RefusalError):
        site.handle(envelope.sign(Identity("hub", "aggregator"), amended(stage), PING))
    assert site.ready and not stage.inboxes["hub"]
    monkeypatch.setattr("coxveil_core.wire.revisions.SILENCE_SECONDS", -1)
    assert "another revision" in site.trouble


def test_a_key_holder_that_lost_its_store_says_so_even_after_a_restart(tmp_path):
    stage = Stage(tmp_path)
    stage.parties["h2"].close()
    stage.path("h2").unlink()
    stage.restart("h2")
    stage.parties["h2"].tick()
    while any(stage.inboxes[holder] for holder in stage.roster.holders):
        with suppress(RefusalError):
            stage.pump()
    stage.restart("h2")
    assert "lost its share" in stage.parties["h2"].trouble and "ceremony" not in stage.parties["h2"].trouble
    stage.parties["h1"].handle(stage.sign("h2", m.Dealt("bfv", b"not the commitment of h1")))
    assert stage.parties["h1"].ready and stage.parties["h3"].ready


def test_a_policy_expires_at_the_end_of_its_last_day():
    stage = Stage()
    stage.restart("a", rules=policy(expires=datetime.date(1970, 1, 1)))
    stage.tick()
    collector = site_metrics.collector([stage.parties["a"], stage.parties["b"]])
    ends = readings(collector, "coxveil_policy_expiry_timestamp_seconds")
    assert ends == {"a": pytest.approx(86400), "b": math.inf}
    assert "expired" in stage.parties["a"].trouble


@pytest.mark.parametrize(("offset", "ready"), [(-20, True), (-4000, False)])
def test_status_knows_that_a_slow_clock_refuses_jobs(monkeypatch, offset, ready):
    roster = Cast().roster
    names = (roster.aggregator, *roster.sites, *roster.holders)
    parties = [PartyStatus(name, roster.cards[name].role, True, "", offset if name == "a" else 0) for name in names]
    analyst = SimpleNamespace(status=lambda wait: parties, study=SimpleNamespace(roster=roster), close=lambda: None)
    monkeypatch.setattr("coxveil.party.home.Home.analyst", lambda home, study: analyst)
    done = CliRunner().invoke(main, ["status"])
    assert (done.exit_code == 0, "a: Its clock is 4000 s behind" not in done.output) == (ready, ready)
