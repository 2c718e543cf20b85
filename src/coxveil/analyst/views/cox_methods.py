"""A Cox fit in a manuscript's words. Each sentence is there only if the fit did what it says."""

from coxveil.analyst.views import heterogeneity
from coxveil.analyst.views.caveats import composite_of, composite_sentence
from coxveil.analyst.views.cox_tables import NESTED_TESTS, TRANSFORMS, baseline_name, left_out, measure_of
from coxveil.analyst.views.knots import knots_sentences
from coxveil.analyst.views.lasso import lasso_sentences
from coxveil.analyst.views.listing import in_words, percent, plural
from coxveil.analyst.views.subgroups import subgroup_methods
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.result import PrivateCoxResult
from coxveil_core.analyses.cox.result import CoxResult

_PRIVATE_TRANSFORMS = {"rank": "the rank of time among events", "km": "the fitted survival of a typical patient"}
_PRIVATE_BASELINE = (
    "The cumulative baseline hazard was measured by one more noisy comparison of observed and expected events. "
    "Predicted survival has intervals on the log-log scale, which include the noise. "
)


def exact_methods(fit: CoxResult, options: CoxOptions) -> str:
    likelihood = "ridge-penalised partial likelihood" if options.ridge else "partial likelihood"
    likelihood = f"penalised {likelihood}" if fit.lasso else likelihood
    model = "Fine–Gray subdistribution-hazards" if options.fine_gray else "Cox proportional-hazards"
    sentences = [
        f"We fitted the {model} model {options.formula}, {_baseline(fit.pooled)}, by maximising the "
        f"{likelihood} with {fit.ties.capitalize()}'s method for ties.",
        f"The fit used {plural(fit.n, 'row')} with {plural(fit.events, 'event')}"
        + (f", restricted to {options.where}" if options.where else "")
        + (f"; we left out {left_out(fit)}." if fit.left_out else "."),
    ]
    if composite := composite_of(fit.captions):
        sentences.append(composite_sentence(composite))
    if fit.rounded_up_to is not None:
        sentences.append(f"Times were rounded up to multiples of {fit.rounded_up_to:g}.")
    if not fit.converged:
        sentences.append(f"The fit had not converged after {plural(fit.iterations, 'iteration')}.")
    sentences += knots_sentences(fit.knots)
    for term, cuts in options.periods.items():
        sentences.append(
            f"The effect of {term} was allowed to change at time {in_words([f'{cut:g}' for cut in cuts])}, and a Wald "
            "test compared its periods."
        )
    if options.weights:
        sentences.append(f"Rows were weighted by {options.weights}.")
    if options.ridge:
        scale = "standardised" if options.ridge_scale else "unstandardised"
        sentences.append(
            f"The penalty was θ/2 times the sum of squared {scale} coefficients, with θ = {options.ridge:g}."
        )
    if options.fine_gray:
        sentences.append(
            "Patients with a competing event stayed at risk, weighted by the Kaplan–Meier curve of censoring in their "
            "own site and stratum."
        )
    if fit.lasso:
        sentences += lasso_sentences(fit.lasso)
    elif fit.coefficients:
        errors = "robust (sandwich)" if fit.robust else "model-based"
        sentences.append(
            f"{measure_of(options).name}s are given with {percent(fit.level)} Wald confidence intervals and two-sided "
            f"p-values, from {errors} standard errors."
        )
    if fit.bootstrap is not None:
        sentences.append(
            f"Percentile intervals came from {fit.bootstrap.replicates:,} Poisson bootstrap replicates of the "
            f"patients, of which {fit.bootstrap.used:,} could be fitted."
        )
    if fit.proportional_hazards is not None:
        sentences.append(
            "Proportional hazards were checked by score tests of each term's interaction with "
            f"{TRANSFORMS[fit.proportional_hazards.transform]}."
        )
    if fit.concordance is not None:
        sentences.append("Discrimination was measured by Harrell's C, over pairs within the same site and stratum.")
    if fit.comparisons:
        sentences.append(
            f"Nested models were compared by {NESTED_TESTS[fit.comparisons[0].kind]} tests on the same rows."
        )
    if fit.subgroups:
        sentences.append(subgroup_methods(fit.subgroups))
    if fit.heterogeneity:
        sentences.append(heterogeneity.METHODS)
    if fit.predictions:
        sentences.append(f"Survival was predicted from {baseline_name(fit)}, with intervals on the log scale.")
    if fit.baselines:
        sentences.append("The cumulative baseline hazard was kept with the model, to predict for new patients.")
    return " ".join(sentences)


def private_methods(fit: PrivateCoxResult, options: CoxOptions) -> str:
    rows = f"rows with {options.where} and no missing value" if options.where else "rows with no missing value"
    return (
        f"We fitted the proportional-hazards model {options.formula}, {_baseline(fit.pooled)}, to {rows} in its "
        "variables. The baseline hazard was piecewise constant, which approximates Cox's partial likelihood, and the "
        "coefficients were found by Newton steps on noisy sums of bounded contributions from each patient, then "
        "shrunk towards zero according to the noise, under a heavy-tailed prior. Hazard ratios are given with "
        f"{percent(fit.level)} confidence intervals and two-sided p-values that allow for sampling variation, the "
        "noise and the shrinkage. The numbers of patients and events are noisy too. "
        f"{_private_checks(fit)}{_PRIVATE_BASELINE * bool(fit.baselines)}"
        f"{composite_sentence(composite_of(fit.captions))}"
    ).rstrip()


def _private_checks(fit: PrivateCoxResult) -> str:
    text = ""
    if (check := fit.proportional_hazards) is not None:
        scale = _PRIVATE_TRANSFORMS.get(check.transform, TRANSFORMS[check.transform])
        text += (
            f"Proportional hazards were checked by noisy score tests of each term's interaction with {scale}, taken "
            "as constant within each interval of the baseline; their variance includes the noise. "
        )
    if fit.comparisons:
        text += (
            "Nested models were compared by Wald tests of the dropped coefficients before shrinkage, whose covariance "
            "includes the noise. "
        )
    return text


def _baseline(pooled: bool) -> str:
    return "not stratified by site" if pooled else "stratified by site"
