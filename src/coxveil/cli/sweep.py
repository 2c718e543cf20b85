"""`coxveil sweep`: the published noisy-likelihood experiment."""

from dataclasses import replace
from typing import Any

import click

from coxveil import example
from coxveil.cli.options import Sites, output_options, site_options
from coxveil.cli.output import Output
from coxveil_core.analyses.sweep.options import OPTIMISERS, SIGMAS
from coxveil_core.errors import InputError
from coxveil_core.privacy.zcdp import DEFAULT_DELTA

_DEADLINE = 3600.0


@click.command()
@click.argument("formula", required=False)
@click.option(
    "--sigma", "sigmas", type=float, multiple=True, metavar="S", help="Repeats.  [default: 0, 1e-5, 1e-4, ... 1]"
)
@click.option("--optimiser", "optimisers", type=click.Choice(OPTIMISERS), multiple=True, help="[default: both]")
@click.option("--where", metavar="FILTER", help="Keep only these rows, as in 'age >= 50'.")
@click.option("--ties", type=click.Choice(["efron", "breslow"]), default="efron", show_default=True, help="Tie rule.")
@click.option("--sensitivity", default=1.0, show_default=True, metavar="C", help="Assumed, for the budget table.")
@click.option("--delta", default=DEFAULT_DELTA, show_default=True, metavar="D", help="The budget table's δ.")
@site_options
@output_options()
def sweep(
    formula: str | None, sigmas: tuple[float, ...], optimisers: Any, sites: Sites, output: Output, **model: Any
) -> None:
    """Add noise to the Cox log-likelihood and hand it to BFGS and Nelder-Mead, as published. It protects nothing.

    Without a FORMULA it runs on the lymphoma example. Each query is an encrypted round, and the whole sweep takes
    thousands, so here the deadline is an hour by default.

    \b
      coxveil sweep --optimiser bfgs --sigma 0 --sigma 0.01
      coxveil sweep 'Surv(time, status) ~ age + sex' --local sites/
    """
    if sites.detach:
        raise InputError("A sweep is two jobs, the reference fit and the experiment, so it cannot take --detach.")
    if sites.honest_sites is not None:
        raise InputError("A sweep has no guarantee for --honest-sites to change. Leave it out.")
    if formula is None:
        if sites.local or sites.study or sites.home:
            raise InputError("Give a FORMULA for these sites, as in 'Surv(time, status) ~ age + sex'.")
        formula, sites = example.FORMULA, replace(sites, study=str(example.STUDY), local=example.SITES)
    with replace(sites, deadline=sites.deadline or _DEADLINE).open() as federation:
        output.emit(federation.sweep(formula, sigmas=sigmas or SIGMAS, optimisers=optimisers or OPTIMISERS, **model))
