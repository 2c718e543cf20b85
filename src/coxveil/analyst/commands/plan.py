"""`coxveil plan`"""

from pathlib import Path
from typing import Any

import click
import msgspec

from coxveil.analyst.analyses.plan import rehearse_plan
from coxveil.analyst.command import Command, Spending
from coxveil.analyst.commands.analysis import require_sound_spending
from coxveil.analyst.commands.flags import parameter_of
from coxveil.analyst.commands.options import (
    Sites,
    home_option,
    json_option,
    local_option,
    output_options,
    roster_option,
    site_options,
    study_option,
)
from coxveil.analyst.commands.output import Output, say
from coxveil.analyst.commands.scenario import FLAGS, scenario_options, take_scenario
from coxveil.analyst.plan import verifying
from coxveil.analyst.plan.document import Plan
from coxveil.analyst.views.listing import paragraph
from coxveil.analyst.views.loading import load
from coxveil.party.documents import read_any_study
from coxveil_core.engine.options import declared
from coxveil_core.errors import InputError

_PATH = click.Path(path_type=Path, readable=False)


def _spending(*names: str) -> list[click.Parameter]:
    return [parameter_of(each, each.option.help, required=False) for each in declared(Spending) if each.field in names]


@click.group()
def plan() -> None:
    """Check or run a plan: several analyses as one job, with one approval and one budget."""


@plan.command(params=_spending("epsilon", "delta"))
@click.argument("file", type=_PATH)
@study_option
@local_option
@home_option
@roster_option
@json_option
def check(file: Path, study: str | None, local: Path | None, home: Path | None, json: bool, **flags: Any) -> None:
    """Say what the plan in FILE reads, opens, needs and costs, and whether each site would accept it.

    The sites read no row and reserve nothing. The exit status is 1 unless all would accept.

    \b
      coxveil plan check plan.yaml --epsilon 4
    """
    written = Plan.load(file)
    with Sites(study, local, home, roster=flags.pop("roster")).open() as federation:
        checked = federation.plan_check(written, **flags)
    click.echo(checked.to_json() if json else checked.text())
    if not checked.accepted:
        raise click.exceptions.Exit(1)


@plan.command(params=_spending("epsilon", "delta", "rehearse"))
@click.argument("file", type=_PATH)
@site_options
@scenario_options
@output_options(*Command.files)
def run(file: Path, sites: Sites, output: Output, **flags: Any) -> None:
    """Run the plan in FILE as one job, exactly or privately.

    A step that fails leaves the others' results standing. They are printed and written, and the exit status is 1.

    \b
      coxveil plan run plan.yaml --study study.yaml --local sites/
      coxveil plan run plan.yaml --epsilon 4 --report paper.html
      coxveil plan run plan.yaml --epsilon 4 --rehearse 25 --study study.yaml --patients 2000
    """
    given = {name: value for name, value in flags.items() if value is not None}
    for flag in (flag for flag, path in output.files.items() if path.resolve() == file.resolve()):
        raise InputError(f"{flag} {file} would overwrite the plan. Choose another name.")
    written = Plan.load(file)
    if "rehearse" in given and (scenario := take_scenario(given, sites.local)) is not None:
        if sites.study is None or "epsilon" not in given:
            raise InputError("A rehearsal on synthetic cohorts needs the study's file and an ε: --study and --epsilon.")
        asked = {"repeat": given.pop("rehearse"), "honest_sites": sites.honest_sites, **given}
        output.emit(rehearse_plan(written, sites.study, scenario, progress=say, **asked))
        return
    if given.keys() & set(FLAGS):
        raise InputError("--patients and the flags that go with it describe a rehearsal's cohorts. Add --rehearse N.")
    require_sound_spending(given, sites, output)
    with sites.open() as federation:
        results = federation.plan_run(written, **given)
    output.emit(results)
    if "rehearse" not in given and results.failed:
        raise click.exceptions.Exit(1)


@plan.command()
@click.argument("result", type=_PATH)
@click.option("--study", type=_PATH, metavar="FILE", help="The study file, from which to take the signers' keys.")
@click.option("--plan", "file", type=_PATH, metavar="FILE", help="The plan that the result should be of.")
@json_option
def verify(result: Path, study: Path | None, file: Path | None, json: bool) -> None:
    """Check offline that a saved RESULT belongs to the plan which the sites admitted."""
    known, written = None if study is None else read_any_study(study), None if file is None else Plan.load(file)
    found = verifying.verify(load(result).outcome, known, written)
    click.echo(msgspec.json.encode(found).decode() if json else "\n\n".join(map(paragraph, found.text())))
