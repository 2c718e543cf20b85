"""The cohort of tests/tables/answers.R, and R's answers for it."""

import json
from pathlib import Path

import numpy as np

from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.study.dictionary import Category, Event, Number, Time
from tests.support.dealing import deal

R = json.loads((Path(__file__).parents[1] / "tables" / "answers.json").read_text())
COHORT = {name: np.array(values, float) for name, values in R["cohort"].items()}
DICTIONARY = {name: Number() for name in COHORT} | {
    "start": Time(150),
    "time": Time(150),
    "status": Event(0, 1),
    "cause": Event(0, causes={"relapse": 1, "death": 2}),
    "arm": Category(("a", "b", "c")),
    "sex": Category(("f", "m")),
}


def analyse(analysis, options, **changed):
    """The result and its rounds, with any columns changed."""
    columns = COHORT | changed
    tables = deal(columns, columns["site"], int(columns["site"].max()) + 1)
    result, sums = Rehearsal(analysis, options, DICTIONARY, tables).run()
    return result, sums.rounds
