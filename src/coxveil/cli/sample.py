"""`coxveil sample`: the posterior of the hazard ratios."""

import os
from pathlib import Path
from typing import Any

import click

from coxveil.cli.options import Sites, output_options, privacy_options, site_options
from coxveil.cli.output import Output, say
from coxveil_core.errors import InputError


def _priors(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[float, float]]:
    priors = {}
    for text in texts:
        term, _, numbers = (part.strip() for part in text.rpartition("="))
        try:
            mean, sd = map(float, numbers.split(","))
        except ValueError as error:
            raise click.BadParameter(
                f"give a term, a mean and a deviation, as in 'age=0,0.1', not {text!r}."
            ) from error
        if term in priors:
            raise click.BadParameter(f"{term!r} has two priors. Give it one.")
        priors[term] = mean, sd
    return priors


@click.command()
@click.argument("formula")
@click.option("--sigma", type=float, metavar="S", help="Sample the Cox posterior through this noise, unprotected.")
@click.option("--where", metavar="FILTER", help="Keep only these rows, as in 'age >= 50'.")
@click.option("--prior-sd", default=10.0, show_default=True, metavar="SD", help="Of each normal prior about zero.")
@click.option("--prior", "priors", multiple=True, callback=_priors, metavar="TERM=MEAN,SD", help="One prior. Repeats.")
@click.option("--chains", type=int, metavar="N", help="All share each round.  [default: 100, or 40 with --epsilon]")
@click.option("--steps", type=int, metavar="N", help="Of each chain.  [default: 500, or to suit --epsilon]")
@click.option("--warmup", type=int, metavar="N", help="With --sigma, earlier steps to discard.  [default: 100]")
@click.option("--ties", type=click.Choice(["efron", "breslow"]), help="With --sigma, the tie rule.  [default: efron]")
@click.option(
    "--baseline",
    type=click.Choice(["piecewise", "constant"]),
    help="With --epsilon: piecewise at each site, or one constant for all.  [default: piecewise]",
)
@click.option("--level", default=0.95, show_default=True, help="The credible intervals' probability.")
@click.option(
    "--draws",
    type=click.Path(path_type=Path, dir_okay=False, writable=True, readable=False),
    metavar="FILE.json",
    help="Write the draws, for ArviZ.",
)
@privacy_options
@site_options
@output_options()
def sample(formula: str, draws: Path | None, sites: Sites, output: Output, **settings: Any) -> None:
    """Sample the posterior of the hazard ratios from noisy sums. Give either --sigma or --epsilon.

    \b
      coxveil sample 'Surv(time, status) ~ age + sex' --local sites/ --sigma 1 --plot traces.png
      coxveil sample 'Surv(time, status) ~ age + sex' --epsilon 4 --prior age=0,0.1 --draws draws.json
    """
    if draws is not None:
        _require_usable(draws, sites, output)
    with sites.open() as federation:
        posterior = federation.sample(formula, **settings)
    try:
        if draws is not None:
            posterior.save_draws(draws)
            say(f"Wrote {draws}")
    finally:
        output.emit(posterior)


def _require_usable(draws: Path, sites: Sites, output: Output) -> None:
    """Checked first, so that a mistyped name costs no privacy budget."""
    target = draws.resolve()
    if sites.detach:
        raise InputError("--detach leaves before there are draws. Fetch the job in Python, and call `save_draws`.")
    if target.suffix.lower() != ".json":
        raise InputError(f"--draws writes ArviZ's JSON layout, so end {draws} in .json.")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise InputError(f"--draws {draws}: cannot write in {target.parent}. Create it, or choose another place.")
    if target in {path.resolve() for path in output.files.values()}:
        raise InputError(f"--draws and another output both name {draws}. Give each its own file.")
