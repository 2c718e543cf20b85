"""Run as a script under the last release's code: serves some parties, and relays their messages to the test.

Its arguments are a connection's descriptor, the folder of homes, and the parties' names.
"""

import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from coxveil import example
from coxveil.analyst import Analyst
from coxveil.enrolment.home import Home
from coxveil_aggregator.service import Aggregator
from coxveil_aggregator.store import JobStore
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.errors import CoxveilError
from coxveil_core.wire.memory import MemoryNetwork
from coxveil_keyholder.service import KeyHolder
from coxveil_keyholder.store import KeyStore
from coxveil_site.extract import Extract
from coxveil_site.ledger import Ledger
from coxveil_site.policy import load_policy
from coxveil_site.service import Site

connection, homes, names = Connection(int(sys.argv[1])), Path(sys.argv[2]), sys.argv[3:]
assert Path(example.__file__).is_relative_to(Path.cwd())
study = Home(homes / "analyst").membership().study
lock = threading.Lock()


def send(address, data):
    with lock:
        connection.send((address, data))


network = MemoryNetwork(study.roster)
deliver, network.send = network.send, send


def fit(identity):
    try:
        Analyst(identity, study, network.mailbox(identity.name)).run("cox", CoxOptions(example.FORMULA))
    except CoxveilError as error:
        print(error, flush=True)
    else:
        print("done", flush=True)


for name in names:
    home = Home(homes / name)
    identity = home.identity
    if identity.role == "site":
        policy = load_policy(home.policy_path)
        ledger = Ledger.open(home.ledger_path, identity, policy.dataset)
        network.serve(name, Site(identity, study, policy, ledger, Extract.read(policy, study.columns), send))
    elif identity.role == "keyholder":
        network.serve(name, KeyHolder(identity, study, KeyStore(home.store_path()), send, schemes=("bfv",)))
    elif identity.role == "aggregator":
        network.serve(name, Aggregator(identity, study, JobStore(home.store_path()), send))
    else:
        threading.Thread(target=fit, args=(identity,), daemon=True).start()
while True:
    deliver(*connection.recv())
