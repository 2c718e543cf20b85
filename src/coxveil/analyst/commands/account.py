"""`coxveil account`."""

from typing import Any

import click

from coxveil.analyst.api import accounting
from coxveil.analyst.commands.options import json_option
from coxveil_core.kernel.zcdp import DEFAULT_DELTA


@click.command()
@click.option("--queries", "--jobs", default=1, show_default=True, metavar="K", help="The number of jobs or queries.")
@click.option("--sigma", type=float, metavar="S", help="Find the total ε of Gaussian queries with this noise.")
@click.option("--query-epsilon", type=float, metavar="E", help="Find the total ε of pure queries of this ε each.")
@click.option("--epsilon", type=float, metavar="E", help="Find what each may have within this total ε.")
@click.option("--sensitivity", default=1.0, show_default=True, metavar="C", help="A Gaussian query's L2 sensitivity.")
@click.option("--delta", default=DEFAULT_DELTA, show_default=True, metavar="D", help="The total δ.")
@click.option("--group", default=1, show_default=True, metavar="G", help="Protect this many patients together.")
@json_option
def account(json: bool, **question: Any) -> None:
    """Divide a budget among jobs, or compare privacy accountants. It asks no site and spends nothing.

    Give one of --sigma, --query-epsilon and --epsilon.

    \b
      coxveil account --jobs 4 --epsilon 4
      coxveil account --queries 91 --sigma 1
    """
    answer = accounting.account(**question)
    click.echo(answer.to_json() if json else answer.text())
