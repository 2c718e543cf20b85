import os

import pytest

from tests.support import postgres as support


@pytest.fixture(scope="session")
def postgres_server():
    if support.programs() is None:
        message = "POSTGRESQL IS NOT TESTED: install its server (Debian's `postgresql`)."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    with support.running() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """The server with an empty schema, and its password in the variable that `Server.database` names."""
    monkeypatch.setenv(support.PASSWORD_VARIABLE, support.PASSWORD)
    postgres_server.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres_server
