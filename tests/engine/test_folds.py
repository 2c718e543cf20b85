"""Folds, as a kind of replicate."""

from dataclasses import replace

import numpy as np
import pytest

from coxveil_core.engine.folds import each_fold, fold_step
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.derivation import fold_weights
from coxveil_core.kernel.statistic import Needs, Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.table import Table
from tests.support import probe
from tests.support.stage import COLUMNS


def having(step, drive=None):
    return replace(step.analysis, needs=lambda *_: Needs(frozenset({"x"}), 1, steps={"folds": step}), drive=drive)


def test_each_patient_is_held_out_once_with_all_their_rows_and_folds_share_their_rounds():
    def members(sums):
        total = int(sums.exact(probe.TOTAL, probe.Scale(1, 1), 1)[0])
        return {row for row in range(12) if total >> row & 1}

    def drive(sums, _):
        return each_fold(sums, "folds", lambda fold: (members(fold.training("folds")), members(fold.held_out("folds"))))

    rows = Table({"x": 2.0 ** np.arange(12)}, 12, np.arange(12) // 2)
    analysis = having(fold_step(probe.EXACT, probe.Options(), 3), drive)
    folds, sums = Rehearsal(analysis, probe.Options(), COLUMNS, {"a": rows}).run()
    assert sums.rounds == 2
    assert sorted(row for _, held in folds for row in held) == list(range(12))
    for training, held in folds:
        assert training == set(range(12)) - held
        assert len(held) == 4
        assert held == {row ^ 1 for row in held}


def test_folds_depend_on_the_secret_and_small_sites_do_not_all_fill_the_first():
    assert fold_weights(b"a", 1, 5, 100).tolist() != fold_weights(b"b", 1, 5, 100).tolist()
    assert 20 < sum(fold_weights(bytes([site]), 6, 5, 1)[0] for site in range(200)) < 60


def test_folds_need_the_permission_for_replicates_and_an_exact_job():
    def root(half, folds):
        return Node.root(having(fold_step(half, probe.Options(), folds)), probe.Options(), Scope(COLUMNS, ("a",)))

    assert root(probe.EXACT, 10).whole_needs().replicates == 20
    with pytest.raises(InputError, match="no private form"):
        root(probe.PRIVATE, 10)
    for folds in (-1, 0, 1, 21):
        with pytest.raises(InputError, match=f"from 2 to 20 folds, not {folds}"):
            root(probe.EXACT, folds)
