"""An amendment that comes through the broker: what a party keeps of it, and when the study moves."""

import shutil

import pytest
from msgspec import structs

from coxveil.operator.enrolment import amendments, roll_call
from coxveil.operator.enrolment.approval import leave
from coxveil.operator.enrolment.development import DevelopmentFederation, Settings
from coxveil.operator.enrolment.roll_call import RollCall
from coxveil.party import certificates
from coxveil.party.documents import Application
from coxveil.party.notices import Notice
from coxveil_core.errors import InputError
from coxveil_core.study.loading import dump_study
from coxveil_core.wire import envelope, switching
from coxveil_core.wire import messages as m


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    federation = DevelopmentFederation(tmp_path_factory.mktemp("original"))
    federation.create(Settings())
    return federation


@pytest.fixture
def federation(original, tmp_path):
    return DevelopmentFederation(shutil.copytree(original.path, tmp_path / "federation"))


def notice(federation, name="gcb", **changes):
    study = federation.coordinator.amend(None, **changes) if changes else federation.study
    return federation.coordinator.notices(study)[name]


def test_an_approval_needs_the_fingerprint_and_writes_only_the_state(federation):
    home = federation.home("gcb")
    files = {path: path.read_bytes() for path in home.path.glob("*.*")}
    amendments.receive(home, notice(federation, remove=["abc"]))
    (waiting,) = amendments.waiting(home)
    assert waiting.changes == ("This revision removes the site abc.", "This revision replaces the joint key.")
    assert waiting.changes_sites and not waiting.approved
    with pytest.raises(InputError, match="No waiting amendment has that fingerprint"):
        amendments.approve(home, home.membership().study.fingerprint, accept_site_change=True)
    with pytest.raises(InputError, match="--accept-site-change"):
        amendments.approve(home, waiting.fingerprint)
    amendments.approve(home, waiting.fingerprint, accept_site_change=True)
    assert amendments.waiting(home)[0].approved and home.membership().study.roster.revision == 1

    home.amendments(federation.study).adopt(federation.study)
    assert not amendments.waiting(home)
    assert [study.roster.revision for study in home.revisions(home.membership())] == [1, 2]
    assert files == {path: path.read_bytes() for path in home.path.glob("*.*")}
    assert leave(home, None).left and not home.membership().active


def test_only_the_coordinators_latest_notice_to_this_party_is_kept(federation):
    home = federation.home("gcb")
    second, third = notice(federation, rotate=True), notice(federation, rotate=True)
    stranger = certificates.Authority.create(certificates.read_key(home.key_path))
    forged = Notice.verify(third, home.membership().invitation).signed(stranger)
    for data in (forged, third[:-1], b""):
        amendments.receive(home, data)
    assert not amendments.waiting(home)
    for data in (third, second):
        amendments.receive(home, data)
    assert [each.revision for each in amendments.waiting(home)] == [3]


def test_a_removal_that_keeps_the_key_cannot_be_approved(federation):
    home = federation.home("gcb")
    sent = Notice.verify(notice(federation, remove=["abc"]), home.membership().invitation)
    study = sent.invitation.study
    study = structs.replace(study, federation=structs.replace(study.roster, key_epoch=1))
    invitation = structs.replace(sent.invitation, study_text=dump_study(study))
    amendments.receive(home, Notice(invitation, (), sent.issued).signed(federation.coordinator._authority()))
    with pytest.raises(InputError, match="keeps the joint key"):
        amendments.approve(home, study.fingerprint, accept_site_change=True)


def test_another_partys_approval_does_not_count(federation):
    ours, theirs = federation.home("gcb"), federation.home("abc")
    amendments.receive(theirs, notice(federation, "abc", rotate=True))
    amendments.approve(theirs, federation.study.fingerprint)
    shutil.copytree(theirs.amendments(federation.study).path, ours.amendments(federation.study).path)
    with pytest.raises(InputError, match="not as gcb approved it"):
        ours.upcoming(ours.membership())


def test_a_renewal_needs_no_approval(federation):
    home = federation.home("gcb")
    before = home.membership().invitation.certificate
    federation.coordinator.renew(days=30)
    amendments.receive(home, notice(federation))
    assert not amendments.waiting(home) and home.membership().invitation.certificate != before


def test_the_broker_admits_a_removed_party_until_the_study_has_moved(federation):
    coordinator = federation.coordinator
    logins, script = coordinator.record().logins, coordinator.broker_folder / "apply.sh"
    coordinator.amend(None, remove=["abc"], linger=True)
    coordinator.amend(None, remove=["gcb"], revoke=True, linger=True)
    assert logins["gcb"] in script.read_text() and "to.site.abc" not in script.read_text()
    assert logins["abc"] not in script.read_text()
    coordinator.settle(None)
    assert logins["abc"] in script.read_text() and "to.site.abc" in script.read_text()


def test_the_study_moves_once_all_have_approved_and_open_jobs_are_done(federation, tmp_path, monkeypatch):
    old = federation.study
    for name, role in (("late", "site"), ("bob", "analyst")):
        federation.home(name).create(name, role)
    cards = [Application.read(federation.home(name).card_path) for name in ("late", "bob")]
    new = federation.coordinator.amend(None, add=cards, remove=["abc"])

    def signed(name, message=m.Approved(), study=new):  # noqa: B008
        return envelope.sign(federation.home(name).identity, study, message)

    roll = RollCall(tmp_path, old, new)
    assert roll.missing == {"gcb", "type-iii", "late", "analyst", *old.roster.holders}
    for name in roll.missing - {"gcb"}:
        roll.hear(signed(name))
    roll.hear(signed("gcb", study=old))
    roll.hear(signed("gcb", m.Presence("0" * 32, "", 0, "")))
    restarted = RollCall(tmp_path, old, new)
    assert restarted.missing == {"gcb"} and not restarted.due({}) and not restarted.draining

    restarted.hear(signed("gcb"))
    monkeypatch.setattr(roll_call, "_UNSTARTED_SECONDS", 0)
    assert not restarted.due({"running": 1, "waiting": 1}) and restarted.draining
    assert restarted.due({"done": 4}) and restarted.due({"waiting": 1})
    assert switching.proves_switch(signed("aggregator", m.Adopted()), new)
    assert not switching.proves_switch(signed("gcb"), new)
