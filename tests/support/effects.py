"""The simulated cohort of the tests of treatment effects, and a quick way to analyse a frame like it."""

from pathlib import Path

import pandas as pd

from coxveil_core.analyses.effect.analysis import EFFECT
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.table import Table

FOLDER = Path(__file__).parents[1] / "effect"
FORMULA, ADJUST = "Surv(time, status) ~ arm", "age + stage + log(marker)"
COLUMNS = {
    "id": Identifier(),
    "entry": Time(100),
    "time": Time(100),
    "status": Event(censored=0, event=1),
    "arm": Number(range=(0, 1)),
    "age": Number(range=(20, 100)),
    "stage": Category(("I", "II", "III")),
    "marker": Number(range=(0.01, 30)),
    "sex": Number(levels=(0, 1)),
    "family": Number(),
}


def cohort():
    frame = pd.read_csv(FOLDER / "cohort.csv")
    return frame.assign(stage=frame["stage"].map({"I": 0, "II": 1, "III": 2}))


def tables_of(frame):
    names = frame.columns.drop(["site", "id"])
    return {
        site: Table({name: rows[name].to_numpy(float) for name in names}, len(rows), pd.factorize(rows["id"])[0])
        for site, rows in frame.groupby("site")
    }


def run(frame, formula=FORMULA, adjust=ADJUST, columns=COLUMNS, **options):
    """The result, and the number of rounds."""
    result, sums = Rehearsal(EFFECT, EffectOptions(formula, adjust, **options), columns, tables_of(frame)).run()
    return result, sums.rounds


def effect(frame, *arguments, **options):
    return run(frame, *arguments, **options)[0]
