"""The charts on a real node, by the commands in the docs. The tests follow one study through its life, in order."""

import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pytest
import yaml

from coxveil import example
from tests.containers.testbed.cluster import PODS, Cluster
from tests.containers.testbed.engine import REGISTRY
from tests.containers.testbed.manual import commands
from tests.containers.testbed.sandbox import Sandbox, eventually

pytestmark = [pytest.mark.containers, pytest.mark.timeout(2400)]

SITES = ("abc", "gcb", "type-iii")
HOLDERS = ("keyholder-1", "keyholder-2")
RELEASES = dict.fromkeys(SITES, "site") | dict.fromkeys(HOLDERS, "keyholder") | {"aggregator": "aggregator"}
PARTIES = RELEASES | {"gcb-keys": "keyholder", "analyst": "analyst"}


class Institutions:
    """Each party has a folder of its own, and gets from the others only what the docs say to send."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.sandbox = cluster, cluster.sandbox
        self.volumes: dict[str, Path] = {}

    def folder(self, party: str) -> Path:
        folder = self.sandbox.folder / "institutions" / party
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def follow(self, party: str, heading: str, page: str = "kubernetes.md") -> str:
        shell = "bash", "-euo", "pipefail", "-c", commands(page, heading)
        return self.sandbox.run("env", f"PARTY={party}", f"ROLE={PARTIES.get(party)}", *shell, cwd=self.folder(party))

    def coxveil(self, party: str, *arguments: object) -> Any:
        command = "env", "COXVEIL_HOME=home", "coxveil", *arguments, "--json"
        return json.loads(self.sandbox.run(*command, cwd=self.folder(party)))

    def enrol(self) -> None:
        coordinator = self.folder("coordinator")
        (coordinator / "cards").mkdir()
        shutil.copy(example.STUDY, coordinator)
        for party in PARTIES:
            self.follow(party, "Create an identity")
            shutil.copy(self.folder(party) / "home" / "card.yaml", coordinator / "cards" / f"{party}.yaml")
        for site in SITES:
            self.edit_policy(
                site, analysts=["analyst"], data=f"/data/{site}.csv", unprotected=None if site == "abc" else {}
            )
        self.follow("coordinator", "Assemble the study")
        self.sandbox.environment["FINGERPRINT"] = self.coxveil("coordinator", "study", "show")["fingerprint"]
        for invitation in coordinator.glob("coordinator/studies/*/invitations/*.yaml"):
            shutil.copy(invitation, self.folder(invitation.stem) / "invitation.yaml")
            self.follow(invitation.stem, "Approve the study")
        shutil.copytree(coordinator / "coordinator" / "broker", self.folder("aggregator") / "coordinator" / "broker")
        shutil.copytree(self.folder("gcb-keys") / "home", self.folder("gcb") / "keys")

    def edit_policy(self, site: str, **settings: object) -> None:
        policy = self.folder(site) / "home" / "policy.yaml"
        policy.write_text(yaml.safe_dump(yaml.safe_load(policy.read_text()) | settings))

    def install(self) -> None:
        for party in RELEASES:
            self.follow(party, "Store the home")
            self.volumes[party] = self.cluster.add_volume(party, party)
        self.cluster.add_volume("aggregator", "aggregator-broker")
        self.follow("aggregator", "Install the aggregator and the broker")
        for holder in HOLDERS:
            self.follow(holder, "Install a key holder")
        for site in SITES:
            shutil.copy(example.SITES / f"{site}.csv", self.cluster.add_volume(site, "patients"))
            self.cluster.add_claim(site, "patients")
            self.follow(site, "Install a site")
        for site in SITES:
            self.await_empty_volume(site)
            self.follow(site, "Create the ledger")
        self.follow("gcb", "Hold keys at a site")
        self.await_ready()

    def await_empty_volume(self, site: str) -> None:
        def check() -> None:
            assert "no ledger" in self.cluster.kubectl("logs", f"--namespace={site}", f"{site}-0", "--container=ledger")

        eventually(check)
        assert not list(self.volumes[site].iterdir())

    def await_ready(self) -> None:
        self.cluster.await_ready()

        # A pod stays Ready for a few probes after its broker has gone, so ask the parties themselves.
        def check() -> None:
            parties = self.coxveil("analyst", "status")["parties"]
            assert all(party["online"] and not party["trouble"] for party in parties), parties

        eventually(check)

    def fit(self, *options: str) -> Any:
        return self.coxveil("analyst", "fit", example.FORMULA, *options)

    def audit(self) -> dict[str, Any]:
        auditor = self.folder("auditor")
        for party in (*SITES, *HOLDERS):
            export = "coxveil", "audit", "export", "--out", "-"
            (auditor / party).write_text(self.cluster.kubectl("exec", f"-n={party}", f"{party}-0", "--", *export))
        (study,) = self.folder("coordinator").glob("coordinator/studies/*/study.yaml")
        found = self.coxveil("auditor", "audit", "verify", *SITES, *HOLDERS, "--study", study)
        return {site["site"]: site for site in found["sites"]}

    def keys(self) -> list[Any]:
        kept = []
        for volume in (self.volumes[party] for party in (*HOLDERS, "gcb")):
            (store,) = (path for path in volume.glob("*.sqlite") if "ledger" not in path.name)
            with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as keys:
                kept.append(keys.execute("SELECT * FROM keys ORDER BY seed").fetchall())
        assert all(kept)
        return kept


@pytest.fixture(scope="module")
def cluster(request: pytest.FixtureRequest, scratch: Path, image_archive: Path, charts: Path) -> Cluster:
    sandbox = Sandbox(scratch / "cluster")
    request.addfinalizer(sandbox.close)
    sandbox.environment["PATH"] += f":{Path(sys.executable).parent}"
    broker = "aggregator-broker.aggregator.svc.cluster.local"
    sandbox.environment |= {"REGISTRY": REGISTRY, "CHARTS": str(charts), "BROKER": broker, "BROKER_CIDR": PODS}
    return Cluster(sandbox, image_archive)


@pytest.fixture(scope="module")
def study(cluster: Cluster) -> Institutions:
    institutions = Institutions(cluster)
    institutions.enrol()
    institutions.install()
    return institutions


def test_separate_releases_in_restricted_namespaces_pass_their_checks(study: Institutions) -> None:
    restricted = study.cluster.get("namespaces", "--selector=pod-security.kubernetes.io/enforce=restricted")["items"]
    assert {namespace["metadata"]["name"] for namespace in restricted} == set(RELEASES)
    for party in ("abc", "keyholder-1", "aggregator"):
        # `doctor` listens for its peers for a few seconds only, which a busy machine can miss.
        assert "Succeeded" in eventually(partial(study.follow, party, "Check a release"))


def test_ledgers_and_keys_survive_deleted_pods_an_upgrade_and_an_uninstall(study: Institutions, charts: Path) -> None:
    cluster = study.cluster
    assert study.fit("--epsilon", "2")["privacy"]["epsilon"] == pytest.approx(2, rel=1e-3)
    audit, keys = study.audit(), study.keys()
    assert all(site["queries"] > 0 for site in audit.values())

    def delete_pods() -> None:
        cluster.kubectl("delete", "pods", "--all-namespaces", "--selector=statefulset.kubernetes.io/pod-name")

    def upgrade() -> None:
        for party, role in RELEASES.items():
            (chart,) = charts.glob(f"coxveil-{role}-*.tgz")
            cluster.helm("upgrade", party, chart, f"--namespace={party}", "--reuse-values", "--set=logLevel=debug")

    def check_gone(pod: str) -> None:
        assert pod not in cluster.pod_ids()

    for disturb in (delete_pods, upgrade):
        before = cluster.pod_ids()
        disturb()
        study.await_ready()
        assert all(cluster.pod_ids()[f"{party}-0"] != before[f"{party}-0"] for party in RELEASES)
        assert (study.audit(), study.keys()) == (audit, keys)

    for party, heading in (("abc", "Install a site"), ("keyholder-1", "Install a key holder")):
        # Helm's own --wait sometimes gives up at once on a StatefulSet that is still terminating.
        cluster.helm("uninstall", party, f"--namespace={party}")
        eventually(partial(check_gone, f"{party}-0"))
        study.follow(party, heading)
    study.await_ready()
    study.fit("--epsilon", "2")
    assert study.keys() == keys
    assert {name: site["rho"] for name, site in study.audit().items()} == pytest.approx(
        {name: 2 * site["rho"] for name, site in audit.items()}, rel=1e-3
    )


def test_a_second_replica_is_never_scheduled(study: Institutions) -> None:
    study.cluster.kubectl("scale", "--namespace=abc", "statefulset/abc", "--replicas=2")

    def check() -> None:
        conditions = study.cluster.get("pod", "abc-1", "--namespace=abc")["status"].get("conditions", [])
        assert any("anti-affinity" in condition.get("message", "") for condition in conditions)

    eventually(check)
    study.cluster.kubectl("scale", "--namespace=abc", "statefulset/abc", "--replicas=1")


def test_a_backup_on_an_empty_volume_gives_no_budget_back(study: Institutions) -> None:
    study.follow("abc", "Back up the ledger", "site.md")
    study.fit("--epsilon", "1")
    spent = study.audit()["abc"]

    study.cluster.kubectl("scale", "--namespace=abc", "statefulset/abc", "--replicas=0")
    study.cluster.kubectl("delete", "pod", "abc-0", "--namespace=abc", "--ignore-not-found")
    for file in study.volumes["abc"].iterdir():
        file.unlink()
    study.cluster.kubectl("scale", "--namespace=abc", "statefulset/abc", "--replicas=1")
    study.await_empty_volume("abc")
    assert "Recovered" in study.follow("abc", "Restore the ledger", "site.md")
    study.await_ready()
    recovered = study.audit()["abc"]
    assert (recovered["queries"], recovered["rho"]) == (spent["queries"], spent["rho"])


def test_an_exact_fit_is_allowed_by_a_changed_policy_and_equals_lifelines(study: Institutions) -> None:
    import pandas
    from lifelines import CoxPHFitter

    study.edit_policy("abc", unprotected={})
    study.follow("abc", "Change a home")
    study.await_ready()
    fit = {row["term"]: row for row in study.fit()["coefficients"]}

    pooled = pandas.concat([pandas.read_csv(example.SITES / f"{site}.csv").assign(site=site) for site in SITES])
    reference = CoxPHFitter().fit(pooled[[*fit, "time", "status", "site"]], "time", "status", strata="site")
    assert len(fit) == 5
    assert {term: row["estimate"] for term, row in fit.items()} == pytest.approx(dict(reference.params_), abs=1e-4)
    assert {term: row["se"] for term, row in fit.items()} == pytest.approx(dict(reference.standard_errors_), abs=1e-4)


def test_a_broker_upgraded_to_three_nodes_serves_jobs_without_one(study: Institutions) -> None:
    cluster, brokers = study.cluster, ("--namespace=aggregator", "statefulset/aggregator-brokers")
    expected = {row["term"]: row["estimate"] for row in study.fit()["coefficients"]}
    for number in range(3):
        cluster.add_volume("aggregator", f"queues-aggregator-brokers-{number}")
    study.follow("aggregator", "Run three broker nodes")

    def check_replicas() -> None:
        control = "exec", *brokers, "--", "rabbitmqctl", "--quiet", "--formatter=json"
        hosts = [host["name"] for host in json.loads(cluster.kubectl(*control, "list_vhosts")) if host["name"] != "/"]
        assert len(hosts) == 1
        queues = json.loads(cluster.kubectl(*control, "list_queues", "-p", *hosts, "type", "online"))
        assert {len(queue["online"]) for queue in queues if queue["type"] == "quorum"} == {3}

    eventually(check_replicas)
    study.await_ready()
    cluster.kubectl("scale", *brokers, "--replicas=2")
    cluster.kubectl("delete", "pod", "aggregator-brokers-2", "--namespace=aggregator", "--ignore-not-found")
    study.await_ready()
    assert {row["term"]: row["estimate"] for row in study.fit()["coefficients"]} == pytest.approx(expected, rel=1e-9)


def test_the_api_server_accepts_an_ingress_for_the_broker(cluster: Cluster, charts: Path) -> None:
    (chart,) = charts.glob("coxveil-aggregator-*.tgz")
    values = "existingSecret=home,broker.existingSecret=broker,broker.ingress.enabled=true,broker.host=example.org"
    manifest = cluster.helm("template", "exposed", chart, "--show-only=templates/broker-ingress.yaml", "--set", values)
    assert "exposed-broker" in cluster.kubectl("create", "--dry-run=server", "--filename=-", stdin=manifest)


def test_the_demo_chart_fits_the_example(cluster: Cluster) -> None:
    # The node has room for one federation.
    cluster.kubectl("delete", "statefulsets", "--all-namespaces", "--all")
    cluster.add_restricted_namespace("demo")
    for party in (*SITES, *HOLDERS, "keyholder-3", "aggregator", "aggregator-broker"):
        cluster.add_volume("demo", f"demo-{party}")
    printed = Institutions(cluster).follow("demo", "Try the demo")
    assert re.search(r"^Prolif_sig +-?\d", printed, re.MULTILINE) and "Verified by keyholder-3." in printed
