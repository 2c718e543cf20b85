"""Runs the jobs under faults, and then checks every answer, ledger, log and metric."""

import random
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.chaos.faults import Faults
from benchmarks.speed.deployed import federation
from coxveil import example
from coxveil.analyst import Analyst
from coxveil.audit.export import Export, read_exports
from coxveil.audit.verify import verify
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.outcome import Outcome
from coxveil_core.errors import JobError
from coxveil_core.privacy import zcdp
from coxveil_core.wire.records import Entry, Release, read_record
from tests.support.broker_federation import Deployment, wait_until

AMPLE_SECONDS = 600.0
HASTY_SECONDS = 4.0
EPSILON = 50.0


@dataclass
class Trial:
    """A hasty job's deadline is shorter than an outage, so it alone may fail."""

    private: bool
    hasty: bool
    job: str = ""
    outcome: Outcome | None = None
    failure: str = ""
    seconds: float = 0.0


@dataclass
class Verdict:
    trials: list[Trial]
    faults: Counter[str]
    problems: list[str] = field(default_factory=list)


def run_chaos(jobs: int, seed: int) -> Verdict:
    """Jobs keep coming until there have been this many, and every kind of fault has struck."""
    rng, trials = random.Random(seed), list[Trial]()
    with ExitStack() as cleanup:
        deployment = cleanup.enter_context(federation())
        faults = Faults(deployment, seed, cleanup)
        deployment.start()
        analysts = [cleanup.enter_context(deployment.analyst()) for _ in range(3)]
        calm = _attempt(analysts[0], Trial(private=False, hasty=False))
        enough = threading.Event()
        with ThreadPoolExecutor(4) as pool:
            striking = pool.submit(faults.strike_until, enough)

            def submit_jobs(analyst: Analyst) -> None:
                try:
                    while not striking.done():
                        trials.append(trial := Trial(private=rng.random() < 0.4, hasty=rng.random() < 0.15))
                        if len(trials) >= jobs:
                            enough.set()
                        _attempt(analyst, trial)
                finally:
                    enough.set()

            for task in [*(pool.submit(submit_jobs, analyst) for analyst in analysts), striking]:
                task.result()
        assert calm.outcome is not None, calm.failure
        verdict = Verdict(trials, faults.counts)
        verdict.problems += (f"job {one.job}: {wrong}" for one in trials if (wrong := _wrong(one, calm.outcome)))
        verdict.problems += _audit(deployment, [calm, *trials])
    return verdict


def _attempt(analyst: Analyst, trial: Trial) -> Trial:
    analysis, epsilon = ("private-cox", EPSILON) if trial.private else ("cox", None)
    started, deadline = time.monotonic(), HASTY_SECONDS if trial.hasty else AMPLE_SECONDS
    try:
        trial.job = analyst.submit(analysis, CoxOptions(example.FORMULA), epsilon=epsilon, deadline=deadline)
        trial.outcome = analyst.follow(trial.job)
    except JobError as error:
        trial.failure = str(error)
    trial.seconds = time.monotonic() - started
    return trial


def _wrong(trial: Trial, calm: Outcome) -> str:
    if trial.seconds > (HASTY_SECONDS if trial.hasty else AMPLE_SECONDS) + 60:
        return f"it hung for {trial.seconds:.0f} s"
    if trial.outcome is None:
        named = "deadline" in trial.failure or "aggregator did not answer" in trial.failure
        return "" if trial.hasty and named else f"it failed: {trial.failure}"
    if not trial.private:
        return "" if trial.outcome.result == calm.result else "its answer differs from the calm run's"
    rows = zip(trial.outcome.result["coefficients"], calm.result["coefficients"], strict=True)
    error = max(abs(noisy["estimate"] - exact["estimate"]) / noisy["se"] for noisy, exact in rows)
    return "" if error < 4 else f"its answer is {error:.1f} standard errors from the exact one"


def _audit(deployment: Deployment, trials: list[Trial]) -> list[str]:
    study = deployment.study
    deployment.start()
    with deployment.analyst() as analyst:
        # A budget comes behind whatever else its site still had queued.
        wait_until(lambda: all(budget and not budget.open_jobs for budget in analyst.budget().values()))
    exports = {name: _export(deployment, name) for name in (*study.roster.holders, *study.roster.sites)}
    audit = verify(list(exports.values()), [study])
    problems = list(audit.faults)
    for site in audit.sites:
        releases = defaultdict[str, list[Release]](list)
        for line in exports[site.site].lines[1:]:
            release = read_record(line, Entry, None)[0].event
            assert isinstance(release, Release)
            releases[release.job].append(release)
        for trial in trials:
            if trial.outcome is not None and len(releases[trial.job]) != trial.outcome.rounds:
                problems.append(f"{site.site} made other than one release a round in job {trial.job}")
            if sum(release.charge.rho for release in releases[trial.job]) > zcdp.rho_of(EPSILON, 1e-5):
                problems.append(f"{site.site} overspent on job {trial.job}")
        if site.opened < sum(trial.outcome.rounds for trial in trials if trial.outcome):
            problems.append(f"the key holders' logs lack rounds that {site.site} released")
        for party in (site.site, study.roster.aggregator):
            for metric, audited in (("coxveil_queries_total", site.queries), ("coxveil_rho_spent", site.rho)):
                if not np.isclose(_scrape(deployment, party, metric, site.site), audited, rtol=1e-12, atol=0):
                    problems.append(f"{metric} of {site.site} at {party} is not the audited {audited}")
    for holder in audit.holders:
        if _scrape(deployment, holder.holder, "coxveil_partial_decryptions_total", None) != holder.decryptions:
            problems.append(f"the metrics of {holder.holder} disagree with its log")
    return problems


def _export(deployment: Deployment, name: str) -> Export:
    path, home = deployment.path / f"{name}.jsonl", deployment.home(name).path
    subprocess.run([sys.executable, "-m", "coxveil", "audit", "export", "--home", home, "--out", path], check=True)
    return read_exports(path)[0]


def _scrape(deployment: Deployment, party: str, metric: str, site: str | None) -> float:
    families = text_string_to_metric_families(deployment.services[party].get("/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    return next(sample.value for sample in samples if sample.name == metric and sample.labels.get("site") == site)
