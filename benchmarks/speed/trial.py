"""One timed fit, in a process of its own. Imports and loading the data are left out, for Coxveil and peers alike."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import closing
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.speed import cohorts
from coxveil import example
from coxveil.analyst.embedded import EmbeddedFederation
from coxveil_core.analyses import registry
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.study.loading import load_study
from coxveil_core.study.study import Study
from coxveil_core.study.table import Table
from coxveil_site.sources import read_table, site_files

Figures = dict[str, float]


def embedded(study: Study, tables: Mapping[str, Table], formula: str, epsilon: float | None = None) -> Figures:
    """From building OpenFHE's contexts and the key ceremony to the standard errors."""
    analysis = "cox" if epsilon is None else "private-cox"
    registry.find(analysis)
    import_module("scipy.sparse")
    import_module("coxveil_core.crypto.context")._library()
    started = time.perf_counter()
    with closing(EmbeddedFederation(study, tables)) as federation:
        outcome = federation.analyst.run(analysis, CoxOptions(formula), epsilon=epsilon, deadline=3600)
        seconds = time.perf_counter() - started
    return {"seconds": seconds, "rounds": outcome.rounds, "first": outcome.result["coefficients"][0]["estimate"]}


def lymphoma() -> Figures:
    study = load_study(example.STUDY)
    tables = {name: read_table(path, study.columns) for name, path in site_files(example.SITES).items()}
    return embedded(study, tables, example.FORMULA)


def exact(rows: int, terms: int, sites: int, epsilon: float | None = None) -> Figures:
    return embedded(cohorts.study(terms), cohorts.tables(rows, terms, sites), cohorts.formula(terms), epsilon)


def private(rows: int, terms: int, sites: int) -> Figures:
    return exact(rows, terms, sites, epsilon=1.0)


def pooled(rows: int, terms: int, sites: int) -> dict[str, np.ndarray]:
    tables = list(cohorts.tables(rows, terms, sites).values())
    columns = {name: np.concatenate([table.columns[name] for table in tables]) for name in tables[0].columns}
    return columns | {"site": np.repeat(np.arange(sites, dtype=np.float64), tables[0].rows)}


def lifelines(rows: int, terms: int, sites: int) -> Figures:
    import pandas as pd
    from lifelines import CoxPHFitter

    frame, started = pd.DataFrame(pooled(rows, terms, sites)), time.perf_counter()
    fit = CoxPHFitter().fit(frame, "time", "status", strata=["site"])
    return {"seconds": time.perf_counter() - started, "first": float(fit.params_.iloc[0])}


def coxph(rows: int, terms: int, sites: int) -> Figures:
    columns = pooled(rows, terms, sites)
    script = f"""
        library(survival)
        d <- as.data.frame(matrix(readBin(commandArgs(TRUE)[1], "double", {rows * len(columns)}), {rows}))
        names(d) <- c({", ".join(map(json.dumps, columns))})
        seconds <- system.time(fit <- coxph({cohorts.formula(terms)} + strata(site), d))[["elapsed"]]
        cat(seconds, format(coef(fit)[[1]], digits = 15))
    """
    with tempfile.TemporaryDirectory() as folder:
        np.concatenate(list(columns.values())).tofile(Path(folder, "rows"))
        Path(folder, "fit.R").write_text(script)
        printed = subprocess.check_output(["Rscript", Path(folder, "fit.R"), Path(folder, "rows")], text=True)
    return dict(zip(("seconds", "first"), map(float, printed.split()), strict=True))


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (lymphoma, exact, private, lifelines, coxph)}
    figures = trials[sys.argv[1]](*map(int, sys.argv[2:]))
    print(json.dumps(figures | {"peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}))
