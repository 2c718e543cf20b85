"""The commands of parties and of the coordinator, with no broker."""

import json
import os
import stat
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec import structs

from coxveil import example
from coxveil.cli import main
from coxveil.enrolment import approval, certificates
from coxveil.enrolment.address import parse_address
from coxveil.enrolment.coordinator import Coordinator
from coxveil.enrolment.documents import Invitation
from coxveil.enrolment.home import Home
from coxveil_core.errors import InputError
from coxveil_core.study.documents import load_yaml
from coxveil_core.study.loading import dump_study
from coxveil_keyholder.store import KeyStore

# Two of these names would be a Boolean and a number in unquoted YAML.
PARTIES = {"no": "site", "1e5": "site", "k1": "keyholder", "k2": "keyholder", "hub": "aggregator", "ann": "analyst"}
STUDY = Path("coordinator/studies/dlbcl/study.yaml")


def run(line, *more, fails=None):
    result = CliRunner().invoke(main, [*line.split(), *map(str, more)], catch_exceptions=False)
    assert (result.exit_code != 0) == (fails is not None), result.output
    assert (fails or "") in result.output
    return result.output


def fingerprint():
    return json.loads(run("study show --json"))["fingerprint"]


def invitation(party):
    return Path(f"coordinator/studies/dlbcl/invitations/{party}.yaml")


def approve(party, *more, fails=None):
    return run(f"party approve {invitation(party)} --home {party} --fingerprint {fingerprint()}", *more, fails=fails)


def snapshot(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def assembled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("COXVEIL_")]:
        monkeypatch.delenv(name)
    for name, role in PARTIES.items():
        run(f"party init {name} --role {role} --home {name}")
    run("study assemble --broker mq.example.org:443", example.STUDY, *(f"{name}/card.yaml" for name in PARTIES))


def test_every_party_joins_and_no_secret_leaves_its_home():
    for party in PARTIES:
        assert fingerprint() in approve(party)
        (joined,) = json.loads(run(f"party show --json --home {party}"))["studies"]
        assert (joined["fingerprint"], joined["broker"]) == (fingerprint(), "mq.example.org:443")
        assert all(path.is_file() for path in Path(party).iterdir())
    assert fingerprint() in run("study show", invitation("ann"))
    assert fingerprint() in run("study show", STUDY)
    files = snapshot()
    for home in map(Home, PARTIES):
        for path, secret in (
            (home.identity_path, home.identity.seed.hex()),
            (home.key_path, home.key_path.read_text().splitlines()[2]),
        ):
            assert [holder for holder, content in files.items() if secret.encode() in content] == [path]
            assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(Path("coordinator/ca.key").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("party init no --role site --home no", "never overwritten"),
        ("party init St_Mary --role site --home new", "lower-case letters"),
        ("party show --home nowhere", "coxveil party init"),
        ("party leave --yes --home no", "joined no study"),
        (f"party approve {invitation('no')} --home no", "--fingerprint"),
        (f"party approve {invitation('no')} --home no --fingerprint {'0' * 64}", "Nothing was approved"),
        (f"party approve {invitation('k1')} --home no", "not for the key"),
        ("party approve no/card.yaml --home no", "no/card.yaml"),
        ("study amend", "change nothing"),
        ("study amend --remove nobody", "no party 'nobody'"),
        ("study amend --remove k1", "threshold"),
        ("study amend --threshold 3", "threshold"),
        ("study amend --selector no", "selector must be"),
        ("study amend --add no/card.yaml", "share a name"),
        ("study revoke hub", "exactly one aggregator"),
        ("study renew --broker amqps://mq:1", "not an address"),
        ("study renew --broker-name a/b", "neither a host name"),
        ("study renew --coordinator elsewhere", "not a coordinator's folder"),
        ("study rotate --study other", "dlbcl"),
        ("study close", "Aborted"),
        (f"study assemble {STUDY} no/card.yaml", "already holds a study"),
        (f"study assemble {STUDY} no/card.yaml --coordinator new --broker mq", "exactly one aggregator"),
    ],
)
def test_a_refused_command_names_its_cause_and_changes_nothing(line, cause):
    before = snapshot()
    run(line, fails=cause)
    assert snapshot() == before


def test_an_edited_card_or_membership_is_refused():
    run("party init bob --role analyst --home bob")
    card = Path("bob/card.yaml")
    card.write_text(card.read_text().replace("'analyst'", "'site'"))
    run("study amend --add bob/card.yaml", fails="changed after its party signed it")
    approve("no")
    (membership,) = Path("no").glob("study-*.yaml")
    membership.write_text(membership.read_text().replace("max: 25", "max: 26"))
    run("party show --home no", fails="not as no approved it")


def test_a_newer_format_is_refused():
    invitation("no").write_text(invitation("no").read_text().replace("format: 1", "format: 2", 1))
    approve("no", fails="Upgrade Coxveil")


def test_an_older_revision_and_a_rival_one_are_refused():
    first, old_fingerprint = load_yaml(invitation("no"), Invitation), fingerprint()
    run("party init bob --role analyst --home bob")
    assert "adds the analyst bob" in run("study amend --add bob/card.yaml")
    approve("no")
    with pytest.raises(InputError, match="older than what was approved"):
        approval.approve(Home("no"), first, old_fingerprint)
    rival = structs.replace(first.study, federation=structs.replace(first.study.roster, revision=2))
    with pytest.raises(InputError, match="different revision 2"):
        approval.approve(Home("no"), structs.replace(first, study_text=dump_study(rival)), rival.fingerprint)
    assert Home("no").membership().study.fingerprint == fingerprint()


def test_a_revision_that_drops_the_id_column_is_refused():
    Path("draft.yaml").write_text(example.STUDY.read_text() + "  patient: {type: id}\n")
    run("study amend --columns draft.yaml")
    approve("no")
    run("study amend --columns", str(example.STUDY))
    approve("no", fails="drops or replaces the id column")


def test_a_change_of_sites_must_be_accepted_knowingly():
    approve("no")
    assert "Subtracting" in run("study amend --remove 1e5")
    assert "removes the site 1e5" in approve("no", fails="--accept-site-change")
    assert "Subtracting" in approve("no", "--accept-site-change")
    assert not invitation("1e5").exists()


def test_a_removed_party_may_return_and_a_revoked_one_may_not():
    coordinator = Coordinator(Path("coordinator"))
    login = coordinator.record().logins["ann"]
    run("study amend --remove ann")
    assert coordinator.record().barred_logins == [login]
    run("study amend --add ann/card.yaml")
    assert coordinator.record().barred_logins == []
    run("study revoke ann")
    run("study amend --add ann/card.yaml", fails="were revoked")
    run("party init ann --role analyst --home successor")
    run("study amend --add successor/card.yaml")
    assert coordinator.record().logins["ann"] != login
    assert coordinator.record().barred_logins == [login]
    approve("ann", fails="does not list ann with this home's keys")


def test_the_key_is_replaced_only_with_its_holders_or_on_request():
    def epoch():
        return json.loads(run("study show --json"))["key_epoch"]

    Path("draft.yaml").write_text(example.STUDY.read_text().replace("max: 25", "max: 30"))
    assert "redefines the column time" in run("study amend --selector k1 --columns draft.yaml")
    assert epoch() == 1
    run("party init k3 --role keyholder --home k3")
    assert "makes the selector nobody" in run("study revoke k1 --add k3/card.yaml")
    assert epoch() == 2
    run("study rotate")
    assert epoch() == 3


def test_a_renewal_needs_no_fingerprint_unless_the_broker_moves():
    approve("no")
    before = Home("no").membership()
    run("study renew --days 700")
    run(f"party approve {invitation('no')} --home no")
    after = Home("no").membership()
    ends = [certificates.validity(membership.invitation.certificate)[1] for membership in (before, after)]
    assert (ends[1] - ends[0]).days == 700 - 365
    assert after.study.fingerprint == before.study.fingerprint
    run("study renew --broker new.example.org")
    run(f"party approve {invitation('no')} --home no", fails="--fingerprint")


@pytest.mark.parametrize("ending", ["leave", "close"])
def test_leaving_and_closing_erase_a_holders_keys(ending):
    approve("k1")
    secret, home = b"a share of the joint key" * 500, Home("k1")
    store = KeyStore(home.store_path())
    store.save_key_state(b"seed", secret)
    store.close()
    assert any(secret[:48] in content for content in snapshot("k1").values())
    if ending == "leave":
        run("party leave --yes --home k1")
        approve("k1", fails="left that revision")
    else:
        run("study close --yes")
        approve("k1")
        run("study rotate", fails="is closed")
    assert not any(secret[:48] in content for content in snapshot("k1").values())
    with pytest.raises(InputError, match=r"is closed|left it"):
        home.mailbox()


def test_a_party_in_two_studies_must_say_which():
    approve("ann")
    first = fingerprint()
    Path("draft.yaml").write_text(example.STUDY.read_text().replace("name: dlbcl", "name: ../Second look"))
    run("study assemble draft.yaml", *(f"{name}/card.yaml" for name in PARTIES))
    second = json.loads(run("study show --json --study", "../Second look"))
    run(
        "party approve coordinator/studies/second-look/invitations/ann.yaml --home ann --fingerprint",
        second["fingerprint"],
    )
    home = Home("ann")
    with pytest.raises(InputError, match="several studies"):
        home.membership()
    with pytest.raises(InputError, match="no such study"):
        home.membership("third")
    assert {home.membership(choice).study.fingerprint for choice in ("dlbcl", STUDY, str(example.STUDY))} == {first}
    assert home.membership(second["id"]).study.name == "../Second look"
    assert len(json.loads(Path("coordinator/broker/definitions.json").read_text())["vhosts"]) == 2
    run("study rotate --study dlbcl")
    with pytest.raises(InputError, match="differs from the one that was approved"):
        home.membership(STUDY)


def test_addresses():
    assert parse_address("MQ.example.org") == ("mq.example.org", 5671)
    assert str(parse_address("[::1]:443")) == "[::1]:443"
    for text in ("", "mq:", "mq:70000", "mq\nlisteners.tcp = 1", "[mq"):
        with pytest.raises(InputError):
            parse_address(text)
