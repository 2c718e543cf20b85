"""A Cox fit in a manuscript's words. Each sentence is there only if the fit did what it says."""

from coxveil.results.cox_tables import TRANSFORMS, baseline_name, left_out
from coxveil.results.listing import percent, plural
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.result import CoxResult
from coxveil_core.analyses.private_cox.result import PrivateCoxResult


def exact_methods(fit: CoxResult, options: CoxOptions) -> str:
    likelihood = "ridge-penalised partial likelihood" if options.ridge else "partial likelihood"
    sentences = [
        f"We fitted the Cox proportional-hazards model {options.formula}, {_baseline(fit.pooled)}, by maximising the "
        f"{likelihood} with {fit.ties.capitalize()}'s method for ties.",
        f"The fit used {plural(fit.n, 'row')} with {plural(fit.events, 'event')}"
        + (f", restricted to {options.where}" if options.where else "")
        + (f"; we left out {left_out(fit)}." if fit.left_out else "."),
    ]
    if fit.rounded_up_to is not None:
        sentences.append(f"Times were rounded up to multiples of {fit.rounded_up_to:g}.")
    if not fit.converged:
        sentences.append(f"The fit had not converged after {plural(fit.iterations, 'iteration')}.")
    if options.weights:
        sentences.append(f"Rows were weighted by {options.weights}.")
    if options.ridge:
        scale = "standardised" if options.ridge_scale else "unstandardised"
        sentences.append(
            f"The penalty was θ/2 times the sum of squared {scale} coefficients, with θ = {options.ridge:g}."
        )
    if fit.coefficients:
        errors = "robust (sandwich)" if fit.robust else "model-based"
        sentences.append(
            f"Hazard ratios are given with {percent(fit.level)} Wald confidence intervals and two-sided p-values, "
            f"from {errors} standard errors."
        )
    if fit.proportional_hazards is not None:
        sentences.append(
            "Proportional hazards were checked by score tests of each term's interaction with "
            f"{TRANSFORMS[fit.proportional_hazards.transform]}."
        )
    if fit.concordance is not None:
        sentences.append("Discrimination was measured by Harrell's C, over pairs within the same site and stratum.")
    if fit.comparisons:
        sentences.append("Nested models were compared by likelihood-ratio tests on the same rows.")
    if fit.predictions:
        sentences.append(f"Survival was predicted from {baseline_name(fit)}, with intervals on the log scale.")
    return " ".join(sentences)


def private_methods(fit: PrivateCoxResult, options: CoxOptions) -> str:
    rows = f"rows with {options.where} and no missing value" if options.where else "rows with no missing value"
    return (
        f"We fitted the proportional-hazards model {options.formula}, {_baseline(fit.pooled)}, to {rows} in its "
        "variables. The baseline hazard was piecewise constant, which approximates Cox's partial likelihood, and the "
        "coefficients were found by Newton steps on noisy sums of bounded contributions from each patient, then "
        "shrunk towards zero according to the noise, under a heavy-tailed prior. Hazard ratios are given with "
        f"{percent(fit.level)} confidence intervals and two-sided p-values that allow for sampling variation, the "
        "noise and the shrinkage. The numbers of patients and events are noisy too."
    )


def _baseline(pooled: bool) -> str:
    return "not stratified by site" if pooled else "stratified by site"
