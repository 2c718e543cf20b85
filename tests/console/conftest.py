import re

import pytest

from coxveil.operator.console.server import create_app
from coxveil.operator.console.settings import Settings
from coxveil.operator.serving.local_broker import free_ports
from coxveil.party.address import Address
from tests.support.console import Hospital

URL = "http://127.0.0.1:8470"


class Visitor:
    """A browser's part, played by Flask's test client, with a clock that the test moves."""

    def __init__(self, home, site):
        self.now, self.printed = 0.0, []
        settings = Settings(listen=Address("127.0.0.1", 8470), url=URL, site=site, session_seconds=1800, officer="kim")
        self.app = create_app(home, settings, self.printed.append, lambda: self.now)
        self.client = self.app.test_client()

    @property
    def link(self):
        return self.printed[-1].split()[-1].removeprefix(URL)

    def text(self, path):
        return " ".join(re.sub(r"<[^>]*>", "", self.client.get(path).text).split())

    def token(self, path="/"):
        return re.search(r'name="csrf_token" value="([^"]+)"', self.client.get(path).text)[1]

    def post(self, path, **form):
        return self.client.post(path, data={"csrf_token": self.token()} | form)


@pytest.fixture
def hospital(tmp_path):
    return Hospital(tmp_path / "federation")


@pytest.fixture
def service_address():
    return Address("127.0.0.1", *free_ports(1))


@pytest.fixture
def stranger(hospital, service_address):
    return Visitor(hospital.home, service_address)


@pytest.fixture
def officer(hospital, service_address):
    visitor = Visitor(hospital.home, service_address)
    assert visitor.client.get(visitor.link).status_code == 303
    return visitor
