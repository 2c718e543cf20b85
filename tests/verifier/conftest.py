from tests.aggregator.conftest import start  # noqa: F401
