"""A running federation on a simulated cohort, and the same rows in R."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from msgspec import Struct

from benchmarks.speed import cohorts
from benchmarks.speed.deployed import ANYTHING, allow
from coxveil.analyst.client import Analyst
from tests.support.broker_federation import Deployment

PATIENTS, TERMS, SITES = 3000, 20, 3
FORMULA = cohorts.formula(TERMS)
_INCOMPLETE_COLUMNS = 3
_ROWS_IN_R = """
suppressPackageStartupMessages(library(survival))
given <- commandArgs(TRUE)
files <- list.files(given[1], full.names = TRUE)
rows <- do.call(rbind, lapply(seq_along(files), function(site) cbind(read.csv(files[site]), site = site)))
model <- as.formula(given[2])
"""


@dataclass(frozen=True)
class Bench:
    analyst: Analyst
    sites: Path
    met: list[bool]

    def run(self, label: str, analysis: str, options: Struct, *, seconds: float, rounds: int | None = None) -> Any:
        """Time a job against its targets, and return its result."""
        started = time.perf_counter()
        outcome = self.analyst.run(analysis, options)
        took = time.perf_counter() - started
        self.met.append(took <= seconds and (rounds is None or outcome.rounds <= rounds))
        target = f"{seconds:g} s" + (f" and {rounds} rounds" if rounds else "")
        verdict = "within" if self.met[-1] else "OVER"
        click.echo(f"{label:<44}{took:>7.2f} s{outcome.rounds:>5} rounds   {verdict} {target}")
        return outcome.result

    def in_r(self, label: str, package: str, call: str) -> None:
        """Time a `call`, which sees the pooled `rows` with their `site`, and the formula as `model`."""
        script = (
            f"{_ROWS_IN_R}suppressPackageStartupMessages(library({package}))\n"
            f'cat(system.time(capture.output({{{call}}}))[["elapsed"]])'
        )
        took = float(subprocess.check_output(["Rscript", "-", str(self.sites), FORMULA], input=script, text=True))
        click.echo(f"{label:<44}{took:>7.2f} s")


@contextmanager
def deployed(missing: float, met: list[bool]) -> Iterator[Bench]:
    """The first three terms each lack this share of their values."""
    with tempfile.TemporaryDirectory() as folder:
        sites, study = cohorts.write(Path(folder, "cohort"), PATIENTS, TERMS, SITES)
        if missing:
            _blank(sites, missing)
        with Deployment(Path(folder, "federation"), sites=sites, study=study, allow_unprotected=True) as deployment:
            allow(deployment, ANYTHING)
            deployment.start()
            with deployment.analyst() as analyst:
                yield Bench(analyst, sites, met)


def _blank(sites: Path, share: float) -> None:
    rng = np.random.default_rng(2)
    for path in sorted(sites.iterdir()):
        rows = pd.read_csv(path)
        for name in cohorts.names(_INCOMPLETE_COLUMNS):
            rows[name] = rows[name].mask(rng.random(len(rows)) < share)
        rows.to_csv(path, index=False)
