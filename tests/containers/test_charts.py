"""What the charts render, and what they refuse to."""

import json
import subprocess
from pathlib import Path
from typing import Any

import pytest
import yaml

from tests.containers.testbed.prometheus import MONITORING, dashboards
from tests.containers.testbed.sandbox import ROOT, TOOLS

pytestmark = pytest.mark.containers

REQUIRED = {
    "site": "existingSecret=home,data.existingClaim=patients",
    "keyholder": "existingSecret=home",
    "aggregator": "existingSecret=home,broker.existingSecret=broker",
    "demo": "budget=8",
}
ROLES = ("site", "keyholder", "aggregator")
SCRAPED = "serviceMonitor.enabled=true,networkPolicy.metricsFrom[0].namespaceSelector.matchLabels.name=monitoring"


def helm(charts: Path, verb: str, role: str, *options: str) -> subprocess.CompletedProcess[str]:
    (chart,) = charts.glob(f"coxveil-{role}-*.tgz")
    command = [TOOLS / "programs" / "bin" / "helm", verb, chart, "--set", REQUIRED[role], *options]
    return subprocess.run(command, capture_output=True, text=True, env={"HOME": str(charts)})


def render(charts: Path, role: str, *options: str) -> dict[str, list[Any]]:
    done = helm(charts, "template", role, *options)
    assert done.returncode == 0, done.stderr
    by_kind: dict[str, list[Any]] = {}
    for resource in filter(None, yaml.safe_load_all(done.stdout)):
        by_kind.setdefault(resource["kind"], []).append(resource)
    return by_kind


@pytest.mark.parametrize("role", REQUIRED)
def test_a_chart_passes_lint_and_has_the_package_version(charts: Path, role: str) -> None:
    from importlib.metadata import version

    done = helm(charts, "lint", role, "--strict")
    assert done.returncode == 0, done.stdout
    chart = yaml.safe_load((ROOT / "charts" / role / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version("coxveil")


def test_the_roles_agree_on_the_values_that_they_share() -> None:
    schemas = [json.loads((ROOT / "charts" / role / "values.schema.json").read_text())["properties"] for role in ROLES]
    shared = schemas[ROLES.index("keyholder")]
    assert all({name: schema[name] for name in shared} == shared for schema in schemas)


@pytest.mark.parametrize(
    ("role", "values", "complaint"),
    [
        ("site", "replicas=2", "replicas"),
        ("site", "persistence.sise=1Gi", "sise"),
        ("site", "existingSecret=", "Set existingSecret"),
        ("site", "data.existingClaim=", "where the patient file is"),
        ("site", "data.existingSecret=also", "where the patient file is"),
        ("site", "keyholder.existingSecret=home", "party of its own"),
        ("keyholder", "podSecurityContext.runAsUser=0", "runAsUser"),
        ("keyholder", "persistence.existingClaim=mine,persistence.storageClass=fast", "not both"),
        ("keyholder", "serviceMonitor.enabled=true", "metricsFrom"),
        ("aggregator", "broker.existingSecret=", "Set broker.existingSecret"),
        ("aggregator", "broker.enabled=false", "no broker"),
        ("aggregator", "broker.ingress.enabled=true", "Set broker.host"),
        ("aggregator", "broker.tlsRoute.enabled=true,broker.host=example.org", "parentRefs"),
        ("aggregator", "broker.service.loadBalancerSourceRanges={192.0.2.0/24}", "no effect"),
        ("demo", "abc.replicas=2", "replicas"),
    ],
)
def test_wrong_values_are_refused_by_name(charts: Path, role: str, values: str, complaint: str) -> None:
    done = helm(charts, "template", role, "--set", values)
    assert done.returncode and complaint in done.stderr


@pytest.mark.parametrize("role", ROLES)
def test_monitoring_carries_the_files_that_compose_uses(charts: Path, role: str) -> None:
    assert not {"ServiceMonitor", "PrometheusRule", "ConfigMap"} & set(render(charts, role))
    rendered = render(charts, role, "--set", f"{SCRAPED},prometheusRule.enabled=true,dashboards.enabled=true")
    assert rendered["PrometheusRule"][0]["spec"] == yaml.safe_load((MONITORING / "rules.yaml").read_text())
    assert [json.loads(text) for text in rendered["ConfigMap"][0]["data"].values()] == dashboards()

    monitor = rendered["ServiceMonitor"][0]["spec"]
    scraped = {
        service["metadata"]["labels"][monitor["jobLabel"]]
        for service in rendered["Service"]
        if monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        and service["spec"]["ports"][0]["name"] == monitor["endpoints"][0]["port"]
    }
    assert scraped == {f"coxveil-{role}"} | ({"coxveil-broker"} if role == "aggregator" else set())


@pytest.mark.parametrize("role", ROLES)
def test_a_network_policy_covers_each_service_in_both_directions(charts: Path, role: str) -> None:
    rendered = render(charts, role)
    policies = [policy["spec"] for policy in rendered["NetworkPolicy"]]
    for workload in rendered["StatefulSet"]:
        (policy,) = (one for one in policies if one["podSelector"] == workload["spec"]["selector"])
        assert policy["policyTypes"] == ["Ingress", "Egress"]
        assert {port["port"] for rule in policy["egress"] for port in rule["ports"]} <= {53, 443, 5671}
        assert all(rule.get("from") or rule["ports"] == [{"port": 5671}] for rule in policy["ingress"])


def test_a_ledger_is_created_only_on_request_and_only_at_installation(charts: Path) -> None:
    assert "Job" not in render(charts, "site")
    assert "Job" in render(charts, "site", "--set", "ledger.create=true")
    assert "Job" not in render(charts, "site", "--set", "ledger.create=true", "--is-upgrade")


def test_an_existing_broker_and_claim_leave_only_the_aggregator(charts: Path) -> None:
    values = "broker.enabled=false,broker.existingSecret=,persistence.existingClaim=mine"
    rendered = render(charts, "aggregator", "--set", values)
    assert "PersistentVolumeClaim" not in rendered and len(rendered["StatefulSet"]) == len(rendered["Service"]) == 1


def test_a_tls_route_leads_to_the_brokers_service(charts: Path) -> None:
    route = "broker.tlsRoute.enabled=true,broker.tlsRoute.parentRefs[0].name=edge,broker.host=example.org"
    rendered = render(charts, "aggregator", "--set", f"{route},broker.service.port=443")
    (backend,) = rendered["TLSRoute"][0]["spec"]["rules"][0]["backendRefs"]
    (service,) = (one for one in rendered["Service"] if one["metadata"]["name"] == backend["name"])
    assert service["spec"]["ports"] == [{"name": "amqps", "port": backend["port"], "targetPort": "amqps"}]


def test_a_private_registry_and_platform_assigned_ids_reach_the_pod(charts: Path) -> None:
    digest = f"sha256:{'0' * 64}"
    registry = f"global.imageRegistry=example.org/x,global.imagePullSecrets={{login}},image.digest={digest}"
    ids = ",".join(f"podSecurityContext.{name}=null" for name in ("runAsUser", "runAsGroup", "fsGroup"))
    pod = render(charts, "site", "--set", f"{registry},{ids}")["StatefulSet"][0]["spec"]["template"]["spec"]
    assert {one["image"] for one in pod["containers"] + pod["initContainers"]} == {
        f"example.org/x/coxveil-site@{digest}"
    }
    assert pod["imagePullSecrets"] == [{"name": "login"}]
    assert pod["securityContext"]["runAsNonRoot"] and "runAsUser" not in pod["securityContext"]
