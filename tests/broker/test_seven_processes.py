"""Three sites, three key holders and the aggregator, each in its own process. lymphoma.R made the answer."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from coxveil import example
from coxveil.operator.serving.checks import examine
from coxveil.party import certificates
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.errors import JobError
from tests.support.broker_federation import PATIENCE_SECONDS

pytestmark = pytest.mark.broker
R = json.loads(Path(__file__).with_name("lymphoma.json").read_text())


def coxveil(*arguments):
    return subprocess.run([sys.executable, "-m", "coxveil", *map(str, arguments)], capture_output=True, text=True)


def fit(deployed, deadline=PATIENCE_SECONDS):
    with deployed.analyst() as analyst:
        return analyst.run("cox", CoxOptions(example.FORMULA), deadline=deadline).result


def assert_matches_r(result):
    estimates, errors = np.array([(row["estimate"], row["se"]) for row in result["coefficients"]]).T
    assert np.abs((estimates - R["estimate"]) / R["se"]).max() < 1e-7
    assert errors == pytest.approx(R["se"], rel=1e-7)
    assert (result["loglik"], result["n"], result["events"]) == (pytest.approx(R["loglik"]), R["n"], R["events"])


def assert_named_in_failure(deployed, absent):
    # A busy machine can miss a short deadline with others still to answer.
    for deadline in (1, 5):
        with pytest.raises(JobError, match="deadline passed") as failure:
            fit(deployed, deadline=deadline)
        if (named := {name for name in deployed.services if name in str(failure.value)}) == absent:
            break
    assert named == absent


def test_an_analyst_gets_rs_answer(deployed):
    assert len({service.process.pid for service in deployed.services.values()}) == 7
    done = coxveil("fit", example.FORMULA, "--json", "--home", deployed.analyst_home)
    assert done.returncode == 0, done.stderr
    assert_matches_r(json.loads(done.stdout))


def test_one_key_holder_may_be_away_but_not_two(deployed):
    with deployed.without("keyholder-1"):
        assert_matches_r(fit(deployed))
        assert deployed.services["keyholder-3"].stop() == 0
        assert_named_in_failure(deployed, {"keyholder-1", "keyholder-3"})
    # The two that restarted must now open the sums with the keys that they stored.
    with deployed.without("keyholder-2"):
        assert_matches_r(fit(deployed))


def test_a_missing_site_is_named(deployed):
    with deployed.without("gcb"):
        assert_named_in_failure(deployed, {"gcb"})
        *_, peers = examine(deployed.home("aggregator"), None, wait=0.5)
        assert (peers.status, "gcb" in peers.message) == ("warning", True)


def test_a_poison_message_does_not_stop_the_aggregator(deployed):
    mailbox = deployed.home("abc").mailbox()
    mailbox.send("aggregator", b"\xc1 not an envelope")
    mailbox.close()
    assert_matches_r(fit(deployed))
    assert 'reason="malformed"' in deployed.services["aggregator"].get("/metrics")[1]


@pytest.mark.parametrize("party", ["abc", "keyholder-2", "aggregator"])
def test_probes_metrics_and_logs(deployed, party):
    service = deployed.services[party]
    assert [service.get(path)[0] for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]
    families = text_string_to_metric_families(service.get("/metrics")[1])
    samples = {sample.name: sample for family in families for sample in family.samples}
    expiry = certificates.validity(deployed.home(party).membership().invitation.certificate)[1].timestamp()
    labels = {"party": party, "study": "dlbcl", "study_id": deployed.study.roster.id}
    for name, value in (
        ("coxveil_broker_connected", 1),
        ("coxveil_ready", 1),
        ("coxveil_certificate_expiry_timestamp_seconds", expiry),
    ):
        assert (samples[name].labels, samples[name].value) == (labels, value)
    assert len(samples) > 2
    lines = [json.loads(line) for line in service.log_path.read_text().splitlines()]
    assert deployed.study.fingerprint in [line.get("fingerprint") for line in lines]


@pytest.mark.parametrize("party", ["analyst", "aggregator"])
def test_doctor_passes_a_sound_party_beside_its_service(deployed, party):
    findings = list(examine(deployed.home(party), None, wait=PATIENCE_SECONDS))
    assert [finding for finding in findings if finding.status != "ok"] == []
    assert [finding.check for finding in findings][-3:] == ["broker", "clock", "peers"]


def test_a_site_cannot_be_started_twice(deployed):
    done = coxveil("serve", "site", "--home", deployed.home("abc").path, "--listen", "127.0.0.1:0")
    assert done.returncode == 1
    assert "Another process" in json.loads(done.stderr)["message"]
