"""`coxveil dev`: a whole federation on one machine."""

import os
import shlex
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from coxveil.analyst.views.listing import printable
from coxveil.operator.commands.study import listen_port_option
from coxveil.operator.enrolment import summary
from coxveil.operator.enrolment.development import ANALYST, DevelopmentFederation, Settings
from coxveil.operator.serving.local_broker import LocalBroker, find_rabbitmq
from coxveil.operator.serving.local_service import LocalService
from coxveil.party.address import parse_address
from coxveil.party.files import write_public
from coxveil.party.options import FOLDER
from coxveil_core.errors import CoxveilError, InputError

_folder = click.argument("folder", metavar="[DIR]", type=FOLDER, default=".federation")


@click.group(context_settings={"show_default": True})
def dev() -> None:
    """Create and run a development federation, with every party's secrets in one folder, DIR (.federation)."""


@dev.command()
@_folder
@click.option("--sites", type=FOLDER, default=Settings.sites, show_default="the example", help="One data file a site.")
@click.option("--study", type=click.Path(dir_okay=False, path_type=Path), help="The data dictionary, else inferred.")
@click.option("--broker", default=Settings.broker, metavar="HOST[:PORT]", help="Where parties reach the broker.")
@click.option("--broker-name", "broker_names", multiple=True, help="Another name for the broker's certificate.")
@listen_port_option
@click.option("--keyholders", type=click.IntRange(2, 10), default=Settings.keyholders)
@click.option("--threshold", type=int, default=Settings.threshold, help="How many key holders open a sum.")
@click.option("--sites-hold-keys", is_flag=True, help="Run the key holders in the sites' processes.")
@click.option("--selector", is_flag=True, help="Make the first key holder the selector.")
@click.option("--verifier", is_flag=True, help="Make the last key holder the verifier, and have the sites require one.")
@click.option("--epsilon", type=float, default=Settings.epsilon, help="Each site's budget.")
@click.option("--delta", type=float, default=Settings.delta)
@click.option("--allow-unprotected", is_flag=True, help="Allow exact analyses, which carry no privacy guarantee.")
@click.option("--data-folder", type=click.Path(path_type=Path), help="Where the services will see the sites' files.")
def init(folder: Path, **settings: Any) -> None:
    """Create identities, certificates, an approved study, policies, ledgers and the broker's files."""
    from coxveil_site.sources.folder import folder_doubts

    click.echo(summary.describe(DevelopmentFederation(folder).create(Settings(**settings))))
    for doubt in folder_doubts(settings["sites"]):
        click.echo(f"Warning: {printable(doubt)}", err=True)
    click.echo(f"\nRun it with `coxveil dev up {shlex.quote(str(folder))}`.")


@dev.command()
@_folder
def up(folder: Path) -> None:
    """Run RabbitMQ and every service on loopback, until interrupted."""
    federation = DevelopmentFederation(folder)
    logs = federation.path / "run"
    services = [LocalService(arguments, logs / f"{name}.log") for name, arguments in federation.processes().items()]
    host, port = parse_address(federation.coordinator.settings.broker)
    if host not in ("localhost", "127.0.0.1"):
        raise InputError(f"This federation's broker is {host}. `dev up` needs one created with --broker localhost.")
    if (server := find_rabbitmq()) is None:
        raise InputError("RabbitMQ is not installed. Install rabbitmq-server, or name one in COXVEIL_RABBITMQ.")
    broker = LocalBroker(server, federation.coordinator.broker_folder, logs / "broker", port)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))
    with ExitStack() as running:
        running.callback(broker.close)
        running.callback(broker.stop)
        click.echo(f"Starting RabbitMQ and {len(services)} services. Their logs are in {logs}.", err=True)
        broker.start()
        write_public(logs / "apply.sh", f"{broker.apply_command}\n")  # for `coxveil study amend --apply-with`
        for service in services:
            running.callback(service.stop)
            service.start()
        while not all(service.ready for service in services):
            _watch([broker, *services])
        home = shlex.quote(str(federation.home(ANALYST).path))
        click.echo(f"Ready. In another terminal:\n\n    export COXVEIL_HOME={home}\n    coxveil status\n")
        if {"HTTPS_PROXY", "https_proxy"} & os.environ.keys():
            click.echo("The broker is on this machine, so there also run `unset HTTPS_PROXY https_proxy`.")
        while True:
            _watch([broker, *services])


def _watch(processes: Iterable[LocalBroker | LocalService]) -> None:
    time.sleep(0.2)
    for process in processes:
        if not process.running:
            raise CoxveilError(f"A process has stopped. See {process.log_path}.")
