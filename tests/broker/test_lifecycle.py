"""A running study, from its first key to its closing. No change gives a site its budget back."""

from contextlib import closing

import pytest
from click.testing import CliRunner

from coxveil import example
from coxveil.cli import main
from coxveil.operator.enrolment.approval import leave
from coxveil_core.analyses.count.options import PrivateCountOptions
from coxveil_core.storage import Database
from coxveil_core.wire.amqp import AmqpMailbox, BrokerError, Link
from coxveil_core.wire.topology import virtual_host
from coxveil_keyholder.store import KeyStore
from coxveil_site.ledger import Ledger
from tests.support.broker_federation import wait_until

pytestmark = pytest.mark.broker
RHO = 1 / 16
PATIENTS = {"abc": 71, "gcb": 115, "type-iii": 49, "late": 115}


class Story:
    """All of a role's parties share a process, which makes each restart cheaper."""

    def __init__(self, federation):
        self.federation, self.spent = federation, {}

    def restart(self):
        federation = self.federation
        for service in federation.services.values():
            service.kill()
        federation.share_processes()
        federation.start()

    def coordinate(self, *arguments):
        command = ["study", *map(str, arguments), "--coordinator", str(self.federation.coordinator.path)]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    def adopt(self, *, at_broker=True):
        self.federation.approve_all()
        if at_broker:
            self.federation.broker.apply()
        self.restart()

    def enrol(self, name, role):
        self.federation.home(name).create(name, role)
        return self.federation.home(name).card_path

    def count(self, analyst="analyst"):
        """Run a private job, and check that each site's spending is the total of all the jobs that it has seen."""
        sites = self.federation.study.roster.sites
        with self.federation.analyst(analyst) as asking:
            outcome = asking.run("private-count", PrivateCountOptions(), rho=RHO, deadline=120)
            (count,), budgets = outcome.result["counts"], asking.budget(wait=120)
        assert count["count"] == pytest.approx(sum(PATIENTS[site] for site in sites), abs=8 * count["se"])
        self.spent |= {site: self.spent.get(site, 0) + RHO for site in sites}
        assert {site: budget.standing.rho_spent for site, budget in budgets.items()} == pytest.approx(
            {site: self.spent[site] for site in sites}, rel=1e-3
        )

    def keys(self):
        """The first key holder's stored shares."""
        with closing(Database(self.federation.home("keyholder-1").store_path(), "key store", "")) as store:
            return {state for (state,) in store.rows("SELECT state FROM keys")}


class Idle:
    def handle(self, data):
        pass

    def tick(self):
        pass


def test_a_study_is_amended_renewed_and_closed_and_keeps_its_spending(federation_factory):
    federation = federation_factory()
    story = Story(federation)
    story.restart()
    story.count()
    first_keys = story.keys()

    # A site and an analyst join. The key stays.
    story.coordinate("amend", "--add", story.enrol("late", "site"), "--add", story.enrol("bob", "analyst"))
    federation.approve_all()
    federation.equip_site("late", example.SITES / "gcb.csv", federation.settings)
    with pytest.raises(BrokerError, match=r"apply\.sh"):
        federation.home("bob").mailbox()
    story.adopt()
    story.count("bob")
    assert story.keys() == first_keys

    # A site leaves, and a key holder is revoked while a copy of its home is connected.
    stolen = federation.home("keyholder-3")
    endpoint = stolen.endpoint(stolen.membership())
    with closing(Link(endpoint)) as thief:
        thief.start(Idle())
        wait_until(lambda: thief.connected)
        leave(federation.home("abc"), None)
        story.coordinate("amend", "--remove", "abc")
        story.coordinate("revoke", "keyholder-3", "--add", story.enrol("keyholder-4", "keyholder"))
        story.adopt()
        wait_until(lambda: not thief.connected and "does not admit" in thief.fault, lambda: thief.fault)
    assert "keyholder-3" not in federation.broker.run("rabbitmqctl", "list_queues", "-p", virtual_host(endpoint.roster))
    story.count()
    second_keys = story.keys()
    assert second_keys and not second_keys & first_keys

    # The site returns, the key is rotated, certificates are renewed, and an analyst is revoked.
    # This time the broker is only restarted on its new files.
    story.coordinate("amend", "--add", federation.home("abc").card_path)
    story.coordinate("revoke", "bob")
    story.coordinate("rotate")
    story.coordinate("renew", "--days", 30)
    federation.broker.kill()
    story.adopt(at_broker=False)
    story.count()
    assert story.spent == {"abc": 3 * RHO, "gcb": 4 * RHO, "type-iii": 4 * RHO, "late": 3 * RHO}
    assert story.keys() and not story.keys() & second_keys
    for former in (federation.home("bob").endpoint(federation.home("bob").membership()), endpoint):
        with pytest.raises(BrokerError, match="does not admit"):
            AmqpMailbox(former)

    # The study closes. This key holder approves away from its state, as it would for a Kubernetes Secret.
    holder, analyst = federation.home("keyholder-1"), federation.home("analyst")
    endpoint = analyst.endpoint(analyst.membership())
    story.coordinate("close", "--yes")
    for service in federation.services.values():
        assert service.stop() == 0
    holder.state.rename(away := federation.path / "volume")
    federation.approve_all()
    away.rename(holder.state)
    assert story.keys()
    story.adopt()
    assert not story.keys()
    with closing(KeyStore(holder.store_path())) as store:
        assert store.decryptions() > 0
    with pytest.raises(BrokerError, match="does not admit"):
        AmqpMailbox(endpoint)
    site = federation.home("gcb")
    with closing(Ledger.open(site.ledger_path, site.identity, "gcb", exclusive=False)) as ledger:
        assert ledger.head()[0].totals.rho == pytest.approx(4 * RHO, rel=1e-3)
