"""The options that analysis commands share. Each decorator checks its options, and passes them on as one argument."""

import functools
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from coxveil.analyst.commands.output import Output, say
from coxveil_core import limits
from coxveil_core.errors import InputError

if TYPE_CHECKING:
    from coxveil.analyst.api.federation import Federation

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
_PATH = click.Path(path_type=Path, readable=False)
_FILES = {
    "report": ("FILE.html", "Write a self-contained report."),
    "csv": ("FILE.csv", "Write the main table."),
    "plot": ("FILE.png", "Write the plot, as .png, .svg or .pdf."),
    "save": ("FILE.json", "Save the whole result, for `coxveil show` or `coxveil.load`."),
    "survival": ("FILE", "Write a fit's predicted survival: its table as .csv, or its plot."),
    "draws": ("FILE.json", "Write a posterior's draws, for ArviZ."),
    "rows": ("DIR", "Write a synthetic cohort's site files to this new folder."),
}
EVERY_FILE = tuple(_FILES)


@dataclass(frozen=True)
class Sites:
    """Which federation a command asks, and how it waits."""

    study: str | None = None
    local: Path | None = None
    home: Path | None = None
    honest_sites: int | Literal["all"] | None = None
    deadline: float | None = None
    detach: bool = False
    synthetic: bool = False
    """Whether the command imagines its sites, and asks none."""
    roster: list[str] | None = None
    min_roster: int | None = None
    verifier: bool = False

    def __post_init__(self) -> None:
        if self.local is None and self.honest_sites is not None and not self.synthetic:
            raise InputError("--honest-sites needs --local: in a running federation each site's policy sets it.")
        if self.synthetic and (self.roster or self.min_roster is not None):
            raise InputError("Synthetic cohorts have no roster. Give the number of sites with --sites.")
        if self.local is None and self.verifier:
            raise InputError("--verifier needs --local: in a running federation the study names its verifier.")
        if self.local is not None and self.home is not None:
            raise InputError("--local runs on your own files, and --home on a running federation. Give only one.")
        if self.local is not None and self.detach:
            raise InputError("--detach needs a running federation: the one behind --local ends with this command.")
        if self.deadline is not None and not 0 < self.deadline <= limits.JOB_SECONDS:
            raise InputError(f"--deadline must be more than 0 and at most {limits.JOB_SECONDS} seconds.")

    @contextmanager
    def open(self) -> Iterator["Federation"]:
        """The federation, with progress on standard error. Under --detach the command ends once its job is accepted."""
        from coxveil.analyst.api.federation import Federation
        from coxveil.analyst.views.base import AnalysisWarning

        if self.local is None:
            federation = Federation.connect(self.home, self.study)
        else:
            federation = Federation.local(self.local, self.study, self.honest_sites, verifier=self.verifier)
        federation.progress = say
        federation.roster, federation.min_roster = self.roster, self.min_roster
        federation.deadline = self.deadline or federation.deadline
        if self.detach:
            federation.on_send, federation.on_submit = _print_id, _detach
        elif self.local is None:
            federation.on_submit = lambda job: say(f"Submitted job {job}")
        with federation, warnings.catch_warnings():
            warnings.simplefilter("ignore", AnalysisWarning)  # `Output.emit` prints them
            yield federation


def _print_id(job: str) -> None:
    click.echo(json.dumps({"job": job}) if click.get_current_context().params.get("json") else job)


def _detach(job: str) -> None:
    say(f"Submitted. Get the result with: coxveil jobs fetch {job}")
    raise click.exceptions.Exit(0)


def _honest_sites(_context: click.Context, _option: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text == "all":
        return text
    if not text.isdecimal():
        raise click.BadParameter(f"give a number of sites or 'all', not {text!r}.")
    return int(text)


study_option = click.option(
    "--study", metavar="FILE|NAME", help="The study file. In a running federation its name will do."
)
local_option = click.option(
    "--local", type=_PATH, metavar="DIR", help="Run an embedded federation on this folder, with one file for each site."
)
home_option = click.option(
    "--home", type=_PATH, metavar="DIR", help="Your identity and studies.  [default: $COXVEIL_HOME, or ~/.coxveil]"
)
honest_sites_option = click.option(
    "--honest-sites",
    metavar="N|all",
    callback=_honest_sites,
    help="With --local, how many sites are trusted to keep their noise secret.  [default: all but one]",
)
roster_option = click.option(
    "--roster",
    metavar="SITE,...",
    callback=lambda _context, _option, text: None if text is None else [name.strip() for name in text.split(",")],
    help="Run a private job on these sites alone.",
)
json_option = click.option("--json", is_flag=True, help="Print one JSON object in place of the tables.")


def _with_options(command: Command, options: list[Decorator], gather: Callable[[dict[str, Any]], None]) -> Command:
    """Add the options, and let `gather` rewrite the arguments before the command sees them."""

    @functools.wraps(command)
    def gathered(*positional: Any, **arguments: Any) -> None:
        gather(arguments)
        command(*positional, **arguments)

    decorated: Command = gathered
    for option in reversed(options):
        decorated = option(decorated)
    return decorated


def site_options(command: Command) -> Command:
    """The flags that say which sites to ask and how to wait, as the argument `sites`."""

    def gather(arguments: dict[str, Any]) -> None:
        names = ("study", "local", "home", "honest_sites", "roster", "min_roster", "verifier", "deadline", "detach")
        arguments["sites"] = Sites(
            **{name: arguments.pop(name) for name in names}, synthetic=bool(arguments.get("patients"))
        )

    deadline = click.option(
        "--deadline", type=float, metavar="SECONDS", help="Fail if the job takes longer.  [default: 600]"
    )
    detach = click.option(
        "--detach", is_flag=True, help="Print the job's id, and leave it running. See `coxveil jobs`."
    )
    min_roster = click.option(
        "--min-roster",
        type=int,
        metavar="N",
        help="Let a private job go without the sites that are offline or would refuse it, while N remain.",
    )
    verifier = click.option("--verifier", is_flag=True, help="With --local, have a key holder verify the job.")
    options: list[Decorator] = [study_option, local_option, home_option, honest_sites_option, roster_option]
    return _with_options(command, [*options, min_roster, verifier, deadline, detach], gather)


def output_options(*names: str) -> Decorator:
    """--json and the named files to write, as the argument `output`."""
    files = {name: _FILES[name] for name in names}

    def gather(arguments: dict[str, Any]) -> None:
        output = Output(**{name: arguments.pop(name) for name in ("json", "full_json", *files)})
        given = click.get_current_context().params
        _spare_inputs(output, given.get("study"), given.get("local"))
        if output.files and given.get("detach"):
            flags = ", ".join(output.files)
            raise InputError(f"--detach leaves before there is a result. Give {flags} to `coxveil jobs fetch` instead.")
        arguments["output"] = output

    options: list[Decorator] = [
        json_option,
        click.option("--full-json", is_flag=True, hidden=True),
        *(click.option(f"--{name}", type=_PATH, metavar=metavar, help=text) for name, (metavar, text) in files.items()),
    ]
    return lambda command: _with_options(command, options, gather)


def _spare_inputs(output: Output, study: str | None, local: Path | None) -> None:
    for flag, path in output.files.items():
        if study is not None and path.resolve() == Path(study).resolve():
            raise InputError(f"{flag} {path} would overwrite the study file. Choose another name.")
        if (
            local is not None
            and path.resolve().parent == local.resolve()
            and (flag == "--csv" or path.suffix.lower() == ".csv")
        ):
            raise InputError(f"{flag} {path} would be read as a site's file from now on. Choose another folder.")
