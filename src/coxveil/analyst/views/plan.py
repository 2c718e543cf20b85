"""A plan's results: each step's own, under one guarantee."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec

from coxveil.analyst.plan.outcomes import plan_options, step_outcomes
from coxveil.analyst.views.base import Result, View
from coxveil.analyst.views.listing import Field, Listing, paragraph, printable
from coxveil.analyst.views.loading import result_of
from coxveil_core.analyses.plan.result import PlanResult
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed, quoted


class PlanResults(Result):
    """`steps` has the result of each step that finished, also as `results[name]`, and `failed` why others did not."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.options, self.values = plan_options(outcome), msgspec.convert(outcome.result, PlanResult)
        self.fingerprint = self.options.fingerprint
        self.failed = {name: step.error for name, step in self.values.steps.items() if step.result is None}

    @cached_property
    def steps(self) -> dict[str, Result]:
        return {name: result_of(outcome) for name, outcome in step_outcomes(self.outcome).items()}

    def __getitem__(self, name: str) -> Any:
        return self.steps[name]

    def predictor(self, step: str | None = None) -> Result:
        models = [name for name, result in self.steps.items() if result.predicts]
        if step in self.failed:
            raise InputError(f"The step {quoted(step)} failed, so it cannot predict.")
        if not models:
            raise InputError("No step of this plan fitted a model that can predict.")
        if step not in self.steps and (step is not None or len(models) > 1):
            raise InputError(f"Name the step to predict from. This plan's models are {listed(models)}.")
        return self.steps[step or models[0]].predictor()

    @property
    def warnings(self) -> tuple[str, ...]:
        cautions = (f"In the step {name}: {text}" for name, step in self.steps.items() for text in step.warnings)
        return (
            *(f"The step {name} failed. {cause} {self._spent(name)}" for name, cause in self.failed.items()),
            *cautions,
        )

    def table(self) -> Listing:
        fields = [
            Field("step", "Step"),
            Field("analysis", "Analysis"),
            Field("state", "State"),
            Field("rounds", "Rounds"),
        ]
        fields += [Field("rho", "ρ allotted"), Field("rho_spent", "ρ spent")] * bool(self.privacy)
        rows = []
        for step in self.options.steps:
            ran, state = self.values.steps[step.name], "failed" if step.name in self.failed else "done"
            rows.append((step.name, step.analysis, state, ran.rounds, ran.rho, ran.rho_spent)[: len(fields)])
        note = "Steps share rounds." + " Their ρ adds up, and the plan's ε follows from the total." * bool(self.privacy)
        return Listing("Steps", fields, rows, note)

    def view(self) -> View:
        views = {name: step.view() for name, step in self.steps.items()}
        listings = [
            replace(listing, title=f"{name}: {listing.title or view.title}")
            for name, view in views.items()
            for listing in view.listings
        ]
        return View(
            title="Plan",
            subject=self.options.name,
            facts=[("Rounds", str(self.rounds)), ("Fingerprint", self.fingerprint)],
            listings=[*listings, self.table()],
            plots=[plot for view in views.values() for plot in view.plots],
            methods=" ".join(dict.fromkeys(view.methods for view in views.values())),
        )

    def text(self, *, warnings: bool = True) -> str:
        blocks = [f"{printable(f'Plan: {self.options.name}')}\nFingerprint: {self.fingerprint}"]
        # A step's text ends with the privacy statement, which is the plan's and is given once.
        blocks += [f"[{name}] " + step.text(warnings=False).rpartition("\n\n")[0] for name, step in self.steps.items()]
        blocks += [self.table().text(), *(paragraph(f"Warning: {text}") for text in self.warnings if warnings)]
        return "\n\n".join([*blocks, self._closing()])

    def _page(self, others: tuple[Result, ...], title: str | None) -> str:
        from coxveil.analyst.report.paper import render_paper

        if others:
            return super()._page(others, title)
        failures = {name: f"{cause} {self._spent(name)}" for name, cause in self.failed.items()}
        return render_paper(self, self.options, self.steps, failures, self.table(), title)

    def _json_fields(self) -> dict[str, Any]:
        return {
            "name": self.options.name,
            "fingerprint": self.fingerprint,
            "steps": {name: msgspec.Raw(step.to_json()) for name, step in self.steps.items()},
            "failed": {name: self.values.steps[name] for name in self.failed},
        }

    def _spent(self, name: str) -> str:
        step = self.values.steps[name]
        if not step.rounds:
            return "It spent nothing."
        if self.privacy is None:
            return f"It had a part in {step.rounds:,} of the plan's unprotected releases."
        return f"It spent ρ = {step.rho_spent:.3g} of its {step.rho:.3g}, and the sites freed the rest."
