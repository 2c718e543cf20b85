"""`coxveil count`: feasibility counts and histograms."""

from typing import Any

import click

from coxveil.cli.grouping import by_option, cut_option, level_option
from coxveil.cli.options import Sites, output_options, privacy_options, site_options
from coxveil.cli.output import Output
from coxveil_core.errors import InputError


@click.command()
@click.argument("filters", metavar="[FILTER]...", nargs=-1)
@by_option
@cut_option
@click.option(
    "--mechanism",
    type=click.Choice(["gaussian", "laplace", "randomized"]),
    help="With --epsilon. It is a pure ε for laplace, and a local ε for randomized.  [default: gaussian]",
)
@level_option
@privacy_options
@site_options
@output_options()
def count(filters: tuple[str, ...], sites: Sites, output: Output, **settings: Any) -> None:
    """Count the patients who pass each FILTER, exactly or, with --epsilon, privately.

    One ε covers all the counts. With no FILTER, everyone is counted.

    \b
      coxveil count 'age >= 60' 'age >= 60 and sex == "F"' --epsilon 1
      coxveil count --by age --cut age=50,65,80 --epsilon 0.5 --mechanism laplace
    """
    if settings["mechanism"] == "randomized" and sites.honest_sites is not None:
        raise InputError("Randomized response trusts no other site, so it takes no --honest-sites. Leave that out.")
    with sites.open() as federation:
        output.emit(federation.count(filters, **settings))
