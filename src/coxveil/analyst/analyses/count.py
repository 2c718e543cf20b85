"""Feasibility counts and histograms."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Struct

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.command import Arguments, Columns, Command, CutPoints, Names, OrRehearsed, Request, Spending
from coxveil.analyst.views.counts import PatientCounts
from coxveil.analyst.views.estimates import Estimate
from coxveil_core.analyses.count import analysis
from coxveil_core.analyses.count.options import CountMechanism
from coxveil_core.engine.options import PRIVATE, Option
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import LEVEL

if TYPE_CHECKING:
    from coxveil.analyst.commands.options import Sites
    from coxveil.analyst.commands.output import Output


def count(
    self: Analyses,
    filters: Names = (),
    *,
    by: Names = (),
    cuts: CutPoints | None = None,
    mechanism: CountMechanism | None = None,
    level: float = LEVEL,
    epsilon: float | None = None,
    delta: float | None = None,
    rehearse: int | None = None,
) -> PatientCounts | OrRehearsed:
    """Count the patients who pass each filter, exactly or privately. One ε covers all the counts."""
    return self._run(COUNT, locals())


class _Shortcuts(Struct):
    mechanism: Annotated[
        CountMechanism | None,
        Option("The noise: by default gaussian. For laplace ε is pure, and for randomized it is local.", PRIVATE),
    ] = None


class Count(Command[PatientCounts]):
    result, exact, private, shortcuts = PatientCounts, analysis.COUNT, analysis.PRIVATE_COUNT, _Shortcuts
    usage = (
        "'age >= 60' 'age >= 60 and sex == \"F\"' --epsilon 1",
        "--by age --cut age=50,65,80 --epsilon 0.5 --mechanism laplace",
    )

    def request(self, values: Arguments, spending: Spending, columns: Columns) -> Request:
        mechanism, epsilon = values.get("mechanism"), spending.epsilon
        if epsilon is None:
            return super().request(values, spending, columns)
        if mechanism == "randomized":
            if spending.delta is not None:
                raise InputError("Randomized response has no δ. Leave it out.")
            randomized = analysis.RANDOMIZED_COUNT
            return Request(randomized, self.options(randomized, {**values, "local_epsilon": epsilon}))
        request = super().request(values, spending, columns)
        options = self.options(request.analysis, {**values, "delta": request.delta})
        return replace(request, options=options, rho=epsilon**2 / 2 if mechanism == "laplace" else request.rho)

    def estimates(self, result: PatientCounts, first: PatientCounts) -> list[Estimate]:
        return [
            Estimate("; ".join(filter(None, [one.filter, one.group])) or "all", one.count, one.ci_low, one.ci_high)
            for one in result.counts
        ]

    def in_shell(self, given: dict[str, Any], sites: "Sites", output: "Output") -> "Sites":
        if given.get("mechanism") == "randomized" and sites.honest_sites is not None:
            raise InputError("Randomized response trusts no other site, so it takes no --honest-sites. Leave that out.")
        return sites


COUNT = Count(count)
COMMANDS = [COUNT]
