"""Time to serve each page of the console from a long ledger, against one second: `python -m benchmarks.console`."""

import tempfile
import time
from pathlib import Path

import click

from coxveil.operator.console.server import create_app
from coxveil.operator.console.settings import Settings
from coxveil.operator.serving.local_broker import free_ports
from coxveil.party.address import Address
from tests.support.console import Hospital

LIMIT_SECONDS = 1.0
PAGES = (
    "/",
    "/amendments",
    "/budget",
    "/history",
    "/history?q=ann+cox",
    "/policy",
    "/health",
    "/audit",
    "/audit?all",
    "/audit/export",
)


@click.command()
@click.option("--entries", default=10_000, show_default=True)
def main(entries: int) -> None:
    """Every entry is a job of its own, which makes the longest history. The ledger grows before each page."""
    with tempfile.TemporaryDirectory() as folder:
        hospital, printed = Hospital(Path(folder)), []
        hospital.spend(0.5, jobs=entries, rounds=1, analyst="ann")
        hospital.amend(remove=["gcb"])
        job, address = hospital.ask(), Address("127.0.0.1", *free_ports(1))
        settings = Settings(listen=address, url=f"http://{address}", site=address, session_seconds=3600, officer="kim")
        start = time.perf_counter()
        client = create_app(hospital.home, settings, printed.append).test_client()
        click.echo(f"{time.perf_counter() - start:6.2f} s  start-up, which checks every signature")
        client.get(printed[0].split()[-1].removeprefix(settings.url))
        slowest = 0.0
        for path in (*PAGES, f"/requests/{job}"):
            hospital.spend(0.001)
            start, work = time.perf_counter(), time.process_time()
            status = client.get(path).status_code
            seconds = time.perf_counter() - start
            if status != 200:
                raise click.ClickException(f"{path} answered with status {status}.")
            click.echo(f"{seconds:6.2f} s  {path} ({time.process_time() - work:.2f} s of processor time)")
            slowest = max(slowest, seconds)
    if slowest > LIMIT_SECONDS:
        raise click.ClickException(f"A page took over {LIMIT_SECONDS:g} s.")


if __name__ == "__main__":
    main()
