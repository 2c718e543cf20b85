"""`coxveil describe`: Table 1."""

from typing import Any

import click

from coxveil.cli.grouping import by_option, cut_option, where_option
from coxveil.cli.options import Sites, output_options, privacy_options, site_options
from coxveil.cli.output import Output


@click.command()
@click.argument("columns", metavar="[COLUMN]...", nargs=-1)
@by_option
@cut_option
@where_option
@privacy_options
@site_options
@output_options()
def describe(columns: tuple[str, ...], sites: Sites, output: Output, **settings: Any) -> None:
    """Tabulate counts, means, standard deviations and shares missing, exactly or, with --epsilon, privately.

    With no COLUMN, all are described. A private table of fewer columns has less noise.

    \b
      coxveil describe --by arm --study study.yaml --local sites/
      coxveil describe age sex --epsilon 1
    """
    with sites.open() as federation:
        output.emit(federation.describe(columns, **settings))
