"""CPU time to read a site's file and to build a design matrix: `python -m benchmarks.tables`."""

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from coxveil_core.kernel.patients import BLOCK_ROWS
from coxveil_core.study.dictionary import Column, Event, Number, Time
from coxveil_core.study.model import ModelSpec, parse_model
from coxveil_core.study.table import Table
from coxveil_site.sources import Layout, read_table

NAMES = [f"x{index}" for index in range(20)]
DICTIONARY: dict[str, Column] = {"time": Time(1000.0), "status": Event(0, 1), **dict.fromkeys(NAMES, Number())}


def simulate(rows: int) -> Table:
    rng = np.random.default_rng(0)
    columns = {"time": rng.integers(1000, size=rows) * 1.0, "status": rng.integers(2, size=rows) * 1.0}
    return Table({**columns, **{name: rng.normal(size=rows).round(4) for name in NAMES}}, rows)


def report(name: str, work: Callable[[], object]) -> None:
    start = time.process_time()
    work()
    click.echo(f"{name:40} {time.process_time() - start:6.2f} s")


def time_reading(table: Table) -> None:
    with tempfile.TemporaryDirectory() as folder:
        plain, european = Path(folder, "plain.csv"), Path(folder, "european.csv")
        csv.write_csv(pa.table(dict(table.columns)), plain)
        european.write_bytes(plain.read_bytes().replace(b",", b";").replace(b".", b","))
        report("pandas.read_csv, with no validation", partial(pd.read_csv, plain))
        report("read_table", partial(read_table, plain, DICTIONARY))
        report("read_table, decimal commas", partial(read_table, european, DICTIONARY, Layout(decimal=",")))


def time_design(table: Table) -> None:
    model = parse_model(ModelSpec(f"Surv(time, status) ~ {' + '.join(NAMES)}"), DICTIONARY)
    report("design", partial(model.design, table))
    report("design, in blocks", lambda: sum(len(model.design(block).x) for block in table.blocks(BLOCK_ROWS)))
    tracemalloc.start()
    matrix = model.design(table).x.nbytes
    click.echo(f"{'design, peak memory':40} {tracemalloc.get_traced_memory()[1] / matrix:6.2f} × the matrix")


@click.command()
@click.option("--read-rows", default=1_000_000, show_default=True)
@click.option("--design-rows", default=1_000_000, show_default=True)
def main(read_rows: int, design_rows: int) -> None:
    time_reading(simulate(read_rows))
    time_design(simulate(design_rows))


if __name__ == "__main__":
    main()
