"""The command and its outputs, through an encrypted federation."""

import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import coxveil
from coxveil.cli import main
from tests.support.effects import ADJUST, FOLDER, FORMULA


def test_the_command_infers_its_columns_and_writes_every_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sites").mkdir()
    for site, rows in pd.read_csv(FOLDER / "cohort.csv").groupby("site"):
        rows.drop(columns="site").to_csv(f"sites/{site}.csv", index=False)
    words = ["effect", FORMULA, "--adjust", ADJUST, "--trim", "0.15", "--rmst", "40", "--bootstrap", "20"]
    words += ["--subgroups", "age", "--cut", "age=60", "--local", "sites"]
    words += ["--save", "effect.json", "--csv", "effect.csv", "--plot", "effect.svg", "--report", "effect.html"]
    done = CliRunner().invoke(main, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    for text in ("E-value", "Restricted mean up to 40", "Effective size", "Trimmed", "Bootstrap", "Subgroups"):
        assert text in done.stdout
    expected = json.loads((FOLDER / "answers.json").read_text())["trimmed"]
    assert pd.read_csv("effect.csv")["estimate"].tolist() == pytest.approx([expected["estimate"]])
    assert "Interaction p" in Path("effect.svg").read_text("utf-8")
    page = Path("effect.html").read_text("utf-8")
    for text in ("outside 0.15 to 0.85", "propensity model was refitted", "Balance between the arms", "smoothed"):
        assert text in page
    result = coxveil.load("effect.json")
    assert isinstance(result, coxveil.TreatmentEffect)
    assert result.balance["after"].tolist() == pytest.approx(expected["after"])
    assert result.values.rmst_difference.se == pytest.approx(expected["differences"]["se"][1])
    assert result.plot_balance().get_xlabel() == "Absolute standardised difference"
