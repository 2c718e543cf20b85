"""`coxveil predict`: a saved model's predictions for the patients in a file."""

from pathlib import Path
from typing import get_args

import click

from coxveil.analyst.commands.flags import numbers, pairs
from coxveil.analyst.commands.options import output_options
from coxveil.analyst.commands.output import Output, say
from coxveil.analyst.predicting import predictions
from coxveil.analyst.views.base import write_csv
from coxveil.analyst.views.loading import load
from coxveil_core.errors import InputError

_PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("file", metavar="FILE.json", type=_PATH)
@click.argument("data", metavar="PATIENTS", type=_PATH)
@click.option("--step", metavar="NAME", help="Which step of a plan to predict from, if it has several models.")
@click.option(
    "--type",
    "kind",
    type=click.Choice(get_args(predictions.Kind)),
    help="What to predict.  [default: for a Cox model lp, or survival with --times; for a GLM response]",
)
@click.option("--times", metavar="T,...", help="Predict survival at these times.  [default: those that the fit kept]")
@click.option("--site", metavar="SITE", help="Whose baseline hazard or intercept to use, where each site has its own.")
@click.option("--reference", metavar="COLUMN=X,COLUMN=X", help="Give lp and risk against this patient, and not zero.")
@click.option("--level", type=float, metavar="P", help="The probability that an interval holds.  [default: the fit's]")
@click.option("--id", "id_column", metavar="COLUMN", help="Copy this column of the file to each prediction.")
@click.option("--study", metavar="FILE", help="The study file, for an older result that does not record its columns.")
@output_options("csv")
def predict(
    file: Path,
    data: Path,
    step: str | None,
    kind: str | None,
    times: str | None,
    site: str | None,
    reference: str | None,
    level: float | None,
    id_column: str | None,
    study: str | None,
    output: Output,
) -> None:
    """Predict for the patients in a file, from a model that --save wrote. It contacts no site and spends nothing.

    \b
    coxveil predict fit.json patients.csv --type risk --reference 'age=60, sex=F'
    coxveil predict fit.json patients.csv --times 365,1825 --id patient --csv survival.csv
    """
    if output.csv is not None and output.csv.resolve() in (file.resolve(), data.resolve()):
        raise InputError("That would overwrite the saved result or the patients. Choose another name for the output.")
    found = predictions.predict(
        load(file).predictor(step).outcome,
        data,
        kind=kind,
        times=None if times is None else numbers(times),
        site=site,
        reference=None if reference is None else pairs(reference),
        level=level,
        id_column=id_column,
        study=study,
    )
    for warning in found.warnings:
        say(f"Warning: {warning}")
    if output.csv is not None:
        write_csv(output.csv, found.listing())
        say(f"Wrote {output.csv}")
    if output.json:
        click.echo(found.to_json().encode())
    elif output.csv is None:
        click.echo(found.listing().text())
