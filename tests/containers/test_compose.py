"""`make up` on a real Docker engine. The tests follow one stack through its life, in order."""

import json
import math
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

import pytest
import yaml

from coxveil import example
from coxveil_core.kernel import zcdp
from tests.containers.testbed.engine import REGISTRY, STAND_INS, start_docker
from tests.containers.testbed.prometheus import Prometheus, dashboards, panels
from tests.containers.testbed.sandbox import Sandbox, eventually

pytestmark = [pytest.mark.containers, pytest.mark.timeout(2400)]

SITES = ("abc", "gcb", "type-iii")
HOLDERS = ("keyholder-1", "keyholder-2", "keyholder-3")
PARTIES = (*SITES, *HOLDERS, "aggregator")


class Stack:
    def __init__(self, sandbox: Sandbox, clone: Path) -> None:
        self.sandbox, self.clone = sandbox, clone
        self.prometheus = Prometheus(sandbox, "http://127.0.0.1:9090")
        self.greeting = self.run("make", "up")

    def run(self, *command: str, stdin: str = "") -> str:
        return self.sandbox.run(*command, stdin=stdin, cwd=self.clone)

    def attempt(self, *command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return self.sandbox.attempt(*command, stdin=stdin, cwd=self.clone)

    def compose(self, *arguments: str) -> str:
        return self.run("docker/stack", "compose", *arguments)

    def containers(self) -> dict[str, Any]:
        found = json.loads(self.run("docker", "inspect", *self.compose("ps", "--all", "--quiet").split()))
        return {one["Config"]["Labels"]["com.docker.compose.service"]: one for one in found}

    def audit(self) -> dict[str, Any]:
        return {site["site"]: site for site in json.loads(self.run("docker/stack", "audit", "--json"))["sites"]}

    def firing(self) -> set[tuple[str, ...]]:
        return set(self.prometheus.now('ALERTS{alertstate="firing"}', "alertname", "site", "party", "instance"))


@pytest.fixture(scope="module")
def stack(request: pytest.FixtureRequest, scratch: Path, clone: Path, image_store: Path) -> Stack:
    sandbox = Sandbox(scratch / "compose")
    request.addfinalizer(sandbox.close)
    sandbox.diagnosis = "docker ps --all; docker compose --project-name coxveil logs --tail 15"
    sandbox.environment |= {f"{name.upper()}_IMAGE": image for name, image in STAND_INS.items()}
    sandbox.environment |= {"GRAFANA": "no", "IMAGE_PREFIX": f"{REGISTRY}/coxveil-"}
    start_docker(sandbox, image_store, networks=True)
    return Stack(sandbox, clone)


def await_figures(stack: Stack, audit: dict[str, Any], since: float = 0) -> None:
    """Every ledger, the aggregator and every key holder must report what the audit computed."""
    reporters = [(site, party) for site in SITES for party in (site, "aggregator", *HOLDERS)]

    def check() -> None:
        for metric, figure in (("coxveil_epsilon_spent", "epsilon"), ("coxveil_queries_total", "queries")):
            reported = stack.prometheus.now(f"{metric} and timestamp({metric}) > {since}", "site", "party")
            assert reported == pytest.approx({key: audit[key[0]][figure] for key in reporters}, rel=1e-12)

    eventually(check)


def test_up_ends_with_every_container_ready_and_names_the_next_command(stack: Stack) -> None:
    health = {name: one["State"]["Health"]["Status"] for name, one in stack.containers().items()}
    assert health == dict.fromkeys((*PARTIES, "broker", "prometheus"), "healthy")
    assert "http://127.0.0.1:9090" in stack.greeting and "make fit" in stack.greeting
    eventually(lambda: check_all_scraped(stack))


def check_all_scraped(stack: Stack) -> None:
    assert list(stack.prometheus.now("up", "instance").values()) == [1] * (len(PARTIES) + 1)


def test_each_container_is_confined_to_its_own_files_and_to_loopback(stack: Stack) -> None:
    containers = stack.containers()
    for one in containers.values():
        assert one["HostConfig"]["ReadonlyRootfs"] and one["HostConfig"]["CapDrop"] == ["ALL"]
        assert one["Config"]["User"].split(":")[0] not in ("", "0", "root")
    for party in PARTIES:
        mounts = {str(Path(m["Source"]).relative_to(stack.clone)): m["RW"] for m in containers[party]["Mounts"]}
        data = {f"src/coxveil/example/sites/{party}.csv": False} if party in SITES else {}
        assert mounts == {f".stack/homes/{party}": False, f".stack/homes/{party}/state": True} | data
    services = yaml.safe_load(stack.compose("--profile=*", "config"))["services"]
    published = {name: port["host_ip"] for name, service in services.items() for port in service.get("ports", ())}
    assert published == dict.fromkeys(("broker", "console", "prometheus", "grafana"), "127.0.0.1")


def test_prometheus_equals_the_audit_after_a_fit_and_after_a_restart(stack: Stack) -> None:
    assert "Prolif_sig" in stack.run("make", "fit")
    audit = stack.audit()
    assert all(site["queries"] > 0 and site["epsilon"] == pytest.approx(4, rel=1e-3) for site in audit.values())
    await_figures(stack, audit)

    stack.run("make", "down")
    assert not stack.run("docker", "ps", "--all", "--quiet")
    stopped = time.time()
    stack.run("make", "up")
    assert stack.audit() == audit
    await_figures(stack, audit, since=stopped)


def test_promtool_passes_every_service(stack: Stack) -> None:
    for party in PARTIES:
        metrics = stack.compose("exec", "-T", "prometheus", "wget", "-qO-", f"http://{party}:9464/metrics")
        assert "coxveil_queries_total{" in metrics
        stack.run("promtool", "check", "metrics", stdin=metrics)


def test_a_spent_budget_refuses_fits_and_fires_the_alert(stack: Stack) -> None:
    assert not stack.firing()
    site = stack.audit()["abc"]
    left = zcdp.rho_of(site["epsilon_budget"], site["delta"]) - site["rho"]
    stack.run("make", "fit", f"EPSILON={zcdp.epsilon_of(0.999 * left, site['delta'])}")
    audit = stack.audit()

    refused = stack.attempt("make", "fit", "EPSILON=1")
    assert refused.returncode and "budget" in refused.stderr and "Traceback" not in refused.stderr
    assert stack.audit() == audit
    await_figures(stack, audit)

    def check() -> None:
        assert stack.firing() == {("CoxveilBudgetSpent", name, "", "") for name in SITES}

    eventually(check)


def test_every_dashboard_query_returns_data(stack: Stack) -> None:
    def check() -> None:
        queries = [target["expr"] for panel in panels() for target in panel["targets"]]
        assert queries and not [query for query in queries if not stack.prometheus.lately(query)]

    eventually(check)
    for variable in (v for board in dashboards() for v in board["templating"]["list"] if v["type"] == "query"):
        metric, label = re.findall(r"\w+", variable["query"])[1:]
        assert stack.prometheus.ask(f"label/{label}/values", **{"match[]": metric})


def test_services_log_json_and_stop_cleanly(stack: Stack) -> None:
    stack.compose("stop", *PARTIES)
    containers = stack.containers()
    for party in PARTIES:
        assert containers[party]["State"]["ExitCode"] == 0
        lines = stack.compose("logs", "--no-log-prefix", party).splitlines()
        assert lines and all(isinstance(json.loads(line), dict) for line in lines)


def test_an_unprotected_release_shows_as_no_guarantee(stack: Stack) -> None:
    for site in SITES:
        with (stack.clone / ".stack" / "homes" / site / "policy.yaml").open("a") as policy:
            policy.write("unprotected: {}\n")
    stack.run("make", "up")
    stack.run("docker/stack", "coxveil", "fit", example.FORMULA)

    def check() -> None:
        assert set(stack.prometheus.now("coxveil_epsilon_spent", "site", "party").values()) == {math.inf}
        assert stack.firing() == {("CoxveilUnprotectedRelease", name, "", "") for name in SITES}

    eventually(check)
    by_title = {panel["title"]: panel for panel in panels()}
    for panel in (by_title["ε spent"], by_title["Share of the budget spent"]):
        (shown,) = (mapping["options"] for mapping in panel["fieldConfig"]["defaults"]["mappings"])
        values = stack.prometheus.now(panel["targets"][0]["expr"], "site").values()
        assert shown["result"]["text"] == "no guarantee"
        assert [shown["from"] <= value <= shown["to"] for value in values] == [True] * len(SITES)


def test_up_never_replaces_a_lost_ledger(stack: Stack) -> None:
    queries = stack.audit()["abc"]["queries"]
    state = stack.clone / ".stack" / "homes" / "abc" / "state"
    stack.compose("rm", "--stop", "--force", "abc")
    for file in state.iterdir():
        file.unlink()

    failed = stack.attempt("make", "up")
    assert failed.returncode and "coxveil ledger recover" in failed.stderr
    assert not list(state.glob("*.sqlite"))

    stack.compose("stop", "abc")
    assert f"{queries} queries, no guarantee" in stack.compose("run", "--rm", "abc", "ledger", "recover")


def test_reset_asks_before_deleting(stack: Stack) -> None:
    assert stack.attempt("make", "reset", stdin="y\n").returncode
    assert list(stack.clone.glob(".stack/homes/gcb/state/*.ledger.sqlite"))
    stack.run("make", "reset", stdin="delete\n")
    assert not (stack.clone / ".stack").exists()
    assert not stack.run("docker", "ps", "--all", "--quiet") + stack.run("docker", "volume", "ls", "--quiet")


def test_a_verified_stack_serves_the_users_own_files(stack: Stack) -> None:
    data = stack.clone / "our sites"
    data.mkdir()
    for site, name in (("abc", "north"), ("gcb", "south")):
        shutil.copy(example.SITES / f"{site}.csv", data / f"{name}.csv")
    shutil.copy(example.STUDY, stack.clone / "ours.yaml")
    stack.run("make", "up", "STUDY=ours.yaml", f"DATA={data}", "VERIFIER=yes")

    printed = " ".join(stack.run("make", "fit", "FORMULA=Surv(time, status) ~ LN_sig").split())
    assert "LN_sig" in printed and "Verified by keyholder-3." in printed
    spent = {name: site["epsilon"] for name, site in stack.audit().items()}
    assert spent == pytest.approx({"north": 4, "south": 4}, rel=1e-3)
    stack.run("make", "reset", "CONFIRM=delete")
