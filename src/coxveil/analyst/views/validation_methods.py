"""A validation's method, in a manuscript's words."""

from coxveil.analyst.views.listing import in_words
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.result import ValidationResult


def methods(values: ValidationResult, options: ValidateOptions, *, exact: bool) -> str:
    times = in_words([f"{time:g}" for time in options.times])
    penalty = f", with a ridge penalty of {options.ridge:g}" if options.ridge else ""
    fitted = f"A Cox model was fitted{'' if options.pooled else ', stratified by site'}{penalty}, and validated."
    resampling = (
        f"{options.folds}-fold cross-validation" if options.folds else f"{options.bootstrap:,} bootstrap replicates"
    )
    sentences = {
        fitted: values.fitted,
        "A given Cox model was validated, with its coefficients taken as known.": not values.fitted,
        "One baseline hazard for all sites was estimated by Breslow's method.": values.baseline_fitted,
        "Harrell's concordance and the calibration slope were computed within sites.": exact,
        f"The cumulative/dynamic AUC, over pairs within a site, and the Brier score by {times} were weighted by the "
        "inverse probability of censoring, and their standard errors took those weights as known. Mean predicted "
        "risks were compared with Kaplan–Meier estimates in groups of predicted risk.": exact and times,
        f"The Brier score by {times}, weighted by the inverse probability of censoring, and actuarial risks in groups "
        "of predicted risk were estimated from life tables with Gaussian noise. Intervals allowed for sampling and "
        "for the noise, by the delta method.": not exact,
        f"Measures were corrected for optimism by {resampling}, in which the coefficients and any baseline were "
        "estimated again. Intervals were moved by the optimism.": values.replicates_used is not None,
        "The model was also validated at each site, with whatever had been estimated taken from the other sites "
        "alone.": options.by_site,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
