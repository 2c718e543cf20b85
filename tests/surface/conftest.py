import warnings

import pytest

from coxveil import AnalysisWarning, Federation, example


@pytest.fixture(scope="module")
def lymphoma():
    with Federation.local(example.SITES, example.STUDY) as federation:
        yield federation


@pytest.fixture(scope="module")
def full_fit(lymphoma):
    """An exact fit with every addition."""
    profiles = [{"LN_sig": 0, "IPI": "Low"}, {"LN_sig": 0, "IPI": "High"}]
    formula = "Surv(time, status) ~ LN_sig + IPI"
    return lymphoma.fit(formula, checks=True, nested="~ IPI", predict=profiles, baseline_site="gcb")


@pytest.fixture(scope="module")
def private_fit(lymphoma):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AnalysisWarning)  # whether noise swamps the signal varies from run to run
        return lymphoma.fit("Surv(time, status) ~ LN_sig + Prolif_sig", epsilon=4)
