"""Whom ε protects belongs to the data set, whatever its studies say and in whichever order they come."""

from contextlib import closing

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from coxveil.cli import main
from coxveil.operator.audit.ledgers import Replay
from coxveil.operator.audit.protection import objections
from coxveil_core.crypto.identity import Identity
from coxveil_core.study.dictionary import Identifier
from coxveil_site.ledger import Ledger
from coxveil_site.recovery import recover
from coxveil_site.sources import Layout
from tests.support.stage import COLUMNS, Stage


def with_id(name):
    return COLUMNS | {name: Identifier()}


@pytest.mark.parametrize(
    ("columns", "fix", "consent"),
    [
        (COLUMNS, "`one_row_per_patient: true`", {"one_row_per_patient": True}),
        (with_id("visit"), '`patient_id: ["mrn", "visit"]`', {"patient_id": ("mrn", "visit")}),
    ],
)
def test_a_second_study_cannot_change_who_is_protected(columns, fix, consent):
    first = Stage(dictionary=with_id("mrn"))
    second = first.second_study(dictionary=columns)
    assert fix in second.objection() and fix in second.parties["a"].trouble
    first.spend()
    second.change_policy(**consent)
    second.spend()


def test_the_unit_is_the_file_s_column_and_not_the_study_s_name_for_it():
    first = Stage(dictionary=with_id("id"), layout=Layout(columns={"id": "mrn"}))
    first.spend()
    assert not first.second_study(dictionary=with_id("mrn")).objection()
    assert '"visit"' in first.second_study(dictionary=with_id("id"), layout=Layout(columns={"id": "visit"})).objection()


def test_a_study_of_rows_that_came_first_gives_way_if_it_has_spent_nothing():
    first = Stage()
    assert not first.objection()
    first.second_study(dictionary=with_id("mrn")).spend()
    assert "would protect single rows" in first.objection()


def test_what_was_spent_on_rows_is_not_stated_for_patients():
    first = Stage()
    first.spend()
    second = first.second_study(dictionary=with_id("mrn"))
    assert "earlier releases protected single rows" in second.objection() and first.objection()
    second.change_policy(patient_id="mrn")
    assert "`one_row_per_patient: true`" in second.objection()
    second.change_policy(one_row_per_patient=True)
    assert not second.objection()


def test_studies_that_start_together_and_disagree_wait_for_the_operator():
    first = Stage(dictionary=with_id("visit"), start=False)
    second = first.second_study(dictionary=with_id("mrn"))
    first.tick()
    assert "`patient_id: COLUMN`" in first.objection() and "`patient_id: COLUMN`" in second.objection()
    second.change_policy(patient_id="mrn")
    assert not second.objection() and first.objection()


def test_the_unit_survives_a_lost_ledger_and_a_new_identity():
    first = Stage(dictionary=with_id("mrn"))
    first.spend()
    recovered = Ledger.create(None, first.identities["a"], "cohort-a")
    recover(recovered, first.policy, first.receipts())
    carried = Ledger.create(None, Identity("a", "site"), "cohort-a", previous=recovered)
    for ledger in (recovered, carried):
        later = Stage(identities=first.identities | {"a": ledger.identity}, ledgers={"a": ledger})
        assert "would protect single rows" in later.objection()


def test_an_upgraded_ledger_takes_the_unit_of_the_study_that_spent(upgraded):
    study = upgraded.membership().study
    assert objections(upgraded, study)[0] == []
    columns = {name: column for name, column in study.columns.items() if not isinstance(column, Identifier)}
    other = replace(study, columns=columns | {"visit": Identifier()}, federation=replace(study.roster, id="0" * 32))
    assert '"visit"' in objections(upgraded, other)[0][0]


def test_voiding_lets_a_data_set_go_on_without_a_guarantee(upgraded):
    study = upgraded.membership().study
    columns = {name: column for name, column in study.columns.items() if not isinstance(column, Identifier)}
    other = replace(study, columns=columns | {"mrn": Identifier()}, federation=replace(study.roster, id="0" * 32))
    with upgraded.policy_path.open("a") as policy:
        policy.write("patient_id: mrn\n")
    assert "coxveil ledger void" in objections(upgraded, other)[0][0]
    done = CliRunner().invoke(main, ["ledger", "void", "--yes", "--home", str(upgraded.policy_path.parent)])
    assert done.exit_code == 0 and objections(upgraded, other)[0] == []
    replay = Replay(upgraded.identity.card)
    with closing(Ledger.open(upgraded.ledger_path, upgraded.identity, "abc")) as ledger:
        replay.read(list(ledger.lines()))
    assert (replay.faults, replay.totals.epsilon(1e-5)) == ([], None)
