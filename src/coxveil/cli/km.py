"""`coxveil km`: survival curves."""

from typing import Any

import click

from coxveil.cli.grouping import cut_option, level_option, number_list, where_option
from coxveil.cli.options import Sites, output_options, privacy_options, site_options
from coxveil.cli.output import Output


@click.command()
@click.argument("formula")
@where_option
@click.option("--weights", metavar="COLUMN", help="Case weights.")
@cut_option
@click.option("--times", metavar="T,...", callback=number_list, help="Tabulate survival and numbers at risk here.")
@click.option(
    "--interval",
    type=click.Choice(["log", "log-log", "plain"]),
    help="The scale of the intervals.  [default: log, or plain with --epsilon]",
)
@level_option
@privacy_options
@site_options
@output_options()
def km(formula: str, sites: Sites, output: Output, **settings: Any) -> None:
    """Estimate survival by group, with medians, numbers at risk and the log-rank test.

    FORMULA is R's. An event column with competing causes gives Aalen-Johansen curves.

    \b
      coxveil km 'Surv(time, status) ~ arm' --study study.yaml --local sites/
      coxveil km 'Surv(time, status) ~ 1' --epsilon 1 --plot survival.png
    """
    with sites.open() as federation:
        output.emit(federation.km(formula, **settings))
