"""A plan's report, laid out as a paper. It knows a step only by its view and its JSON values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version

import msgspec

from coxveil.analyst.report.cohort import Counted, Flow
from coxveil.analyst.report.journal import typeset
from coxveil.analyst.report.methods import plan_methods
from coxveil.analyst.report.page import byline, environment
from coxveil.analyst.report.section import Cases, Section, View
from coxveil.analyst.views.figures import Plot
from coxveil.analyst.views.listing import Listing
from coxveil.analyst.views.privacy import not_proved
from coxveil_core.analyses.plan.options import PlanOptions

# The cohort's figure, or the byline, already says these.
_SAID_ELSEWHERE = ("Rows", "Patients", "Events", "Left out", "Sites", "Rounds")


@dataclass(frozen=True)
class Table:
    shown: Listing
    full: Listing
    """What its CSV file holds."""


@dataclass(frozen=True)
class Chapter:
    step: str
    title: str
    subject: str
    facts: list[tuple[str, str]]
    warnings: list[str]
    tables: list[Table]
    checks: list[Table]
    plots: list[Plot]


def render_paper(
    whole: Section,
    plan: PlanOptions,
    steps: Mapping[str, Section],
    failures: Mapping[str, str],
    spending: Listing,
    title: str | None,
) -> str:
    outcome, views = whole.outcome, {name: step.view() for name, step in steps.items()}
    counted = [
        Counted(step.name, cases, _has_filter(step.options), bool(step.options.get("impute")))
        for step in plan.steps
        if step.name in steps and (cases := views[step.name].cases or _cases(steps[step.name]))
    ]
    template = environment().get_template("paper.html")
    return template.render(
        title=title or plan.name,
        byline=f"Study {outcome.study} · {byline([outcome])}",
        result=whole,
        plan=plan,
        flow=Flow(plan.where, counted, whole.privacy is not None, outcome.by_row),
        chapters=[_chapter(name, step, views[name], plan.where) for name, step in steps.items()],
        failures=failures,
        methods=plan_methods(
            outcome, {name: view.methods for name, view in views.items()}, {step.name: step.use for step in plan.steps}
        ),
        spending=spending,
        signed_plan=msgspec.json.format(msgspec.json.encode(plan)).decode(),
        saved=msgspec.json.encode(outcome),
        not_proved=not_proved(outcome.verifier),
        version=version("coxveil"),
    ).lstrip()


def _has_filter(options: Mapping[str, object]) -> bool:
    return bool(options.get("where")) or any(_has_filter(one) for one in options.values() if isinstance(one, dict))


def _cases(step: Section) -> Cases | None:
    values = step.outcome.result
    if not isinstance(n := values.get("n"), int | float):
        return None
    return Cases(n=n, events=values.get("events"), left_out=values.get("left_out") or {})


def _chapter(name: str, step: Section, view: View, cohort: str | None) -> Chapter:
    title = view.paper_title or view.title
    tables = [
        Table(replace(typeset(listing, step.outcome.result), title=listing.title or title), listing)
        for listing in view.listings
    ]
    return Chapter(
        step=name,
        title=title,
        subject="" if view.subject == cohort else view.subject.removesuffix(f", where {cohort}"),
        facts=[fact for fact in view.facts if not fact[0].startswith(_SAID_ELSEWHERE) and fact != ("Where", cohort)],
        warnings=list(step.warnings),
        tables=[table for table in tables if not table.full.is_check],
        checks=[table for table in tables if table.full.is_check],
        plots=[plot for plot in view.plots if plot.in_paper],
    )
