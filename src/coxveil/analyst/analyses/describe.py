"""Table 1."""

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.command import Command, CutPoints, Names, OrRehearsed
from coxveil.analyst.views.description import CohortTable
from coxveil.analyst.views.estimates import Estimate
from coxveil_core.analyses.describe import analysis


def describe(
    self: Analyses,
    columns: Names = (),
    *,
    by: Names = (),
    cuts: CutPoints | None = None,
    where: str | None = None,
    weights: str | None = None,
    quartiles: bool = False,
    smd: bool = False,
    epsilon: float | None = None,
    delta: float | None = None,
    rehearse: int | None = None,
) -> CohortTable | OrRehearsed:
    """Tabulate counts, means, standard deviations and shares missing, exactly or privately.

    An exact table may add quartiles, standardised differences and weights.
    A private table clamps numbers to their ranges in the study, and has less noise if it has fewer columns.
    """
    return self._run(DESCRIBE, locals())


class Describe(Command[CohortTable]):
    result, exact, private = CohortTable, analysis.DESCRIBE, analysis.PRIVATE_DESCRIBE
    usage = ("--by arm --study study.yaml --local sites/", "age sex --epsilon 1")

    def estimates(self, result: CohortTable, first: CohortTable) -> list[Estimate]:
        found = []
        for group in result.values.groups:
            found.append(Estimate(f"{group.group}: patients", group.n))
            for each in group.variables:
                name = f"{group.group}: {each.column}"
                if each.levels is None:
                    found += [Estimate(f"{name}, mean", each.mean), Estimate(f"{name}, sd", each.sd)]
                found += [Estimate(f"{name} = {level.level}, count", level.count) for level in each.levels or ()]
        return found


DESCRIBE = Describe(describe)
COMMANDS = [DESCRIBE]
