"""`federation-1` is a federation's files in format 1, after one private fit at ε = 1. Never write to it.

Its keys guard nothing. It was made by `coxveil dev init --keyholders 2 --allow-unprotected`, less the TLS keys.
"""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from coxveil import example
from coxveil.analyst.receipts import outcome_of
from coxveil.analyst.views.loading import result_of
from coxveil.cli import main
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.study.loading import load_study
from tests.support.stored import serving

STORED = Path(__file__).with_name("federation-1")
FACTS = json.loads((STORED / "facts.json").read_text())


def test_a_study_keeps_its_fingerprint():
    assert load_study(STORED / "study.yaml").fingerprint == FACTS["fingerprint"]


def test_exports_still_verify():
    arguments = ["audit", "verify", str(STORED / "exports.jsonl"), "--study", str(STORED / "study.yaml"), "--json"]
    audit = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert audit["ok"]
    assert [site["epsilon"] for site in audit["sites"]] == pytest.approx([1.0] * 3, rel=1e-6)


def test_homes_ledgers_keys_and_results_carry_on(tmp_path):
    shutil.copytree(STORED / "homes", tmp_path / "homes")
    with serving(tmp_path / "homes") as (analyst, services):
        assert services["keyholder-1"]._keyrings["bfv"].key_digest.hex() == FACTS["key"]
        earlier = result_of(analyst.follow(FACTS["job"]))
        assert earlier.summary["estimate"].tolist() == FACTS["estimates"]
        later = analyst.run("cox", CoxOptions(example.FORMULA))
    assert later.result["coefficients"][0]["estimate"] == pytest.approx(-0.2638716, abs=1e-7)
    assert [receipt.queries for receipt in later.receipts] == [FACTS["rounds"] + later.rounds] * 3


def test_a_stored_result_opens_after_the_study_gains_a_verifier(tmp_path):
    shutil.copytree(STORED / "homes", tmp_path / "homes")
    with serving(tmp_path / "homes") as (analyst, services):
        roster = analyst.study.roster
        news = services[roster.aggregator]._store.news(FACTS["job"])
    amended = replace(analyst.study, federation=replace(roster, revision=3, verifier="keyholder-2"))
    assert outcome_of(news, FACTS["job"], analyst.identity.card, amended, embedded=False).verifier == ""


def test_exports_with_questions_and_decisions_still_verify():
    folder = STORED.with_name("exports-2")
    done = CliRunner().invoke(main, ["audit", "verify", f"{folder}/exports.jsonl", "--study", f"{folder}/study.yaml"])
    assert done.exit_code == 0
    for words in ("ann asked for", "Ida approved", "Not in the protocol.", "epsilon: 8 → 2", "data was reloaded"):
        assert words in done.stdout
