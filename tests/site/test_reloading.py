"""A site's policy and rows change between two messages."""

import numpy as np
import pytest

from coxveil_core.errors import DataError, RefusalError
from coxveil_core.study.dictionary import Identifier
from coxveil_core.wire import messages as m
from coxveil_site import reloading
from coxveil_site.policy import load_policy
from coxveil_site.reloading import FAULTY_POLICY, ReloadingSite, Supply
from tests.support import probe
from tests.support.stage import COLUMNS, ROWS, TRUE_SUM, Stage

POLICY = "dataset: cohort-a\ndata: a.csv\nanalysts: all\nbudget: {epsilon: 8}\n"
EXACT = POLICY + "unprotected: {min_cohort: 0, min_cell: 0}\n"


class Live(Stage):
    """Site a runs from files."""

    def __init__(self, folder, policy):
        super().__init__(start=False)
        self.policy_path, self.data_path = folder / "policy.yaml", folder / "a.csv"
        self.policy_path.write_text(policy)
        self.write_rows(ROWS["a"])
        self.supply = Supply(self.policy_path, load_policy(self.policy_path), self.ledgers["a"])
        self.supply.prepare(self.study)
        self.parties["a"] = ReloadingSite(self.supply, self.study, self.send)
        self.tick()

    def write_rows(self, values):
        self.data_path.write_text("x,y,time,status\n" + "".join(f"{x},{x},1,1\n" for x in values))

    def follow(self, policy=None):
        if policy is not None:
            self.policy_path.write_text(policy)
        if self.parties["a"].outdated:
            self.parties["a"] = ReloadingSite(self.supply, self.study, self.send, self.parties["a"])

    def reload(self, values):
        self.write_rows(values)
        self.supply.reload([self.study])
        self.follow()

    def total(self, job=None, round_=1):
        return self.run_round(job or self.open_job(), round_, probe.exact_query())[:4]


@pytest.fixture(autouse=True)
def files_are_saved_at_once(monkeypatch):
    monkeypatch.setattr(reloading, "_SETTLING_SECONDS", 0)


def test_open_jobs_keep_their_rows_through_reloads_and_edits(tmp_path):
    live, more = Live(tmp_path, EXACT), np.arange(1, 5)
    first = live.open_job(options=probe.Options(rounds=2))
    assert live.total(first) == pytest.approx(TRUE_SUM)
    live.reload([*ROWS["a"], 1])
    second = live.open_job()
    live.reload([*ROWS["a"], 5])
    live.follow(EXACT + "analyst_epsilon: 4\n")
    assert live.total(first, 2) == pytest.approx(TRUE_SUM)
    assert live.total(second) == pytest.approx(TRUE_SUM + more)
    assert live.total() == pytest.approx(TRUE_SUM + 5 * more)


def test_rows_change_only_on_command_and_only_if_sound(tmp_path):
    live = Live(tmp_path, EXACT)
    (tmp_path / "b.csv").write_text("x,y,time,status\n9,9,1,1\n")
    live.follow(EXACT.replace("a.csv", "b.csv"))
    assert live.total() == pytest.approx(TRUE_SUM)
    live.follow(EXACT)
    with pytest.raises(DataError):
        live.reload([1, "tall"])
    assert live.parties["a"].ready and live.total() == pytest.approx(TRUE_SUM)


@pytest.mark.parametrize("faulty", ["", POLICY + "analysts: [", POLICY.replace("cohort-a", "afresh"), None])
def test_a_faulty_policy_suspends_releases_until_it_is_mended(tmp_path, faulty):
    live = Live(tmp_path, EXACT)
    job = live.open_job()
    live.policy_path.unlink()
    live.follow(faulty)
    assert live.parties["a"].trouble == FAULTY_POLICY
    assert set(live.contributions(job, 1, probe.exact_query())) == {"b", "c"}
    assert isinstance(live.drain()["a"].message, m.Held)
    assert live.objection() == FAULTY_POLICY and live.totals().queries == 0
    live.parties["a"].handle(live.sign("hub", m.Consult(live.sign("ann", m.Proposal(live.job().message)))))
    assert live.drain()["a"].message.objection == FAULTY_POLICY
    live.follow(EXACT)
    assert live.parties["a"].ready and live.total(job) == pytest.approx(TRUE_SUM)


def test_a_stricter_policy_stops_an_open_job(tmp_path):
    live = Live(tmp_path, EXACT)
    job = live.open_job()
    live.follow(POLICY)
    assert "a" not in live.contributions(job, 1, probe.exact_query())
    assert live.refusals() == {"a": "policy"}


def test_fewer_honest_sites_reprice_the_past(tmp_path):
    live = Live(tmp_path, POLICY)
    live.spend(0.03)
    live.follow(POLICY + "honest_sites: 1\n")
    live.tick()
    assert live.totals().rho == pytest.approx(0.06, rel=1e-3)
    live.follow(POLICY)
    live.tick()
    assert live.totals().rho == pytest.approx(0.06, rel=1e-3)


def test_a_revocation_stops_the_analyst_or_the_whole_study(tmp_path):
    live = Live(tmp_path, EXACT)
    job, site = live.open_job(), live.parties["a"]
    site.revoked = frozenset({"ann"})
    assert "a" not in live.contributions(job, 1, probe.exact_query())
    assert live.refusals() == {"a": "revoked"}
    assert site.ready and "revoked ann" in live.objection("ann") and not live.objection("bob")
    site.revoked = frozenset({"h3"})
    assert "revoked h3" in site.trouble and "revoked h3" in live.objection("bob")
    with pytest.raises(RefusalError, match="revoked h3"):
        site.handle(live.sign("h3", m.Recalled("", ())))


@pytest.mark.parametrize("beside", [False, True])
def test_a_reload_that_changes_who_is_protected_ends_the_open_jobs(tmp_path, beside):
    def take_as_id(column, more=""):
        layout = f"{{columns: {{id: {column}}}}}\n"
        if beside:
            (tmp_path / "a.layout.yaml").write_text(layout)
        path.write_text(POLICY + more + ("" if beside else f"layout: {layout}"))

    path = tmp_path / "policy.yaml"
    rows = "".join(f"p{visit // 5},v{visit},1,1,1,1\n" for visit in range(20))
    (tmp_path / "a.csv").write_text("mrn,visit,x,y,time,status\n" + rows)
    take_as_id("visit")
    stage = Stage(start=False, dictionary=COLUMNS | {"id": Identifier()})
    supply = Supply(path, load_policy(path), stage.ledgers["a"])
    supply.prepare(stage.study)
    stage.parties["a"] = ReloadingSite(supply, stage.study, stage.send)
    stage.tick()
    job = stage.open_job(0.03, probe.Options(rounds=1))
    take_as_id("mrn", "patient_id: mrn\n")
    supply.reload([stage.study])
    stage.parties["a"] = ReloadingSite(supply, stage.study, stage.send, stage.parties["a"])
    stage.request(job, 1, probe.private_query(0.03), to="a")
    stage.pump()
    assert (stage.refusals(), stage.totals().queries) == ({"a": "job"}, 0)
