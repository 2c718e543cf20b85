"""`coxveil rehearse`: what a private fit would give."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from coxveil.cli.grouping import level_option, number_list, where_option
from coxveil.cli.options import Sites, delta_option, honest_sites_option, json_option
from coxveil.cli.output import Output, say
from coxveil_core.errors import InputError
from coxveil_core.privacy.zcdp import DEFAULT_DELTA

if TYPE_CHECKING:
    from coxveil.results.rehearsal import Rehearsed

_PATH = click.Path(path_type=Path, readable=False)


def _epsilons(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    return number_list(context, option, ",".join(texts)) or []


def _by_name(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float] | None:
    values = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        try:
            values[name.strip()] = float(value)
        except ValueError:
            raise click.BadParameter(f"give a name and a number, as in age=0.03, not {text!r}.") from None
    return values or None


@click.command()
@click.argument("formula")
@click.option("--study", required=True, metavar="FILE", help="The study file.")
@click.option("--local", type=_PATH, metavar="DIR", help="Rehearse on this folder, with one file for each site.")
@click.option(
    "--epsilon", required=True, multiple=True, callback=_epsilons, metavar="E,...", help="The values of ε to compare."
)
@delta_option
@click.option("--repeat", default=25, show_default=True, metavar="N", help="Private fits at each ε.")
@honest_sites_option
@where_option
@click.option("--pooled", is_flag=True, help="One baseline hazard for all sites, in place of one for each.")
@click.option("--ties", type=click.Choice(["efron", "breslow"]), default="efron", help="The exact fit's tie rule.")
@level_option
@click.option("--seed", type=int, metavar="N", help="Make the run repeatable.  [default: the sites' real noise]")
@click.option("--patients", type=int, metavar="N", help="In place of --local, draw synthetic cohorts of this size.")
@click.option("--sites", type=int, metavar="N", help="Synthetic sites.  [default: 3]")
@click.option("--event-share", type=float, metavar="P", help="Synthetic patients with an event.  [default: 0.5]")
@click.option(
    "--effect", "effects", multiple=True, callback=_by_name, metavar="TERM=B", help="A true log hazard ratio. Repeats."
)
@click.option(
    "--prevalence",
    multiple=True,
    callback=_by_name,
    metavar="COLUMN=P",
    help="The share with a binary number's high value, or a category's last level. Repeats.",
)
@json_option
@click.option("--csv", type=_PATH, metavar="FILE.csv", help="Write the table.")
@click.option("--plot", type=_PATH, metavar="FILE.png", help="Plot the error against ε, as .png, .svg or .pdf.")
def rehearse(json: bool, csv: Path | None, plot: Path | None, delta: float | None, **asked: Any) -> None:
    """See the error, interval width and power that a private fit would have at each ε, spending nothing.

    It runs the same statistic, noise and steps as `fit --epsilon`, without encryption, on rows that you hold or on
    synthetic cohorts.

    \b
      coxveil rehearse 'Surv(time, status) ~ age + sex' --study study.yaml --local sites/ --epsilon 1,2,4
      coxveil rehearse 'Surv(time, status) ~ age + sex' --study study.yaml --patients 2000 --effect age=0.03 --epsilon 1
    """
    Output(csv=csv, plot=plot)  # checks the paths before the work
    result = _run(delta=DEFAULT_DELTA if delta is None else delta, **asked)
    click.echo(result.to_json() if json else result.text(warnings=False))
    for warning in result.warnings:
        say(f"Warning: {warning}")
    for path, write in ((csv, result.to_csv), (plot, result.save_plot)):
        if path is not None:
            write(path)
            say(f"Wrote {path}")


def _run(study: str, local: Path | None, honest_sites: int | Literal["all"] | None, **asked: Any) -> "Rehearsed":
    from coxveil.api.rehearsal import rehearse_synthetic
    from coxveil.simulate import Scenario

    names = ("patients", "sites", "event_share", "effects", "prevalence")
    imagined = {name: value for name in names if (value := asked.pop(name)) is not None}
    if local is None:
        if "patients" not in imagined:
            raise InputError("Give --local with rows that you hold, or --patients for synthetic cohorts.")
        scenario = Scenario(**imagined)
        return rehearse_synthetic(study=study, scenario=scenario, honest_sites=honest_sites, progress=say, **asked)
    if imagined:
        raise InputError(
            "--patients, --sites, --event-share, --effect and --prevalence describe synthetic cohorts. "
            "Leave out either those or --local."
        )
    with Sites(study, local, honest_sites=honest_sites).open() as federation:
        return federation.rehearse(**asked)
