"""Every party reaches the broker through a real proxy."""

import json
from base64 import b64encode

import pytest
from click.testing import CliRunner

from coxveil import Federation
from coxveil.analyst.plan.document import Plan
from coxveil.cli import main
from tests.support.broker_federation import wait_until
from tests.support.proxy import PASSWORD, USER, Tinyproxy, use_proxy

pytestmark = [pytest.mark.broker, pytest.mark.slow]


def doctor(home):
    output = CliRunner().invoke(main, ["doctor", "--json", "--home", str(home)]).stdout
    assert PASSWORD not in output
    return {check["check"]: check for check in json.loads(output)["checks"]}


def test_a_private_plan_survives_the_restart_of_the_proxy(federation_factory, tmp_path, monkeypatch):
    federation = federation_factory()
    federation.share_processes()
    services = federation.services.values()
    with Tinyproxy(tmp_path, federation.broker.port) as proxy:
        use_proxy(monkeypatch, proxy.url)
        for service in services:
            service.environment |= {"https_proxy": proxy.url, "no_proxy": "other.test"}
        federation.start()
        checks = doctor(federation.analyst_home)
        assert [checks[name]["status"] for name in ("proxy", "broker", "peers")] == ["ok"] * 3
        outages = []

        def break_the_proxy(_line):
            if not outages and releases(federation) > 0:
                proxy.kill()
                # All seven parties lose the broker, so none had another way to it.
                for service, parties in zip(services, (3, 3, 1), strict=True):
                    wait_until(lambda: service.get("/readyz")[1].count("The proxy at") == parties)  # noqa: B023
                outages.append(doctor(federation.analyst_home)["proxy"]["message"])
                proxy.start()

        plan = Plan("Behind a proxy")
        plan.add("patients", "count")
        plan.add("model", "fit", formula="Surv(time, status) ~ GCB_sig + LN_sig")
        with Federation.connect(federation.analyst_home) as analyst:
            analyst.progress = break_the_proxy
            result = analyst.plan_run(plan, epsilon=4)
            spent = analyst.budget()["epsilon_spent"]
    assert set(result.steps) == {"patients", "model"}
    assert len(outages) == 1 and "out of reach" in outages[0]
    assert list(spent) == pytest.approx([4] * 3, rel=1e-2) and result.privacy.epsilon == pytest.approx(4, rel=1e-2)
    logs = "".join(service.log_path.read_text() for service in services)
    assert "The proxy at" in logs
    assert PASSWORD not in logs and b64encode(f"{USER}:{PASSWORD}".encode()).decode() not in logs


def releases(federation):
    lines = federation.services["site"].get("/metrics")[1].splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("coxveil_study_releases_total"))
