import numpy as np
import pytest

from coxveil_core.analyses.sample import diagnostics
from coxveil_core.analyses.sample.result import marginals


def autoregressive(correlation, chains, length, spread=0.0):
    rng = np.random.default_rng(3)
    draws = rng.standard_normal((chains, length))
    for step in range(1, length):
        draws[:, step] = correlation * draws[:, step - 1] + np.sqrt(1 - correlation**2) * draws[:, step]
    return np.round(draws + spread * np.arange(chains)[:, None], 2)  # rounding makes ties, as rejections do


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("shape", [(0.0, 4, 1000), (0.8, 4, 1001), (0.9, 50, 300), (0.5, 4, 400, 0.7)])
def test_diagnostics_agree_with_arviz(shape):
    import arviz

    draws = autoregressive(*shape)
    assert diagnostics.r_hat(draws) == pytest.approx(float(arviz.rhat(draws)), rel=1e-9)
    assert diagnostics.bulk_ess(draws) == pytest.approx(float(arviz.ess(draws)), rel=0.03)
    assert diagnostics.tail_ess(draws) == pytest.approx(
        float(arviz.ess(draws, method="tail", prob=(0.05, 0.95))), rel=0.03
    )


@pytest.mark.parametrize("chains", [1, 5])
def test_chains_that_never_moved_count_as_one_draw_each(chains):
    stuck = np.repeat(np.arange(chains, dtype=float)[:, None], 20, axis=1)
    assert diagnostics.r_hat(stuck) is None
    assert diagnostics.bulk_ess(stuck) == pytest.approx(chains, rel=0.1)


def test_an_error_that_chains_share_caps_the_effective_size():
    draws = autoregressive(0.0, 40, 100)[:, :, None]
    (row,) = marginals(["x"], draws, 0.95, shared_error=0.1)
    assert row.ess == pytest.approx(10, rel=0.1)
    assert row.mcse == pytest.approx(0.1**0.5, rel=0.01)
