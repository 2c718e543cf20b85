"""A plan in the analyst's own terms, from a file or from Python, and the signed options that it comes to."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from coxveil.analyst.arguments import as_json, checked, checked_path
from coxveil.analyst.catalogue import commands
from coxveil.analyst.command import Columns, Command, Request, Spending
from coxveil_core.analyses.plan.options import MOST_STEPS, PlanOptions, PlanStep, Purpose, Share, StepName, Title
from coxveil_core.analyses.plan.steps import StepError
from coxveil_core.errors import InputError
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Number
from coxveil_core.study.documents import lines_of, load_yaml
from coxveil_core.study.filter import parse_filter

_DERIVED = Number((0, 1), (0, 1))
"""Stands for a derived column while a command only looks at a formula's shape. The job checks the real one."""


class _File(Struct, forbid_unknown_fields=True, kw_only=True):
    format: int = 1
    name: Title
    purpose: Purpose = ""
    where: str | None = None
    steps: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Entry:
    """One step. `arguments` are those of its command's Python method."""

    command: Command[Any]
    arguments: dict[str, Any]
    share: float
    use: dict[str, str]
    follows: str | None = None
    """The earlier step that one of its arguments names."""

    def read(self, spending: Spending) -> tuple[dict[str, Any], Spending]:
        name = self.command.name
        if spending.epsilon is None:
            if self.command.exact is None:
                raise InputError(f"{name} is always private. Run the plan with an ε, or leave this step out.")
            return self.command.read(self.arguments)
        if self.command.private is None:
            raise InputError(f"{name} has no private form. Run the plan without ε, or leave this step out.")
        return self.command.read({**self.arguments, "epsilon": spending.epsilon, "delta": spending.delta})


class Plan:
    """Several analyses that run as one job, with one approval and one budget. `where` is the cohort of every step.

    Build one with `add`, or read one with `Plan.load`. Then give it to `Federation.plan_check` or `plan_run`.
    """

    def __init__(self, name: str, *, purpose: str = "", where: str | None = None) -> None:
        self.name: str = checked("name", name, Title)
        self.purpose: str = checked("purpose", purpose, Purpose)
        self.where: str | None = checked("where", where, str | None)
        self.steps: dict[str, Entry] = {}
        self._source, self._lines = "", dict[tuple[str | int, ...], int]()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Plan":
        file = checked_path("path", path).expanduser()
        content = load_yaml(file, _File)
        plan = cls(content.name, purpose=content.purpose.strip(), where=content.where)
        plan._source, plan._lines = str(path), lines_of(file)
        with plan.located():
            for name, keys in content.steps.items():
                if "analysis" not in keys:
                    raise StepError(name, f"Add the key `analysis`, with one of {', '.join(commands())}.")
                plan.add(name, keys.pop("analysis"), **keys)
        return plan

    def add(
        self, name: str, analysis: str, /, *, share: float = 1, use: Mapping[str, str] | None = None, **arguments: Any
    ) -> "Plan":
        """Add a step, and return the plan.

        Args:
            name: What the results and later steps call it.
            analysis: A method of `Federation`, such as "fit". The other `arguments` are that method's.
            share: The weight of its part of the privacy budget.
            use: Columns that earlier steps offer, as in {"score": "model.risk"}.
        """
        with _in_step(name):
            try:
                msgspec.convert(name, StepName)
            except msgspec.ValidationError:
                raise InputError("A step's name has up to 64 letters, digits, hyphens and underscores.") from None
            if name in self.steps:
                raise InputError("An earlier step has this name. Give each its own.")
            if len(self.steps) == MOST_STEPS:
                raise InputError(f"A plan may have {MOST_STEPS} steps. Split it in two.")
            command = commands().get(checked("analysis", analysis, str).replace(" ", "_").replace("-", "_"))
            if command is None:
                raise InputError(f"There is no analysis {quoted(analysis)}. Choose from {', '.join(commands())}.")
            for key in (key for key in Spending.__struct_fields__ if key in arguments and key not in command.arguments):
                raise InputError(f"{key} is given to the whole plan when it runs. Give a step a `share` of the budget.")
            uses = checked("use", {} if use is None else use, dict[str, str])
            earlier = {label: step.arguments for label, step in self.steps.items()}
            arguments, follows = command.in_plan(arguments, earlier, Path(self._source).expanduser().parent)
            self.steps[name] = Entry(command, arguments, checked("share", share, Share), uses, follows)
        return self

    @property
    def formula(self) -> str | None:
        """The first of survival, which tells the time and the event from other columns where there is no study file."""
        formulas = [text for step in self.steps.values() if isinstance(text := step.arguments.get("formula"), str)]
        return next((text for text in formulas if "Surv" in text), None)

    def options(self, spending: Spending, columns: Columns) -> PlanOptions:
        if not self.steps:
            raise InputError(f"The plan {quoted(self.name)} has no steps. Add one.")
        if self.where is not None:
            dictionary = columns()
            try:
                parse_filter(self.where, dictionary)
            except InputError as error:
                raise InputError(f"{self._place('where')}{error}") from error
        steps = []
        for name, step in self.steps.items():
            with _in_step(name):
                request = step.command.request(*step.read(spending), self.with_derived(columns))
                steps.append(signed_step(name, step, request))
        return PlanOptions(self.name, tuple(steps), self.purpose, self.where)

    def with_derived(self, columns: Columns) -> Columns:
        return lambda: {**{column: _DERIVED for step in self.steps.values() for column in step.use}, **columns()}

    @contextmanager
    def located(self) -> Iterator[None]:
        """Add the file and the line to any fault that is found in a step meanwhile."""
        try:
            yield
        except StepError as error:
            raise InputError(f"{self._place('steps', error.step)}{error}") from error

    def _place(self, *keys: str) -> str:
        return f"{self._source}, line {self._lines[keys]}: " if keys in self._lines else ""

    def __repr__(self) -> str:
        return f"Plan({self.name!r}: {', '.join(self.steps)})"


PlanLike = Plan | str | os.PathLike[str]


def plan_of(given: PlanLike) -> Plan:
    return given if isinstance(given, Plan) else Plan.load(checked_path("plan", given))


def signed_step(name: str, step: Entry, request: Request) -> PlanStep:
    return PlanStep(name, request.analysis.name, as_json(request.options), step.share, step.use)


@contextmanager
def _in_step(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise StepError(name, error) from error
