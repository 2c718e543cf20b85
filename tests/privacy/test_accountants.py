import math

import pytest

from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp
from coxveil_core.numerics import accountants
from coxveil_core.numerics.accountants import compare

GAUSSIAN_CASES = [(1.0, 91, 1e-5), (10.0, 1, 1e-5), (40.0, 200, 1e-8), (0.7, 3, 1e-3)]


def answers(comparison, field="epsilon"):
    return {answer.accountant: getattr(answer, field) for answer in comparison.accountants}


def test_check_values():
    pure = answers(compare(10_000, query_epsilon=0.01))
    assert pure["basic"] == pytest.approx(100)
    assert pure["advanced"] == pytest.approx(5.80, abs=0.005)
    assert answers(compare(91, sigma=1))["simple-zcdp"] == pytest.approx(91.3, abs=0.05)
    assert answers(compare(epsilon=0.5), "sigma")["classic-gaussian"] == pytest.approx(9.69, abs=0.005)


@pytest.mark.parametrize(("epsilon", "rho"), [(1, 0.030556), (4, 0.37314), (8, 1.2297)])
def test_the_ledgers_check_values(epsilon, rho):
    assert compare(epsilon=epsilon).rho == pytest.approx(rho, rel=5e-5)


@pytest.mark.parametrize(("sigma", "queries", "delta"), GAUSSIAN_CASES)
def test_gaussian_accountants_agree_with_dp_accounting(sigma, queries, delta):
    import dp_accounting
    import numpy as np

    event = dp_accounting.SelfComposedDpEvent(dp_accounting.GaussianDpEvent(sigma), queries)
    ours = answers(compare(queries, sigma=sigma, delta=delta))
    exact = dp_accounting.get_epsilon_gaussian(sigma / math.sqrt(queries), delta)
    assert ours["exact-gaussian"] == pytest.approx(exact, rel=1e-9)
    composed = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3).compose(event)
    assert ours["exact-gaussian"] == pytest.approx(composed.get_epsilon(delta), rel=1e-3)
    renyi = dp_accounting.rdp.RdpAccountant(list(1 + np.geomspace(0.02, 200, 4000))).compose(event)
    assert ours["ledger"] == pytest.approx(renyi.get_epsilon(delta), rel=1e-5)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-5), (1, 1e-5), (8, 1e-9)])
def test_the_exact_noise_agrees_with_dp_accounting(epsilon, delta):
    import dp_accounting

    expected = dp_accounting.get_sigma_gaussian(epsilon, delta)
    assert accountants.exact_gaussian_multiplier(epsilon, delta) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("sigma", "queries", "delta"), GAUSSIAN_CASES)
def test_the_ledger_agrees_with_opendp(sigma, queries, delta):
    import opendp.prelude as dp

    dp.enable_features("contrib")
    one = dp.m.make_gaussian(dp.atom_domain(T=float, nan=False), dp.absolute_distance(T=float), scale=sigma)
    composed = dp.c.make_composition([one] * queries)
    ours = compare(queries, sigma=sigma, delta=delta)
    assert ours.rho == pytest.approx(composed.map(1.0), rel=1e-9)
    expected = dp.c.make_zCDP_to_approxDP(composed).map(1.0).epsilon(delta)
    assert zcdp.epsilon_of(ours.rho, delta) == pytest.approx(expected, rel=1e-7)
    assert answers(ours)["ledger"] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("epsilon", [0.05, 0.9, 4, 300])
@pytest.mark.parametrize(("queries", "group"), [(1, 1), (500, 3)])
def test_each_inverse_undoes_its_accountant(epsilon, queries, group):
    setting = {"sensitivity": 2.5, "group": group}
    inverse = compare(queries, epsilon=epsilon, **setting)
    for answer in inverse.accountants:
        for given in ("sigma", "query_epsilon"):
            if value := getattr(answer, given):
                forward = compare(queries, **{given: value}, **setting)
                assert answers(forward)[answer.accountant] == pytest.approx(epsilon, rel=1e-8)
    assert (answers(inverse, "sigma")["classic-gaussian"] is None) == (epsilon >= 1)


@pytest.mark.parametrize("sigma", [1e-5, 0.01, 1, 30, 1e4])
@pytest.mark.parametrize("queries", [1, 91, 10**6])
def test_no_accountant_claims_less_than_the_exact_one(sigma, queries):
    totals = answers(compare(queries, sigma=sigma))
    assert all(total >= totals["exact-gaussian"] * (1 - 1e-12) for total in totals.values() if total is not None)
    assert totals["ledger"] <= totals["simple-zcdp"] * (1 + 1e-12)  # the ledger rounds up


def test_groups_multiply_epsilon_and_square_in_rho():
    assert answers(compare(7, query_epsilon=0.1, group=3))["basic"] == pytest.approx(3 * 0.7)
    assert compare(7, sigma=5, group=3).rho == pytest.approx(9 * compare(7, sigma=5).rho)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"sigma": 1, "epsilon": 1},
        {"sigma": 0},
        {"sigma": math.nan},
        {"epsilon": math.inf},
        {"query_epsilon": -1},
        {"sigma": 1, "queries": 0},
        {"sigma": 1, "queries": 1.5},
        {"sigma": 1, "group": 0},
        {"sigma": 1, "delta": 1},
        {"sigma": 1, "sensitivity": 0},
    ],
)
def test_bad_input_is_refused(arguments):
    with pytest.raises(InputError):
        compare(**arguments)
