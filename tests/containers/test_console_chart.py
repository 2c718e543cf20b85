"""The console as an option of the site's chart."""

import json
from pathlib import Path

import pytest

from coxveil.operator.commands.console import console
from tests.containers.test_charts import helm, render

pytestmark = pytest.mark.containers

INGRESS, PROVIDER = (
    [{"namespaceSelector": {"matchLabels": {"name": "ingress"}}}],
    [{"ipBlock": {"cidr": "192.0.2.9/32"}}],
)
VALUES = {
    "enabled": True,
    "url": "https://console.example.org",
    "issuer": "https://login.example.org",
    "clientId": "coxveil",
    "existingSecret": "sign-on",
    "approverGroups": ["Privacy: officers"],
    "from": INGRESS,
    "providerTo": PROVIDER,
}


def values(**changes: object) -> list[str]:
    return [f"--set-json=console.{name}={json.dumps(value)}" for name, value in (VALUES | changes).items()]


@pytest.mark.parametrize("options", [(), ("--set=console=null",)])
def test_it_is_off_by_default(charts: Path, options: tuple[str, ...]) -> None:
    assert "console" not in json.dumps(render(charts, "site", *options))


def test_it_sees_no_patient_data_and_opens_only_what_was_named(charts: Path) -> None:
    rendered = render(charts, "site", *values())
    site, sidecar = rendered["StatefulSet"][0]["spec"]["template"]["spec"]["containers"]
    assert {mount["name"] for mount in sidecar["volumeMounts"]} == {"home", "state", "tmp", "console"}
    assert sidecar["securityContext"] == site["securityContext"]
    flags = dict(argument.split("=", 1) for argument in sidecar["args"][1:])
    assert set(flags) <= {flag for option in console.params for flag in option.opts}
    assert flags["--approver-group"] == "Privacy: officers" and flags["--session-minutes"] == "30"
    (rules,) = (one["spec"] for one in rendered["NetworkPolicy"] if one["metadata"]["name"].endswith("-console"))
    assert rules["ingress"] == [{"ports": [{"port": 8470}], "from": INGRESS}]
    assert rules["egress"] == [{"ports": [{"port": 443}], "to": PROVIDER}]


@pytest.mark.parametrize(
    ("name", "value"),
    [("issuer", ""), ("url", "http://console.example.org"), ("approverGroups", []), ("from", []), ("providerTo", [])],
)
def test_an_unsafe_or_useless_console_is_refused_by_name(charts: Path, name: str, value: object) -> None:
    done = helm(charts, "template", "site", *values(**{name: value}))
    assert done.returncode and name in done.stderr
