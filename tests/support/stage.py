"""Real sites and key holders, stepped one message at a time, with the test in the aggregator's seat."""

import secrets
import time
from collections import defaultdict

import msgspec
import numpy as np

from coxveil_core.crypto.identity import Identity, digest
from coxveil_core.study.dictionary import Event, Number, Time
from coxveil_core.study.study import Roster, Study
from coxveil_core.study.table import Table
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.partials import Fusion
from coxveil_core.wire.protocol import PROTOCOL
from coxveil_core.wire.transport import HOLDERS, SITES
from coxveil_keyholder.service import KeyHolder
from coxveil_keyholder.store import KeyStore
from coxveil_site.extract import Extract
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Allowance, Policy, Unprotected
from coxveil_site.service import Site
from tests.support import probe

COLUMNS = {"x": Number((0, 10)), "y": Number((0, 10)), "time": Time(10), "status": Event(censored=0, event=1)}
ROWS = {"a": [1.0, 2.0], "b": [3.0, 4.0, 5.0], "c": [6.0, 7.0]}
TRUE_SUM = 28.0 * np.arange(1, 5)


def table(values):
    x = np.array(values)
    return Table({"x": x, "y": x, "time": x, "status": np.ones(len(x))}, len(x))


def policy(**changes):
    settings = {
        "dataset": "cohort",
        "data": "",
        "analysts": "all",
        "budget": Allowance(8.0),
        "selectors": ("h1",),
        "unprotected": Unprotected(min_cohort=0, min_cell=0),
    }
    return Policy(**settings | changes)


class Cast:
    """The identities and study of a federation, and how to start each service on files in `folder`."""

    def __init__(
        self, folder=None, holders=3, threshold=2, identities=None, dictionary=COLUMNS, verifier=None, **policy_changes
    ):
        roles = dict.fromkeys(ROWS, "site") | {f"h{number + 1}": "keyholder" for number in range(holders)}
        roles |= {"hub": "aggregator", "ann": "analyst", "bob": "analyst"}
        self.identities = identities or {name: Identity(name, role) for name, role in roles.items()}
        cards = tuple(identity.card for identity in self.identities.values())
        self.roster = Roster(secrets.token_hex(16), cards, threshold, selector="h1", verifier=verifier or msgspec.UNSET)
        self.study = Study(name="trial", columns=dictionary, federation=self.roster)
        self.folder, self.policy = folder, policy(**policy_changes)
        self.ledgers, self.stores = {}, {}

    def path(self, name):
        return self.folder and self.folder / f"{name}.sqlite"

    def site(self, name, send, rules=None, extract=None, ledger=None):
        if name in self.ledgers:
            self.ledgers[name].close()
        path, identity = self.path(name), self.identities[name]
        opened = Ledger.open if path and path.exists() else Ledger.create
        self.ledgers[name] = ledger or opened(path, identity, f"cohort-{name}")
        rows = extract or Extract(table(ROWS[name]))
        return Site(identity, self.study, rules or self.policy, self.ledgers[name], rows, send)

    def holder(self, name, send):
        self.stores[name] = KeyStore(self.path(name))
        return KeyHolder(self.identities[name], self.study, self.stores[name], send, schemes=("bfv",))

    def totals(self, name="a"):
        return self.ledgers[name].head()[0].totals


class Stage(Cast):
    def __init__(self, folder=None, ledgers=None, start=True, **settings):
        super().__init__(folder, **settings)
        self.inboxes = defaultdict(list)
        self.parties = {name: self.holder(name, self.send) for name in self.roster.holders}
        self.parties |= {name: self.site(name, self.send, ledger=(ledgers or {}).get(name)) for name in ROWS}
        if start:
            self.tick()

    def send(self, address, data):
        for name in {SITES: self.roster.sites, HOLDERS: self.roster.holders}.get(address, (address,)):
            self.inboxes[name].append(data)

    def tick(self):
        for party in self.parties.values():
            party.tick()
        self.pump()

    def pump(self, names=None):
        while waiting := [name for name in names or self.parties if self.inboxes[name]]:
            for name in waiting:
                self.parties[name].handle(self.inboxes[name].pop(0))

    def restart(self, name, **changes):
        self.parties[name].close()
        self.parties[name] = (self.site if name in ROWS else self.holder)(name, self.send, **changes)

    def sign(self, sender, message):
        return envelope.sign(self.identities[sender], self.study, message)

    def read(self, data):
        return envelope.verify(data, self.study, m.Message)

    def drain(self, name="hub", kind=m.Message):
        """Empty an inbox, and return its messages of this kind by sender."""
        opened = [self.read(data) for data in self.inboxes.pop(name, [])]
        return {signed.sender.name: signed for signed in opened if isinstance(signed.message, kind)}

    def refusals(self):
        return {name: signed.message.reason for name, signed in self.drain(kind=m.Refused).items()}

    def job(self, rho=None, options=None, analyst="ann", **changes):
        options = options or probe.Options()
        fields = {
            "id": secrets.token_hex(16),
            "analysis": "probe" if rho is None else "private-probe",
            "options": msgspec.json.encode(options),
            "statistics": ("total", "each"),
            "rho": rho,
            "delta": 1e-5,
            "rounds": getattr(options, "rounds", 1),
            "issued": time.time(),
            "expires": time.time() + 600,
        }
        return self.read(self.sign(analyst, m.Job(**fields | changes)))

    def reservation(self, job_data, scheme="bfv"):
        self.send(HOLDERS, self.sign("hub", m.Open("0" * 32, scheme)))
        self.pump(self.roster.holders)
        ready = [signed.message for signed in self.drain(kind=m.Ready).values()]
        self.key = ready[0].key
        return m.Reserve(job_data, tuple(one.attestation for one in ready), self.key, PROTOCOL)

    def reserve(self, job, scheme="bfv"):
        self.send(SITES, self.sign("hub", self.reservation(job.data, scheme)))
        self.pump()

    def open_job(self, *arguments, scheme="bfv", **settings):
        job = self.job(*arguments, **settings)
        self.reserve(job, scheme)
        assert set(self.drain(kind=m.Reserved)) == set(ROWS)
        return job

    def request(self, job, round_, query, to=SITES, recipient="hub"):
        request = m.Request(job.message.id, round_, query, recipient)
        self.send(to, self.sign("hub", request))
        return request

    def contributions(self, job, round_, query, to=SITES):
        """Ask the sites, and hold their contributions back from the key holders."""
        self.request(job, round_, query, to)
        self.pump(ROWS)
        return [self.drain(name, m.Contribution) for name in self.roster.holders][0]  # noqa: RUF015

    def run_round(self, job, round_, query):
        request = self.request(job, round_, query)
        self.pump()
        terms = m.Terms.of(request, self.study.fingerprint, len(ROWS), job.digest, digest("joint-key", self.key))
        return self.fuse(terms, self.drain(kind=m.Partial))

    def fuse(self, terms, partials):
        fusion = Fusion(self.identities["hub"], self.roster, terms)
        for holder, signed in partials.items():
            fusion.add(holder, signed.message)
        assert fusion.complete
        return fusion.open()

    def close_job(self, job):
        for address in (SITES, HOLDERS):
            self.send(address, self.sign("hub", m.Close(job.data)))
        self.pump()

    def spend(self, rho=0.03, rounds=3, analyst="ann"):
        job = self.open_job(rho, probe.Options(rounds=rounds), analyst)
        for round_ in range(1, rounds + 1):
            self.run_round(job, round_, probe.private_query(rho / rounds))
        self.close_job(job)

    def receipts(self, site="a"):
        return [line for store in self.stores.values() for line in store.latest_receipts(self.roster.cards[site])]

    def second_study(self, renewed=(), **settings):
        """Another study that site a serves from the same ledger. Parties in `renewed` have other keys there."""
        identities = self.identities | {name: Identity(name, self.identities[name].role) for name in renewed}
        return Stage(identities=identities, ledgers={"a": self.ledgers["a"]}, **settings)

    def lose_ledger(self):
        """Site a starts again from an empty ledger, and has asked its key holders."""
        self.restart("a", ledger=Ledger.create(None, self.identities["a"], "cohort-a"))
        self.tick()

    def change_policy(self, **changes):
        """Site a restarts on the same ledger."""
        self.policy = policy(**changes)
        rows = Extract(table(ROWS["a"]))
        self.parties["a"] = Site(self.identities["a"], self.study, self.policy, self.ledgers["a"], rows, self.send)
        self.tick()

    def objection(self, analyst="ann", rho=0.001):
        """Why site a refuses a private job, or nothing."""
        job = self.job(rho, analyst=analyst)
        self.reserve(job)
        reply = self.drain()["a"].message
        self.close_job(job)
        return "" if isinstance(reply, m.Reserved) else reply.cause

    def keys(self, holder):
        return self.parties[holder]._keyrings["bfv"].keys
