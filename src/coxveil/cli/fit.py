"""`coxveil fit`: Cox regression."""

import csv
from typing import Any

import click

from coxveil.cli.grouping import level_option, number_list, where_option
from coxveil.cli.options import Sites, output_options, privacy_options, site_options
from coxveil.cli.output import Output
from coxveil_core.errors import InputError


def _profiles(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[dict[str, str]]:
    profiles = []
    for text in texts:
        pairs = [pair.partition("=") for pair in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))]
        profile = {name.strip(): value.strip() for name, equals, value in pairs if equals}
        if len(profile) < len(pairs):
            raise click.BadParameter(f"give each column once, as in 'age=60, sex=F', not {text!r}.")
        profiles.append(profile)
    return profiles


@click.command()
@click.argument("formula")
@click.option("--ties", type=click.Choice(["efron", "breslow"]), default="efron", show_default=True, help="Tie rule.")
@click.option("--robust", is_flag=True, help="Sandwich standard errors.")
@click.option("--weights", metavar="COLUMN", help="Case weights.")
@where_option
@click.option("--pooled", is_flag=True, help="One baseline hazard for all sites, in place of one for each.")
@click.option("--ridge", type=float, default=0.0, metavar="THETA", help="A ridge penalty on every term, as in R.")
@click.option("--no-ridge-scale", is_flag=True, help="Penalise the coefficients without standardising them.")
@level_option
@click.option("--concordance", is_flag=True, help="Add Harrell's C, over pairs within sites.")
@click.option(
    "--zph",
    type=click.Choice(["identity", "log", "km", "rank"]),
    help="Test proportional hazards against this scale of time. km and rank open pooled risk sets.",
)
@click.option(
    "--checks/--no-checks", default=None, help="Both of the above.  [default: on for an exact fit with --report]"
)
@click.option(
    "--nested", metavar="FORMULA", multiple=True, help="Test against a smaller model, as in '~ age'. Repeats."
)
@click.option(
    "--predict",
    metavar="PROFILE",
    multiple=True,
    callback=_profiles,
    help="Predict survival, as for 'age=60, sex=F'. Repeats. Needs --pooled or --baseline-site.",
)
@click.option("--baseline-site", metavar="SITE", help="Predict from this site's baseline hazard.")
@click.option("--times", metavar="T,...", callback=number_list, help="Predict at these times only.")
@privacy_options
@site_options
@output_options(survival=True)
def fit(formula: str, no_ridge_scale: bool, checks: bool | None, sites: Sites, output: Output, **model: Any) -> None:
    """Fit a Cox model across the sites, exactly or, with --epsilon, privately.

    FORMULA is R's. Each site is a stratum unless --pooled is given.

    \b
      coxveil fit 'Surv(time, status) ~ age + sex' --study study.yaml --local sites/
      coxveil fit 'Surv(time, status) ~ age + sex' --epsilon 2 --report fit.html
    """
    if no_ridge_scale and not model["ridge"]:
        raise InputError("--no-ridge-scale needs --ridge. Add a penalty, or leave it out.")
    if output.survival is not None and not model["predict"]:
        raise InputError("--survival needs --predict, which says for whom. Add a profile, or leave it out.")
    if checks is None:
        checks = output.report is not None and model["epsilon"] is None
    with sites.open() as federation:
        output.emit(federation.fit(formula, ridge_scale=not no_ridge_scale, checks=checks, **model))
