"""An analyst's or a selector's name is bound to a key, which only the site's operator can change."""

import re
from contextlib import closing

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from coxveil.cli import main
from coxveil.operator.audit.protection import objections
from coxveil.party.home import Home
from coxveil_core.crypto.identity import Identity
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.wire import messages as m
from coxveil_site.ledger import Ledger
from coxveil_site.policy import load_policy
from coxveil_site.recovery import recover
from tests.formats.test_stored_federation import STORED
from tests.support.probe import Options, private_query
from tests.support.stage import Stage


def key_of(stage):
    return stage.roster.cards["ann"].signing_key


def test_another_key_under_a_known_name_needs_consent_and_keeps_the_name_s_spending():
    first = Stage()
    first.spend(0.03)
    second = first.second_study(renewed=["ann"])
    assert f'`analyst_keys: {{ann: "{key_of(second)}"}}`' in second.objection()
    assert not second.objection("bob") and not first.objection()
    second.change_policy(analyst_keys={"ann": key_of(second)})
    second.spend(0.03)
    assert first.ledgers["a"].analyst_rho("ann") > 0.059
    assert "another key" in first.objection()


def test_an_amendment_cannot_replace_the_key_of_an_analyst_who_has_spent_nothing(tmp_path):
    first = Stage(tmp_path)
    first.ledgers["a"].close()
    ledger = Ledger.open(first.path("a"), first.identities["a"], "cohort-a")
    amended = Stage(identities=first.identities | {"ann": Identity("ann", "analyst")}, ledgers={"a": ledger})
    assert "another key" in amended.objection()


def test_of_two_keys_that_arrive_together_neither_wins():
    first = Stage(start=False)
    second = first.second_study(renewed=["ann"])
    first.tick()
    assert "cannot tell" in second.objection() and "cannot tell" in first.objection()
    for stage in (first, second):
        stage.change_policy(analyst_keys={"ann": (key_of(first), key_of(second))})
        assert not stage.objection()


def test_a_key_survives_a_lost_ledger_and_a_new_identity():
    first = Stage()
    first.spend()
    recovered = Ledger.create(None, first.identities["a"], "cohort-a")
    recover(recovered, first.policy, first.receipts())
    carried = Ledger.create(None, Identity("a", "site"), "cohort-a", previous=recovered)
    for ledger in (recovered, carried):
        identities = first.identities | {"a": ledger.identity, "ann": Identity("ann", "analyst")}
        assert "another key" in Stage(identities=identities, ledgers={"a": ledger}).objection()


def test_a_key_that_an_empty_ledger_took_for_new_does_not_outlast_the_recovery():
    first = Stage()
    first.spend()
    first.ledgers["a"] = Ledger.create(None, first.identities["a"], "cohort-a")
    second = first.second_study(renewed=["ann"])
    recover(first.ledgers["a"], first.policy, first.receipts())
    assert "cannot tell" in second.objection()


@pytest.mark.parametrize("lost", [False, True])
def test_another_key_under_a_trusted_selector_s_name_sees_no_scores(lost):
    first = Stage()
    if lost:
        first.spend()
        first.ledgers["a"] = Ledger.create(None, first.identities["a"], "cohort-a")
        recover(first.ledgers["a"], first.policy, first.receipts())
    second = first.second_study(renewed=["h1"])
    for consented in (False, True):
        job = second.job(0.1, Options(selects=True))
        second.reserve(job)
        assert second.drain(kind=m.Reserved)["a"].message.accepts_selector == consented
        second.request(job, 1, private_query(factor=0.01, mechanism=Selection(1.0, 0.1)), recipient="h1")
        second.pump()
        assert second.refusals() == ({} if consented else {"a": "policy"})
        second.change_policy(selector_keys={"h1": second.roster.cards["h1"].signing_key})


def with_another_analyst(study, **changes):
    parties = tuple(
        Identity(card.name, card.role).card if card.role == "analyst" else card for card in study.roster.parties
    )
    return replace(study, federation=replace(study.roster, parties=parties, **changes))


def about_keys(home, study):
    return [warning for warning in objections(home, study)[1] if "analyst_keys" in warning]


def test_an_upgraded_ledger_knows_the_key_that_spent_and_the_refusal_s_line_admits_another(upgraded):
    study = upgraded.membership().study
    assert about_keys(upgraded, study) == []
    assert about_keys(upgraded, with_another_analyst(study, revision=2))
    other = with_another_analyst(study, id="0" * 32)
    [warning] = about_keys(upgraded, other)
    with upgraded.policy_path.open("a") as policy:
        policy.write(re.findall("`(.*)`", warning)[0])
    assert about_keys(upgraded, other) == []


def test_carrying_a_ledger_of_the_first_release_binds_its_analysts(upgraded, tmp_path):
    new = ["--home", str(tmp_path / "new")]
    CliRunner().invoke(main, ["party", "init", "abc", "--role", "site", *new])
    carry = ["--carry", str(upgraded.policy_path.parent), "--from", str(STORED / "exports.jsonl"), "--offline"]
    assert CliRunner().invoke(main, ["ledger", "init", *new, *carry]).exit_code == 0
    home = Home(tmp_path / "new")
    with closing(Ledger.open(home.ledger_path, home.identity, load_policy(home.policy_path).dataset)) as ledger:
        assert ledger.bound_key("analyst", "analyst") == upgraded.membership().study.roster.cards["analyst"].signing_key
        assert ledger.units()
