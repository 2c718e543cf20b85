"""A replicate is the whole analysis of a resampled cohort, propensity model and all."""

import numpy as np
import pytest

from coxveil_core.analyses.effect import replicates
from coxveil_core.analyses.effect.analysis import EFFECT
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.derivation import patient_weights, resampled
from coxveil_core.study.dictionary import Time
from tests.support.effects import ADJUST, COLUMNS, FORMULA, cohort, effect, run, tables_of


@pytest.mark.parametrize(
    "options",
    [
        {"rmst": 40.0},
        {"pooled": True, "rmst": 40.0, "estimand": "att"},
        {"formula": "Surv(entry, time, status) ~ arm + strata(stage)", "stabilise": True, "max_weight": 2.0},
        {"formula": f"{FORMULA} + strata(stage)", "pooled": True, "rmst": 30.0, "ties": "breslow"},
    ],
)
def test_a_replicate_is_the_analysis_of_its_own_cohort(options, monkeypatch):
    seen, summarise = [], replicates.percentiles.summarise
    monkeypatch.setattr(replicates.percentiles, "summarise", lambda *given: seen.append(given[1]) or summarise(*given))
    monkeypatch.setattr(replicates, "RUNS", 1000)
    result, rounds = run(cohort(), bootstrap=20, **options)
    assert result.bootstrap.used == 20
    assert rounds <= 22
    alone = EffectOptions(**{"formula": FORMULA, "adjust": ADJUST} | options)
    for number in (1, 20):
        tables = {
            site: resampled(table, patient_weights(place.to_bytes(4, "big"), number, table.patients))
            for place, (site, table) in enumerate(tables_of(cohort()).items())
        }
        own = Rehearsal(EFFECT, alone, COLUMNS, tables).run()[0]
        rows = [row for row in (*own.coefficients, own.risk_difference, own.rmst_difference) if row]
        errors = (seen[0][number - 1] - [row.estimate for row in rows]) / [row.se for row in rows]
        assert np.abs(errors).max() < 0.02


def test_the_e_value_takes_the_bootstraps_interval():
    plain, resampling = (effect(cohort(), curves=False, bootstrap=count) for count in (0, 40))
    assert resampling.coefficients == plain.coefficients
    assert resampling.bootstrap.terms[0].se == pytest.approx(plain.coefficients[0].se, rel=0.35)
    assert resampling.e_value.estimate == plain.e_value.estimate
    assert resampling.e_value.limit != plain.e_value.limit


def test_clusters_of_patients_are_not_resampled():
    with pytest.raises(InputError, match="break up clusters"):
        effect(cohort(), f"{FORMULA} + cluster(family)", bootstrap=20)


@pytest.mark.parametrize("formula", [FORMULA, f"{FORMULA} + strata(stage)"])
def test_merging_event_times_hardly_moves_a_replicate(formula, monkeypatch):
    frame = cohort().assign(time=lambda rows: rows["time"] - rows["id"] % 10 / 10)
    columns = COLUMNS | {"time": Time(100, resolution=0.1)}
    seen, summarise = [], replicates.percentiles.summarise
    monkeypatch.setattr(replicates.percentiles, "summarise", lambda *given: seen.append(given[1]) or summarise(*given))
    for runs in (replicates.RUNS, 1000):
        monkeypatch.setattr(replicates, "RUNS", runs)
        effect(frame, formula, columns=columns, pooled=True, rmst=60.0, bootstrap=20)
    merged, whole = seen
    errors = np.sqrt(((merged - whole) ** 2).mean(axis=0)) / whole.std(axis=0)
    assert (errors > 0).all()
    assert (errors < 0.1).all(), errors
    np.testing.assert_allclose(merged.std(axis=0), whole.std(axis=0), rtol=0.03)
