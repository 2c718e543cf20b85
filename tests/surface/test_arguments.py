"""A wrong argument in Python is the product's own error, which names it."""

import pytest

import coxveil
from coxveil import CoxveilError, Federation, example

FORMULA = "Surv(time, status) ~ LN_sig"
MISTAKES = [
    ("epsilon", lambda f: f.fit(FORMULA, epsilon="1")),
    ("epsilon", lambda f: f.fit(FORMULA, epsilon=True)),
    ("epsilon", lambda f: f.count(epsilon="1", mechanism="laplace")),
    ("epsilon", lambda f: f.count(epsilon=True, mechanism="randomized")),
    ("delta", lambda f: f.km(FORMULA, epsilon=1, delta="small")),
    ("deadline", lambda f: setattr(f, "deadline", None) or f.describe()),
    ("progress", lambda f: setattr(f, "progress", True) or f.describe()),
    ("job", lambda f: f.fetch(None)),
    ("job", lambda f: f.cancel(7)),
    ("study", lambda f: Federation.local(example.SITES, 5)),
    ("honest_sites", lambda f: Federation.local(example.SITES, example.STUDY, True)),
    ("home", lambda f: Federation.connect(5)),
    ("path", lambda f: coxveil.load(None)),
    ("sigma", lambda f: coxveil.account(3, sigma="1")),
    ("queries", lambda f: coxveil.account(None, sigma=1)),
    ("patients", lambda f: coxveil.Scenario("many")),
]


@pytest.mark.parametrize(("name", "mistake"), MISTAKES, ids=[name for name, _ in MISTAKES])
def test_a_wrong_argument_is_named(lymphoma, name, mistake):
    with pytest.raises(CoxveilError, match=f"The argument {name} cannot be"):
        mistake(Federation(lymphoma._sites))


@pytest.mark.parametrize("method", ["save", "to_csv", "save_plot", "report"])
def test_a_result_needs_a_path_to_write_to(private_fit, method):
    with pytest.raises(CoxveilError, match="The argument path cannot be None"):
        getattr(private_fit, method)(None)


def test_a_closed_federation_says_so():
    federation = Federation.local(example.SITES, example.STUDY)
    federation.close()
    federation.close()
    for use in (federation.count, federation.budget, lambda: federation.rehearse(FORMULA, 1)):
        with pytest.raises(CoxveilError, match="is closed"):
            use()
