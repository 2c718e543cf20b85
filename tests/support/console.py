"""A site's files with requests and a history in them, for the console's tests and its benchmark. No service runs."""

import secrets
import time
from contextlib import closing, contextmanager

import msgspec
import yaml

from coxveil.operator.enrolment import amendments
from coxveil.operator.enrolment.development import ANALYST, DevelopmentFederation, Settings
from coxveil_core.analyses import registry
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.mechanisms import Gaussian
from coxveil_core.wire import envelope
from coxveil_core.wire.jobs import task_for
from coxveil_core.wire.messages import Job
from coxveil_core.wire.records import Question, Release, Totals
from coxveil_site.approvals import Approvals
from coxveil_site.bookings import Bookings
from coxveil_site.ledger import Ledger
from coxveil_site.policy import load_policy

FORMULA = "Surv(time, status) ~ LN_sig + IPI"
PLAN = {
    "name": "Survival in diffuse large B-cell lymphoma",
    "purpose": "To learn whether a gene signature predicts survival.",
    "steps": [
        {"name": "patients", "analysis": "private-count", "options": {"filters": ["LN_sig > 0"]}},
        {"name": "model", "analysis": "private-cox", "options": {"formula": FORMULA}, "share": 3},
    ],
}


def edit_policy(home, **changes):
    settings = yaml.safe_load(home.policy_path.read_text("utf-8")) | changes
    home.policy_path.write_text(yaml.safe_dump(settings), "utf-8")


class Hospital:
    def __init__(self, folder):
        self.federation = DevelopmentFederation(folder)
        self.study = self.federation.create(Settings(allow_unprotected=True))
        self.home = self.federation.home("abc")
        edit_policy(self.home, approval=True, data="/nowhere/secret-source.csv")

    @contextmanager
    def books(self):
        policy = load_policy(self.home.policy_path)
        ledger = Ledger.open(self.home.ledger_path, self.home.identity, policy.dataset, exclusive=False)
        with closing(ledger), ledger.db.transaction():
            yield ledger, policy

    def change_policy(self, **changes):
        edit_policy(self.home, **changes)
        with self.books() as (ledger, policy):
            ledger.note_policy(policy)

    def ask(self, epsilon=2.0, analysis="private-plan", options=PLAN):
        """Returns the id of the job, which is now held."""
        found, now = registry.find(analysis), time.time()
        task = task_for(found, msgspec.convert(options, found.options), self.study)
        job = Job(
            id=secrets.token_hex(16),
            analysis=analysis,
            options=msgspec.json.encode(task.options),
            statistics=task.root.statistics(),
            rho=epsilon and zcdp.rho_of(epsilon, 1e-5),
            delta=1e-5,
            rounds=1,
            issued=now,
            expires=now + 86_400,
        )
        data = envelope.sign(self.federation.home(ANALYST).identity, self.study, job)
        signed = envelope.verify(data, self.study, Job)
        question = Question(
            **{"study": self.study.roster.id, "study_name": self.study.name, "job": job.id, "analyst": ANALYST},
            **{"analysis": analysis, "options": job.options.decode(), "columns": tuple(sorted(task.needs.columns))},
            **{
                "rho": job.rho,
                "held": True,
                "job_digest": signed.digest.hex(),
                "signer": signed.sender,
                "signed": data,
            },
        )
        with self.books() as (ledger, policy):
            Bookings(ledger, policy).note(self.study, signed, "held")
            ledger.note(question, policy)
        return job.id

    def decide(self, job, approve, reason, person="Privacy office"):
        with self.books() as (ledger, policy):
            Approvals(ledger, policy).decide(job, approve=approve, person=person, reason=reason)
            Bookings(ledger, policy).close(job)

    def amend(self, **changes):
        """Returns the revision, which now waits at the site."""
        coordinator = self.federation.coordinator
        amended = coordinator.amend(None, **changes)
        amendments.receive(self.home, coordinator.notices(amended)["abc"])
        return amended

    def state(self, job):
        with self.books() as (ledger, policy):
            return Bookings(ledger, policy).find(job).state

    def spend(self, share, jobs=1, rounds=3, analyst=ANALYST, job=None):
        """Releases that together use this share of the budget."""
        with self.books() as (ledger, policy):
            rho = share * policy.budget.rho / (jobs * rounds)
            unit = Totals.of_release(Gaussian(clip=1.0, sigma=2.0**30), 2).rho
            mechanism = Gaussian(clip=1.0, sigma=2.0**30 * (unit / rho) ** 0.5)
            charge = Totals.of_release(mechanism, 2)
            for _ in range(jobs):
                job_id, spent = job or secrets.token_hex(16), Totals()
                for round_ in range(1, rounds + 1):
                    spent = spent.plus(charge)
                    ledger.raise_analyst_rho(analyst, ledger.analyst_rho(analyst) + charge.rho)
                    release = Release(
                        **{"study": self.study.roster.id, "fingerprint": self.study.fingerprint, "job": job_id},
                        **{"analyst": analyst, "analysis": "private-cox", "round": round_, "statistic": "score"},
                        **{"request": "0" * 64, "contribution": "0" * 64, "sites": 3, "honest_sites": 2},
                        **{"mechanism": mechanism, "charge": charge, "job_totals": spent},
                        analyst_rho=ledger.analyst_rho(analyst),
                    )
                    ledger.append(release, ledger.head()[0].totals.plus(charge), policy.budget)
