"""`coxveil study draft`: propose a study file from a sample."""

import textwrap
from pathlib import Path

import click

from coxveil_core.errors import InputError

_WARNING = (
    "A study file is public, and the ranges, horizons and levels in this draft were read off the sample. They must not "
    "come from private rows: unless the sample is synthetic or published, replace each with a value from the protocol "
    "or from clinical knowledge. Check each type, and put each category's reference level first."
)


@click.command()
@click.argument("sample", type=click.Path(path_type=Path, readable=False))
@click.option("--formula", help="A model that says which columns are the times, the event, the id and strata.")
@click.option("--name", help="The study's name. [default: the sample's]")
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write the draft to this new file, and not to standard output.",
)
def draft(sample: Path, formula: str | None, name: str | None, output: Path | None) -> None:
    """Propose a study file from SAMPLE: a data file, a folder of them, or a YAML file that names a database."""
    from coxveil_core.study.codes import listed
    from coxveil_core.study.dictionary import Event, Identifier, Time
    from coxveil_core.study.loading import dump_study, parse_study
    from coxveil_core.study.study import Study
    from coxveil_site.sources import site_files
    from coxveil_site.sources.database import locate_data
    from coxveil_site.sources.draft import draft_dictionary
    from coxveil_site.sources.folder import folder_doubts

    if output is not None and output.exists():
        raise InputError(f"{output} already exists. Remove it, or choose another --output.")
    files = site_files(sample) if sample.is_dir() else {sample.stem: sample}
    located = {site: locate_data(path) for site, path in files.items()}
    sources = {site: source for site, (source, _) in located.items()}
    columns, left_out = draft_dictionary(sources, formula, {site: layout for site, (_, layout) in located.items()})
    study = Study(name=name or sample.resolve().stem or "study", columns=columns)
    text = textwrap.fill(_WARNING, 110, initial_indent="# ", subsequent_indent="# ") + "\n" + dump_study(study)
    parse_study(text, "The draft")
    if output is None:
        click.echo(text.encode(), nl=False)
    else:
        output.write_text(text, encoding="utf-8")

    kinds = set(map(type, columns.values()))
    notes = [_WARNING, *(folder_doubts(sample) if sample.is_dir() else ())]
    if left_out:
        notes.append(f"Left out, as free text, dates, faulty or not in every file: {listed(left_out, most=50)}.")
    if not {Time, Event} <= kinds:
        notes.append("The time or the event was not recognised. Name them, as in --formula 'Surv(days, died) ~ 1'.")
    if Identifier not in kinds:
        notes.append("With no id column, each row counts as one patient. Add one if a patient can have several rows.")
    for note in notes:
        click.echo(f"Warning: {note}", err=True)
