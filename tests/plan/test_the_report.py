"""A plan's report, as its reader finds it."""

import base64
import html
import io
import re

import pandas as pd
import pytest
from click.testing import CliRunner

from coxveil import Plan, example
from coxveil.analyst.report.methods import plan_methods
from coxveil.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")
ROWS = pd.concat(map(pd.read_csv, sorted(example.SITES.glob("*.csv"))))
MODEL = "Surv(time, status) ~ LN_sig + IPI"


def page_of(results, folder):
    results.report(folder / "paper.html")
    return (folder / "paper.html").read_text("utf-8")


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2])).split())


def downloads(page):
    found = re.findall(r'download="([^"]+)" href="data:[^,]+,([^"]+)"', page)
    return {name: base64.b64decode(content) for name, content in found}


@pytest.fixture(scope="module")
def exact(federation):
    plan = Plan("A <b>paper</b>", purpose="<script>why</script>", where="BMP6 > -1")
    plan.add("cohort", "describe", columns=["IPI"])
    plan.add("model", "fit", formula=MODEL, checks=True)
    plan.add("high", "km", formula="Surv(time, status) ~ 1", where="score > 0", use={"score": "model.risk"})
    plan.add("nobody", "fit", formula=MODEL, where="BMP6 > 99")
    return federation.plan_run(plan)


@pytest.fixture(scope="module")
def page(exact, tmp_path_factory):
    return page_of(exact, tmp_path_factory.mktemp("report"))


def test_the_cohort_has_one_size_and_each_step_its_own_cases(exact, page):
    cohort, text = ROWS[ROWS["BMP6"] > -1], words(page)
    complete, high = cohort.dropna(subset="IPI"), round(exact["high"].values.n)
    assert f"those with BMP6 > -1: {len(cohort)} patients" in text
    assert f"excluded {len(ROWS) - len(cohort)} of {len(ROWS)} patients" in text
    missing = f"Left out: {len(cohort) - len(complete)} (missing value)"
    assert f"model {len(complete)} analysed {complete['status'].sum()} events {missing}" in text
    assert re.search(rf"high {high} analysed \d+ events Left out: {len(cohort) - high} \(its own filter\)", text)


def test_it_reads_in_a_papers_order_with_numbered_exhibits(page):
    headings = [heading.strip() for heading in re.findall(r"<h2>([^<]+)", page)]
    assert headings[:3] == ["Cohort", "Characteristics of the patients", "Cox regression"]
    assert headings[4:] == ["Model checks", "Steps that failed", "Methods", "Privacy and verification"]
    for kind, tag in (("Table", "<table"), ("Figure", "<figure")):
        assert re.findall(rf"<b>{kind} (\d+)\.", page) == [str(place + 1) for place in range(page.count(tag))]
    assert "proportional hazards" in words(page).partition("Steps that failed")[0].rpartition("Model checks")[2]
    assert re.search(r"nobody\. There are no events .* It had a part in 1 of", words(page))
    assert "computed score from the result of the step model (its risk)" in words(page)


def test_a_ratio_is_one_cell_and_every_table_has_its_csv(exact, page):
    row, files = exact["model"].summary.loc["IPIHigh"], downloads(page)
    assert f"IPI: High (vs Low) {row.hazard_ratio:.2f} ({row.hr_low:.2f} to {row.hr_high:.2f}) <0.001" in words(page)
    assert sum(name.startswith("table-") for name in files) == page.count("<table")
    saved = pd.read_csv(io.BytesIO(files["table-2.csv"]), index_col="term")
    assert saved.loc["IPIHigh", "estimate"] == pytest.approx(row.estimate, rel=1e-14)


def test_the_page_is_inert_and_loads_nothing(page):
    assert "<script" not in page and "<b>paper" not in page
    assert all(address.startswith(("#", "data:")) for address in re.findall(r'(?:href|src)="([^"]*)"', page))


@pytest.mark.slow
def test_a_private_report_states_one_epsilon_and_verifies_by_its_own_commands(federation, tmp_path, monkeypatch):
    results = federation.plan_run(example.PLAN, epsilon=4)
    page = page_of(results, tmp_path)
    assert words(page).count("satisfies (ε = 4, δ = 1e-05)") == 1
    assert results.fingerprint in page
    monkeypatch.chdir(tmp_path)
    files = downloads(page) | {"study.yaml": example.STUDY.read_bytes(), "plan.yaml": example.PLAN.read_bytes()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for command in re.search(r">(coxveil plan verify[^<]+)<", page)[1].splitlines():
        done = CliRunner().invoke(main, command.split()[1:])
        assert done.exit_code == 0, done.output
    assert words((tmp_path / "again.html").read_text("utf-8")) == words(page)


def test_no_method_is_told_twice(exact):
    methods = {"a": "We fitted A. So and so.", "b": "We fitted B. So and so.", "c": "We fitted A. So and so."}
    told = dict(plan_methods(exact.outcome, methods, {}))
    assert told["Step b"] == "We fitted B. The method was otherwise that of the step a."
    assert told["Step c"] == "The method was that of the step a."
