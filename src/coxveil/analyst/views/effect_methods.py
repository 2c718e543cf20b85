"""The methods paragraph of a treatment's effect."""

from collections.abc import Iterator
from typing import NamedTuple

from coxveil.analyst.views.knots import knots_sentences
from coxveil.analyst.views.listing import percent
from coxveil.analyst.views.subgroups import subgroup_methods
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.result import IMBALANCE, EffectResult


class Target(NamedTuple):
    population: str
    weights: str


ESTIMANDS = {
    "ate": Target("all patients (ATE)", "the inverse of the probability of their own arm"),
    "att": Target("the treated (ATT)", "1 if treated, and otherwise by their odds of treatment"),
    "overlap": Target("the overlap population (ATO)", "the probability of the other arm"),
}


def exact_methods(values: EffectResult, options: EffectOptions) -> str:
    return " ".join([*weighting_sentences(values, options), *_outcome_sentences(values, options)])


def private_methods(values: EffectResult, options: EffectOptions) -> str:
    baseline = "with one baseline hazard for all sites" if values.pooled else "stratified by site"
    sentences = [*weighting_sentences(values, options), "Every figure came from noisy sums of bounded contributions."]
    if values.estimand != "overlap" and values.max_weight != options.max_weight:
        sentences.append("Where either arm's weight would have passed the cap, both were lowered by the same factor.")
    sentences.append(
        f"The hazard ratio solved the weighted score equation of {options.formula}, {baseline}, with a piecewise "
        "constant baseline, and was corrected for the noise in the propensity model. Its "
        f"{percent(values.level)} interval allows for sampling variation, by a robust variance, and for the noise in "
        "both models."
    )
    if values.curves is not None:
        sentences.append("Survival in each arm was estimated from a noisy weighted life table, over all sites.")
    if values.rmst_difference is not None:
        sentences.append(f"Differences in risk and in restricted mean at time {options.rmst:g} were read from it.")
    return " ".join(sentences)


def weighting_sentences(values: EffectResult, options: EffectOptions) -> Iterator[str]:
    target, (control, treated) = ESTIMANDS[values.estimand], values.arms
    known = "a known outcome" if values.imputation else "complete data"
    yield (
        f"Patients with {treated.label} were compared with those with {control.label}, among those with {known}"
        f"{f' and {options.where}' if options.where else ''}. The propensity score was estimated by one logistic "
        f"regression over all sites, on {options.adjust}."
    )
    yield from knots_sentences(values.knots)
    yield f"To estimate the effect in {target.population}, patients were weighted by {target.weights}."
    if options.stabilise:
        yield "Weights were stabilised by each arm's share of the patients."
    if values.max_weight is not None:
        yield f"Weights were capped at {values.max_weight:g}."
    if options.trim:
        yield (
            f"Patients with a propensity outside {options.trim:g} to {1 - options.trim:g} were then excluded, without "
            "refitting the model, so the effect is that in the remaining patients."
        )
    yield f"Balance was judged by standardised mean differences, with {IMBALANCE} as the limit."


def _outcome_sentences(values: EffectResult, options: EffectOptions) -> Iterator[str]:
    baseline = "with one baseline hazard for all sites" if values.pooled else "stratified by site"
    yield (
        f"The hazard ratio came from a weighted Cox model, {options.formula}, {baseline}, with "
        f"{options.ties.capitalize()}'s rule for ties. Its {percent(values.level)} interval used a robust variance, "
        "which takes the weights as known."
    )
    if values.curves is not None:
        yield "Survival in each arm was estimated by the weighted Kaplan–Meier method, over all sites."
    if step := values.rounded_up_to or (values.curves and values.curves.rounded_up_to):
        yield f"Where sites' risk sets were pooled, times were rounded up to multiples of {step:g}."
    if options.rmst is not None:
        yield (
            f"Differences in risk and in restricted mean survival at time {options.rmst:g} were read from those "
            "curves, with errors from the infinitesimal jackknife."
        )
    if values.bootstrap is not None:
        yield (
            f"Percentile intervals came from {values.bootstrap.replicates:,} Poisson bootstrap replicates, drawn by "
            "patient, in each of which the propensity model was refitted."
        )
    if values.subgroups:
        yield f"{subgroup_methods(values.subgroups)} Each subgroup had its own propensity model."
    if values.e_value is not None:
        outcome = "rare" if values.e_value.rare else "common"
        yield f"Sensitivity to unmeasured confounding was expressed as the E-value for a {outcome} outcome."
