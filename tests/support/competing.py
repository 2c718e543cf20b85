"""A cohort with three competing causes, and the answers that tests/competing/answers.R stored for it."""

import json
from pathlib import Path

import pandas as pd

from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.study.dictionary import Category, Event, Number, Time
from tests.support.cox_fits import deal

_FOLDER = Path(__file__).parents[1] / "competing"
R = json.loads((_FOLDER / "answers.json").read_text())
ROWS = pd.read_csv(_FOLDER / "cohort.csv")
COLUMNS = {
    **dict.fromkeys(["age", "marker", "share"], Number()),
    **dict.fromkeys(["start", "tied", "untied"], Time(300, 1)),
    "arm": Category((0, 1, 2)),
    "sex": Number(levels=(0, 1)),
    "cause": Event(0, causes={"relapse": 1, "death": 2, "transplant": 3}),
}


def run(analysis, options, rows=ROWS):
    return Rehearsal(analysis, options, COLUMNS, deal(dict(rows), rows["site"].to_numpy())).run()[0]
