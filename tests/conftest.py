"""Fixtures for the tests that need a real broker."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tests.support.broker_federation import Deployment

Factory = Callable[..., "Deployment"]


@pytest.fixture(scope="session")
def rabbitmq() -> None:
    from tests.support.broker import MISSING, find_broker

    if find_broker() is None:
        if os.environ.get("CI"):
            pytest.fail(MISSING)
        pytest.skip(f"BROKER TESTS SKIPPED. {MISSING}")


@pytest.fixture(scope="module")
def federation_factory(rabbitmq: None, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Factory]:
    """Makes federations, not yet started, that are the module's own to change and break."""
    from tests.support.broker_federation import Deployment

    with ExitStack() as made:

        def make(**plan: Any) -> Deployment:
            return made.enter_context(Deployment(tmp_path_factory.mktemp("federation"), **plan))

        yield make


@pytest.fixture(scope="session")
def deployed(rabbitmq: None, tmp_path_factory: pytest.TempPathFactory) -> Iterator["Deployment"]:
    """The lymphoma study in seven processes, with a selector and permissive policies. Leave it as you found it."""
    from tests.support.broker_federation import Deployment

    with Deployment(tmp_path_factory.mktemp("deployed"), selector=True, allow_unprotected=True, epsilon=10_000) as made:
        made.start()
        yield made
