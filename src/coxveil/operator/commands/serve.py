"""`coxveil serve`: run services until told to stop."""

import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from coxveil.party.options import FOLDER, state_option
from coxveil_core.errors import CoxveilError, DataError, InputError

_LISTEN_PORT = 9464
_Folders = Sequence[Path]


def _options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--home",
            "homes",
            type=FOLDER,
            multiple=True,
            envvar="COXVEIL_HOME",
            show_envvar=True,
            help="The party's home. Repeat it to run several parties in one process.  [default: ~/.coxveil]",
        ),
        state_option,
        click.option(
            "--listen",
            default=f"127.0.0.1:{_LISTEN_PORT}",
            metavar="HOST:PORT",
            envvar="COXVEIL_LISTEN",
            show_default=True,
            show_envvar=True,
            help="Where to answer /healthz, /readyz and /metrics.",
        ),
        click.option(
            "--log-level",
            type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
            default="info",
            envvar="COXVEIL_LOG_LEVEL",
            show_default=True,
            show_envvar=True,
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group()
def serve() -> None:
    """Run a site, a key holder or the aggregator, for all the studies that it has approved.

    Logs are JSON, on standard error. An approval or an edit of the policy takes effect without a restart.
    """


@serve.command()
@_options
@click.option("--keyholder", "keyholders", type=FOLDER, multiple=True, help="Also run the key holder with this home.")
def site(**options: Any) -> None:
    """Answer rounds from a patient file, within the site's policy and budget."""
    _serve("site", **options)


@serve.command()
@_options
def keyholder(**options: Any) -> None:
    """Hold a share of each study's key, and open sums over all sites."""
    _serve("keyholder", **options)


@serve.command()
@_options
def aggregator(**options: Any) -> None:
    """Take analysts' jobs, and drive their rounds."""
    _serve("aggregator", **options)


def _serve(
    role: Any, homes: _Folders, state: Path | None, listen: str, log_level: str, keyholders: _Folders = ()
) -> None:
    from coxveil.operator.serving.host import HIDDEN_FAULT
    from coxveil.operator.serving.logs import log_as_json
    from coxveil.operator.serving.process import Process
    from coxveil.party.address import parse_address
    from coxveil.party.home import DEFAULT_HOME, Home

    log_as_json(log_level)
    try:
        parties = [(Home(path, state), role) for path in homes or [Path(DEFAULT_HOME)]]
        parties += [(Home(path, state), "keyholder") for path in keyholders]
        for home, expected in parties:
            home.require_role(expected)
        if len({home.identity.name for home, _ in parties}) < len(parties):
            raise InputError("Two of these homes belong to parties of the same name. Give each party once.")
        Process([home for home, _ in parties]).run(parse_address(listen, _LISTEN_PORT))
    except CoxveilError as error:
        # Only a terminal is sure to be the operator's own. Anything else may be shipped out of the hospital.
        if sys.stderr.isatty():
            raise
        logging.getLogger(__name__).critical(HIDDEN_FAULT if isinstance(error, DataError) else str(error))
        sys.exit(1)
