"""`coxveil contrast`: sums of a saved fit's coefficients."""

from pathlib import Path

import click

from coxveil.analyst.commands.options import output_options
from coxveil.analyst.commands.output import Output
from coxveil.analyst.views.contrasts import ModelFit
from coxveil.analyst.views.loading import load
from coxveil_core.errors import InputError


@click.command()
@click.argument("file", metavar="FILE.json", type=click.Path(path_type=Path))
@click.argument("contrasts", metavar="CONTRAST...", nargs=-1, required=True)
@click.option("--level", type=float, metavar="P", help="The probability that an interval holds.  [default: the fit's]")
@output_options("report", "csv", "plot")
def contrast(file: Path, contrasts: tuple[str, ...], level: float | None, output: Output) -> None:
    """Estimate and test sums of the coefficients of a fit that --save wrote. It contacts no site and spends nothing.

    \b
    coxveil contrast fit.json 'armb - armc' '10 * age'
    coxveil contrast fit.json -- '-armb'
    """
    fit = load(file)
    if not isinstance(fit, ModelFit):
        raise InputError(f"{file} ({fit.view().title}) has no coefficients with a covariance. Give a saved model.")
    if file.resolve() in {path.resolve() for path in output.files.values()}:
        raise InputError("That would overwrite the saved result. Choose another name for the output.")
    output.emit(fit.contrast(*contrasts, level=level))
