"""Large simulated cohorts, with follow-up in whole days as hospitals record it."""

from pathlib import Path

import numpy as np

from coxveil_core.study.dictionary import Column, Event, Number, Time
from coxveil_core.study.loading import dump_study
from coxveil_core.study.study import Study
from coxveil_core.study.table import Table

HORIZON = 3650.0


def names(terms: int) -> list[str]:
    return [f"x{number}" for number in range(terms)]


def formula(terms: int) -> str:
    return f"Surv(time, status) ~ {' + '.join(names(terms))}"


def study(terms: int, horizon: float = HORIZON) -> Study:
    columns: dict[str, Column] = {"time": Time(horizon), "status": Event(censored=0, event=1)}
    return Study(name="simulated", columns=columns | dict.fromkeys(names(terms), Number((-4.0, 4.0))))


def tables(rows: int, terms: int, sites: int, horizon: float = HORIZON) -> dict[str, Table]:
    """About half of the patients have an event."""
    rng, each = np.random.default_rng(1), rows // sites
    effects = np.linspace(-1, 1, terms) / terms**0.5
    made = {}
    for site in range(sites):
        columns = {name: rng.normal(size=each) for name in names(terms)}
        risk = sum(effect * column for effect, column in zip(effects, columns.values(), strict=True))
        event, censoring = rng.exponential(2300, each) * np.exp(-risk), rng.uniform(0, horizon, each)
        columns |= {"time": np.ceil(np.minimum(event, censoring)), "status": (event < censoring).astype(np.float64)}
        made[f"site-{site:03}"] = Table(columns, each)
    return made


def write(folder: Path, rows: int, terms: int, sites: int, horizon: float = HORIZON) -> tuple[Path, Path]:
    """A folder of site files, and the study file."""
    (folder / "sites").mkdir(parents=True)
    for name, table in tables(rows, terms, sites, horizon).items():
        values, header = np.column_stack(list(table.columns.values())), ",".join(table.columns)
        np.savetxt(folder / "sites" / f"{name}.csv", values, "%.6g", ",", header=header, comments="")
    (folder / "study.yaml").write_text(dump_study(study(terms, horizon)))
    return folder / "sites", folder / "study.yaml"
