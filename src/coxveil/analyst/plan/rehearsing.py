"""Private runs of a plan in the clear, each step beside its exact form."""

from collections.abc import Collection

from msgspec import structs

from coxveil.analyst.arguments import every_option
from coxveil.analyst.command import Request, Tables
from coxveil.analyst.plan.document import Plan, signed_step
from coxveil.analyst.rehearsing import Repeats
from coxveil.analyst.simulate import Scenario, simulate
from coxveil_core.analyses.plan.analysis import PLAN
from coxveil_core.analyses.plan.options import PlanOptions, PlanStep
from coxveil_core.engine.outcome import Outcome
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.kernel.derivation import patient_weights, resampled
from coxveil_core.study.dictionary import Dictionary, Time
from coxveil_core.study.model import Model, ModelSpec
from coxveil_core.study.table import Table
from coxveil_core.study.time_grid import TimeGrid


class PlanRepeats(Repeats):
    """An exact outcome's own `references` are on resampled patients, and give errors to figures that state none."""

    resamples = 8

    def _exact(self, tables: Tables) -> Outcome | None:
        if (whole := self._exact_steps(tables, self.values["plan"].steps)) is None:
            return None
        bare = [name for name, step in whole.result["steps"].items() if "coefficients" not in step["result"]]
        copies = (self._exact_steps(_resample(tables, number), bare) for number in range(self.resamples * bool(bare)))
        return structs.replace(whole, references=tuple(filter(None, copies)))

    def _exact_steps(self, tables: Tables, names: Collection[str]) -> Outcome | None:
        """Each step apart, after those that it uses, since one may have no exact form, or need other tables."""
        plan: Plan = self.values["plan"]
        steps: dict[str, PlanStep] = {}
        chains: dict[str, set[str]] = {}
        results, last = {}, None
        for name, step in plan.steps.items():
            givers = {text.rpartition(".")[0] for text in step.use.values()} | set(filter(None, [step.follows]))
            found = step.command.reference(step.read(self.spendings[0])[0], tables, plan.with_derived(self._columns))
            if found is None or not givers <= steps.keys():
                continue
            steps[name], chains[name] = (
                signed_step(name, step, found[0]),
                {name}.union(*map(chains.__getitem__, givers)),
            )
            chain = PlanOptions(plan.name, tuple(steps[one] for one in steps if one in chains[name]), where=plan.where)
            if name in names and (ran := self._run(chain, found[1])) and not ran.result["steps"][name]["error"]:
                results[name], last = ran.result["steps"][name], ran
        options = every_option(PlanOptions(plan.name, tuple(steps.values()), where=plan.where))
        return last and structs.replace(last, options=options, result={"steps": results})

    def _columns(self) -> Dictionary:
        return self.study.columns

    def _run(self, plan: PlanOptions, tables: Tables) -> Outcome | None:
        try:
            return self._outcome(Request(PLAN, plan), Rehearsal(PLAN, plan, self.study.columns, tables), tables, None)
        except (AnalysisError, InputError):
            return None


class SyntheticPlanRepeats(PlanRepeats):
    """Every repeat has a cohort of its own, so the exact results already show the sampling error."""

    resamples = 0

    def cohort(self, scenario: Scenario, number: int) -> Tables:
        """The plan's largest model of survival is the true one. Times lie on the study's grid, as curves need."""
        columns, steps = self.study.columns, self.values["plan"].steps.values()
        texts = [step.arguments.get("formula", "") for step in steps if not step.use]
        models = [Model(ModelSpec(text), columns, reversible=True) for text in texts if "Surv" in text]
        if not models:
            raise InputError("Synthetic cohorts are drawn from a model of survival, and no step has one. Use --local.")
        model = max(models, key=lambda one: len(one.terms))
        tables = simulate(columns, model.spec.formula, scenario, self.seed_for(0, number))
        return {site: _on_grid(table, columns) for site, table in tables.items()}


def _on_grid(table: Table, columns: Dictionary) -> Table:
    grids = {name: TimeGrid(column) for name, column in columns.items() if isinstance(column, Time)}
    rounded = {name: grid.times(grid.index(table.columns[name])) for name, grid in grids.items()}
    return Table({**table.columns, **rounded}, table.rows)


def _resample(tables: Tables, number: int) -> Tables:
    return {
        site: resampled(table, patient_weights(site.encode(), number, table.patients)) for site, table in tables.items()
    }
