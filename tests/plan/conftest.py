import pytest

import coxveil
from coxveil import example


@pytest.fixture(scope="module")
def federation():
    with coxveil.Federation.local(example.SITES, example.STUDY, honest_sites="all") as opened:
        yield opened
