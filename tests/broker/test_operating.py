"""An analyst's and an operator's day, through the commands that the docs give them."""

import json
import re
import resource
import shutil

import pytest
from click.testing import CliRunner

from coxveil.cli import main
from coxveil.operator.serving.checks import examine
from coxveil_core.study.loading import dump_study
from tests.support.broker_federation import PATIENCE_SECONDS, wait_until

pytestmark = pytest.mark.broker
FIT = ("fit", "Surv(time, status) ~ LN_sig", "--epsilon", "1")


@pytest.fixture(scope="module")
def federation(federation_factory):
    made = federation_factory(epsilon=4)
    made.start()
    return made


def run(federation, party, *arguments, fails=False):
    done = CliRunner().invoke(main, [*map(str, arguments), "--home", str(federation.home(party).path)])
    assert done.exit_code == fails and not isinstance(done.exception, Exception), done.output
    return json.loads(done.stdout) if "--json" in arguments else done.output


def budgets(federation):
    return {site["site"]: site for site in run(federation, "analyst", "budget", "--json")["sites"]}


def edit_policy(federation, site, old, new):
    path = federation.home(site).policy_path
    assert old in path.read_text()
    with federation.without(site):
        path.write_text(path.read_text().replace(old, new))


def test_a_held_job_can_be_approved_denied_or_cancelled(federation):
    edit_policy(federation, "abc", "approval: false", "approval: true")
    approved, denied, cancelled = (run(federation, "analyst", *FIT, "--detach", "--json")["job"] for _ in range(3))
    wait_until(lambda: len(run(federation, "abc", "approvals", "list", "--json")["jobs"]) == 3)
    assert "Surv(time, status) ~ LN_sig" in run(federation, "abc", "approvals", "list")
    run(federation, "abc", "approvals", "approve", approved)
    run(federation, "abc", "approvals", "deny", denied)
    assert "cancelled" in run(federation, "analyst", "jobs", "cancel", cancelled)

    assert run(federation, "analyst", "jobs", "fetch", approved, "--json")["privacy"]["epsilon"] == 1
    assert "operator denied" in run(federation, "analyst", "jobs", "follow", denied, fails=True)
    states = {job["id"]: job["state"] for job in run(federation, "analyst", "jobs", "list", "--json")["jobs"]}
    assert [states[job] for job in (approved, denied, cancelled)] == ["done", "failed", "cancelled"]
    edit_policy(federation, "abc", "approval: true", "approval: false")


def test_a_restored_and_then_a_lost_ledger_are_caught_and_recovered(federation, tmp_path):
    state = federation.home("gcb").state
    with federation.without("gcb"):
        shutil.copytree(state, tmp_path / "backup")
    run(federation, "analyst", *FIT)
    spent = budgets(federation)["gcb"]["rho_spent"]

    assert federation.services["gcb"].stop() == 0
    shutil.rmtree(state)
    shutil.copytree(tmp_path / "backup", state)
    federation.services["gcb"].start()
    wait_until(lambda: "ledger recover" in run(federation, "analyst", "status", "--wait", 1, fails=True))
    assert "ledger recover" in run(federation, "analyst", *FIT, fails=True)
    assert "Recovered" in run(federation, "gcb", "ledger", "recover")
    assert budgets(federation)["gcb"]["rho_spent"] == spent

    with federation.without("gcb"):
        shutil.rmtree(state)
        assert "no ledger" in run(federation, "gcb", "budget", fails=True)
        assert "Recovered" in run(federation, "gcb", "ledger", "recover")
    run(federation, "analyst", *FIT)
    assert len({site["rho_spent"] for site in budgets(federation).values()}) == 1


def test_the_budget_runs_out_where_the_audit_says_it_does(federation, tmp_path):
    wait_until(lambda: not any(site["rho_reserved"] for site in budgets(federation).values()))
    left = budgets(federation)["abc"]["epsilon_left"]
    run(federation, "analyst", *FIT[:-1], left)
    assert "Nothing was spent" in run(federation, "analyst", *FIT, fails=True)
    assert "no unprotected release" in run(federation, "analyst", *FIT[:2], fails=True)
    assert "Ready for jobs" in run(federation, "analyst", "status", "--wait", 60)

    roster, study = federation.study.roster, tmp_path / "study.yaml"
    study.write_text(dump_study(federation.study))
    files = {party: str(tmp_path / f"{party}.jsonl") for party in (*roster.holders, *roster.sites)}
    for party, file in files.items():
        run(federation, party, "audit", "export", "--out", file)
    done = CliRunner().invoke(main, ["audit", "verify", *files.values(), "--study", str(study), "--json"])
    assert done.exit_code == 0, done.output
    audited = {site["site"]: site["epsilon"] for site in json.loads(done.stdout)["sites"]}
    assert audited == {name: site["epsilon_spent"] for name, site in budgets(federation).items()}
    assert all(3.9 < epsilon <= 4 for epsilon in audited.values())


def finding(federation, party, check):
    findings = examine(federation.home(party), None, wait=PATIENCE_SECONDS)
    return next(one for one in findings if one.check == check)


def test_each_party_that_cannot_serve_says_why(federation):
    services, holder = federation.services, federation.home("keyholder-2")
    assert finding(federation, "keyholder-2", "keys").status == "ok"
    for name in ("abc", "keyholder-2"):
        assert services[name].stop() == 0
    with federation.home("abc").policy_path.open("a") as policy:
        policy.write("expires: 2001-01-01\n")
    shutil.rmtree(holder.state)
    keys = finding(federation, "keyholder-2", "keys")
    assert (keys.status, "study rotate" in keys.message) == ("failed", True)
    for name in ("abc", "keyholder-2"):
        services[name].start()
    resource.prlimit(services["gcb"].process.pid, resource.RLIMIT_FSIZE, (2**15, 2**15))
    causes = {"abc": "expired", "keyholder-2": "lost its share", "gcb": "cannot be written"}
    assert_reported(federation, causes)
    assert finding(federation, "keyholder-2", "keys").status == "failed"

    federation.coordinator.amend(None, rotate=True)
    federation.approve_all(but="type-iii")
    for name in services.keys() - {"type-iii"}:
        services[name].kill()
        services[name].start()
    assert_reported(federation, {"type-iii": "another revision"})
    federation.approve_all()
    wait_until(lambda: services["type-iii"].ready, federation.logs)


def assert_reported(federation, causes):
    def reported():
        status = run(federation, "analyst", "status", "--wait", 1, "--json", fails=True)
        troubles = {party["name"]: party["trouble"] for party in status["parties"]}
        return all(cause in troubles[name] for name, cause in causes.items())

    wait_until(reported, federation.logs)
    for name, cause in causes.items():
        code, text = federation.services[name].get("/readyz")
        assert (code, cause in text) == (503, True)
        assert re.search(r"^coxveil_ready\{.*\} 0", federation.services[name].get("/metrics")[1], re.MULTILINE)
