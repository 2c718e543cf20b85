import pytest

from coxveil_core.study.captions import Caption, captions_of
from coxveil_core.study.dictionary import Category, Event, Number, Time
from coxveil_core.study.model import Model, ModelSpec

STUDY = {
    "time": Time(10),
    "cause": Event(0, causes={"relapse": 1, "death": 2, "graft loss": 3}),
    "arm": Category(("none", "hormone", "1:1")),
    "age at entry": Number((18, 100)),
    "grade": Number(levels=(1, 2)),
}


def captions(terms, event="cause == 'death'"):
    return captions_of(Model(ModelSpec(f"Surv(time, {event}) ~ {terms}"), STUDY), STUDY)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("arm", [("arm: hormone", "arm: none"), ("arm: 1:1", "arm: none")]),
        ("relevel(arm, '1:1') + strata(grade)", [("arm: none", "arm: 1:1"), ("arm: hormone", "arm: 1:1")]),
        ("factor(grade) + `age at entry`", [("grade: 2", "grade: 1"), ("age at entry",)]),
        ("I(grade > 1) + log(grade)", [("grade > 1: yes", "grade > 1: no"), ("log(grade)",)]),
        ("grade + arm:grade", [("grade",), ("grade × arm: hormone",), ("grade × arm: 1:1",)]),
        ("ns(grade, knots = 1.5, Boundary.knots = c(1, 2))", [("grade: spline 1",), ("grade: spline 2",)]),
    ],
)
def test_each_coefficient_is_put_in_words(terms, expected):
    assert captions(terms).terms == [Caption(*each) for each in expected]


def test_an_event_of_several_causes_is_a_composite():
    assert captions("arm").composite == []
    assert captions("arm", "cause").composite == ["relapse", "death", "graft loss"]
    assert captions("arm", "cause %in% c('relapse', 'death')").composite == ["relapse", "death"]
