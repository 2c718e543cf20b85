"""`coxveil rehearse`: what a private fit would give."""

from pathlib import Path
from typing import Any, Literal

import click

from coxveil.analyst.analyses.cox import FIT
from coxveil.analyst.api.rehearsal import MODEL_ARGUMENTS, REPEAT, rehearse_synthetic
from coxveil.analyst.commands.analysis import parameters_of
from coxveil.analyst.commands.flags import numbers
from coxveil.analyst.commands.options import Sites, honest_sites_option, output_options
from coxveil.analyst.commands.output import Output, say
from coxveil.analyst.commands.scenario import scenario_options, take_scenario
from coxveil.analyst.views.rehearsal import Rehearsed

_PATH = click.Path(path_type=Path, readable=False)


def _epsilons(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    return numbers(",".join(texts))


@click.command(params=[each for each in parameters_of(FIT) if each.name in (*MODEL_ARGUMENTS, "delta")])
@click.option("--study", required=True, metavar="FILE", help="The study file.")
@click.option("--local", type=_PATH, metavar="DIR", help="Rehearse on this folder, with one file for each site.")
@click.option(
    "--epsilon", required=True, multiple=True, callback=_epsilons, metavar="E,...", help="The values of ε to compare."
)
@click.option("--repeat", default=REPEAT, show_default=True, metavar="N", help="Private fits at each ε.")
@honest_sites_option
@click.option("--seed", type=int, metavar="N", help="Make the run repeatable.  [default: the sites' real noise]")
@scenario_options
@output_options("report", "csv", "plot", "save")
def rehearse(output: Output, **asked: Any) -> None:
    """See the error, interval width and power that a private fit would have at each ε, spending nothing.

    It runs the same statistic, noise and steps as `fit --epsilon`, without encryption, on rows that you hold or on
    synthetic cohorts. For other analyses, add --rehearse N to their own commands.

    \b
      coxveil rehearse 'Surv(time, status) ~ age + sex' --study study.yaml --local sites/ --epsilon 1,2,4
      coxveil rehearse 'Surv(time, status) ~ age + sex' --study study.yaml --patients 2000 --effect age=0.03 --epsilon 1
    """
    output.emit(_run(**{name: value for name, value in asked.items() if value is not None}))


def _run(
    study: str, local: Path | None = None, honest_sites: int | Literal["all"] | None = None, **asked: Any
) -> Rehearsed:
    if (scenario := take_scenario(asked, local)) is not None:
        return rehearse_synthetic(study=study, scenario=scenario, honest_sites=honest_sites, progress=say, **asked)
    with Sites(study, local, honest_sites=honest_sites).open() as federation:
        return federation.rehearse(**asked)
