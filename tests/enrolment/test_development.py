"""`coxveil dev init`, and what `doctor` and `serve` say of a site before it reaches the broker."""

import json
import logging
import shutil
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest
from click.testing import CliRunner

from coxveil import example
from coxveil.cli import main
from coxveil.operator.enrolment.development import DevelopmentFederation, Settings
from coxveil.operator.serving.checks import examine, judge_clock
from coxveil.operator.serving.local_broker import free_ports
from coxveil.operator.serving.logs import JsonFormatter
from coxveil_site.policy import load_policy

PATIENT_TEXT = "Jane Doe"


def dev_init(*arguments):
    return CliRunner().invoke(main, ["dev", "init", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def sites(tmp_path):
    return shutil.copytree(example.SITES, tmp_path / "cohort")


@pytest.fixture
def site(tmp_path, sites):
    federation = DevelopmentFederation(tmp_path / "federation")
    federation.create(Settings(sites, example.STUDY, broker=f"127.0.0.1:{free_ports(1)[0]}"))
    return federation.home("abc")


def spoil(path):
    header, first, *rest = path.read_text().splitlines()
    cells = first.split(",")
    cells[header.replace('"', "").split(",").index("BMP6")] = PATIENT_TEXT
    path.write_text("\n".join([header, ",".join(cells), *rest]))


def findings(home):
    return {finding.check: finding for finding in examine(home, None, wait=0)}


def test_the_default_is_the_example_with_cautious_policies(tmp_path):
    assert dev_init(tmp_path).exit_code == 0
    federation = DevelopmentFederation(tmp_path)
    assert len(federation.processes()) == 7
    for name in federation.study.roster.cards:
        assert federation.home(name).membership().study == federation.study
    home = federation.home("type-iii")
    policy = load_policy(home.policy_path)
    assert (policy.budget.epsilon, policy.budget.delta, policy.unprotected) == (8, 1e-5, None)
    assert home.ledger_path.exists()
    assert "not empty" in dev_init(tmp_path).output


def test_options_shape_the_federation(tmp_path, sites):
    options = (
        "--keyholders 4 --threshold 3 --sites-hold-keys --selector --epsilon 2 --allow-unprotected --data-folder /data"
    )
    assert dev_init(tmp_path / "f", "--sites", sites, *options.split()).exit_code == 0
    federation = DevelopmentFederation(tmp_path / "f")
    study, policy = federation.study, load_policy(federation.home("gcb").policy_path)
    assert (study.name, study.roster.threshold, len(study.roster.holders)) == ("cohort", 3, 4)
    assert "BMP6" in study.columns
    assert sorted(federation.processes()) == ["abc", "aggregator", "gcb", "keyholder-1", "type-iii"]
    assert (policy.data, policy.budget.epsilon, policy.selectors) == ("/data/gcb.csv", 2, ("abc-keys",))
    assert policy.unprotected is not None


def test_each_policy_declares_its_files_layout_and_a_file_left_out_is_named(tmp_path, sites):
    (sites / "abc.csv").write_text((sites / "abc.csv").read_text().replace(",", ";").replace(".", ","))
    (sites / "fourth.export").touch()
    assert "fourth.export is left out" in dev_init(tmp_path / "f", "--sites", sites, "--study", example.STUDY).output
    federation = DevelopmentFederation(tmp_path / "f")
    assert load_policy(federation.home("abc").policy_path).layout.decimal == ","
    assert "layout" not in federation.home("gcb").policy_path.read_text()


@pytest.mark.parametrize(("options", "cause"), [("--threshold 4", "threshold"), ("--epsilon inf", "ε")])
def test_a_failed_init_leaves_nothing_in_the_way(tmp_path, options, cause):
    assert cause in dev_init(tmp_path, *options.split()).output
    assert dev_init(tmp_path).exit_code == 0


def test_doctor_reports_each_fault_with_its_remedy(site, sites):
    assert [check for check, finding in findings(site).items() if finding.status != "ok"] == ["broker"]
    spoil(sites / "abc.csv")
    site.ledger_path.unlink()
    site.key_path.chmod(0o644)
    site.policy_path.write_text(site.policy_path.read_text().replace("analysts: all", "analysts: [bob]"))
    found = findings(site)
    for check, status, remedy in (
        ("identity", "warning", "chmod 600"),
        ("ledger", "failed", "coxveil ledger recover"),
        ("analysts", "warning", "policy.yaml"),
        ("data", "failed", "BMP6"),
        ("broker", "failed", "firewall"),
    ):
        assert (found[check].status, remedy in found[check].message) == (status, True), found[check]
    site.policy_path.write_text(site.policy_path.read_text() + "expires: 2001-01-01\n")
    result = CliRunner().invoke(main, ["doctor", "--json", "--home", str(site.path)])
    assert (result.exit_code, json.loads(result.stdout)["ok"]) == (1, False)
    assert "expired on 2001-01-01" in result.stdout


@pytest.mark.parametrize(
    ("start", "end", "status"), [(-9, 90, "ok"), (-9, 9, "warning"), (-9, -1, "failed"), (1, 90, "failed")]
)
def test_doctor_watches_the_certificates_dates(site, monkeypatch, start, end, status):
    dates = tuple(datetime.now(timezone.utc) + timedelta(days=days) for days in (start, end))
    monkeypatch.setattr("coxveil.party.certificates.validity", lambda _: dates)
    assert findings(site)["certificate"].status == status


def test_a_clock_is_judged_by_the_skew_that_jobs_allow():
    assert [judge_clock(offset, "A", "B")[0] for offset in (2, -60, 400)] == ["ok", "warning", "failed"]


def test_a_refused_data_file_is_not_quoted_in_the_log(site, sites):
    spoil(sites / "abc.csv")
    command = [sys.executable, "-m", "coxveil", "serve", "site", "--home", site.path, "--listen", "127.0.0.1:0"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "coxveil check" in json.loads(done.stderr)["message"]
    assert PATIENT_TEXT not in done.stderr and "BMP6" not in done.stderr


def test_an_exception_is_logged_without_its_message():
    with pytest.raises(ValueError) as caught:
        float(PATIENT_TEXT)
    record = logging.makeLogRecord({"msg": "Failed.", "party": "abc", "exc_info": (ValueError, caught.value, None)})
    line = JsonFormatter().format(record)
    assert PATIENT_TEXT not in line
    assert json.loads(line).items() >= {"message": "Failed.", "party": "abc", "error": "ValueError"}.items()
