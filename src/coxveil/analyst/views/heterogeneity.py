"""The sites' own fits, and their random-effects summary."""

from coxveil.analyst.views.cox_tables import ratio_cells, ratio_fields
from coxveil.analyst.views.figures import Plot
from coxveil.analyst.views.listing import Cell, Field, Listing, p_value, percent
from coxveil.analyst.views.sectioned_forest import Row, sectioned_forest
from coxveil_core.analyses.cox.result import CoxResult
from coxveil_core.numerics.inference import Coefficient
from coxveil_core.numerics.random_effects import Heterogeneity

METHODS = (
    "The model was also fitted at each site alone, and each coefficient's estimates were combined by DerSimonian and "
    "Laird's random-effects method, with Cochran's Q and I² for heterogeneity."
)


def heterogeneity_listing(fit: CoxResult) -> Listing:
    fields = [Field("term", "Term"), Field("sites", "Sites"), *ratio_fields(fit.level), Field("tau2", "τ²")]
    fields += [Field("i2", "I²", "{:.0%}".format), Field("q", "Q", "{:.2f}".format), Field("q_p", "p of Q", p_value)]
    rows: list[list[Cell]] = []
    for one in fit.heterogeneity:
        sites = sum(row.estimate is not None for row in one.by_site)
        rows.append([one.term, sites, *ratio_cells(_summary(one)), one.tau2, one.i2, one.q, one.q_p])
    return Listing("Random-effects summary of the sites' own fits", fields, rows)


def site_listing(fit: CoxResult) -> Listing:
    fields = [Field("term", "Term"), Field("site", "Site"), Field("patients", "Patients"), Field("events", "Events")]
    rows: list[list[Cell]] = [
        [one.term, count.site, count.patients, count.events, *ratio_cells(row)]
        for one in fit.heterogeneity
        for count, row in zip(fit.site_counts, one.by_site, strict=True)
    ]
    return Listing("The sites' own fits", [*fields, *ratio_fields(fit.level)], rows, index=2)


def site_plots(fit: CoxResult) -> list[Plot]:
    """One for each term, since terms differ in scale."""
    plots = []
    for one in fit.heterogeneity:
        pairs = zip(fit.site_counts, one.by_site, strict=True)
        rows = [Row(one.term), *(Row(count.site, row, count.patients, count.events) for count, row in pairs)]
        remark = "" if one.q_p is None else f"{one.i2:.0%} ({p_value(one.q_p)})"
        rows.append(Row("Random effects", _summary(one), remark=remark, summary=True))
        caption = (
            f"Each site's own hazard ratio of {one.term}, with {percent(fit.level)} confidence intervals. The diamond "
            "is their random-effects summary."
        )
        plots.append(sectioned_forest(rows, fit.level, "I² (p of Q)", caption))
    return plots


def _summary(one: Heterogeneity) -> Coefficient:
    return Coefficient(one.term, one.estimate, one.se, one.ci_low, one.ci_high, one.p)
