"""The alert rules, under promtool."""

import subprocess
from pathlib import Path

import pytest
import yaml

from tests.containers.testbed.prometheus import MONITORING
from tests.containers.testbed.sandbox import ROOT

pytestmark = pytest.mark.containers

CASES = Path(__file__).with_name("alerts.yaml")


def test_the_rules_pass_their_unit_tests() -> None:
    done = subprocess.run(["promtool", "test", "rules", CASES], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_fires_in_a_unit_test_and_is_in_the_manual() -> None:
    rules = [
        rule for group in yaml.safe_load((MONITORING / "rules.yaml").read_text())["groups"] for rule in group["rules"]
    ]
    alerts = {(rule["alert"], rule["labels"].get("behind")) for rule in rules if "alert" in rule}
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    fired = {(c["alertname"], alert["exp_labels"].get("behind")) for c in checks for alert in c.get("exp_alerts", ())}
    assert fired == alerts
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    assert not [name for name, _ in alerts if f"`{name}`" not in manual]
