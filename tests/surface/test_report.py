import base64
import csv
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from msgspec.structs import replace

from coxveil import Federation, example
from coxveil.analyst.report.methods import methods_paragraphs
from coxveil.analyst.views.privacy import joint_statement
from coxveil_core.study.dictionary import Category, Event, Number, Time
from coxveil_core.study.loading import load_study
from coxveil_core.study.study import Study
from tests.support.browser import evaluate

SCRIPT = "<script>document.title='run'</script>"
LEVELS = {"Low": "=1+1", "Medium": SCRIPT, "High": r"$\nonsense{$ & <b>x</b>"}


@pytest.fixture(scope="module")
def hostile():
    """A fit and its curves, from a study whose names would be code to a browser, a spreadsheet or matplotlib."""
    frames = {path.stem: pd.read_csv(path) for path in example.SITES.glob("*.csv")}
    frames = {
        site: rows.assign(**{"=1+1": rows.IPI.map(LEVELS), "<script>": rows.LN_sig}) for site, rows in frames.items()
    }
    columns = {
        "time": Time(max=25, resolution=0.1),
        "status": Event(censored=0, event=1),
        "=1+1": Category(tuple(LEVELS.values())),
        "<script>": Number((-3, 3)),
    }
    profiles = [{"=1+1": level, "<script>": 0} for level in LEVELS.values()]
    with Federation.local(frames, Study(name=f"</title>{SCRIPT}", columns=columns)) as federation:
        fit = federation.fit("Surv(time, status) ~ `<script>` + `=1+1`", checks=True, pooled=True, predict=profiles)
        return fit, federation.km("Surv(time, status) ~ `=1+1`")


@pytest.fixture(scope="module")
def report(hostile, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    hostile[0].report(path, hostile[1])
    return path


@pytest.mark.browser
def test_the_report_shows_everything_in_chromium_and_names_stay_text(hostile, report):
    fit, curves = hostile
    shown = evaluate(
        report,
        """{
            title: page.title,
            text: page.body.innerText,
            terms: [...page.querySelector("tbody").rows].map(row => row.cells[0].innerText),
            ratios: [...page.querySelector("tbody").rows].map(row => Number(row.cells[2].innerText)),
            injected: page.querySelectorAll("script, b").length,
            images: [...page.images].map(image => image.naturalWidth),
            links: [...page.querySelectorAll("[src], [href]")].map(e => e.src || e.getAttribute("href")),
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        }""",
        width=420,
    )
    assert shown["title"] == f"Study </title>{SCRIPT}"
    assert shown["terms"] == list(fit.summary.index)
    assert shown["ratios"] == pytest.approx(fit.summary["hazard_ratio"].tolist(), abs=1e-4)
    assert (shown["injected"], shown["overflow"]) == (0, 0)
    assert len(shown["images"]) >= 3 and min(shown["images"]) > 300
    assert all(link.startswith(("data:", "#")) for link in shown["links"])
    for words in ("Tests of proportional hazards", "Concordance", "Kaplan–Meier", "We fitted", "No guarantee"):
        assert words in shown["text"]
    assert all(receipt.digest[:16] in shown["text"] for receipt in fit.outcome.receipts + curves.outcome.receipts)


def test_names_stay_text_in_figures(report):
    images = re.findall(r"data:image/svg\+xml;base64,([^\"]+)", report.read_text("utf-8"))
    assert len(images) >= 3
    for image in images:
        root = ElementTree.fromstring(base64.b64decode(image))
        assert r"$\nonsense{$" in "".join(root.itertext())
        assert not root.findall(".//{*}script")


def test_names_stay_text_in_a_notebook(hostile):
    for result in hostile:
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script" not in result._repr_html_()


def test_names_stay_text_in_csv(hostile, tmp_path):
    for result in hostile:
        result.to_csv(tmp_path / "table.csv")
        with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert any("=1+1" in cell for cell in cells)
        assert not any(cell.startswith("=") for cell in cells)


def test_the_methods_claim_only_what_was_done(lymphoma, full_fit, private_fit):
    plain = lymphoma.fit("Surv(time, status) ~ IPI", ties="breslow", robust=True)
    results = {"plain": plain, "full": full_fit, "private": private_fit}
    paragraphs = {name: methods_paragraphs([result])[0] for name, result in results.items()}
    claims = {
        "Breslow": ["plain"],
        "sandwich": ["plain"],
        "Efron": ["full"],
        "Harrell": ["full"],
        "Nested": ["full"],
        "site gcb": ["full"],
        "No differential privacy": ["plain", "full"],
        "(ε = 4, δ = 1e-05)": ["private"],
        "piecewise": ["private"],
        "penal": [],
        "rounded": [],
    }
    assert {claim: [name for name, text in paragraphs.items() if claim in text] for claim in claims} == claims


def test_the_methods_say_when_times_were_rounded():
    study = load_study(example.STUDY)
    columns = study.columns | {"time": replace(study.columns["time"], resolution=0.5, round_up=True)}
    with Federation.local(example.SITES, replace(study, columns=columns)) as federation:
        formula = "Surv(time, status) ~ IPI"
        results = federation.fit(formula, pooled=True), federation.km(formula), federation.fit(formula, zph="km")
    said = ["rounded up to multiples of 0.5" in methods_paragraphs([result])[0] for result in results]
    assert said == [True, True, False]
    assert "For this test, times were rounded up" in " ".join(str(results[2]).split())


def test_results_on_one_page_add_up(full_fit, private_fit):
    once = private_fit.outcome
    assert joint_statement([once, once]) == ""
    assert "ρ = 0.7463" in joint_statement([once, replace(once, job="another")])
    assert "no guarantee" in joint_statement([once, full_fit.outcome])
