"""Runs the services on the homes and stores in a folder, over queues in memory."""

from contextlib import ExitStack, closing, contextmanager

from coxveil import example
from coxveil.analyst.client import Analyst
from coxveil.party.home import Home
from coxveil_aggregator.service import Aggregator
from coxveil_aggregator.store import JobStore
from coxveil_core.wire.memory import MemoryNetwork
from coxveil_keyholder.service import KeyHolder
from coxveil_keyholder.store import KeyStore
from coxveil_site.extract import Extract
from coxveil_site.ledger import Ledger
from coxveil_site.policy import load_policy
from coxveil_site.service import Site
from coxveil_site.sources import read_table


@contextmanager
def serving(homes, stand_ins=None):
    """Yields the analyst, and the services by name. `stand_ins` replace those of their names."""
    study = Home(homes / "analyst").membership().study
    network, services = MemoryNetwork(study.roster), dict(stand_ins or {})
    with ExitStack() as stack:
        for name in (*study.roster.holders, *study.roster.sites, study.roster.aggregator):
            if name in services:
                continue
            home = Home(homes / name)
            identity, own = home.identity, home.membership().study
            if identity.role == "site":
                policy = load_policy(home.policy_path)
                ledger = stack.enter_context(closing(Ledger.open(home.ledger_path, identity, policy.dataset)))
                extract = Extract(read_table(example.SITES / f"{name}.csv", own.columns))
                service = Site(identity, own, policy, ledger, extract, network.send)
            elif identity.role == "keyholder":
                service = KeyHolder(identity, own, KeyStore(home.store_path()), network.send, schemes=("bfv",))
            else:
                service = Aggregator(identity, own, JobStore(home.store_path()), network.send)
            services[name] = stack.enter_context(closing(service))
        stack.callback(network.close)
        for name, service in services.items():
            network.serve(name, service)
        yield Analyst(Home(homes / "analyst").identity, study, network.mailbox("analyst")), services
