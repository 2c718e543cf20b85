"""The flags that describe a synthetic cohort."""

from pathlib import Path
from typing import Any

import click

from coxveil.analyst.commands.options import Command
from coxveil.analyst.simulate import Scenario
from coxveil_core.errors import InputError

FLAGS = ("patients", "site_count", "event_share", "effects", "prevalence")


def _by_name(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float] | None:
    values = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        try:
            values[name.strip()] = float(value)
        except ValueError:
            raise click.BadParameter(f"give a name and a number, as in age=0.03, not {text!r}.") from None
    return values or None


_OPTIONS = (
    click.option("--patients", type=int, metavar="N", help="In place of --local, draw synthetic cohorts of this size."),
    click.option("--sites", "site_count", type=int, metavar="N", help="Synthetic sites.  [default: 3]"),
    click.option("--event-share", type=float, metavar="P", help="Synthetic patients with an event.  [default: 0.5]"),
    click.option(
        "--effect",
        "effects",
        multiple=True,
        callback=_by_name,
        metavar="TERM=B",
        help="A true log hazard ratio. Repeats.",
    ),
    click.option(
        "--prevalence",
        multiple=True,
        callback=_by_name,
        metavar="COLUMN=P",
        help="The share with a binary number's high value, or a category's last level. Repeats.",
    ),
)


def scenario_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def take_scenario(given: dict[str, Any], local: Path | None) -> Scenario | None:
    """Remove these flags from those `given` to a rehearsal. None if it is on local rows."""
    imagined = {name.replace("site_count", "sites"): given.pop(name) for name in FLAGS if name in given}
    if local is None:
        if "patients" not in imagined:
            raise InputError("Give --local with rows that you hold, or --patients for synthetic cohorts.")
        return Scenario(**imagined)
    if imagined:
        raise InputError(
            "--patients, --sites, --event-share, --effect and --prevalence describe synthetic cohorts. "
            "Leave out either those or --local."
        )
    return None
