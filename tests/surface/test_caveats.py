"""What a reader must know is said beside the number, in the tables and in the figures."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager, get_data_path
from matplotlib.figure import Figure

from coxveil import Federation
from coxveil.analyst.commands.output import Output
from coxveil.analyst.views.figures import FontWarning, Plot
from coxveil_core.engine.rehearsal import SeededNoise
from coxveil_core.study.dictionary import Category, Event, Number, Time
from coxveil_core.study.study import Study

pytestmark = pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")
DEATH = "Surv(time, cause == 'death')"


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    monkeypatch.setattr("coxveil_site.service.SecureNoise", lambda: SeededNoise(0))


@pytest.fixture(scope="module")
def trial():
    rng, n = np.random.default_rng(0), 240
    columns = {
        "time": Time(100),
        "cause": Event(0, causes={"relapse": 1, "death": 2}),
        "arm": Category(("none", "hormone")),
        "stage": Category(("I", "II", "III")),
        "age": Number((18, 100)),
        "w": Number(),
    }
    rows = pd.DataFrame({"time": rng.integers(1, 40, n), "cause": rng.choice(3, n, p=(0.6, 0.3, 0.1))})
    rows = rows.assign(arm=rng.choice(["none", "hormone"], n), stage=rng.choice(["II", "III"], n))
    rows = rows.assign(age=rng.integers(30, 80, n), w=rng.uniform(0.5, 2, n))
    rows.loc[0, ["time", "cause"]] = 60, 2
    with Federation.local({"a": rows[::2], "b": rows[1::2]}, Study(name="trial", columns=columns)) as federation:
        yield federation


def said(result):
    return " ".join(result.text(warnings=False).split())


def drawn(result):
    return result.plot(Figure().add_subplot())


def test_a_fit_says_what_qualifies_its_numbers(trial):
    profile = {"arm": "none", "stage": "II", "age": 150}
    fit = trial.fit("Surv(time, cause != 0) ~ arm + stage + age", pooled=True, checks=True, predict=[profile])
    for words in (
        "Concordance within sites",
        "differs from R's on the pooled rows",
        "Outcome: composite of relapse and death",
        "reference level of stage is empty",
        "outside the study's ranges: age = 150",
    ):
        assert words in said(fit)
    axes = drawn(fit)
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["arm: none", "arm: hormone", "stage: I", "stage: II", "stage: III", "age"]
    assert [axes.texts[row].get_text() for row in (0, 2)] == ["1 (reference)", "reference, but empty"]


def test_a_robust_comparison_and_a_bootstrap_are_named(trial):
    fit = trial.fit("Surv(time, cause == 'relapse') ~ arm + age", weights="w", nested="~ age", bootstrap=40)
    assert "Robust Wald tests of nested models" in said(fit)
    assert "Bootstrap percentile intervals" in said(fit)
    assert "robust Wald tests" in fit.view().methods and "40 Poisson bootstrap" in fit.view().methods
    assert fit.summary["bootstrap_ci_low"].tolist() == [term.ci_low for term in fit.values.bootstrap.terms]


def test_curves_say_that_they_are_weighted_or_of_a_composite(trial):
    curves = trial.km("Surv(time, cause != 0) ~ arm", weights="w")
    assert said(curves).startswith("Weighted Kaplan–Meier")
    assert "composite of relapse and death" in said(curves)
    assert " ".join(drawn(curves).get_ylabel().split()) == "Survival free of relapse and death (weighted)"


def test_a_private_curve_that_ends_early_leaves_its_median_unknown(trial):
    curves = trial.km(f"{DEATH} ~ 1", where="time < 30", epsilon=500)
    assert curves.medians["all"].estimate is None
    assert "not reached" not in said(curves) and "> marks where the curve ends" in said(curves)
    assert "median is unknown" in curves.warnings[-1]


def test_the_band_reaches_the_last_step_and_the_axis_keeps_its_ticks(trial):
    curves = trial.km(f"{DEATH} ~ 1", times=[7, 8])
    axes = drawn(curves)
    assert curves.values.curves[0].survival.estimate[-1] == 0
    assert max(path.vertices[:, 0].max() for path in axes.collections[0].get_paths()) == 60
    assert {0, 20, 40, 60} <= set(axes.get_xticks())


def test_exact_counts_are_written_as_whole_numbers(trial):
    counts, table, curves = trial.count(), trial.describe("arm"), trial.km(f"{DEATH} ~ 1")
    assert counts.table().csv().split()[1] == "all,all,240,0,240,240"
    assert table.summary["count"].dtype == curves.summary["at_risk"].dtype == np.int64
    assert repr(json.loads(counts.to_json())["counts"][0]["count"]) == "240"
    assert repr(json.loads(table.to_json())["groups"][0]["n"]) == repr(json.loads(curves.to_json())["n"]) == "240"


def test_a_figure_borrows_from_other_fonts_and_warns_of_what_none_has(monkeypatch):
    own = [font for font in font_manager.fontManager.ttflist if font.fname.startswith(get_data_path())]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    chinese, script = (Plot("", lambda axes, text=text: axes.set_xlabel(text)) for text in ("对照", "\U0001d49c"))
    with pytest.warns(FontWarning, match="对照.*svg"):
        chinese.render("png")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        chinese.render("svg")
        script.show(Figure().add_subplot()).figure.draw_without_rendering()


def test_a_command_prints_the_warning_about_fonts(trial, tmp_path, capsys, monkeypatch):
    own = [font for font in font_manager.fontManager.ttflist if font.fname.startswith(get_data_path())]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    counts = trial.count()
    monkeypatch.setattr(counts, "_draw", lambda axes: axes.set_xlabel("对照"))
    Output(plot=tmp_path / "counts.png").emit(counts)
    assert "Warning: No installed font has the characters 对照" in capsys.readouterr().err
