"""A private synthetic cohort."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.command import Command, Names, OrRehearsed
from coxveil.analyst.views.estimates import Estimate
from coxveil.analyst.views.synthesis import SyntheticCohort
from coxveil_core.analyses.synthesize.analysis import SYNTHESIZE

if TYPE_CHECKING:
    from coxveil.analyst.commands.options import Sites
    from coxveil.analyst.commands.output import Output


def synthesize(
    self: Analyses,
    columns: Names = (),
    *,
    epsilon: float,
    where: str | None = None,
    delta: float | None = None,
    rehearse: int | None = None,
) -> SyntheticCohort | OrRehearsed:
    """Learn synthetic site files from noisy counts, for writing and rehearsing plans. They are not for inference.

    Unless it is told what to write, the command puts them in a new folder, `synthetic`.
    """
    return self._run(COMMAND, locals())


class Synthesize(Command[SyntheticCohort]):
    result, private = SyntheticCohort, SYNTHESIZE
    files = ("rows", "report", "csv", "save")
    usage = ("--epsilon 1", "time status age sex --epsilon 0.5 --rows practice/")

    def estimates(self, result: SyntheticCohort, first: SyntheticCohort) -> list[Estimate]:
        figures = [Estimate(f"{column}: {figure}", value) for column, figure, value in result.figures]
        return [Estimate("patients", result.values.n), *figures]

    def output_in_shell(self, given: dict[str, Any], sites: "Sites", output: "Output") -> "Output":
        kept = output.rows or output.save or output.json or sites.detach or "rehearse" in given
        return output if kept else replace(output, rows=Path("synthetic"))


COMMAND = Synthesize(synthesize)
COMMANDS = [COMMAND]
