"""`coxveil check`: validate a site's rows against a study, on the site's own machine."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coxveil.party.options import home_options
from coxveil_core.errors import InputError

if TYPE_CHECKING:
    from coxveil.party.home import Home
    from coxveil_site.sources.examination import Examination

_PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("file", type=_PATH)
@click.option(
    "--study",
    required=True,
    metavar="FILE|NAME",
    help="A study file, an invitation, or the name of a study in the home.",
)
@click.option(
    "--layout",
    type=_PATH,
    metavar="FILE",
    help="The site's own column names, codes and dates. [default: NAME.layout.yaml beside the data, if it exists]",
)
@click.option(
    "--write-layout",
    is_flag=True,
    help="Save the layout by which the rows were read, since a serving site guesses nothing. An earlier one is kept "
    "with the ending .bak.",
)
@home_options
def check(file: Path, study: str, layout: Path | None, write_layout: bool, home: "Home") -> None:
    """Validate a site's rows, and show what was read.

    FILE is a data file, or a policy or other YAML file whose `data` names a file or a database. Nothing is sent
    anywhere. The output describes patients, so keep it at the site.
    """
    from coxveil.party.studies import find_study
    from coxveil_core.study.documents import dump_yaml
    from coxveil_site.sources import Layout, examine, load_layout
    from coxveil_site.sources.database import locate_data
    from coxveil_site.sources.layout import declared_layout, layout_path

    source, in_policy = locate_data(file)
    agreed = find_study(study, home)
    declared = declared_layout(source, in_policy if layout is None else load_layout(layout))
    found = examine(source, agreed.columns, declared)
    click.echo(f"{click.format_filename(str(source))} fits the study {agreed.name}: {found.table.rows:,} rows.\n")
    _print_columns(found)
    for doubt in found.doubts(thorough=True):
        click.echo(f"Warning: {doubt}", err=True)

    if layout is None and isinstance(source, Path) and in_policy in (None, Layout()):
        layout = layout_path(source)
    text = dump_yaml(found.layout)
    if found.layout == declared:
        if write_layout:
            click.echo("The layout needs no change, so nothing was written.", err=True)
    elif write_layout and layout is not None:
        _save(layout, text)
        click.echo(f"Wrote {layout}. Check it against how the file was exported:\n{_indented(text)}", err=True)
    else:
        remedy = f"Put it in {file}" if layout is None else "Save it with --write-layout, or put it in the policy"
        click.echo(
            f"Warning: Some of this layout was guessed from the rows, which a serving site does not do. {remedy}:\n"
            + _indented("layout:\n" + _indented(text)),
            err=True,
        )


def _print_columns(found: "Examination") -> None:
    from coxveil_core.study.dictionary import type_name
    from coxveil_site.sources.review import contents

    lines = [("column", "type", "missing", "values")]
    for name, column in found.dictionary.items():
        missing, description = contents(found.table, name, column)
        lines.append((name, type_name(column), f"{missing:,}", description))
    width = max(len(line[0]) for line in lines)
    for name, kind, count, description in lines:
        click.echo(f"{name:{width}}  {kind:8}  {count:>9}  {description}".rstrip())


def _save(path: Path, text: str) -> None:
    try:
        if path.exists():
            path.with_name(path.name + ".bak").write_bytes(path.read_bytes())
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Put these lines under `layout:` in the policy:\n{_indented(text)}"
        ) from error


def _indented(text: str) -> str:
    return textwrap.indent(text.rstrip("\n"), "  ")
