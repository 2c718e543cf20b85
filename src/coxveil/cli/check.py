"""`coxveil check`: validate a site's file against a study, on the site's own machine."""

from pathlib import Path

import click

_PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("file", type=_PATH)
@click.option("--study", required=True, type=_PATH, metavar="FILE", help="The study file.")
@click.option(
    "--layout",
    type=_PATH,
    metavar="FILE",
    help="The site's own column names, codes and dates. [default: NAME.layout.yaml beside the data, if it exists]",
)
def check(file: Path, study: Path, layout: Path | None) -> None:
    """Validate a site's data file, and show what was read.

    Nothing is sent anywhere. The output describes patients, so keep it at the site.
    """
    from coxveil_core.study.dictionary import type_name
    from coxveil_core.study.loading import load_study
    from coxveil_site.files import load_layout, read_table
    from coxveil_site.files.review import contents, doubts

    agreed = load_study(study)
    table = read_table(file, agreed.columns, None if layout is None else load_layout(layout))
    lines = [("column", "type", "missing", "values")]
    for name, column in agreed.columns.items():
        missing, description = contents(table, name, column)
        lines.append((name, type_name(column), f"{missing:,}", description))
    width = max(len(line[0]) for line in lines)
    click.echo(f"{click.format_filename(file)} fits the study {agreed.name}: {table.rows:,} rows.\n")
    for name, kind, count, description in lines:
        click.echo(f"{name:{width}}  {kind:8}  {count:>9}  {description}".rstrip())
    for doubt in doubts(table, agreed.columns):
        click.echo(f"Warning: {doubt}", err=True)
