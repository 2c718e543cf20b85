"""The collectors, on real services with no container around them."""

import math
from importlib.metadata import version

import pytest
from msgspec import structs
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from coxveil_core.errors import RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.monitoring import Merged
from coxveil_keyholder import metrics as holder_metrics
from coxveil_site import metrics as site_metrics
from coxveil_site.extract import Extract
from coxveil_site.service import Site
from tests.support import probe
from tests.support.stage import Stage, table


def scrape(stage, *more_sites):
    """What a process that runs the site `a` and the key holder `h1` exposes."""
    registry = CollectorRegistry()
    sites, holders = [stage.parties["a"], *more_sites], [stage.parties["h1"]]
    registry.register(Merged([site_metrics.collector(sites), holder_metrics.collector(holders)]))
    return generate_latest(registry).decode()


def values(text, name, **labels):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]


def test_spending_comes_from_disk_and_one_family_holds_both_sources(tmp_path):
    stage = Stage(tmp_path)
    stage.spend(rho=0.03, rounds=3)
    stage.restart("a")
    stage.restart("h1")
    text = scrape(stage)
    assert text.count("# TYPE coxveil_queries_total ") == 1
    for source in ("ledger", "keyholder"):
        assert values(text, "coxveil_queries_total", site="a", source=source) == [3]
        spent = values(text, "coxveil_epsilon_spent", site="a", source=source)
        assert spent == pytest.approx([zcdp.epsilon_of(0.03, 1e-5)], rel=1e-3)
    assert values(text, "coxveil_partial_decryptions_total") == [3]


def test_a_ledger_that_serves_two_studies_is_reported_once():
    stage = Stage()
    stage.spend(rounds=2)
    other = structs.replace(stage.study, federation=structs.replace(stage.roster, id="f" * 32))
    second = Site(stage.identities["a"], other, stage.policy, stage.ledgers["a"], Extract(table([1.0])), stage.send)
    text = scrape(stage, second)
    assert values(text, "coxveil_queries_total", source="ledger") == [2]
    for study, releases in ((stage.study, 2), (other, 0)):
        assert values(text, "coxveil_study_releases_total", study="trial", study_id=study.roster.id) == [releases]


def test_one_unprotected_release_makes_epsilon_infinite():
    stage = Stage()
    stage.spend(rounds=1)
    stage.run_round(stage.open_job(), 1, probe.exact_query())
    text = scrape(stage)
    assert values(text, "coxveil_unprotected_releases_total", site="a") == [1, 1]
    assert values(text, "coxveil_epsilon_spent", site="a") == [math.inf, math.inf]


def test_waiting_requests_and_the_version_are_reported():
    stage = Stage(approval=True)
    stage.reserve(stage.job(rho=0.01))
    text = scrape(stage)
    assert values(text, "coxveil_waiting_requests", party="a") == [1]
    assert values(text, "coxveil_build_info", version=version("coxveil")) == [1, 1]


def test_refusals_are_counted_by_reason():
    stage = Stage()
    stage.reserve(stage.job(rho=50.0))
    with pytest.raises(RefusalError) as refusal:
        stage.parties["h1"].handle(b"not a message")
    text = scrape(stage)
    assert values(text, "coxveil_refusals_total", party="a", reason="budget") == [1]
    assert values(text, "coxveil_refusals_total", party="h1", reason=refusal.value.reason) == [1]


def test_the_metrics_of_a_private_job_are_the_same_whatever_the_rows():
    texts = []
    for rows in ([], [9.0] * 50):
        stage = Stage()
        stage.restart("a", extract=Extract(table(rows)))
        stage.tick()
        stage.spend(rounds=2)
        texts.append(scrape(stage).replace(stage.roster.id, "the study"))
    assert texts[0] == texts[1] and values(texts[0], "coxveil_study_releases_total") == [2]
