"""Runs the jobs under faults, and then checks every answer, ledger, log and metric."""

import random
import subprocess
import sys
import threading
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.chaos.faults import Faults
from benchmarks.chaos.trials import EPSILON, KINDS, MIN_ROSTER, Trial
from benchmarks.speed.deployed import federation
from coxveil import AnalysisWarning, Federation, example
from coxveil.operator.audit.export import Export, read_exports
from coxveil.operator.audit.verify import verify
from coxveil_core.engine.outcome import Outcome
from coxveil_core.kernel import zcdp
from coxveil_core.study.documents import dump_yaml
from coxveil_core.wire.records import Entry, PolicyChange, Question, Release, read_record
from coxveil_site.policy import load_policy
from tests.support.broker_federation import Deployment, wait_until

JOBS_AT_ONCE = 8


@dataclass
class Verdict:
    trials: list[Trial]
    faults: Counter[str]
    problems: list[str] = field(default_factory=list)


def run_chaos(jobs: int, seed: int, nodes: int = 1, *, verifier: bool = True) -> Verdict:
    """Jobs keep coming until there have been this many, and every kind of fault has struck."""
    rng, trials = random.Random(seed), list[Trial]()
    warnings.simplefilter("ignore", AnalysisWarning)
    with ExitStack() as cleanup:
        deployment = cleanup.enter_context(federation(nodes=nodes, verifier=verifier))
        sites = deployment.study.roster.sites
        for path in (deployment.home(site).policy_path for site in sites):
            path.write_text(dump_yaml(replace(load_policy(path), min_roster=MIN_ROSTER)))
        faults = Faults(deployment, seed, cleanup)
        deployment.start()
        lines = [cleanup.enter_context(Federation.connect(deployment.analyst_home)) for _ in range(JOBS_AT_ONCE)]
        calm = [Trial(kind).attempt(lines[0]) for kind in KINDS]
        answers = {(trial.kind, sites): _outcome(trial) for trial in calm}
        enough = threading.Event()
        with ThreadPoolExecutor(1 + len(lines)) as pool:
            striking = pool.submit(faults.strike_until, enough)

            def submit_jobs(line: Federation) -> None:
                try:
                    # Once there are enough, one line keeps a job running for the faults that are still to come.
                    while not striking.done() and (line is lines[0] or not enough.is_set()):
                        trials.append(trial := Trial.draw(rng, sites))
                        if len(trials) >= jobs:
                            enough.set()
                        trial.attempt(line)
                finally:
                    enough.set()

            for task in [*(pool.submit(submit_jobs, line) for line in lines), striking]:
                task.result()

        def exact(kind: str, roster: tuple[str, ...]) -> Outcome:
            if (kind, roster) not in answers:
                with Federation.local({site: example.SITES / f"{site}.csv" for site in roster}, example.STUDY) as local:
                    answers[kind, roster] = _outcome(Trial(kind).attempt(local))
            return answers[kind, roster]

        verdict = Verdict(trials, faults.counts)
        verdict.problems += (f"job {trial.job}: {wrong}" for trial in trials if (wrong := trial.wrong(exact)))
        unverified = (trial for trial in trials if verifier and trial.outcome and not trial.outcome.verifier)
        verdict.problems += (f"job {trial.job}: it was not verified" for trial in unverified)
        verdict.problems += _audit(deployment, [*calm, *trials])
    return verdict


def _outcome(calm: Trial) -> Outcome:
    assert calm.outcome is not None, calm.failure
    return calm.outcome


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
            event = read_record(line, Entry, None)[0].event
            assert isinstance(event, Release | Question | PolicyChange), event
            if isinstance(event, Release):
                releases[event.job].append(event)
        rounds = {one.job: one.outcome.rounds * (site.site in one.outcome.sites) for one in trials if one.outcome}
        for trial in trials:
            unopened = len(releases[trial.job]) - rounds[trial.job] if trial.outcome else 0
            if not 0 <= unopened <= (trial.plan and trial.hasty):  # its deadline may fall within a round
                problems.append(f"{site.site} made other than one release a round in job {trial.job}")
            if sum(release.charge.rho for release in releases[trial.job]) > zcdp.rho_of(EPSILON, 1e-5):
                problems.append(f"{site.site} overspent on job {trial.job}")
            if trial.outcome and any(one.honest_sites != len(trial.outcome.sites) - 1 for one in releases[trial.job]):
                problems.append(f"{site.site} did not price job {trial.job} for its roster")
        if site.opened < sum(rounds.values()):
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
