"""Whole plans, on the lymphoma example."""

import json

import msgspec
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import coxveil
from coxveil import Plan, example
from coxveil.analyst.command import Spending
from coxveil.cli import main
from coxveil_core.analyses.plan.analysis import PLAN, PRIVATE_PLAN
from coxveil_core.analyses.plan.steps import lay_out
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.derivation import with_derived
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.loading import load_study
from coxveil_site.sources import read_table, site_files

pytestmark = pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")
STUDY = load_study(example.STUDY)
TABLES = {name: read_table(path, STUDY.columns) for name, path in site_files(example.SITES).items()}
ROWS = pd.concat(map(pd.read_csv, sorted(example.SITES.glob("*.csv"))))
MODEL, SURVIVAL = "Surv(time, status) ~ BMP6 + LN_sig", "Surv(time, status)"
EFFECT = {"formula": f"{SURVIVAL} ~ I(BMP6 > 0)", "adjust": "LN_sig + GCB_sig"}
PLACE = ["--study", str(example.STUDY), "--local", str(example.SITES)]
STEPS = {
    "cohort": ("describe", {"columns": ["BMP6"], "by": "IPI"}),
    "curves": ("km", {"formula": f"{SURVIVAL} ~ IPI"}),
    "model": ("fit", {"formula": MODEL, "checks": True, "nested": "~ BMP6"}),
    "logistic": ("glm", {"formula": "I(BMP6 > 0) ~ LN_sig", "family": "binomial"}),
    "weighted": ("effect", EFFECT),
}


def in_the_clear(plan, rho=0.0, selector=False):
    options = plan.options(Spending(1.0 if rho else None), lambda: STUDY.columns)
    rehearsal = Rehearsal(PRIVATE_PLAN if rho else PLAN, options, STUDY.columns, TABLES)
    result, sums = rehearsal.run(rho=rho, seed=1, selector=selector)
    return result.steps, sums


def mean_of(step):
    return step.result["groups"][0]["variables"][0]["mean"]


def test_each_exact_step_equals_its_command_alone_and_all_share_rounds(federation, monkeypatch):
    plan, said = Plan("paper", where="MHC2_sig > -2"), []
    for name, (analysis, arguments) in STEPS.items():
        plan.add(name, analysis, **arguments)
    with monkeypatch.context() as patch:
        patch.setattr(federation, "progress", said.append)
        results = federation.plan_run(plan)
    printed = json.loads(results.to_json())["steps"]
    for name, (analysis, arguments) in STEPS.items():
        alone = json.loads(getattr(federation, analysis)(**arguments, where="MHC2_sig > -2").to_json())
        of_the_job = dict.fromkeys(("job", "receipts", "checked_decryptions"))
        assert printed[name] | of_the_job == alone | of_the_job
        assert printed[name]["checked_decryptions"]["rounds"] <= results.rounds
    assert results.rounds == max(step["rounds"] for step in printed.values())
    assert said and all("steps done" in line or "Waiting" in line for line in said)


def test_a_step_starts_as_soon_as_what_it_uses_is_done():
    plan = Plan("chain").add("quick", "fit", formula=f"{SURVIVAL} ~ BMP6").add("slow", "effect", **EFFECT)
    steps, sums = in_the_clear(plan.add("next", "describe", columns=["score"], use={"score": "quick.risk"}))
    assert sums.rounds == max(steps["slow"].rounds, steps["quick"].rounds + steps["next"].rounds)
    assert sums.rounds < steps["slow"].rounds + steps["next"].rounds


def test_a_risk_score_is_the_linear_predictor_even_through_a_chain():
    plan = Plan("chain").add("first", "fit", formula=MODEL)
    plan.add("second", "fit", formula=f"{SURVIVAL} ~ score", use={"score": "first.risk"})
    steps, _ = in_the_clear(plan.add("third", "describe", columns=["again"], use={"again": "second.risk"}))
    beta = [row["estimate"] for row in steps["first"].result["coefficients"]]
    assert steps["second"].result["coefficients"][0]["estimate"] == pytest.approx(1)
    assert mean_of(steps["third"]) == pytest.approx((ROWS[["BMP6", "LN_sig"]] @ beta).mean())


def test_a_logistic_models_fitted_values_average_to_the_share_observed():
    plan = Plan("fitted").add("model", "glm", **STEPS["logistic"][1])
    steps, _ = in_the_clear(plan.add("table", "describe", columns=["p"], use={"p": "model.fitted"}))
    assert mean_of(steps["table"]) == pytest.approx((ROWS["BMP6"] > 0).mean())


@pytest.mark.parametrize("settings", [{"estimand": "overlap"}, {"stabilise": True, "trim": 0.3, "max_weight": 1.1}])
def test_a_fit_with_an_effects_weights_gives_that_effect(settings):
    plan = Plan("weights").add("effect", "effect", **EFFECT, **settings)
    steps, _ = in_the_clear(plan.add("fit", "fit", formula=EFFECT["formula"], weights="w", use={"w": "effect.weights"}))
    effect, fit = (steps[name].result["coefficients"][0] for name in steps)
    assert (fit["estimate"], fit["se"]) == pytest.approx((effect["estimate"], effect["se"]))


@pytest.mark.parametrize("selector", [False, True])
@pytest.mark.parametrize(
    ("analysis", "arguments", "offer"),
    [
        ("select_cut_point", {"outcome": SURVIVAL, "column": "LN_sig", "at": 5}, "high_risk"),
        ("select_cut_point", {"outcome": SURVIVAL, "column": "BMP6", "at": 5}, "high_risk"),
        ("select_rule", {"outcome": SURVIVAL, "rules": ["LN_sig > 0", "LN_sig < 0"], "at": 5}, "high_risk"),
        ("select quantile", {"column": "BMP6", "probability": 0.3}, "above"),
    ],
)
def test_a_later_step_groups_by_the_winner_of_a_selection(analysis, arguments, offer, selector):
    plan = Plan("cut").add("cut", analysis, **arguments)
    steps, sums = in_the_clear(plan.add("n", "count", filters="side == 1", use={"side": f"cut.{offer}"}), 1e4, selector)
    winner = steps["cut"].result["winner"]
    flagged = ROWS.query(f"BMP6 > {winner}" if offer == "above" else winner)
    assert steps["n"].result["counts"][0]["count"] == pytest.approx(len(flagged), abs=0.5)
    assert sums.spent == pytest.approx(sum(step.rho_spent for step in steps.values())) and sums.spent <= 1e4


def test_every_offered_column_depends_on_one_patient_alone_to_the_last_bit():
    plan = Plan("all").add("fit", "fit", formula=MODEL).add("glm", "glm", **STEPS["logistic"][1])
    uses = {"a": "fit.risk", "b": "glm.score", "c": "glm.fitted", "d": "effect.weights"}
    plan.add("effect", "effect", **EFFECT).add("table", "describe", columns=list(uses), use=uses)
    options, table = plan.options(Spending(), lambda: STUDY.columns), TABLES["type-iii"]
    derived = lay_out(Scope(STUDY.columns, tuple(TABLES)), options, private=False)["table"].node.step.derived
    numbers = np.random.default_rng(0).uniform(0.1, 2, sum(one.length for one in derived))
    whole = with_derived(table, derived, numbers).columns
    alone = [with_derived(patient, derived, numbers).columns for patient in table.blocks(1)]
    for name in uses:
        assert np.isfinite(whole[name]).any()
        assert np.array_equal(whole[name], np.concatenate([one[name] for one in alone]), equal_nan=True)


def test_the_cohort_confines_every_step_and_no_steps_filter_escapes_it():
    plan = Plan("cohort", where="BMP6 > 0").add("n", "count", filters=["LN_sig > 0 or LN_sig < -1"]).add("all", "count")
    steps, _ = in_the_clear(plan)
    cohort = ROWS.query("BMP6 > 0")
    expected = [len(cohort.query("LN_sig > 0 or LN_sig < -1")), len(cohort)]
    assert [step.result["counts"][0]["count"] for step in steps.values()] == expected
    with pytest.raises(InputError, match="In the step 'out'"):
        in_the_clear(plan.add("out", "describe", where="BMP6 > 0) or (BMP6 <= 0"))


def test_a_private_plan_shares_out_one_budget(federation):
    plan = Plan("paper").add("table", "describe", columns=["BMP6"]).add("model", "fit", formula=MODEL, share=3)
    results = federation.plan_run(plan.add("median", "select_quantile", column="BMP6"), epsilon=4)
    steps, privacy = results.values.steps, results.privacy
    assert (privacy.epsilon, results.failed) == (pytest.approx(4), {})
    assert steps["model"].rho == pytest.approx(3 * steps["table"].rho)
    assert all(0 < step.rho_spent <= step.rho for step in steps.values())
    assert sum(step.rho_spent for step in steps.values()) <= privacy.rho_spent * (1 + 1e-9) <= privacy.rho * (1 + 1e-9)


def test_a_failed_step_leaves_the_others_standing_and_says_what_it_spent(tmp_path):
    (tmp_path / "plan.yaml").write_text(f"""
name: paper
steps:
  nobody: {{analysis: fit, formula: "{MODEL}", where: "BMP6 > 99"}}
  heir: {{analysis: describe, columns: [score], use: {{score: nobody.risk}}}}
  model: {{analysis: fit, formula: "{MODEL}"}}
""")
    saved = tmp_path / "paper.json"
    done = CliRunner().invoke(
        main, ["plan", "run", str(tmp_path / "plan.yaml"), *PLACE, "--json", "--save", str(saved)]
    )
    printed = json.loads(done.stdout)
    assert (done.exit_code, list(printed["steps"]), list(printed["failed"])) == (1, ["model"], ["nobody", "heir"])
    assert "It uses the step nobody, which failed. It spent nothing." in done.stderr
    assert "of the plan's unprotected releases" in done.stderr
    assert coxveil.load(saved)["model"].n == len(ROWS)


@pytest.mark.parametrize(
    ("step", "flags", "cause"),
    [
        ("{formula: x}", [], "Add the key `analysis`"),
        ("{analysis: plan_run}", [], "There is no analysis 'plan_run'"),
        ("{analysis: fit, formula: 'Surv(time, status) ~ BMP7'}", [], "BMP7"),
        ("{analysis: fit, formula: 'Surv(time, status) ~ BMP6', robsut: true}", [], "no argument 'robsut'"),
        ("{analysis: fit, formula: 'Surv(time, status) ~ BMP6', robust: true}", ["--epsilon", "1"], "no private form"),
        ("{analysis: count, epsilon: 1}", [], "Give a step a `share`"),
        ("{analysis: count, share: 0}", [], "share cannot be 0"),
        ("{analysis: count, mechanism: randomized}", ["--epsilon", "1"], "not in its job's mode"),
        ("{analysis: select_quantile, column: BMP6}", [], "always private"),
        ("{analysis: count, use: {x: later.risk}}", [], "names no earlier step"),
        ("{analysis: count, use: {x: first.weights}}", [], "offers no 'weights'. Choose from"),
        ("{analysis: count, use: {BMP6: first.risk}}", [], "column named 'BMP6'"),
        ("{analysis: sweep, formula: 'Surv(time, status) ~ BMP6'}", [], "another kind of encryption"),
    ],
)
def test_a_fault_names_its_step_and_line_before_anything_is_sent(step, flags, cause, tmp_path, monkeypatch):
    monkeypatch.setattr("coxveil.analyst.client.Analyst._hand_over", pytest.fail)
    path = tmp_path / "plan.yaml"
    path.write_text(f"name: paper\nsteps:\n  first: {{analysis: fit, formula: '{MODEL}'}}\n  second: {step}\n")
    done = CliRunner().invoke(main, ["plan", "run", str(path), *PLACE, *flags])
    assert "plan.yaml, line 4: In the step 'second'" in done.stderr and cause in done.stderr


def test_the_fingerprint_follows_the_questions_and_not_the_layout(tmp_path):
    def fingerprint(plan):
        return plan.options(Spending(), lambda: STUDY.columns).fingerprint

    (tmp_path / "plan.yaml").write_text(f"steps:\n  a:\n    formula: {MODEL}  # main\n    analysis: fit\nname: p\n")
    written = fingerprint(Plan.load(tmp_path / "plan.yaml"))
    assert written == fingerprint(Plan("p").add("a", "fit", formula=MODEL, ties="efron", share=1))
    assert written != fingerprint(Plan("p").add("a", "fit", formula=MODEL, share=2))


def test_a_rehearsal_gives_each_steps_error_and_moves_budget_to_a_starved_model(tmp_path):
    plan = Plan("paper").add("table", "describe", columns=["BMP6"], share=30).add("model", "fit", formula=MODEL)
    plan.add("median", "select_quantile", column="BMP6")
    rehearsed = coxveil.rehearse_plan(plan, STUDY, coxveil.Scenario(1000), 4, repeat=4, seed=1)
    assert rehearsed.errors.keys() == {"table", "model"}
    shares = rehearsed.suggested_shares
    assert (shares["model"] > 5, shares["median"], sum(shares.values())) == (True, 1, pytest.approx(32, abs=1))
    fits = json.loads(rehearsed.to_json())["fits"]
    assert len({fit["steps"]["model"]["coefficients"][0]["estimate"] for fit in fits}) == 4
    rehearsed.save(tmp_path / "saved.json")
    assert str(coxveil.load(tmp_path / "saved.json")) == str(rehearsed)


@pytest.mark.slow
def test_a_rehearsal_on_local_rows_compares_a_dependent_step_with_its_exact_form(federation):
    plan = Plan("paper", where="BMP6 > -1").add("model", "fit", formula=MODEL)
    plan.add("scores", "describe", columns=["score"], use={"score": "model.risk"})
    rehearsed = federation.plan_run(plan, epsilon=8, rehearse=2)
    assert rehearsed.errors.keys() == {"model", "scores"}
    exact = msgspec.to_builtins(rehearsed.steps["scores"].fits[0].exact)
    assert exact["groups"][0]["variables"][0]["mean"] == mean_of(in_the_clear(plan)[0]["scores"])
