import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from coxveil.cli import main
from coxveil.operator.audit.export import export_text
from coxveil_core.crypto.identity import Identity
from coxveil_core.kernel import zcdp
from coxveil_core.study.loading import dump_study
from coxveil_core.wire.records import Entry, read_record, sign_record
from coxveil_site.ledger import Ledger
from coxveil_site.recovery import recover
from tests.support.probe import exact_query
from tests.support.stage import Stage


@pytest.fixture
def stage():
    stage = Stage()
    stage.spend(0.03)
    stage.spend(0.06, rounds=2)
    return stage


def exports(stage):
    texts = {
        name: export_text(stage.identities[name], store.log(), store.receipts(), stage.roster.id)
        for name, store in stage.stores.items()
    }
    return texts | {name: export_text(stage.identities[name], one.lines()) for name, one in stage.ledgers.items()}


def verify(stage, folder, **replaced):
    (folder / "study.yaml").write_text(dump_study(stage.study))
    files = []
    for name, text in (exports(stage) | replaced).items():
        files.append(str(folder / f"{name}.jsonl"))
        (folder / f"{name}.jsonl").write_text(text)
    done = CliRunner().invoke(main, ["audit", "verify", *files, "--study", str(folder / "study.yaml"), "--json"])
    audit = json.loads(done.stdout)
    assert done.exit_code == (not audit["ok"])
    return audit


def test_recomputes_epsilon_and_matches_every_release(stage, tmp_path):
    audit = verify(stage, tmp_path)
    assert (audit["faults"], audit["notes"]) == ([], [])
    for site in audit["sites"]:
        assert (site["queries"], site["opened"]) == (5, 5)
        assert site["epsilon"] == pytest.approx(zcdp.epsilon_of(0.09, 1e-5))
        assert site["epsilon_alone"] == pytest.approx(zcdp.epsilon_of(0.18, 1e-5))
    assert [holder["decryptions"] for holder in audit["holders"]] == [5, 5, 5]


def test_one_unprotected_release_leaves_no_epsilon(stage, tmp_path):
    stage.run_round(stage.open_job(), 1, exact_query())
    [site, *_] = verify(stage, tmp_path)["sites"]
    assert (site["epsilon"], site["unprotected_releases"]) == (None, 1)


TAMPERINGS = {
    "edited": (lambda lines: [*lines[:2], lines[2].replace('"ann"', '"bob"'), *lines[3:]], "was edited"),
    "removed": (lambda lines: lines[:2] + lines[3:], "removed or reordered"),
    "reordered": (lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]], "removed or reordered"),
    "beheaded": (lambda lines: lines[1:], "removed or reordered"),
    "cut off": (lambda lines: lines[:-1], "tail is cut off"),
}


@pytest.mark.parametrize("how", TAMPERINGS)
def test_catches_tampering_with_an_export(stage, tmp_path, how):
    cover, *lines = exports(stage)["a"].splitlines()
    audit = verify(stage, tmp_path, a="\n".join([cover, *TAMPERINGS[how][0](lines)]))
    assert "changed or cut short" in audit["faults"][0]


@pytest.mark.parametrize("how", TAMPERINGS)
def test_catches_tampering_even_under_a_fresh_cover_from_the_site(stage, tmp_path, how):
    tamper, cause = TAMPERINGS[how]
    audit = verify(stage, tmp_path, a=export_text(stage.identities["a"], tamper(list(stage.ledgers["a"].lines()))))
    assert cause in audit["faults"][0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda e: replace(e, totals=replace(e.totals, rho=0.01)), "states an ε"),
        (lambda e: replace(e, totals=replace(e.totals, queries=4)), "do not add up"),
        (lambda e: replace(e, event=replace(e.event, charge=replace(e.event.charge, rho=0.0))), "other than its mech"),
        (lambda e: replace(e, epsilon_budget=0.5), "overspends"),
        (lambda e: replace(e, event=replace(e.event, round=1)), "repeats or skips"),
        (lambda e: replace(e, event=replace(e.event, analyst="bob")), "differs from receipts"),
    ],
)
def test_catches_a_site_that_signs_a_false_entry(stage, tmp_path, change, cause):
    *lines, last = stage.ledgers["a"].lines()
    false = sign_record(stage.identities["a"], change(read_record(last, Entry, None)[0]))
    assert cause in verify(stage, tmp_path, a=export_text(stage.identities["a"], [*lines, false]))["faults"][0]


def test_catches_a_gap_in_a_holder_s_log(stage, tmp_path):
    log = list(stage.stores["h1"].log())
    audit = verify(stage, tmp_path, h1=export_text(stage.identities["h1"], log[:1] + log[2:]))
    assert "out of its chain" in audit["faults"][0]


def test_catches_a_ledger_under_a_key_that_the_study_does_not_list(stage, tmp_path):
    assert "no given study lists" in verify(stage, tmp_path, a=exports(Stage())["a"])["faults"][0]


def test_a_recovered_ledger_passes_with_a_note(stage, tmp_path):
    fresh = Ledger.create(None, stage.identities["a"], "cohort-a")
    recover(fresh, stage.policy, stage.stores["h1"].latest_receipts(stage.roster.cards["a"]))
    stage.restart("a", ledger=fresh)
    stage.tick()
    stage.spend(0.01, rounds=1)
    audit = verify(stage, tmp_path)
    assert audit["ok"] and "is a recovery" in audit["notes"][0]
    assert [site["rho"] for site in audit["sites"]] == pytest.approx([0.1] * 3)


def test_a_file_that_is_no_export_gets_a_plain_error(tmp_path):
    (tmp_path / "rows.csv").write_text("time,status\n1,0\n")
    done = CliRunner().invoke(main, ["audit", "verify", str(tmp_path / "rows.csv")])
    assert done.exit_code == 1 and "coxveil audit export" in done.stderr


def test_a_site_with_a_new_identity_carries_its_spending_over(stage, tmp_path):
    renewed = Identity("a", "site")
    ledger = Ledger.create(None, renewed, "cohort-a", previous=stage.ledgers["a"])
    later = Stage(identities=stage.identities | {"a": renewed}, ledgers={"a": ledger})
    later.spend(0.01, rounds=1)
    audit = verify(later, tmp_path)
    assert audit["ok"] and "previous identity" in audit["notes"][0]
    assert [audit["sites"][0]["rho"], ledger.analyst_rho("ann")] == pytest.approx([0.1, 0.1])


def test_catches_a_recovery_that_rests_on_an_invented_receipt(stage, tmp_path):
    identity = stage.identities["a"]
    fresh = Ledger.create(None, identity, "cohort-a")
    recover(fresh, stage.policy, [sign_record(identity, replace(fresh.head()[0], sequence=50))])
    assert "recovered to less" in verify(stage, tmp_path, a=export_text(identity, fresh.lines()))["faults"][0]


def test_catches_a_release_from_a_retired_ledger(stage, tmp_path):
    stage.ledgers["a"].retire(stage.identities["b"].card, stage.policy.budget)
    stage.spend(0.01, rounds=1)
    assert "had been retired" in verify(stage, tmp_path)["faults"][0]
