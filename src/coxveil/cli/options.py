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

from coxveil.cli.output import Output, say
from coxveil_core import limits
from coxveil_core.errors import InputError
from coxveil_core.privacy import zcdp

if TYPE_CHECKING:
    from coxveil.api.federation import Federation

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
_PATH = click.Path(path_type=Path, readable=False)


@dataclass(frozen=True)
class Sites:
    """Which federation a command asks, and how it waits."""

    study: str | None = None
    local: Path | None = None
    home: Path | None = None
    honest_sites: int | Literal["all"] | None = None
    deadline: float | None = None
    detach: bool = False

    def __post_init__(self) -> None:
        if self.local is None and self.honest_sites is not None:
            raise InputError("--honest-sites needs --local: in a running federation each site's policy sets it.")
        if self.local is not None and self.home is not None:
            raise InputError("--local runs on your own files, and --home on a running federation. Give only one.")
        if self.local is not None and self.detach:
            raise InputError("--detach needs a running federation: the one behind --local ends with this command.")
        if self.deadline is not None and not 0 < self.deadline <= limits.JOB_SECONDS:
            raise InputError(f"--deadline must be more than 0 and at most {limits.JOB_SECONDS} seconds.")

    @contextmanager
    def open(self) -> Iterator["Federation"]:
        """The federation, with progress on standard error. Under --detach the command ends once its job is sent."""
        from coxveil.api.federation import Federation
        from coxveil.results.base import AnalysisWarning

        if self.local is None:
            federation = Federation.connect(self.home, self.study)
        else:
            federation = Federation.local(self.local, self.study, self.honest_sites)
        federation.progress = say
        federation.deadline = self.deadline or federation.deadline
        if self.local is None:
            federation.on_submit = _detach if self.detach else lambda job: say(f"Submitted job {job}")
        with federation, warnings.catch_warnings():
            warnings.simplefilter("ignore", AnalysisWarning)  # `Output.emit` prints them
            yield federation


def _detach(job: str) -> None:
    context = click.get_current_context()
    click.echo(json.dumps({"job": job}) if context.params.get("json") else job)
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
delta_option = click.option("--delta", type=float, metavar="D", help="The δ that goes with ε.  [default: 1e-5]")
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
    """--study, --local, --home, --honest-sites, --deadline and --detach, as the argument `sites`."""

    def gather(arguments: dict[str, Any]) -> None:
        names = ("study", "local", "home", "honest_sites", "deadline", "detach")
        arguments["sites"] = Sites(*(arguments.pop(name) for name in names))

    deadline = click.option(
        "--deadline", type=float, metavar="SECONDS", help="Fail if the job takes longer.  [default: 600]"
    )
    detach = click.option("--detach", is_flag=True, help="Print the job's id and return at once. See `coxveil jobs`.")
    options: list[Decorator] = [study_option, local_option, home_option, honest_sites_option, deadline, detach]
    return _with_options(command, options, gather)


def privacy_options(command: Command) -> Command:
    """--epsilon and --delta, as the arguments `epsilon` and `delta`. Each is None unless it was given."""

    def check(arguments: dict[str, Any]) -> None:
        given = click.get_current_context().params
        if arguments["epsilon"] is not None:
            zcdp.require_epsilon(arguments["epsilon"])
            zcdp.require_delta(zcdp.DEFAULT_DELTA if arguments["delta"] is None else arguments["delta"])
            return
        for name in ("delta", "honest_sites"):
            if given.get(name) is not None:
                flag = f"--{name.replace('_', '-')}"
                raise InputError(f"{flag} needs --epsilon. Add that for a private result, or leave {flag} out.")

    epsilon = click.option(
        "--epsilon", type=float, metavar="E", help="Make the result differentially private, and spend this much."
    )
    return _with_options(command, [epsilon, delta_option], check)


def output_options(*, plot: bool = True, survival: bool = False) -> Decorator:
    """--json and the files to write, as the argument `output`."""
    files = {
        "report": ("FILE.html", "Write a self-contained report."),
        "csv": ("FILE.csv", "Write the main table."),
        "plot": ("FILE.png", "Write the plot, as .png, .svg or .pdf."),
        "save": ("FILE.json", "Save the whole result, for `coxveil show` or `coxveil.load`."),
    }
    if not plot:
        del files["plot"]
    if survival:
        files["survival"] = "FILE", "Write a fit's predicted survival: its table as .csv, or its plot."

    def gather(arguments: dict[str, Any]) -> None:
        output = Output(**{name: arguments.pop(name) for name in ("json", *files)})
        given = click.get_current_context().params
        _spare_inputs(output, given.get("study"), given.get("local"))
        if output.files and given.get("detach"):
            flags = ", ".join(output.files)
            raise InputError(f"--detach leaves before there is a result. Give {flags} to `coxveil jobs fetch` instead.")
        arguments["output"] = output

    options: list[Decorator] = [
        json_option,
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
