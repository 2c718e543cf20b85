"""What each page says. The site's data file does not exist, so none of them can have read it."""

import re
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry

from coxveil.operator.audit.export import read_exports
from coxveil.operator.audit.verify import verify
from coxveil.operator.enrolment import amendments
from coxveil.operator.serving.probes import Probes
from coxveil_core.kernel import zcdp
from coxveil_core.wire.records import SCREENING_CHARGE, Recovery, Reload, Repricing, Retirement, Screening, Voiding
from tests.support.console import FORMULA, PLAN, edit_policy

PAGES = ("/", "/amendments", "/budget", "/history", "/policy", "/health", "/audit")


def test_every_page_opens_without_the_data_and_names_no_other_host(hospital, officer):
    for _ in ("empty", "used"):
        for path in PAGES:
            page = officer.client.get(path)
            assert page.status_code == 200 and "secret-source" not in page.text
            assert not re.search(r'(src|href|action)="(\w+:)?//', page.text)
            assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        hospital.change_policy()
        hospital.ask()
        hospital.spend(0.1)


def test_a_request_says_who_what_and_how_much(hospital, officer):
    hospital.spend(0.25)
    text = officer.text(f"/requests/{hospital.ask(epsilon=2)}")
    cost = 100 * zcdp.rho_of(2, 1e-5) / zcdp.rho_of(8, 1e-5)
    for words in (PLAN["purpose"], FORMULA, "IPI, LN_sig, status, time", f"Up to {cost:.1f}%", f"{75 - cost:.1f}% of"):
        assert words in text
    assert f"analyst, for the study {hospital.study.name}" in text and "It still holds" in text


def test_a_request_that_voids_the_guarantee_or_cannot_run_says_so(hospital, officer):
    exact, costly = hospital.ask(None, "cox", {"formula": FORMULA}), hospital.ask(epsilon=9)
    assert "ends the privacy guarantee" in officer.text(f"/requests/{exact}")
    assert "would refuse this request even if you approve" in officer.text(f"/requests/{costly}")


def test_a_denial_needs_a_reason_and_the_first_decision_stands(hospital, officer):
    path = f"/requests/{(job := hospital.ask())}"
    for form in ({"verdict": "deny", "reason": " "}, {"verdict": "maybe"}, {"verdict": "deny", "reason": "x" * 1001}):
        assert officer.post(path, **form).status_code == 400
    assert officer.post(path, verdict="deny", reason="No ethics vote").status_code == 303
    late = officer.post(path, verdict="approve")
    assert late.status_code == 409 and "already denied by kim" in late.text
    assert hospital.state(job) == "denied" and "No request is waiting" in officer.text("/")
    assert "kim (one-time link) denied the request from analyst. Reason: No ethics vote" in officer.text("/history")


def test_peoples_text_stays_text(hospital, officer):
    markup = '<img src=x> {{ 7*7 }} "'
    job = hospital.ask(options=PLAN | {"name": markup, "purpose": f"{markup}\u202e"})
    pages = [officer.client.get(path).text for path in ("/", f"/requests/{job}")]
    officer.post(f"/requests/{job}", verdict="deny", reason=markup)
    pages += [officer.client.get(path, query_string={"q": markup}).text for path in ("/history", "/audit")]
    for page in pages:
        assert "&lt;img src=x&gt; {{ 7*7 }} &#34;" in page and "<img" not in page and "\u202e" not in page


def test_the_budget_is_split_by_study_and_analyst_and_follows_a_cut(hospital, officer):
    hospital.change_policy()
    hospital.spend(0.1, jobs=2, analyst="ann")
    hospital.spend(0.3, analyst="bob")
    text = officer.text("/budget")
    assert all(
        words in text for words in ("Used40%", "Left60%", f"{hospital.study.name} 40% 3 0", "ann 10% 2", "bob 30% 1")
    )
    hospital.change_policy(budget={"epsilon": 2})
    assert "More has been used than the budget now allows" in officer.text("/budget")
    assert "budget.epsilon: 8 → 2" in officer.text("/history?q=policy")


def test_the_history_is_searched_and_paged(hospital, officer):
    job = hospital.ask()
    hospital.spend(0.1, jobs=60, rounds=2, analyst="ann")
    assert "62 events" in officer.text("/history") and "in 2 rounds" in officer.text("/history")
    assert "Page 2 of 2" in officer.text("/history?page=99") and "Page 1 of 2" in officer.text("/history?page=x")
    for search, found in ((job, "1 event,"), ("ln_sig gene", "1 event,"), (f"ANN {hospital.study.name}", "60 events")):
        assert found in officer.text(f"/history?q={search}")
    assert "No event has" in officer.text("/history?q=%25")


def test_every_kind_of_entry_has_words_and_an_ended_guarantee_shows(hospital, officer):
    with hospital.books() as (ledger, policy):
        for event in (Reload(), Repricing(()), Recovery(()), Voiding(), Screening("s", "j", "ann"), Retirement()):
            ledger.append(event, SCREENING_CHARGE, policy.budget)
    assert "7 events" in officer.text("/history")
    assert "no longer has a privacy guarantee" in officer.text("/budget")


def test_the_audit_passes_and_its_export_verifies_until_an_old_entry_is_edited(hospital, officer, tmp_path):
    for _ in range(2):
        hospital.spend(0.1)
        assert "passes its check" in officer.text("/audit")
    (tmp_path / "abc.audit").write_bytes(officer.client.get("/audit/export").data)
    audit = verify(read_exports(tmp_path / "abc.audit"), [hospital.study])
    assert audit.ok and audit.sites[0].queries == 6
    with hospital.books() as (ledger, _):
        ledger.db.run("UPDATE entries SET line = replace(line, 'private-cox', 'private-km') WHERE sequence = 2")
    assert "fails its check" in officer.text("/audit") and "fails its check" in officer.text("/health")


def test_the_policy_shows_each_studys_limits(hospital, officer):
    edit_policy(hospital.home, studies={hospital.study.roster.id: {"columns": ["IPI"], "epsilon": 3}})
    limits = officer.text("/policy").partition(f"Further limits for the study {hospital.study.name}")[2]
    assert "ColumnsIPI" in limits and "At most ε = 3" in limits


@pytest.mark.parametrize(("faults", "words"), [([], "All is well"), (["No broker."], "is not ready. No broker.")])
def test_health_repeats_what_the_service_says(officer, service_address, faults, words):
    assert "does not answer" in officer.text("/health")
    with closing(Probes(service_address, CollectorRegistry(), list, lambda: faults)):
        assert words in officer.text("/health")


def test_a_faulty_policy_is_explained_without_quoting_it(hospital, officer):
    hospital.home.policy_path.write_text("data: [secret-source")
    for path in ("/", "/health", "/audit"):
        assert "missing or faulty" in officer.text(path) and "secret-source" not in officer.text(path)


def test_an_amendment_is_approved_only_by_its_fingerprint(hospital, officer):
    amended = hospital.amend(remove=["gcb"])
    assert "1 amendment to approve" in officer.text("/")
    page = officer.client.get("/amendments").text
    assert "gcb" in page and amended.fingerprint not in page
    for form in ({"fingerprint": "0" * 64, "accept_site_change": "on"}, {"fingerprint": amended.fingerprint}):
        assert officer.post("/amendments", **form).status_code == 400
    assert officer.post("/amendments", fingerprint=amended.fingerprint, accept_site_change="on").status_code == 303
    assert amendments.waiting(hospital.home)[0].approved


def test_ending_the_guarantee_takes_a_tick_as_well_as_a_click(hospital, officer):
    job = hospital.ask(None, "cox", {"formula": FORMULA})
    assert officer.post(f"/requests/{job}", verdict="approve").status_code == 400 and hospital.state(job) == "held"
    officer.post(f"/requests/{job}", verdict="approve", accept_voiding="on")
    assert hospital.state(job) == "approved"


def test_a_ledger_that_is_behind_claims_no_guarantee(hospital, officer):
    with hospital.books() as (ledger, _):
        ledger.db.run("INSERT INTO strays VALUES ('a receipt')")
    for path in ("/budget", "/audit"):
        assert "figures are too low" in officer.text(path) and "It holds," not in officer.text(path)


def test_a_long_audit_says_what_it_leaves_out(hospital, officer, monkeypatch):
    monkeypatch.setattr("coxveil.operator.console.pages._ROWS_A_REPORT", 2)
    hospital.spend(0.1, jobs=3)
    assert "Only the latest 2 of 4 events" in officer.text("/audit?from=2001-01-01&to=nonsense")
    assert "Ledger created" in officer.text("/audit?all=&from=&to=")
    assert "until 2001-01-01" in (past := officer.text("/audit?to=2001-01-01")) and "Nothing happened" in past
