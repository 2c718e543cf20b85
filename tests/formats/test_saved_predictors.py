"""A model that version 0.2.0 saved, with a spline, periods and a baseline. Later versions must predict the same."""

from pathlib import Path

import pandas as pd
from pytest import approx

import coxveil
from coxveil import example


def test_a_saved_model_keeps_its_predictions():
    fit = coxveil.load(Path(__file__).parent / "predictors-1" / "periods.json")
    patient = pd.read_csv(example.SITES / "abc.csv", nrows=1)
    found = fit.predict(patient, times=5).iloc[0]
    assert found[["estimate", "ci_low", "ci_high"]].tolist() == approx([0.3147, 0.1996, 0.4963], abs=1e-4)
