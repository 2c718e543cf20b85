"""`coxveil select`: private choices."""

from typing import Any

import click

from coxveil.cli.grouping import level_option, number_list, where_option
from coxveil.cli.options import Command, Sites, delta_option, output_options, site_options
from coxveil.cli.output import Output

_candidates_option = click.option(
    "--candidates",
    metavar="X,...",
    callback=number_list,
    help="The values to choose among.  [default: round steps over the column's range]",
)


def _selection_options(command: Command) -> Command:
    command = delta_option(site_options(output_options(plot=False)(command)))
    epsilon = click.option("--epsilon", type=float, required=True, metavar="E", help="The privacy budget to spend.")
    return where_option(level_option(epsilon(command)))


def _prediction_options(command: Command) -> Command:
    at = click.option("--at", type=float, required=True, metavar="TIME", help="Predict an event by this time.")
    metric = click.option(
        "--metric",
        type=click.Choice(["accuracy", "balanced"]),
        default="accuracy",
        show_default=True,
        help="What to maximise. balanced is the mean of sensitivity and specificity.",
    )
    tolerance = click.option(
        "--tolerance",
        type=float,
        default=0.05,
        show_default=True,
        help="The loss of accuracy for which to work out the sample size.",
    )
    return at(metric(tolerance(_selection_options(command))))


@click.group()
def select() -> None:
    """Choose privately among public candidates, and publish only the winner."""


@select.command()
@click.argument("outcome")
@click.argument("rules", metavar="RULE...", nargs=-1)
@_prediction_options
def rule(outcome: str, rules: tuple[str, ...], sites: Sites, output: Output, **settings: Any) -> None:
    """The risk rule that best predicts an event.

    Each RULE is a filter that picks the patients at high risk.

    \b
      coxveil select rule 'Surv(time, status)' 'age > 70' 'stage == "IV"' --at 5 --epsilon 1
    """
    with sites.open() as federation:
        output.emit(federation.select_rule(outcome, rules, **settings))


@select.command("cut-point")
@click.argument("outcome")
@click.argument("column")
@_candidates_option
@click.option(
    "--direction",
    type=click.Choice(["above", "below", "either"]),
    default="either",
    show_default=True,
    help="The side of the cut-point that is at high risk.",
)
@_prediction_options
def cut_point(outcome: str, column: str, sites: Sites, output: Output, **settings: Any) -> None:
    """The cut-point of a marker that best predicts an event.

    \b
      coxveil select cut-point 'Surv(time, status)' ldh --at 5 --epsilon 1
    """
    with sites.open() as federation:
        output.emit(federation.select_cut_point(outcome, column, **settings))


@select.command()
@click.argument("column")
@click.option("--probability", type=float, default=0.5, show_default=True, help="The share at or below the quantile.")
@_candidates_option
@_selection_options
def quantile(column: str, sites: Sites, output: Output, **settings: Any) -> None:
    """A quantile of a column, by default its median.

    \b
      coxveil select quantile age --probability 0.9 --epsilon 0.5
    """
    with sites.open() as federation:
        output.emit(federation.select_quantile(column, **settings))
