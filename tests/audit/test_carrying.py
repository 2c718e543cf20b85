"""A site replaces its identity, in a copy of the stored federation, where each site has spent ε = 1."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from coxveil.cli import main
from coxveil.party.home import Home
from coxveil_core.kernel import zcdp
from coxveil_core.wire.records import Entry, read_record
from coxveil_keyholder.store import KeyStore
from coxveil_site.ledger import Ledger, LedgerError
from coxveil_site.policy import Allowance
from tests.support.stored import serving

STORED = Path(__file__).parents[1] / "formats" / "federation-1"
EXPORTS = ("--from", STORED / "exports.jsonl")


def run(*arguments, fails=False):
    done = CliRunner().invoke(main, list(map(str, arguments)))
    assert bool(done.exit_code) == fails, done.output
    return done.output


class Homes:
    def __init__(self, folder):
        shutil.copytree(STORED / "homes", folder / "homes")
        self.folder, self.old, self.new = folder, folder / "homes" / "abc", folder / "new"
        self.enrol_anew("abc")

    def enrol_anew(self, name):
        run("party", "init", name, "--role", "site", "--home", self.new)
        shutil.copy(self.old / "policy.yaml", self.new)

    def forget(self):
        shutil.rmtree(self.old / "state")
        run("ledger", "init", "--home", self.old)

    def carry(self, *options, fails=False):
        output = run("ledger", "init", "--home", self.new, "--carry", self.old, *options, fails=fails)
        assert (self.new / "state" / "abc.ledger.sqlite").exists() != fails
        return output

    def export(self, home):
        path = self.folder / f"{home.name}.jsonl"
        run("audit", "export", "--home", home, "--out", path)
        return path

    def audit(self, *homes, fails=False, options=()):
        files = map(self.export, [*homes, self.folder / "homes" / "keyholder-1"])
        return json.loads(run("audit", "verify", *files, *options, "--json", fails=fails).splitlines()[0])


@pytest.fixture
def homes(tmp_path):
    return Homes(tmp_path)


def test_a_new_identity_takes_over_what_the_holders_remember_and_retires_the_old_ledger(homes):
    homes.forget()
    homes.carry(*EXPORTS, "--offline")
    [site] = json.loads(run("budget", "--home", homes.new, "--json"))["sites"]
    assert site["epsilon_spent"] == pytest.approx(1.0)
    with pytest.raises(LedgerError, match="carried over"), serving(homes.folder / "homes"):
        pass


def test_exports_alone_do_not_replace_asking_the_holders(homes):
    assert "tls.key" in homes.carry(*EXPORTS, fails=True)  # the stored homes cannot reach a broker


def test_offline_needs_exports_from_the_study_s_own_holders(homes):
    homes.forget()
    other = homes.export(homes.folder / "homes" / "gcb")
    assert "none from keyholder-1, keyholder-2" in homes.carry("--from", other, "--offline", fails=True)


def test_a_ledger_that_lies_elsewhere_is_not_made_anew(homes):
    elsewhere = (homes.old / "state").rename(homes.folder / "elsewhere")
    assert "--carry-state" in homes.carry(*EXPORTS, "--offline", fails=True)
    homes.carry(*EXPORTS, "--offline", "--carry-state", elsewhere)


@pytest.mark.parametrize("with_old", [False, True])
def test_the_new_ledger_passes_an_audit_against_the_holders_of_the_old(homes, with_old):
    homes.carry(*EXPORTS, "--offline")
    audit = homes.audit(homes.new, *[homes.old] * with_old)
    [site] = audit["sites"]
    assert any("Nothing here names" in note for note in audit["notes"]) != with_old
    assert site["epsilon"] == pytest.approx(1.0)
    assert site["opened"] == site["queries"] * with_old


def test_an_audit_catches_a_new_identity_with_a_fresh_budget(homes):
    run("ledger", "init", "--home", homes.new)
    assert "no ledger here carries" in homes.audit(homes.new, fails=True)["faults"][0]
    assert "neither carries" in homes.audit(homes.new, homes.old, fails=True)["faults"][0]


def test_a_fresh_budget_is_not_hidden_by_yet_another_identity(homes):
    second, third = homes.new, homes.folder / "third"
    run("ledger", "init", "--home", second)
    home = Home(second)
    with closing(Ledger.open(home.ledger_path, home.identity, "abc")) as ledger:
        for entry in (
            read_record(line, Entry, None)[0] for line in homes.export(homes.old).read_text().split("\n")[2:-1]
        ):
            ledger.append(entry.event, entry.totals, Allowance(entry.epsilon_budget))  # as much again
    run("party", "init", "abc", "--role", "site", "--home", third)
    shutil.copy(second / "policy.yaml", third)
    run("ledger", "init", "--home", third, "--carry", second, "--accept-gaps")
    assert "no ledger here carries" in homes.audit(second, third, fails=True)["faults"][0]
    faults = homes.audit(third, fails=True, options=("--study", STORED / "study.yaml"))["faults"]
    assert any("no ledger here carries" in fault for fault in faults)


def test_an_audit_catches_an_old_ledger_that_can_still_spend(homes):
    shutil.copytree(homes.old, homes.folder / "copy")
    homes.carry(*EXPORTS, "--offline")
    assert "More than one ledger" in homes.audit(homes.new, homes.folder / "copy", fails=True)["faults"][0]


def test_receipts_that_turn_up_late_are_reported_and_do_not_revive_the_old_ledger(homes):
    homes.forget()
    holder = homes.folder / "homes" / "keyholder-2"
    with closing(KeyStore(Home(holder).store_path())) as store:
        store._db.run("DELETE FROM receipts")
    only_one = ("--from", homes.export(holder), "--offline")
    assert "none from keyholder-1" in homes.carry(*only_one, fails=True)  # it may be the dishonest one
    assert "Warning: The key holders" in homes.carry(*only_one, "--accept-gaps")
    assert "too low" in run("ledger", "recover", "--home", homes.old, *EXPORTS, "--offline", fails=True)
    assert any("carried over less" in fault for fault in homes.audit(homes.new, homes.old, fails=True)["faults"])
    with pytest.raises(LedgerError, match="carried over"), serving(homes.folder / "homes"):
        pass


def test_carrying_again_does_not_hide_spending_that_the_first_carry_missed(homes):
    homes.forget()
    homes.carry("--from", homes.export(homes.folder / "homes" / "gcb"), "--offline", "--accept-gaps")
    shutil.rmtree(homes.new / "state")
    assert "has gained spending" in homes.carry(*EXPORTS, "--offline", fails=True)
    homes.carry(*EXPORTS, "--offline", "--accept-gaps")
    assert "missing when it was carried" in homes.audit(homes.new, homes.old, fails=True)["faults"][0]


def test_a_retired_ledger_is_carried_again_only_to_the_same_identity(homes):
    homes.carry(*EXPORTS, "--offline")
    shutil.rmtree(homes.new / "state")
    assert "Carried over: 15 queries, ε = 1 spent" in homes.carry(*EXPORTS, "--offline")
    shutil.rmtree(homes.new)
    homes.enrol_anew("abc")
    assert "another identity" in homes.carry(*EXPORTS, "--offline", fails=True)


def test_a_study_that_the_old_identity_left_needs_its_holders_exports(homes):
    homes.forget()
    assert not CliRunner().invoke(main, ["party", "leave", "--home", str(homes.old)], input="y\n").exit_code
    assert "none from keyholder-1, keyholder-2" in homes.carry(fails=True)
    assert "ε = 1 spent" in homes.carry(*EXPORTS)


def test_a_home_without_its_study_files_is_not_taken_for_one_in_no_study(homes):
    [study] = homes.old.glob("study-*.yaml")
    study.unlink()
    assert study.name in homes.carry("--offline", fails=True)
    homes.forget()
    assert "no study file" in homes.carry("--offline", fails=True)


def test_an_audit_notes_a_fresh_budget_under_another_name(homes):
    shutil.rmtree(homes.new)
    homes.enrol_anew("abc-2")
    run("ledger", "init", "--home", homes.new)
    assert any("abc, abc-2 each keep a budget" in note for note in homes.audit(homes.new, homes.old)["notes"])


def test_what_was_carried_over_is_stated_at_the_policys_delta(homes):
    policy = yaml.safe_load((homes.new / "policy.yaml").read_text())
    policy["budget"]["delta"] = 1e-9
    (homes.new / "policy.yaml").write_text(yaml.safe_dump(policy))
    epsilon = zcdp.epsilon_of(zcdp.rho_of(1.0, 1e-5), 1e-9)
    assert f"ε = {epsilon:.4g} spent" in homes.carry(*EXPORTS, "--offline")
    [site] = homes.audit(homes.new, homes.old)["sites"]
    assert site["epsilon"] == pytest.approx(epsilon, rel=1e-3)


def test_a_study_known_only_from_recovered_receipts_needs_its_file(homes):
    [study] = homes.old.glob("study-*.yaml")
    study.unlink()
    homes.forget()
    assert study.name in homes.carry(*EXPORTS, "--offline", fails=True)
