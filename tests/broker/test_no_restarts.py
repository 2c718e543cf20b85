"""A running study is amended, renewed and closed through its broker. No process is ever restarted."""

import json
import threading
from contextlib import closing, contextmanager

import pytest
from click.testing import CliRunner

from coxveil import example
from coxveil.cli import main
from coxveil.operator.enrolment import amendments
from coxveil_core.analyses.count.options import PrivateCountOptions
from coxveil_core.errors import JobError
from coxveil_core.storage import Database
from coxveil_core.study.loading import dump_study
from coxveil_core.study.study import Study
from coxveil_core.wire.amqp import BrokerError
from tests.support.broker_federation import wait_until

pytestmark = [pytest.mark.broker, pytest.mark.slow]
RHO = 0.5
PATIENTS = {"abc": 71, "gcb": 115, "type-iii": 49, "late": 115}


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


class Running:
    def __init__(self, federation):
        self.federation = federation
        federation.share_processes()
        federation.start()
        federation.coordinator.remember_command(federation.broker.apply_command)

    def coordinate(self, *arguments):
        return command("study", *arguments, "--coordinator", self.federation.coordinator.path).output

    def approve(self, *names):
        fingerprint = self.federation.study.fingerprint
        for home in map(self.federation.home, names):
            if home.identity.role != "analyst":
                wait_until(lambda home=home: fingerprint in {each.fingerprint for each in amendments.waiting(home)})
            command("party", "approve", "--fingerprint", fingerprint, "--accept-site-change", "--home", home.path)

    def await_switch(self):
        study = self.federation.study
        for name in (study.roster.aggregator, *study.roster.sites, *study.roster.holders):
            home = self.federation.home(name)
            wait_until(lambda home=home: home.membership().study.fingerprint == study.fingerprint, self.federation.logs)

    def count(self):
        with self.federation.analyst() as analyst:
            return count(analyst)[1]

    def keys(self):
        with closing(Database(self.federation.home("keyholder-1").store_path(), "key store", "")) as store:
            return {state for (state,) in store.rows("SELECT state FROM keys")}

    def home_files(self):
        return {path: path.read_bytes() for path in self.federation.path.glob("homes/*/*") if path.is_file()}

    @contextmanager
    def jobs(self):
        """One analyst's session, which runs job after job. Yields each one's id and count as they come."""
        counts, stop = [], threading.Event()

        def work():
            with self.federation.analyst() as analyst:
                while not stop.wait(0.3):
                    counts.append(count(analyst))

        def one_more():
            done = len(counts)
            wait_until(lambda: len(counts) > done + 1 or not thread.is_alive(), self.federation.logs)
            assert thread.is_alive(), self.federation.logs()
            return counts[-1][1]

        (thread := threading.Thread(target=work)).start()
        try:
            yield counts, one_more
        finally:
            stop.set()
            thread.join()


def count(analyst):
    job = analyst.submit("private-count", PrivateCountOptions(), rho=RHO, deadline=100)
    return job, analyst.follow(job).result["counts"][0]["count"]


def patients(*sites):
    return pytest.approx(sum(PATIENTS[site] for site in sites), abs=15)


def test_a_hospital_joins_while_jobs_run(federation_factory):
    federation = federation_factory(epsilon=10_000)
    running, old, late = Running(federation), federation.study.roster, federation.home("late")
    homes, keys = running.home_files(), running.keys()
    with running.jobs() as (counts, one_more):
        assert one_more() == patients(*old.sites)
        late.create("late", "site")
        said = running.coordinate("amend", "--add", late.card_path)
        invitation = federation.coordinator.invitations(federation.study) / "late.yaml"
        assert said.count(".yaml") == 1 and str(invitation) in said

        command("party", "approve", invitation, "--fingerprint", federation.study.fingerprint, "--home", late.path)
        federation.equip_site("late", example.SITES / "gcb.csv", federation.settings)
        newcomer = federation.make_service(["site", f"--home={late.path}"], federation.path / "run" / "late.log")
        federation.services["late"] = newcomer
        newcomer.start()
        running.approve(*(name for name in old.cards if name != "gcb"))
        hub = federation.home("aggregator")
        wait_until(lambda: "No approval has come yet from gcb." in amendments.waiting(hub)[0].warnings, federation.logs)
        assert one_more() == patients(*old.sites)

        running.approve("gcb")
        running.await_switch()
        assert one_more() == patients(*PATIENTS)

    with federation.analyst() as analyst:
        assert {job.id: job.state for job in analyst.jobs()} == {job: "done" for job, _ in counts}
        assert analyst.follow(counts[0][0]).result["counts"][0]["count"] == counts[0][1]
        spent = {site: budget.standing.rho_spent for site, budget in analyst.budget(wait=60).items()}
    since = sum(found == patients(*PATIENTS) for _, found in counts)
    assert spent == pytest.approx(dict.fromkeys(old.sites, RHO * len(counts)) | {"late": RHO * since}, rel=1e-3)
    assert running.keys() == keys and homes.items() <= running.home_files().items()
    assert all(
        each.running and each.log_path.read_text().count("Started.") == 1 for each in federation.services.values()
    )
    assert federation.broker.log_path.read_text().count("Server startup complete") == 1
    assert 'party="late"' in federation.services["aggregator"].get("/metrics")[1]


def test_a_removal_waits_and_replaces_the_key_and_a_revocation_does_not_wait(federation_factory, tmp_path):
    federation = federation_factory(epsilon=10_000)
    running = Running(federation)
    keys = running.keys()
    columns = {name: column for name, column in federation.study.columns.items() if name != "BMP6"}
    (draft := tmp_path / "draft.yaml").write_text(dump_study(Study(name="fewer", columns=columns)))
    running.coordinate("amend", "--remove", "abc", "--columns", draft)
    assert running.count() == patients("abc", "gcb", "type-iii")
    running.approve(*federation.study.roster.cards.keys() - {"gcb"})
    by_file = federation.coordinator.invitations(federation.study) / "gcb.yaml"
    consent = "--fingerprint", federation.study.fingerprint, "--accept-site-change"
    command("party", "approve", by_file, *consent, "--home", federation.home("gcb").path)
    running.await_switch()
    with federation.analyst() as analyst:
        assert "BMP6" not in analyst.study.columns
    assert running.count() == patients("gcb", "type-iii")
    assert running.keys() and not running.keys() & keys

    # Nobody approves this one, and the broker is not told.
    running.coordinate("revoke", "keyholder-3", "--send", "--apply-with", "")
    wait_until(lambda: federation.services["site"].get("/readyz")[1].count("has revoked keyholder-3") == 2)
    with pytest.raises(JobError, match="has revoked keyholder-3"):
        running.count()

    running.coordinate("settle")
    federation.broker.apply()
    for former in ("abc", "keyholder-3"):
        with pytest.raises(BrokerError, match="does not admit"):
            federation.home(former).mailbox()
    running.coordinate("close", "--yes", "--send")
    running.approve("keyholder-1")
    assert not running.keys()
    wait_until(lambda: "Not serving this study" in federation.services["keyholder"].log_path.read_text())


def test_data_policy_and_certificates_change_in_running_services(federation_factory, tmp_path):
    federation = federation_factory(epsilon=10_000)
    site, data, rows = federation.home("abc"), tmp_path / "abc.csv", (example.SITES / "gcb.csv").read_text()
    running, policy = Running(federation), site.policy_path.read_text()
    sites = federation.services["site"]

    data.write_text(rows + "Jane Doe" + "," * 50 + "x\n")
    site.policy_path.write_text(policy := policy.replace(str(example.SITES / "abc.csv"), str(data)))
    refused = CliRunner().invoke(main, ["party", "reload", "--home", str(site.path)])
    assert refused.exit_code == 1 and "old rows go on serving" in refused.output and "abc.csv" in refused.output
    assert sites.ready and "abc.csv" not in sites.log_path.read_text()
    data.write_text(rows)
    assert running.count() == patients("abc", "gcb", "type-iii")
    command("party", "reload", "--home", site.path)
    assert running.count() == patients("gcb", "gcb", "type-iii")

    site.policy_path.write_text(policy + "budget: [")
    wait_until(lambda: "policy is faulty" in sites.get("/readyz")[1])
    with federation.analyst() as analyst:
        job = analyst.submit("private-count", PrivateCountOptions(), rho=RHO)
        assert [party.name for party in analyst.status(60) if "policy is faulty" in party.trouble] == ["abc"]
        site.policy_path.write_text(policy)
        assert analyst.follow(job).result["counts"][0]["count"] == patients("gcb", "gcb", "type-iii")

    def expiries():
        lines = sites.get("/metrics")[1].splitlines()
        return [float(line.split()[-1]) for line in lines if line.startswith("coxveil_certificate_expiry")]

    before = min(expiries())
    running.coordinate("renew", "--days", 30)
    wait_until(lambda: max(expiries()) < before and sites.log_path.read_text().count("Connected to the broker") == 6)
    analyst_home = federation.home("analyst")
    assert json.loads(command("party", "amendments", "--json", "--home", analyst_home.path).stdout)["amendments"] == []
    assert analyst_home.membership().invitation.certificate in {
        m.certificate for m in federation.coordinator.record().members
    }
    assert running.count() == patients("gcb", "gcb", "type-iii")
