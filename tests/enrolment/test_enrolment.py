"""The commands of parties and of the coordinator, with no broker."""

import gzip
import json
import os
import random
import re
import shutil
import stat
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec import structs

from coxveil import example
from coxveil.cli import main
from coxveil.operator.enrolment import approval
from coxveil.operator.enrolment.broker_files import write_broker_files
from coxveil.operator.enrolment.coordinator import Coordinator
from coxveil.operator.enrolment.record import Member, Record, login
from coxveil.party import certificates
from coxveil.party.address import parse_address
from coxveil.party.documents import Application, Invitation, Membership
from coxveil.party.home import Home
from coxveil.party.studies import find_study
from coxveil_core import limits
from coxveil_core.crypto.identity import Identity
from coxveil_core.crypto.sharing import key_seed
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
        ("study amend --verifier hub", "verifier must be"),
        ("study amend --verifier k1 --no-verifier", "not both"),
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


def test_a_revision_that_renames_the_study_is_refused():
    approve("no")
    first = load_yaml(invitation("no"), Invitation)
    renamed = structs.replace(first.study, name="other", federation=structs.replace(first.study.roster, revision=2))
    with pytest.raises(InputError, match="renames the study"):
        approval.approve(Home("no"), structs.replace(first, study_text=dump_study(renamed)), renamed.fingerprint)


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


def test_a_verifier_is_added_by_amendment_and_stays_until_it_is_removed():
    approve("no")
    assert "verifier" not in STUDY.read_text()
    assert "makes the verifier k2" in run("study amend --verifier k2")
    assert "k2, who sees every sum" in approve("no")
    run("study amend --selector k1")
    assert [json.loads(run("study show --json"))[key] for key in ("verifier", "key_epoch")] == ["k2", 1]
    assert "makes the verifier nobody" in run("study amend --no-verifier")


def test_the_key_is_replaced_with_its_holders_or_on_request():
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


@pytest.mark.parametrize(
    ("change", "rotates"),
    [
        ("amend --remove 1e5", True),
        ("revoke 1e5", True),
        ("revoke 1e5 --add new-site/card.yaml", True),
        ("amend --remove 1e5 --add new-site/card.yaml", True),
        ("revoke hub --add new-hub/card.yaml", True),
        ("amend --add late/card.yaml", False),
        ("revoke ann", False),
    ],
)
def test_no_site_or_aggregator_leaves_with_the_key_in_use(change, rotates):
    for line in (
        "1e5 --role site --home new-site",
        "hub --role aggregator --home new-hub",
        "late --role site --home late",
    ):
        run(f"party init {line}")
    approve("k1")
    before = key_seed(Home("k1").membership().study.roster, "bfv")
    assert ("replaces the joint key" in run(f"study {change}")) == rotates
    approve("k1", "--accept-site-change")
    assert (key_seed(Home("k1").membership().study.roster, "bfv") != before) == rotates


def test_a_removal_that_keeps_the_key_is_refused_until_the_key_is_rotated(monkeypatch):
    approve("no")
    monkeypatch.setattr("coxveil.operator.enrolment.coordinator.needs_new_key", lambda old, new: False)
    run("study amend --remove 1e5")
    approve("no", "--accept-site-change", fails="coxveil study rotate")
    run("study rotate")
    approve("no", "--accept-site-change")


def export_ledger(site):
    run(f"ledger init --home {site}")
    run(f"audit export --out {site}.audit --home {site}")
    return f"{site}.audit"


def test_a_study_is_named_by_any_file_that_a_hospital_has_or_by_its_name():
    approve("no")
    export, (approved,) = export_ledger("no"), Path("no").glob("study-*.yaml")
    Path("dlbcl").mkdir()
    for choice in (STUDY, invitation("no"), approved, "dlbcl", Home("no").membership().study.roster.id):
        assert find_study(choice, Home("no")).fingerprint == fingerprint()
        assert Home("no").membership(choice).study.fingerprint == fingerprint()
        assert "With no --study" not in run(f"audit verify {export} --home no --study {choice}")
    assert fingerprint() in run("study show", approved)
    run(f"audit verify {export} --home no --study other", fails="one of these names or ids: dlbcl")
    run(f"audit verify {export} --home nowhere --study dlbcl", fails="--home")
    run(f"audit verify {export} --home no --study typo.yaml", fails="no such file")
    run(f"audit verify {export} --study", example.STUDY, fails="lists no parties")


def test_a_removed_site_can_still_be_audited():
    for site in ("no", "1e5"):
        approve(site)
    export = export_ledger("1e5")
    shutil.rmtree(STUDY.with_name("revisions"), ignore_errors=True)  # as version 0.1.0 left the folder
    for change in ("amend --remove 1e5", "rotate"):
        run(f"study {change}")
        approve("no", "--accept-site-change")
    run(f"audit verify {export} --study {STUDY}", fails="no given study lists")
    run(f"audit verify {export} --study {STUDY.with_name('revisions')}")
    run(f"audit verify {export} --study dlbcl --home no")
    assert find_study("dlbcl", Home("no")).roster.revision == 3


def test_the_broker_listens_on_the_port_of_its_address_unless_something_forwards_to_it():
    def listener():
        return int(re.search(r"listeners.ssl.default = (\d+)", Path("coordinator/broker/rabbitmq.conf").read_text())[1])

    assert listener() == 5671
    assert "forward mq.example.org:443" in run("study renew")
    for line, port in (
        ("renew --broker localhost:42671", 42671),
        ("rotate", 42671),
        ("renew --listen-port 5000", 5000),
        ("renew --broker other:42671", 5000),
    ):
        run(f"study {line}")
        assert listener() == port
    run("dev init fresh --broker localhost:42671")
    assert "5671" not in Path("fresh/coordinator/broker/rabbitmq.conf").read_text()


def test_the_secrets_of_the_largest_study_fit_kubernetes():
    key, seeded = certificates.read_key(Home("no").key_path), random.Random(1)
    names = (seeded.randbytes(32).hex()[:63] for _ in range(limits.SITES - 2))
    sites = [Application.signed(Identity(name, "site"), certificates.new_request(name, key)) for name in names]
    coordinator = Coordinator(Path("coordinator"))
    record = coordinator.record()
    members = (*record.members, *(Member(site, login(record.study.roster.id, site), "") for site in sites))
    roster = structs.replace(record.study.roster, parties=tuple(member.application.card for member in members))
    text = dump_study(structs.replace(record.study, federation=roster))
    write_broker_files(coordinator.broker_folder, [Record(study_text=text, members=members)], 5671)
    packed = {path.name: content for path, content in snapshot("coordinator/broker/kubernetes").items()}
    assert sum(map(len, packed.values())) < 2**20 / 2
    assert gzip.decompress(packed["definitions.json.gz"]) == Path("coordinator/broker/definitions.json").read_bytes()
    assert stat.S_IMODE(Path("coordinator/broker/kubernetes/tls.key").stat().st_mode) == 0o600
    home = Home("no")
    home.save(
        Membership.signed(home.identity, structs.replace(load_yaml(invitation("no"), Invitation), study_text=text))
    )
    assert len(home.membership().study.roster.sites) == limits.SITES
    assert sum(map(len, snapshot("no").values())) < 2**20 / 2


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


def test_a_site_is_warned_of_a_new_key_under_a_known_analysts_name():
    policy = Home("no").policy_path
    policy.write_text(policy.read_text().replace("analysts: []", "analysts: [ann]"))
    approve("no")
    run("ledger init --home no")
    run("party init ann --role analyst --home successor")
    run("study revoke ann --add successor/card.yaml")
    key = json.loads(run("party show --json --home successor"))["signing_key"]
    assert key in run("party show --home successor")
    assert "analyst_keys" in approve("no")
