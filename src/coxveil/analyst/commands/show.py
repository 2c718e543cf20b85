"""`coxveil show`: saved results, again."""

from pathlib import Path

import click

from coxveil.analyst.commands.options import EVERY_FILE, output_options
from coxveil.analyst.commands.output import Output
from coxveil.analyst.views.loading import load
from coxveil_core.errors import InputError


@click.command()
@click.argument("files", metavar="FILE.json...", nargs=-1, required=True, type=click.Path(path_type=Path))
@output_options(*EVERY_FILE)
def show(files: tuple[Path, ...], output: Output) -> None:
    """Print or export results that --save wrote. It contacts no site and spends nothing.

    Several results, such as a fit and its curves, can share one --report.
    """
    first, *others = map(load, files)
    if others and (output.json or output.files.keys() - {"--report"}):
        raise InputError("Only --report takes several results. Give one file for any other output.")
    if {path.resolve() for flag, path in output.files.items() if flag != "--save"} & {path.resolve() for path in files}:
        raise InputError("That would overwrite the saved result. Choose another name for the output.")
    output.emit(first, *others)
