"""Decisions, what the ledger records of them, and each study's own rules."""

import datetime
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace

from coxveil.operator.audit.conduct import Conduct
from coxveil.operator.audit.export import export_text, read_exports
from coxveil.operator.audit.ledgers import Replay
from coxveil.operator.audit.verify import verify
from coxveil.operator.console.events import Narrator
from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp
from coxveil_core.study.dictionary import Identifier
from coxveil_core.wire import messages as m
from coxveil_core.wire.records import SCREENING_CHARGE, Creation, Decision, PolicyChange, Question, Totals, Voiding
from coxveil_site import repricing
from coxveil_site.approvals import Approvals
from coxveil_site.extract import Extract
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Allowance, StudyRules
from coxveil_site.recovery import recover
from coxveil_site.service import Site
from tests.support.probe import private_query
from tests.support.stage import COLUMNS, Stage, policy


def held(stage, rho=0.03):
    job = stage.job(rho)
    stage.reserve(job)
    assert isinstance(stage.drain()["a"].message, m.Held)
    return job


def decide(stage, job, approve, reason=""):
    for ledger in stage.ledgers.values():
        Approvals(ledger, stage.policy).decide(job.message.id, approve=approve, person="Ida", reason=reason)
    stage.reserve(job)
    return stage.drain()["a"].message


def audit(stage, folder):
    texts = [export_text(stage.identities[n], s.log(), s.receipts(), stage.roster.id) for n, s in stage.stores.items()]
    texts += (export_text(ledger.identity, ledger.lines()) for ledger in stage.ledgers.values())
    (folder / "exports.jsonl").write_text("".join(texts))
    return verify(read_exports(folder / "exports.jsonl"), [stage.study])


def capped(rho, study="trial", **changes):
    return {"studies": {study: StudyRules(epsilon=zcdp.epsilon_of(rho, 1e-5))}} | changes


def test_the_audit_shows_questions_decisions_and_a_cut_budget(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    stage = Stage(approval=True, data="/secret/rows.csv")
    first, second = held(stage), held(stage, None)
    private, exact = Approvals(stage.ledgers["a"], stage.policy).waiting([stage.study])
    assert (private.voids, exact.voids, exact.epsilon_after) == (False, True, None)
    assert private.epsilon_after == pytest.approx(zcdp.epsilon_of(0.03, 1e-5))
    assert private.epsilon_left == pytest.approx(zcdp.epsilon_of(Allowance(8.0).rho - 0.03, 1e-5), rel=0.02)
    assert decide(stage, second, False, "Not in the protocol.").cause.endswith("Not in the protocol.")
    assert isinstance(decide(stage, first, True), m.Reserved)
    stage.run_round(first, 1, private_query(0.03))
    stage.close_job(first)
    for _ in range(2):
        stage.change_policy(approval=True, budget=Allowance(2.0))
    found = audit(stage, tmp_path)
    assert (found.faults, found.sites[0].epsilon_budget) == ([], 2)
    _, asked, _, denied, approved, cut = (line.text for line in found.history if line.site == "a")
    assert asked.startswith("ann asked for private-probe") and asked.endswith(first.message.options.decode())
    assert denied == f"Ida denied job {second.message.id}: Not in the protocol."
    assert approved == f"Ida approved job {first.message.id}"
    assert cut == "The policy changed. budget.epsilon: 8 → 2"
    assert "secret" not in (tmp_path / "exports.jsonl").read_text()
    assert f"Job {second.message.id} is denied by 'Ida'" in caplog.text
    assert f"Job {first.message.id} of ann (private-probe) is approved and open" in caplog.text


def test_two_officers_at_once_give_one_decision(tmp_path):
    stage = Stage(tmp_path, approval=True)
    job = held(stage).message.id

    def attempt(person):
        with closing(Ledger.open(stage.path("a"), stage.identities["a"], "cohort-a", exclusive=False)) as ledger:
            try:
                return Approvals(ledger, stage.policy).decide(job, approve=person == "Ida", person=person, reason="So.")
            except InputError as error:
                return str(error)

    with ThreadPoolExecutor(2) as pool:
        (refusal,) = filter(None, pool.map(attempt, ("Ida", "Joe")))
    assert refusal.endswith(f"by {stage.ledgers['a'].noted(Decision, job).person}.")


def test_the_audit_catches_an_unapproved_release_and_a_reworded_question():
    stage = Stage(approval=True)
    job, ledger = held(stage), stage.ledgers["a"]
    stage.parties["a"]._bookings.set_state(job.message.id, "approved")
    stage.reserve(job)
    stage.contributions(job, 1, private_query(0.03), to="a")
    ledger.note(replace(ledger.noted(Question, job.message.id), options="{}"), stage.policy)
    replay = Replay(ledger.identity.card)
    replay.read(list(ledger.lines()))
    unapproved, reworded = replay.faults
    assert "was not approved" in unapproved and "is not the question that ann signed" in reworded


def test_the_audit_and_the_console_say_whether_a_release_was_verified():
    stage = Stage()
    stage.spend(rounds=1)
    plain = stage.ledgers["a"].head()[0]
    verified = replace(plain, event=replace(plain.event, verifier="h2"))
    conduct = Conduct()
    conduct.read(replace(plain, event=PolicyChange({"require_verifier": True})))
    assert conduct.read(verified) == [] and "verifier h2 countersigned" in conduct.history[-1].text
    assert "without the verifier that the policy requires" in conduct.read(plain)[0]
    assert "verified by h2" in Narrator().row(verified).text and "no verifier" in Narrator().row(plain).text


def test_a_study_has_rules_of_its_own():
    stage = Stage()
    for rules, cause in (
        (StudyRules(analysts=("bob",)), "for trial does not list the analyst ann"),
        (StudyRules(analyses=("cox",)), "for trial does not allow the analysis private-probe"),
        (StudyRules(columns=("time",)), "for trial does not allow the column 'x'"),
        (StudyRules(expires=datetime.date(2001, 1, 1)), "for trial expired on 2001-01-01"),
    ):
        stage.change_policy(studies={"trial": rules})
        assert cause in stage.objection()
    stage.change_policy(studies={"other": StudyRules()})
    assert "does not list the study trial" in stage.objection()
    stage.change_policy(studies={stage.roster.id: StudyRules(analysts=("ann", "bob"), epsilon=1)}, analysts=("ann",))
    assert stage.objection() == ""
    assert "does not list the analyst bob" in stage.objection("bob")
    assert "caps its ε" in stage.objection(rho=None)


def test_a_cap_counts_one_study_through_recovery_repricing_and_carry():
    stage = Stage()
    stage.change_policy(**capped(0.05, stage.roster.id))
    other = stage.second_study()
    other.spend(0.04, rounds=1)
    stage.spend(0.02, rounds=1)
    stage.open_job(0.02, analyst="bob")
    assert "Its cap for trial" in stage.objection(rho=0.011)
    stage.lose_ledger()
    recover(stage.ledgers["a"], stage.policy, stage.receipts() + other.receipts())
    heir = Ledger.create(None, Identity("a", "site"), "cohort-a", previous=stage.ledgers["a"])
    for ledger in (stage.ledgers["a"], heir):
        spent = [repricing.study_rho(ledger, stage.policy, one.roster.id) for one in (stage, other)]
        assert spent == pytest.approx([0.02, 0.04], rel=1e-4)
    stage.change_policy(**capped(0.05, stage.roster.id, honest_sites=1))
    assert stage.objection(rho=0.009) == ""
    assert "Its cap for trial" in stage.objection(rho=0.011)


def test_a_namesake_gets_no_fresh_cap():
    stage = Stage(**capped(0.05))
    assert stage.objection() == ""
    namesake = stage.second_study(**capped(0.05))
    assert f"by its id, {namesake.roster.id}" in namesake.objection()


def test_a_voiding_survives_the_loss_of_the_ledger(tmp_path):
    stage = Stage()
    stage.spend(rounds=1)
    stage.ledgers["a"].append(Voiding(), stage.totals().plus(SCREENING_CHARGE), stage.policy.budget)
    stage.tick()
    stage.lose_ledger()
    recover(stage.ledgers["a"], stage.policy, stage.receipts())
    assert stage.ledgers["a"].head()[0].epsilon is None
    stage.spend(rounds=1)
    assert audit(stage, tmp_path).faults == []


@pytest.mark.parametrize(
    ("honest_sites", "alone", "truth", "bound"), [(None, 2, 2, 2), (2, 3, 1.5, 2), (2, 1.8, 1.3, 1.4), ("all", 3, 1, 1)]
)
def test_spending_carried_with_no_stated_trust_is_bounded_once(honest_sites, alone, truth, bound):
    stage, rules = Stage(start=False), policy(honest_sites=honest_sites)
    ledger = stage.ledgers["a"]
    ledger.db.run("UPDATE entries SET line = ?", ledger._entry(0, "", 0, Creation(), Totals(2, 0, 1, alone), 8, 1e-5))
    repricing.reprice(ledger, rules)
    assert truth - 1e-12 <= repricing.totals(ledger, rules).rho == stage.totals().rho == pytest.approx(bound)


@pytest.mark.parametrize(("honest_sites", "holds"), [(1, False), (None, False), ("all", True)])
def test_carried_laplace_noise_with_no_stated_trust_holds_only_if_all_are_trusted(honest_sites, holds):
    ledger = Stage(start=False).ledgers["a"]
    ledger.db.run("UPDATE entries SET line = ?", ledger._entry(0, "", 0, Creation(), Totals(2, 0, 1, None), 8, 1e-5))
    assert (repricing.totals(ledger, policy(honest_sites=honest_sites)).epsilon(1e-5) is not None) == holds


def test_a_layout_beside_the_file_cannot_change_who_is_protected(tmp_path):
    data = tmp_path / "a.csv"
    data.write_text("mrn,visit,x,y,time,status\n" + "".join(f"p{row // 5},v{row},1,1,1,1\n" for row in range(10)))
    stage, objections = Stage(dictionary=COLUMNS | {"id": Identifier()}, data=str(data), start=False), []
    for column in ("mrn", "visit"):
        (tmp_path / "a.layout.yaml").write_text(f"columns: {{id: {column}}}")
        rows = Extract.read(stage.policy, stage.study.columns)
        stage.parties["a"] = Site(
            stage.identities["a"], stage.study, stage.policy, stage.ledgers["a"], rows, stage.send
        )
        stage.tick()
        objections.append(stage.objection())
    assert objections[0] == "" and 'protects the rows that share a value of "mrn"' in objections[1]
