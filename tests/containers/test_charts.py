"""What the charts render, and what they refuse to."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest
import yaml

from coxveil.operator.enrolment.development import DevelopmentFederation, Settings
from tests.containers.testbed.prometheus import MONITORING, dashboards
from tests.containers.testbed.sandbox import ROOT, TOOLS

pytestmark = pytest.mark.containers

REQUIRED = {
    "site": "existingSecret=home,data.existingClaim=patients,networkPolicy.brokerTo[0].ipBlock.cidr=192.0.2.7/32",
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
    for name in ("databaseTo", "databasePort"):
        del schemas[ROLES.index("site")]["networkPolicy"]["properties"][name]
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
        ("site", "networkPolicy.brokerTo=null", "--set 'networkPolicy.brokerTo[0].ipBlock.cidr="),
        ("keyholder", "podSecurityContext.runAsUser=0", "runAsUser"),
        ("keyholder", "persistence.existingClaim=mine,persistence.storageClass=fast", "not both"),
        ("keyholder", "serviceMonitor.enabled=true", "metricsFrom"),
        ("aggregator", "broker.existingSecret=", "Set broker.existingSecret"),
        ("aggregator", "broker.enabled=false", "no broker"),
        ("aggregator", "broker.ingress.enabled=true", "Set broker.host"),
        ("aggregator", "broker.tlsRoute.enabled=true,broker.host=example.org", "parentRefs"),
        ("aggregator", "broker.service.loadBalancerSourceRanges={192.0.2.0/24}", "no effect"),
        ("aggregator", "broker.replicas=2", "replicas"),
        ("aggregator", "broker.replicas=3,broker.persistence.existingClaim=mine", "a claim of its own"),
        ("demo", "abc.replicas=2", "replicas"),
    ],
)
def test_wrong_values_are_refused_by_name(charts: Path, role: str, values: str, complaint: str) -> None:
    done = helm(charts, "template", role, "--set", values)
    assert done.returncode and complaint in done.stderr


@pytest.mark.parametrize("role", ROLES)
def test_a_pod_takes_extra_variables_volumes_and_containers(charts: Path, role: str) -> None:
    extras = {
        "extraEnv": [{"name": "HTTPS_PROXY", "valueFrom": {"secretKeyRef": {"name": "proxy", "key": "url"}}}],
        "extraVolumes": [{"name": "certificates", "configMap": {"name": "hospital"}}],
        "extraVolumeMounts": [{"name": "certificates", "mountPath": "/etc/certificates"}],
        "extraContainers": [{"name": "shipper", "image": "shipper:1"}],
    }
    options = [f"--set-json={name}={json.dumps(value)}" for name, value in extras.items()]
    pods = [each["spec"]["template"]["spec"] for each in render(charts, role, *options)["StatefulSet"]]
    (pod,) = [pod for pod in pods if pod["containers"][0]["name"] == role]
    assert pod["containers"][1:] == extras["extraContainers"] and extras["extraVolumes"][0] in pod["volumes"]
    # A site's first container runs `ledger recover`, which needs the broker too.
    for container in (*pod.get("initContainers", ()), pod["containers"][0]):
        assert extras["extraEnv"][0] in container["env"]
        assert extras["extraVolumeMounts"][0] in container["volumeMounts"]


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


def egress(rendered: dict[str, list[Any]], port: int) -> list[Any]:
    """The peers of each rule that opens this port. None stands for every address."""
    rules = [rule for policy in rendered["NetworkPolicy"] for rule in policy["spec"]["egress"]]
    return [rule.get("to") for rule in rules if port in [one["port"] for one in rule["ports"]]]


@pytest.mark.parametrize("role", ROLES)
def test_names_are_looked_up_only_at_the_clusters_dns(charts: Path, role: str) -> None:
    # With --reuse-values, a release of version 0.1.0 has no such key.
    for options in ((), ("--set", "networkPolicy.dnsTo=null")):
        for pods, cache in egress(render(charts, role, *options), 53):
            assert pods["namespaceSelector"]["matchLabels"] == {"kubernetes.io/metadata.name": "kube-system"}
            assert pods["podSelector"] and cache == {"ipBlock": {"cidr": "169.254.20.10/32"}}
    own = egress(render(charts, role, "--set", "networkPolicy.dnsTo[0].ipBlock.cidr=10.0.0.10/32"), 53)
    assert own == [[{"ipBlock": {"cidr": "10.0.0.10/32"}}]] * (2 if role == "aggregator" else 1)


def test_the_pod_with_patient_data_reaches_only_named_addresses(charts: Path) -> None:
    plain = render(charts, "site")
    assert egress(plain, 443) == egress(plain, 5671) == [[{"ipBlock": {"cidr": "192.0.2.7/32"}}]]
    assert egress(plain, 5432) == []
    database = render(charts, "site", "--set", "networkPolicy.databaseTo[0].ipBlock.cidr=10.1.2.3/32")
    assert egress(database, 5432) == [[{"ipBlock": {"cidr": "10.1.2.3/32"}}]]
    policies = [policy["spec"] for policy in render(charts, "demo")["NetworkPolicy"]]
    sites = [one for one in policies if "coxveil-site" in one["podSelector"]["matchLabels"].values()]
    assert len(sites) == 3 and all(rule["to"] for site in sites for rule in site["egress"])


@pytest.mark.parametrize("secret", ["broker", "broker/kubernetes"])
def test_the_broker_starts_on_the_pods_port_and_under_its_memory_limit(
    charts: Path, tmp_path: Path, secret: str
) -> None:
    DevelopmentFederation(tmp_path / "f").create(Settings(broker="example.org:30671"))
    pods = [workload["spec"]["template"]["spec"] for workload in render(charts, "aggregator")["StatefulSet"]]
    (broker,) = (container for pod in pods for container in pod["containers"] if container["name"] == "broker")
    limit = {"name": "MEMORY_LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}
    assert limit in broker["env"]
    assert not re.search(r"\$[($]", broker["args"][-1]), "Kubernetes would expand this itself"

    (tmp_path / "rabbitmq-server").write_text('#!/bin/sh\ncat "$RABBITMQ_CONFIG_FILE"\n')
    (tmp_path / "rabbitmq-server").chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:{os.defpath}",
        "HOME": str(tmp_path),
        "SETTINGS": str(tmp_path / "f" / "coordinator" / secret),
        "RABBITMQ_CONFIG_FILE": str(tmp_path / "rabbitmq.conf"),
        "MEMORY_LIMIT": str(8 * 2**30),
    }
    assert variables.keys() - {"PATH"} <= {variable["name"] for variable in broker["env"]}
    lines = re.findall(r"^(\S+) = (.*)", subprocess.check_output(broker["args"], env=variables, text=True), re.M)
    settings = dict(lines)
    assert len(settings) == len(lines) and settings["ssl_options.verify"] == "verify_peer"
    assert int(settings["listeners.ssl.default"]) == broker["ports"][0]["containerPort"]
    assert int(settings["vm_memory_high_watermark.absolute"]) == 4 * 2**30
    definitions = tmp_path / "f" / "coordinator" / "broker" / "definitions.json"
    assert Path(settings["load_definitions"]).read_bytes() == definitions.read_bytes()


def test_a_ledger_is_created_only_on_request_and_only_at_installation(charts: Path) -> None:
    assert "Job" not in render(charts, "site")
    assert "Job" in render(charts, "site", "--set", "ledger.create=true")
    assert "Job" not in render(charts, "site", "--set", "ledger.create=true", "--is-upgrade")


def test_an_existing_broker_and_claim_leave_only_the_aggregator(charts: Path) -> None:
    values = "broker.enabled=false,broker.existingSecret=,persistence.existingClaim=mine"
    rendered = render(charts, "aggregator", "--set", values)
    assert "PersistentVolumeClaim" not in rendered and len(rendered["StatefulSet"]) == len(rendered["Service"]) == 1


def test_three_broker_nodes_have_their_own_claims_and_reach_each_other(charts: Path) -> None:
    rendered = render(charts, "aggregator", "--set", "broker.replicas=3,fullnameOverride=hub", "--namespace", "study")
    (nodes,) = (one["spec"] for one in rendered["StatefulSet"] if one["metadata"]["name"] == "hub-brokers")
    (names,) = (one["spec"] for one in rendered["Service"] if one["metadata"]["name"] == nodes["serviceName"])
    assert (nodes["replicas"], names["publishNotReadyAddresses"]) == (3, True)
    assert [claim["metadata"]["name"] for claim in nodes["volumeClaimTemplates"]] == ["queues"]
    assert [claim["metadata"]["name"] for claim in rendered["PersistentVolumeClaim"]] == ["hub"]
    settings = {one["name"]: one.get("value") for one in nodes["template"]["spec"]["containers"][0]["env"]}
    assert settings["PEERS"].split() == [
        settings["RABBITMQ_NODENAME"].replace("$(POD)", f"hub-brokers-{number}") for number in range(3)
    ]
    (policy,) = (one["spec"] for one in rendered["NetworkPolicy"] if one["spec"]["podSelector"] == nodes["selector"])
    peers = [{"podSelector": nodes["selector"]}]
    assert (policy["ingress"][-1], policy["egress"][-1]) == ({"from": peers}, {"to": peers})
    assert rendered["PodDisruptionBudget"][0]["spec"] == {"maxUnavailable": 1, "selector": nodes["selector"]}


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
