"""Measurements on separate processes and a real broker with mutual TLS."""

import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks.relay import Relay
from benchmarks.speed import cohorts
from coxveil import example
from coxveil.operator.serving.local_service import LocalService
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.sample.options import SampleOptions
from coxveil_core.study.documents import dump_yaml
from coxveil_site.policy import Unprotected, load_policy
from tests.support.broker_federation import Deployment

Figures = dict[str, float]
ANYTHING = Unprotected(0, 0, 0, 10**9, pooled=True, own_values=True, replicates=True)


@contextmanager
def federation(shape: tuple[int, int, int] | None = None, holders: int = 3, **more: Any) -> Iterator[Deployment]:
    """Not yet started. `shape` is the rows, terms and sites of a simulated cohort, in place of the example."""
    with tempfile.TemporaryDirectory() as folder:
        settings: dict[str, Any] = {"allow_unprotected": True, "epsilon": 1e6, "selector": True, "keyholders": holders}
        if shape is not None:
            settings["sites"], settings["study"] = cohorts.write(Path(folder, "cohort"), *shape)
        with Deployment(Path(folder, "federation"), **settings, **more) as deployment:
            allow(deployment, Unprotected(0, 0, 0, 10**9))
            yield deployment


def allow(deployment: Deployment, releases: Unprotected) -> None:
    """Set the unprotected releases in every site's policy."""
    for site in deployment.study.roster.sites:
        path = deployment.home(site).policy_path
        path.write_text(dump_yaml(replace(load_policy(path), unprotected=releases)))


def broker_port(deployment: Deployment) -> int:
    return int(deployment.settings.broker.rpartition(":")[2])


def group_sites(deployment: Deployment, processes: int) -> None:
    """Deal the sites in turn to this many processes, the services `sites-0` and onward."""
    names = deployment.study.roster.sites
    for name in names:
        del deployment.services[name]
    for number in range(processes):
        homes = [f"--home={deployment.home(name).path}" for name in names[number::processes]]
        deployment.services[f"sites-{number}"] = LocalService(["site", *homes], deployment.path / f"{number}.log")


def timed_fits(deployment: Deployment, formula: str, repeats: int) -> Figures:
    """The median from job to result. The first job, which loads the analysis in every process, is reported apart."""
    seconds = []
    with deployment.analyst() as analyst:
        for _ in range(1 + repeats):
            started = time.perf_counter()
            outcome = analyst.run("cox", CoxOptions(formula))
            seconds.append(time.perf_counter() - started)
            time.sleep(0.5)
    first = outcome.result["coefficients"][0]["estimate"]
    return {"seconds": statistics.median(seconds[1:]), "cold": seconds[0], "rounds": outcome.rounds, "first": first}


def lymphoma(delay: float = 0.0) -> Figures:
    """`delay` is added in each direction between every service and the broker."""
    with federation() as deployment:
        relay = Relay(broker_port(deployment), delay)
        for service in deployment.services.values():
            service.environment |= {"COXVEIL_BROKER": relay.address} if delay else {}
        deployment.start()
        figures = timed_fits(deployment, example.FORMULA, 7)
    relay.close()
    return figures


def simulated(rows: int, terms: int, sites: int) -> Figures:
    """All the sites share two processes, and the traffic of one of them is counted."""
    with federation((rows, terms, sites)) as deployment:
        names, relay = deployment.study.roster.sites, Relay(broker_port(deployment))
        group_sites(deployment, 2)
        deployment.services["sites-0"].environment["COXVEIL_BROKER"] = relay.address
        deployment.start()
        before, repeats = relay.bytes_sent, 5
        figures = timed_fits(deployment, cohorts.formula(terms), repeats)
        sent = (relay.bytes_sent - before) / (1 + repeats) / figures["rounds"] / len(names[::2])
        peak = sum(memory(service, "VmHWM") for service in deployment.services.values())
    relay.close()
    return figures | {"bytes_per_site_and_round": sent, "peak_bytes": peak}


def soak(rounds: int) -> Iterator[tuple[int, float, float]]:
    """The rounds so far, and the services' memory and disk in bytes, after each tenth of a long series of jobs."""
    with federation((400, 2, 2), holders=2) as deployment:
        deployment.start()
        done, options = 0, SampleOptions(formula=cohorts.formula(2), sigma=1.0, chains=4, steps=90, warmup=10)
        with deployment.analyst() as analyst:
            for tenth in range(1, 11):
                while done < rounds * tenth / 10:
                    done += analyst.run("sample", options).rounds
                disk = sum(file.stat().st_size for file in deployment.path.glob("homes/*/state/*"))
                yield done, sum(memory(service, "RssAnon") for service in deployment.services.values()), disk


def memory(service: LocalService, field: str) -> float:
    assert service.process is not None
    found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{service.process.pid}/status").read_text())
    assert found is not None
    return int(found[1]) * 1024
