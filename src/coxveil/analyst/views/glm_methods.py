"""A generalised linear model in a manuscript's words. Each sentence is there only if the fit did what it says."""

from coxveil.analyst.views.coefficient_tables import Measure
from coxveil.analyst.views.knots import knots_sentences
from coxveil.analyst.views.lasso import lasso_sentences
from coxveil.analyst.views.listing import in_words, percent, plural
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.result import GlmResult

MODELS = {"binomial": "logistic", "poisson": "Poisson", "gaussian": "linear"}


def exact_methods(fit: GlmResult, options: GlmOptions, measure: Measure) -> str:
    intercepts = "an intercept for each site" if options.site_intercepts else "one intercept for all sites"
    criterion = "least squares" if fit.family == "gaussian" else "maximum likelihood"
    criterion = f"penalised {criterion}" if fit.lasso else criterion
    sentences = [
        f"{_model(fit, options)}, with {intercepts}, by {criterion}. The response was {fit.response}.",
        f"The fit used {plural(round(fit.n), 'row')}"
        + (f", restricted to {options.where}" if options.where else "")
        + (f"; we left out {left_out(fit)}." if fit.left_out else "."),
    ]
    sentences += knots_sentences(fit.knots)
    if options.weights:
        sentences.append(f"Rows were weighted by {options.weights}.")
    if not fit.converged:
        sentences.append("The fit did not converge.")
    if fit.separated:
        sentences.append(f"Because of separation, there was no finite estimate for {in_words(fit.separated)}.")
    if fit.lasso:
        return " ".join([*sentences, *lasso_sentences(fit.lasso)])
    errors = "robust (HC0 sandwich) standard errors" if fit.robust else "model-based standard errors"
    if fit.clusters:
        errors = (
            f"cluster-robust (sandwich) standard errors with the factor G/(G − 1), for G = {fit.clusters:,} clusters"
        )
    law = f" and Student's t on {fit.t_df:,} degrees of freedom" if fit.t_df else ""
    sentences.append(
        f"{measure.name}s are given with {percent(fit.level)} Wald confidence intervals and two-sided p-values, from "
        f"{errors}{law}."
    )
    return " ".join(sentences)


def private_methods(fit: GlmResult, options: GlmOptions, measure: Measure) -> str:
    rows = f"rows with {options.where} and no missing value" if options.where else "rows with no missing value"
    return (
        f"{_model(fit, options)}, with one intercept for all sites, to {rows} in its variables. The response was "
        f"{fit.response}. The coefficients were found by Newton steps on noisy sums of bounded contributions from each "
        f"patient, then shrunk towards zero according to the noise. {measure.name}s are given with "
        f"{percent(fit.level)} confidence intervals and two-sided p-values that allow for sampling variation, the "
        "noise and the shrinkage. The number of patients is noisy too."
    )


def left_out(fit: GlmResult) -> str:
    return ", ".join(f"{plural(rows, 'row')} ({reason})" for reason, rows in fit.left_out.items())


def _model(fit: GlmResult, options: GlmOptions) -> str:
    return f"We fitted the {MODELS[fit.family]} regression {options.formula}"
