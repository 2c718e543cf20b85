"""A running site follows its home. Its broker is a port on which nothing listens."""

import logging
from contextlib import closing

import pytest
from msgspec import structs

from coxveil.operator.enrolment.approval import approve, leave
from coxveil.operator.enrolment.development import DevelopmentFederation, Settings
from coxveil.operator.serving.host import HIDDEN_FAULT, Host
from coxveil.operator.serving.local_broker import free_ports
from coxveil.party.documents import Invitation
from coxveil_core.study.dictionary import Number
from coxveil_core.study.documents import load_yaml
from tests.support.proxy import use_proxy


@pytest.fixture
def running(tmp_path, monkeypatch):
    use_proxy(monkeypatch, "")
    federation = DevelopmentFederation(tmp_path)
    federation.create(Settings(broker=f"127.0.0.1:{free_ports(1)[0]}"))
    with closing(Host(federation.home("abc"))) as host:
        host.open()
        yield federation, host
        for served in host.served:
            served.link.close()


def test_a_study_is_served_from_its_approval_until_the_site_leaves(running):
    federation, host = running
    home, coordinator, first = federation.home("abc"), federation.coordinator, federation.study
    cards = [member.application for member in coordinator.record().members]
    second = coordinator.assemble(structs.replace(first, name="second"), cards)
    approve(home, load_yaml(coordinator.invitations(second) / "abc.yaml", Invitation), second.fingerprint)
    host.poll()
    assert [served.study.name for served in host.served] == [first.name, "second"] and host.served[1].link.alive
    assert "second" in host.served[0].service.trouble  # whose key holders have not confirmed the ledger
    leave(home, "second")
    host.poll()
    (served,) = host.served
    assert served.study.name == first.name and "second" not in served.service.trouble


def test_a_revision_that_the_data_does_not_fit_is_not_announced(running, caplog):
    federation, host = running
    first = federation.study
    draft = structs.replace(first, columns=first.columns | {"weight": Number((0, 200))})
    federation.coordinator.amend(None, draft=draft)
    federation.approve_all()
    with caplog.at_level(logging.ERROR):
        host.poll()
    (served,) = host.served
    assert served.study.fingerprint == first.fingerprint and not served.upcoming
    assert HIDDEN_FAULT in caplog.text and "weight" not in caplog.text

    federation.coordinator.amend(None, draft=first)
    federation.approve_all()
    host.poll()
    assert [each.study.roster.revision for each in served.upcoming] == [3]
