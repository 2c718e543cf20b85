"""The verifier's false alarms and its cost, on the lymphoma example. It fails if a target is missed.

    python -m benchmarks.verifier alarms [--jobs 200] [--in-clear]
    python -m benchmarks.verifier timing

The verifier runs on another BLAS kernel than the aggregator, and without numpy's wide vector instructions.
"""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from benchmarks.speed.deployed import ANYTHING, allow
from coxveil import example
from coxveil.analyst.client import Analyst
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.errors import JobError
from tests.support import honest_jobs
from tests.support.broker_federation import Deployment

_SLOWDOWN = 1.5


@contextmanager
def _deployed(*, verifier: bool) -> Iterator[Analyst]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), epsilon=1e6, selector=True, verifier=verifier) as deployment,
    ):
        roster = deployment.study.roster
        allow(deployment, ANYTHING)
        if roster.verifier:
            deployment.services[roster.verifier].environment |= honest_jobs.OTHER_PROCESSOR
        deployment.start()
        with deployment.analyst() as analyst:
            yield analyst


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--jobs", "count", type=click.IntRange(1), default=200)
@click.option("--in-clear", is_flag=True, help="Replay recorded sums, without encryption or a broker.")
def alarms(count: int, in_clear: bool) -> None:
    """Run honest jobs of every analysis."""
    jobs, raised = honest_jobs.jobs(count), 0
    for (name, _, _), alarm in zip(jobs, (_in_clear if in_clear else _by_broker)(count), strict=True):
        if alarm:
            raised += 1
            click.echo(f"{name}: {alarm}")
    click.echo(f"{raised} false alarms in {count} jobs of {len({name for name, _, _ in jobs})} analyses")
    if raised:
        raise click.ClickException("A target was missed.")


def _in_clear(count: int) -> Iterator[str]:
    recorded = zip(honest_jobs.jobs(count), honest_jobs.transcripts_from_another_processor(count), strict=True)
    return (honest_jobs.judge(number, *one)[0] for number, one in enumerate(recorded))


def _by_broker(count: int) -> Iterator[str]:
    with _deployed(verifier=True) as analyst:
        for name, options, rho in honest_jobs.jobs(count):
            try:
                yield "" if analyst.run(name, options, rho=rho).verifier else "It was not verified."
            except JobError as error:
                yield str(error)


@main.command()
@click.option("--repeats", type=click.IntRange(1), default=15)
def timing(repeats: int) -> None:
    """Time a fit by the broker, in turns with and without a verifier."""
    with ExitStack() as running:
        analysts = [running.enter_context(_deployed(verifier=verifier)) for verifier in (False, True)]
        ratios = []
        for label, name, rho in (("exact", "cox", None), ("private", "private-cox", 0.37)):
            turns = [[_seconds(analyst, name, rho) for analyst in analysts] for _ in range(repeats + 1)][1:]
            plain, verified = map(statistics.median, zip(*turns, strict=True))
            ratios.append(verified / plain)
            click.echo(f"{label:<8}{plain:6.2f} s, verified {verified:6.2f} s: {ratios[-1]:.2f} times as long")
    if max(ratios) > _SLOWDOWN:
        raise click.ClickException("A target was missed.")


def _seconds(analyst: Analyst, name: str, rho: float | None) -> float:
    started = time.perf_counter()
    analyst.run(name, CoxOptions(example.FORMULA), rho=rho)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
