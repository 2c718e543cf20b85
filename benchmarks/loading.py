"""Time to load a cohort from CSV and from PostgreSQL, against its limits: `python -m benchmarks.loading`."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.tables import DICTIONARY, NAMES, simulate
from coxveil_site.extract import Extract
from coxveil_site.policy import Allowance, Policy
from coxveil_site.sources.database import Database
from tests.support import postgres

LIMITS = {("CSV", "pandas.read_csv"): 1.5, ("PostgreSQL", "CSV"): 3.0}


def serve(data: str | Database) -> Callable[[], Extract]:
    """All that a site does at start-up: read, validate and pin."""
    policy = Policy(dataset="benchmark", data=data, analysts="all", budget=Allowance(1.0))
    return lambda: Extract.read(policy, DICTIONARY)


def elapsed(work: Callable[[], object]) -> float:
    """By the clock, so that the server's work counts."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@click.command()
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--repeats", default=3, show_default=True, help="The fastest run of each kind counts.")
def main(rows: int, repeats: int) -> None:
    if postgres.programs() is None:
        raise click.ClickException("Install PostgreSQL's server first.")
    os.environ[postgres.PASSWORD_VARIABLE] = postgres.PASSWORD
    with tempfile.TemporaryDirectory() as folder, postgres.running() as server:
        path = Path(folder, "cohort.csv")
        csv.write_csv(pa.table(dict(simulate(rows).columns)), path)
        columns = ["time integer", "status integer", *(f"{name} double precision" for name in NAMES)]
        server.load("cohort", ", ".join(columns), path.read_bytes())
        server.execute("VACUUM ANALYZE cohort")
        loaders = {
            "pandas.read_csv": lambda: pd.read_csv(path),
            "CSV": serve(str(path)),
            "PostgreSQL": serve(server.database("SELECT * FROM cohort")),
        }
        runs = [{name: elapsed(work) for name, work in loaders.items()} for _ in range(repeats)]
    seconds = {name: min(run[name] for run in runs) for name in loaders}
    for name, taken in seconds.items():
        click.echo(f"{name:32} {taken:6.2f} s")
    ratios = {pair: seconds[pair[0]] / seconds[pair[1]] for pair in LIMITS}
    for pair, ratio in ratios.items():
        click.echo(f"{' / '.join(pair):32} {ratio:6.2f}   at most {LIMITS[pair]:g}")
    if any(ratios[pair] > limit for pair, limit in LIMITS.items()):
        raise click.ClickException("Loading is slower than its limit.")


if __name__ == "__main__":
    main()
