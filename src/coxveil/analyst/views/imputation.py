"""What a reader is told of a result's imputations."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from coxveil.analyst.views.base import View
from coxveil.analyst.views.listing import Field, Listing, in_words, plural
from coxveil_core.analyses.imputation.result import Imputation
from coxveil_core.numerics.rubin import Combined

POOLED_TESTS = (
    "Tests of several coefficients were pooled by the F approximations D1, for the overall Wald test, and otherwise "
    "D2. Log-likelihoods are means over the imputations."
)


def imputed(view: View, imputation: Imputation | None, pooling: str) -> View:
    """The same view, with any imputations. `pooling` says how its other figures were combined."""
    if imputation is None:
        return view
    facts = [*view.facts, ("Imputations", f"{imputation.imputations:,}")]
    if not imputation.columns:
        note = "No covariate was missing, so nothing was imputed. Intervals and p-values used Student's t."
        return replace(view, facts=facts, methods=f"{view.methods} {note}")
    return replace(
        view,
        facts=facts,
        listings=[*view.listings, _columns(imputation), _terms(imputation)],
        methods=f"{view.methods} {_methods(imputation)} {pooling}",
    )


def combined_of(values: Mapping[str, Any]) -> Combined | None:
    """The parts of an imputed fit's covariance, from its JSON."""
    if not (imputation := values.get("imputation")):
        return None
    estimates = np.array([row["estimate"] for row in values["coefficients"]], np.float64)
    total, between = (np.array(matrix, np.float64) for matrix in (values["covariance"], imputation["between"]))
    count = imputation["imputations"]
    return Combined(estimates, total - (1 + 1 / count) * between, between, count, imputation["complete_df"])


def _columns(imputation: Imputation) -> Listing:
    headings = {"column": "Column", "missing": "Missing", "absent_sites": "Sites without it", "method": "Model"}
    fields = [Field(*each) for each in (headings | {"scale": "Scale"}).items()]
    rows = [[getattr(column, field.key) for field in fields] for column in imputation.columns]
    return Listing("Imputed values", fields, rows, f"{plural(imputation.incomplete, 'row')} lacked at least one value.")


def _terms(imputation: Imputation) -> Listing:
    fields = [
        Field("term", "Term"),
        Field("fmi", "Missing information", "{:.1%}".format),
        Field("df", show="{:,.0f}".format),
    ]
    note = "Each term's interval and p-value come from Student's t, on these degrees of freedom."
    return Listing("Pooling by Rubin's rules", fields, [(one.term, one.fmi, one.df) for one in imputation.terms], note)


def _methods(imputation: Imputation) -> str:
    models = [f"{one.scale} ({one.missing:,} missing, {one.method} regression)" for one in imputation.columns]
    hazard = " Each site used its own Nelson–Aalen hazard." * ("the event" in imputation.predictors)
    return (
        f"Missing covariates in {plural(imputation.incomplete, 'row')} were taken as missing at random and imputed "
        f"{imputation.imputations:,} times by chained equations, with {imputation.cycles} cycles of models fitted over "
        f"all sites: {in_words(models)}. The predictors were {in_words(imputation.predictors)}.{hazard} Imputed values "
        "stayed at the sites. Estimates were pooled by Rubin's rules, with Barnard and Rubin's degrees of freedom."
    )
