"""What a reader sees of these options, through the encrypted federation."""

import pytest

import coxveil
from coxveil import example

MODEL = "Surv(time, status) ~ ns(BMP6, df = 2)"


@pytest.fixture(scope="module")
def federation():
    with coxveil.Federation.local(example.SITES, example.STUDY) as opened:
        yield opened


def shown(result, folder):
    """A saved result, and the words of its text, methods and first three plots."""
    result.save(folder / "result.json")
    loaded = coxveil.load(folder / "result.json")
    view = loaded.view()
    return loaded, " ".join([loaded.text(), view.methods, *(plot.render("svg").decode() for plot in view.plots[:3])])


def test_a_fit_shows_its_subgroups_sites_and_knots(federation, tmp_path):
    fit, page = shown(federation.fit(MODEL, subgroups="IPI", heterogeneity=True, checks=True), tmp_path)
    assert fit.subgroups.loc["IPI=Low", "events"].tolist() == [fit.values.subgroups[0].subgroups[0].events] * 2
    assert fit.heterogeneity["q"].tolist() == [one.q for one in fit.values.heterogeneity]
    assert fit.by_site["events"].sum() == 2 * fit.events
    for words in ("Interaction p", "Random effects", "DerSimonian", "within subgroups of IPI", "boundary knots at"):
        assert words in page


def test_table_one_shows_quartiles_and_differences(federation, tmp_path):
    table, page = shown(federation.describe(["BMP6", "status"], by="IPI", quartiles=True, smd=True), tmp_path)
    group = table.values.groups[2]
    row = table.summary.loc[group.group, "BMP6", ""]
    assert (row["median"], row["smd"]) == (group.variables[0].quartiles.median, group.variables[0].smd)
    for words in ("BMP6, median (quartiles)", "SMD, IPI=High", "Standardised differences from IPI=Low"):
        assert words in page


def test_curves_show_restricted_means_and_their_differences(federation, tmp_path):
    curves, page = shown(federation.km("Surv(time, status) ~ IPI", rmst=5, robust=True), tmp_path)
    means = curves.rmst["estimate"]
    assert means["IPI=High minus IPI=Low"] == pytest.approx(means["IPI=High"] - means["IPI=Low"])
    for words in ("Restricted mean survival up to 5", "Risk by 5", "area under each curve"):
        assert words in page
