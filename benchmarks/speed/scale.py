"""An exact fit and a private plan on many sites through the broker, with the cost of the masks measured apart."""

import os
import time

import coxveil
from benchmarks.speed import cohorts, deployed
from coxveil_core.crypto.masks import Masks
from tests.support import broker_federation

_PROCESSES = 4
_PATIENTS, _TERMS = 200, 5
_TYPICAL_ROUND = 2, 200
"""Its primes and values."""


def measure(sites: int) -> dict[str, float]:
    """The first job, a private count, loads the code and agrees the pairs' secrets."""
    plan = coxveil.Plan("scale")
    plan.add("cohort", "count")
    plan.add("survival", "km", formula="Surv(time, status) ~ 1")
    broker_federation.PATIENCE_SECONDS = 1_200
    with deployed.federation((_PATIENTS * sites, _TERMS, sites)) as deployment:
        deployed.group_sites(deployment, _PROCESSES)
        deployment.start()
        figures = {}
        with coxveil.Federation.connect(deployment.analyst_home) as federation:
            federation.deadline = 3_600
            jobs = {
                "first": lambda: federation.count(epsilon=1),
                "fit": lambda: federation.fit(cohorts.formula(_TERMS)),
                "plan": lambda: federation.plan_run(plan, epsilon=1),
            }
            for name, job in jobs.items():
                started = time.perf_counter()
                rounds = job().outcome.rounds
                figures |= {name: time.perf_counter() - started, f"{name} rounds": rounds}
        figures["peak_bytes"] = sum(deployed.memory(service, "VmHWM") for service in deployment.services.values())
        masks = Masks(deployment.home(deployment.study.roster.sites[0]).identity, deployment.study.roster)
    started = time.process_time()
    for repeat in range(20):
        masks.for_request(bytes([repeat]), *_TYPICAL_ROUND)
    each = (time.process_time() - started) / 20
    return figures | {"masks at a site": each, "masks in a round": each * sites / (os.cpu_count() or 1)}
