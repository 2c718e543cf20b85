"""The options that name a party's home, for every command that acts as a party."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

FOLDER = click.Path(file_okay=False, path_type=Path)

state_option = click.option(
    "--state",
    type=FOLDER,
    envvar="COXVEIL_STATE",
    show_envvar=True,
    help="The folder of ledgers and stores.  [default: HOME/state]",
)


def home_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --home and --state, and passes the command `home: Home`."""

    @click.option(
        "--home",
        type=FOLDER,
        envvar="COXVEIL_HOME",
        show_envvar=True,
        help="The party's home.  [default: ~/.coxveil]",
    )
    @state_option
    @wraps(command)
    def with_home(*arguments: Any, home: Path | None, state: Path | None, **options: Any) -> Any:
        from coxveil.party.home import DEFAULT_HOME, Home

        return command(*arguments, home=Home(home or DEFAULT_HOME, state), **options)

    return with_home
