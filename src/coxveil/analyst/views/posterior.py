"""A sampled posterior."""

import os
from typing import Any

import msgspec

from coxveil.analyst.views.base import Result, View, write_file
from coxveil.analyst.views.caveats import composite_facts, composite_of
from coxveil.analyst.views.cox_tables import hazard_ratio
from coxveil.analyst.views.listing import Field, Listing, decimals, number, percent
from coxveil.analyst.views.posterior_plots import trace_and_density
from coxveil_core.analyses.sample.options import AnyOptions, PrivateSampleOptions, SampleOptions
from coxveil_core.analyses.sample.result import SampleResult
from coxveil_core.arrays import Floats
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import CoxveilError

_SHARED_NOISE = (
    "These chains share their privacy noise, so diagnostics that take them as independent overstate the effective "
    "sample size. Use the ess and mcse of Coxveil's own summary."
)


class Posterior(Result):
    """`coefficients` summarises each log hazard ratio, and `draws` holds its draws."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self._options: AnyOptions = (
            msgspec.convert(outcome.options, PrivateSampleOptions)
            if outcome.privacy
            else msgspec.convert(outcome.options, SampleOptions)
        )
        self._sample = msgspec.convert(outcome.result, SampleResult)
        self.coefficients = self._sample.coefficients

    @property
    def draws(self) -> dict[str, Floats]:
        """For each term, an array with a row for each chain."""
        draws = self._sample.draws_array()
        return {row.term: draws[:, :, index].copy() for index, row in enumerate(self.coefficients)}

    def to_arviz(self) -> Any:
        """The draws as ArviZ holds them. ArviZ must be installed."""
        try:
            import arviz
        except ImportError as error:
            raise CoxveilError("ArviZ is not installed. Run `pip install arviz`, or use `save_draws`.") from error
        groups = {"posterior": self._variables()}
        data = arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)
        data.posterior.attrs.update(self._attributes())
        return data

    def save_draws(self, path: str | os.PathLike[str]) -> None:
        """Write the draws in ArviZ's JSON layout."""
        posterior = {name: values.tolist() for name, values in self._variables().items()}
        write_file(path, msgspec.json.encode({"posterior": posterior, "posterior_attrs": self._attributes()}))

    def table(self) -> Listing:
        rows = [
            msgspec.structs.asdict(row)
            | {"hazard_ratio": hazard_ratio(row.median)}
            | {"hr_low": hazard_ratio(row.ci_low), "hr_high": hazard_ratio(row.ci_high)}
            for row in self.coefficients
        ]
        return Listing("", [Field(key) for key in rows[0]], [list(row.values()) for row in rows])

    def view(self) -> View:
        sample, about = self._sample, "about " if self.privacy else ""
        facts = [
            ("Patients" if self.privacy else "Rows", f"{about}{sample.n:,}"),
            ("Events", f"{about}{sample.events:,}"),
            ("Chains", f"{sample.chains:,} of {sample.steps:,} steps"),
            ("Accepted", f"{sample.acceptance:.0%}"),
            ("Noise on a log ratio", number(sample.noise, 3)),
        ]
        if sample.clipped_share is not None:
            facts.append(("Patients clipped", f"{sample.clipped_share:.2%} ± {sample.clipped_share_se:.2%}"))
        facts += composite_facts(composite_of(sample.captions))
        return View(
            title="Posterior",
            subject=self._options.formula,
            facts=facts,
            listings=[self._listing()],
            plots=[trace_and_density(self.coefficients, sample.draws_array(), sample.level)],
            methods=self._methods(),
        )

    def _json_fields(self) -> dict[str, Any]:
        return {key: value for key, value in self.outcome.result.items() if key != "draws"}

    def _variables(self) -> dict[str, Floats]:
        """ArviZ keeps two names for its own dimensions, and its trees allow no slash in a name."""
        return {
            f"coef({term})" if term in ("chain", "draw") else term.replace("/", "∕"): values
            for term, values in self.draws.items()
        }

    def _attributes(self) -> dict[str, str]:
        attributes = {"inference_library": "coxveil", "formula": self._options.formula, "job": self.outcome.job}
        return attributes | ({"caution": _SHARED_NOISE} if self.privacy else {})

    def _listing(self) -> Listing:
        level, table = percent(self._sample.level), self.table()
        fields = [
            Field("term", "Term"),
            Field("estimate", "mean", decimals(4)),
            Field("se", "sd", decimals(4)),
            Field("mcse", show="{:.2g}".format),
            Field("hazard_ratio", "hazard ratio", decimals(4)),
            Field("hr_low", f"lower {level}", decimals(4)),
            Field("hr_high", f"upper {level}", decimals(4)),
            Field("ess", "ESS", lambda ess: number(ess, 2)),
            Field("r_hat", "R-hat", "{:.3f}".format),
        ]
        places = [table.headings.index(field.key) for field in fields]
        note = (
            "mean and sd are those of the log hazard ratio, and mcse is the mean's Monte Carlo error. The hazard ratio "
            f"is the posterior median, with its equal-tailed {level} credible interval."
        )
        return Listing("", fields, [[row[place] for place in places] for row in table.rows], note)

    def _methods(self) -> str:
        options, sample = self._options, self._sample
        if isinstance(options, SampleOptions):
            model = f"the Cox partial likelihood, stratified by site, with {options.ties.title()}'s method for ties"
        elif options.baseline == "constant":
            model = "a proportional-hazards model with a constant baseline hazard common to all sites"
        else:
            model = "a proportional-hazards model with a baseline rate for each site and interval of time"
        named = [f"N({mean:g}, {sd:g}²) for {term}" for term, (mean, sd) in options.priors.items()]
        others = [f"N(0, {options.prior_sd:g}²){' otherwise' if named else ''}"] * (len(named) < len(self.coefficients))
        return (
            f"The posterior of the log hazard ratios was sampled under {model}. "
            f"Priors were {', '.join(named + others)}. "
            f"{sample.chains:,} Metropolis–Hastings chains took {sample.steps:,} steps each after {sample.warmup:,} of "
            "warm-up, on noisy log-likelihood ratios with the penalty correction of Ceperley and Dewing (1999). The "
            f"smallest effective sample size was {number(min(row.ess for row in self.coefficients), 2)}."
        )
