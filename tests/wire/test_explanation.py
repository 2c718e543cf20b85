"""The words that an officer reads must not understate what a job opens."""

import pytest

from coxveil_core.analyses import registry
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.study.dictionary import Category
from coxveil_core.wire.explanation import explain
from coxveil_core.wire.jobs import task_for
from tests.support.stage import COLUMNS, Cast

PHRASES = ("each time of follow-up", "read a whole column", "one site alone holds a group")


@pytest.mark.parametrize(
    ("analysis", "options", "said"),
    [
        ("cox", CoxOptions("Surv(time, status) ~ x"), [False, False, False]),
        ("cox", CoxOptions("Surv(time, status) ~ x", baseline=True), [True, False, False]),
        ("cox", CoxOptions("Surv(time, status) ~ x", baseline=True, times=(1.0, 2.0)), [False, False, False]),
        ("describe", DescribeOptions(columns=("x",), quartiles=True), [False, True, False]),
        ("cox", CoxOptions("Surv(time, status) ~ ns(x, df = 3)", pooled=True), [True, True, False]),
        ("effect", EffectOptions("Surv(time, status) ~ arm", "x"), [True, False, True]),
    ],
)
def test_each_kind_of_exact_value_is_named(analysis, options, said):
    study = Cast(dictionary=COLUMNS | {"arm": Category(("a", "b"))}).study
    words = " ".join(explain(task_for(registry.find(analysis), options, study), None).opens)
    assert [phrase in words for phrase in PHRASES] == said


def test_folds_are_named_as_such():
    options = CoxOptions("Surv(time, status) ~ x", lasso="min", folds=3)
    words = " ".join(explain(task_for(registry.find("cox"), options, Cast().study), None).opens)
    assert "3 random folds" in words
    assert "resamples" not in words
