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

    # The machine's own proxy could not reach a broker on loopback.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    os.environ["no_proxy"] = exempt if exempt == "*" else f"{exempt},localhost,127.0.0.1"
    if find_broker() is None:
        if os.environ.get("CI"):
            pytest.fail(MISSING)
        pytest.skip(f"BROKER TESTS SKIPPED. {MISSING}")


@pytest.fixture(scope="module")
def federation_factory(rabbitmq: None, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Factory]:
    """Makes federations, not yet started, that are the module's own to change and break."""
    from tests.support.broker_federation import Deployment
    from tests.support.broker_services import ForkedService

    with ExitStack() as made:

        def make(**settings: Any) -> Deployment:
            return made.enter_context(Deployment(tmp_path_factory.mktemp("federation"), ForkedService, **settings))

        yield make


@pytest.fixture(scope="session")
def deployed(rabbitmq: None, tmp_path_factory: pytest.TempPathFactory) -> Iterator["Deployment"]:
    """The lymphoma study in seven processes, with a selector and permissive policies. Leave it as you found it."""
    from tests.support.broker_federation import Deployment
    from tests.support.broker_services import ForkedService

    folder = tmp_path_factory.mktemp("deployed")
    with Deployment(folder, ForkedService, selector=True, allow_unprotected=True, epsilon=10_000) as made:
        made.start()
        yield made
