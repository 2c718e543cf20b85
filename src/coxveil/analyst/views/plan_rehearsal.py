"""A plan's rehearsal: the error that each step can expect, and shares that would lower it."""

import math
import statistics
from dataclasses import replace
from functools import cached_property

from msgspec import structs

from coxveil.analyst.catalogue import command_for
from coxveil.analyst.plan.outcomes import step_outcomes
from coxveil.analyst.views.base import Result, View
from coxveil.analyst.views.estimates import Estimate
from coxveil.analyst.views.listing import Field, Listing, decimals
from coxveil.analyst.views.loading import rehearsed_of, result_of
from coxveil.analyst.views.rehearsal import Rehearsed
from coxveil_core.engine.outcome import Run

_MODEL_WEIGHT = 4
_LEAST_SHARE = 0.25
"""Of an even share. Far from the rehearsed budget, an error no longer follows its root."""
_FIELDS = (
    Field("step", "Step"),
    Field("share", "Share"),
    Field("error", "Error", decimals(2)),
    Field("suggested_share", "Suggested share"),
    Field("suggested_error", "Error then", decimals(2)),
    Field("failed", "Failed", "{:.0%}".format),
)
_NOTE = (
    "Error is the typical gap between a step's private and exact figures, in their sampling errors: below 0.5 the "
    "noise hardly matters. The suggested shares make the sum of the squared errors least, counting a model's error "
    f"{_MODEL_WEIGHT} times that of a table or a curve. Give more to the step that your conclusion rests on, and "
    "rehearse again."
)


class PlanRehearsed(Rehearsed):
    """`summary` has each step's error and suggested share, and `steps` each step's own rehearsal."""

    @cached_property
    def steps(self) -> dict[str, Rehearsed]:
        whole, found = self.outcome, {}
        runs = [(run, step_outcomes(run.outcome)) for run in whole.runs]
        exact = list(map(step_outcomes, whole.references))
        for name in (step.name for step in self.options.steps):
            held = [place for place, steps in enumerate(exact) if name in steps]
            places: dict[int | None, int] = {place: new for new, place in enumerate(held)}
            own = tuple(
                Run(run.epsilon, steps[name], places.get(run.reference)) for run, steps in runs if name in steps
            )
            if own:
                references = tuple(exact[place][name] for place in held)
                outcome = structs.replace(own[-1].outcome, result=whole.result, runs=own, references=references)
                found[name] = rehearsed_of(outcome)
        return found

    @cached_property
    def errors(self) -> dict[str, float]:
        """By step, the median run's root mean square error. A step with no exact form has none."""
        exact = [copy for whole in self.outcome.references for copy in whole.references or (whole,)]
        copies = list(map(step_outcomes, exact))
        errors = {
            name: _error(rehearsed, [result_of(steps[name]) for steps in copies if name in steps])
            for name, rehearsed in self.steps.items()
        }
        return {name: error for name, error in errors.items() if error is not None}

    @property
    def suggested_shares(self) -> dict[str, float]:
        """They add up to about what the plan's own do. A step whose error is not known keeps its share."""
        shares = {step.name: step.share for step in self.options.steps}
        # With error² = cost / share, the sum of squares is least where each share follows the root of its cost.
        wants = {name: error * math.sqrt(shares[name]) for name, error in self.errors.items()}
        for name in (name for name in wants if "coefficients" in self.steps[name].fits[0].result.outcome.result):
            wants[name] *= _MODEL_WEIGHT
        if not any(wants.values()):
            return shares
        least = _LEAST_SHARE * statistics.fmean(wants.values())
        wants = {name: max(want, least) for name, want in wants.items()}
        scale = sum(shares[name] for name in wants) / sum(wants.values())
        return shares | {name: float(f"{want * scale:.2g}") for name, want in wants.items()}

    def table(self) -> Listing:
        suggested, rows = self.suggested_shares, []
        for step in self.options.steps:
            error, share = self.errors.get(step.name), suggested[step.name]
            failed = 1 - len(self.steps[step.name].fits) / len(self.fits) if step.name in self.steps else 1.0
            then = None if error is None else error * math.sqrt(step.share / share)
            rows.append((step.name, step.share, error, share, then, failed))
        return Listing(f"{self._repeats()} at ε = {self.epsilons[0]:g}, on {self._cohort()}", _FIELDS, rows, _NOTE)

    def view(self) -> View:
        views = {name: step.view() for name, step in self.steps.items()}
        listings = [replace(view.listings[0], title=f"{name}: {view.subject}") for name, view in views.items()]
        return View(
            title="Rehearsal",
            subject=self.options.name,
            listings=[*listings, self.table()],
            plots=[plot for view in views.values() for plot in view.plots],
            methods=self._methods(),
        )


def _error(step: Rehearsed, copies: list[Result]) -> float | None:
    """A figure with no standard error takes its deviation among the exact `copies`."""
    command, first = command_for(step.outcome.analysis), step.fits[0].result

    def figures(result: Result | None) -> dict[str, Estimate]:
        found = [] if result is None else command.estimates(result, first)
        known = () if isinstance(found, str) else found
        return {each.label: each for each in known if each.value is not None and math.isfinite(each.value)}

    seen: dict[str, list[float]] = {}
    for each in (each for copy in copies for each in figures(copy).values()):
        seen.setdefault(each.label, []).append(each.value or 0.0)
    spread = {label: statistics.stdev(values) for label, values in seen.items() if len(values) > 1}
    errors = []
    for fit in step.fits:
        private = figures(fit.result)
        gaps = [
            ((private[label].value or 0.0) - (exact.value or 0.0)) / unit
            for label, exact in figures(fit.reference).items()
            if label in private and (unit := exact.se or spread.get(label, 0.0)) > 1e-12
        ]
        errors += [math.sqrt(statistics.fmean(gap**2 for gap in gaps))] if gaps else []
    return statistics.median(errors) if errors else None
