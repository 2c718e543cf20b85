"""`make bench`. Name parts to run only those: make bench ARGS="lymphoma million"."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks.speed import cohorts, deployed, last_release, scale
from tests.support.cox_fits import fit, simulate

Figures = dict[str, float]
MILLION = (1_000_000, 20, 4)
PEER = Path(".tools/homomorphepy")
missed: list[str] = []


def median_of(repeats: int, *command: object) -> Figures:
    runs = [json.loads(subprocess.check_output(list(map(str, command)))) for _ in range(repeats)]
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def trial(name: str, *shape: int, repeats: int = 3) -> Figures:
    return median_of(repeats, sys.executable, "-m", "benchmarks.speed.trial", name, *shape)


def check(work: str, figures: str, ratio: float, *, at_least: float = 0.0, at_most: float = float("inf")) -> None:
    met = at_least <= ratio <= at_most
    target = f"at least {at_least:g}×" if at_least else f"at most {at_most:.3g}×"
    click.echo(f"{'ok  ' if met else 'MISS'} {work}: {figures}: {ratio:.3g}× ({target})")
    missed.extend([] if met else [work])


def race(work: str, ours: Figures, peer: str, theirs: Figures, factor: float) -> None:
    if abs(ours["first"] - theirs["first"]) > 1e-4:
        raise click.ClickException(f"{work}: {peer} gives {theirs['first']}, and Coxveil {ours['first']}.")
    figures = f"{ours['seconds']:.2f} s in {ours['rounds']:.0f} rounds, {peer} {theirs['seconds']:.2f} s"
    check(work, figures, theirs["seconds"] / ours["seconds"], at_least=factor)


def against_release(work: str, ours: Figures, then: Figures, share: float) -> None:
    if abs(ours["first"] - then["first"]) > 1e-9:
        raise click.ClickException(f"{work}: the last release gives {then['first']}, and this one {ours['first']}.")
    now, before = (f"{one['seconds']:.2f} s in {one['rounds']:.0f} rounds" for one in (ours, then))
    check(work, f"{now}, {last_release.VERSION} {before}", ours["seconds"] / then["seconds"], at_most=share)


def lymphoma() -> None:
    python = PEER / "bin/python"
    if not (PEER / "installed").exists():
        subprocess.check_call([sys.executable, "-m", "venv", PEER])
        packages = ["homomorphepy==1.0", "statsmodels", f"openfhe=={version('openfhe')}"]
        subprocess.check_call([python, "-m", "pip", "install", "--quiet", *packages])
        (PEER / "installed").touch()
    script = Path(__file__).with_name("peer.py")
    settings = (median_of(3, "env", f"OMP_NUM_THREADS={threads}", python, script) for threads in {1, os.cpu_count()})
    theirs = min(settings, key=lambda figures: figures["seconds"])
    race("Lymphoma, embedded", trial("lymphoma", repeats=7), "homomorphepy", theirs, 10)
    through_broker = deployed.lymphoma()
    race("Lymphoma, seven processes", through_broker, "homomorphepy", theirs, 20)
    click.echo(f"     the first job after start-up: {through_broker['cold']:.2f} s")


def delay() -> None:
    program = "import json, benchmarks.speed.deployed as d; print(json.dumps(d.lymphoma(0.05)))"
    ours, then = deployed.lymphoma(0.05), last_release.run("-c", program)
    against_release("Lymphoma, 100 ms round trip to the broker", ours, then, 2 / 3)


def pooled() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cohorts.write(Path(folder), 60_000, 10, 30, horizon=2_000.0)
        arguments = Path(__file__).resolve().with_name("pooled.py"), folder, cohorts.formula(10)
        ours, then = median_of(1, sys.executable, *arguments), last_release.run(*arguments)
    against_release("A pooled fit of 30 sites and 2,000 times", ours, then, 1 / 3)
    peaks = f"{ours['peak_bytes'] / 1e9:.2f} GB, {last_release.VERSION} {then['peak_bytes'] / 1e9:.2f} GB"
    check("Its peak memory", peaks, ours["peak_bytes"] / then["peak_bytes"], at_most=0.5)


def infinite() -> None:
    columns = simulate()
    columns["x"] = columns["status"] / 2 - columns["time"]
    for label, pooling in (("by site", False), ("pooled", True)):
        result, rounds = fit(columns, "Surv(time, status) ~ x", pooled=pooling)
        check(
            f"A term that orders the events, {label}",
            f"{rounds} rounds. {result.warnings[0][:36]}",
            rounds / 15,
            at_most=1,
        )


def million() -> None:
    ours = trial("exact", *MILLION)
    if shutil.which("Rscript"):
        race("A million rows", ours, "coxph", trial("coxph", *MILLION), 10)
    else:
        click.echo("SKIP coxph: install R and its survival package")
    race("A million rows", ours, "lifelines", trial("lifelines", *MILLION), 3)
    noisy = trial("private", *MILLION)
    figures = f"{noisy['seconds']:.2f} s in {noisy['rounds']:.0f} rounds"
    check("A million rows, private against exact", figures, noisy["seconds"] / ours["seconds"], at_most=2.5)
    large = trial("exact", 10_000_000, *MILLION[1:], repeats=1)
    check("Ten million rows against one", f"{large['seconds']:.1f} s", large["seconds"] / ours["seconds"], at_most=12)
    peak = large["peak_bytes"]
    check("Their peak memory against the design matrix", f"{peak / 1e9:.2f} GB", peak / (8 * 20 * 1e7), at_most=3)


def sites() -> None:
    runs = {count: deployed.simulated(200 * count, 5, count) for count in (10, 30, 100)}
    for count, run in runs.items():
        click.echo(
            f"     {count} sites: {run['seconds']:.1f} s in {run['rounds']:.0f} rounds, "
            f"{run['peak_bytes'] / 1e6:.0f} MB, {run['bytes_per_site_and_round'] / 1e3:.0f} kB a site and round"
        )
    for name, key in (("time", "seconds"), ("memory", "peak_bytes")):
        check("100 sites against 10", name, runs[100][key] / runs[10][key], at_most=10)


def thousand() -> None:
    few, many = scale.measure(100), scale.measure(1_000)
    for job in ("fit", "plan"):
        own = [run[job] - run[f"{job} rounds"] * run["masks in a round"] for run in (few, many)]
        times = " and ".join(f"{run[job]:.1f} s in {run[f'{job} rounds']:.0f} rounds" for run in (few, many))
        check(f"A {job} on 1,000 sites against 100, without masks", times, own[1] / own[0], at_most=12)
    peaks = " and ".join(f"{run['peak_bytes'] / 1e9:.1f} GB" for run in (few, many))
    check("Their peak memory", peaks, many["peak_bytes"] / few["peak_bytes"], at_most=12)
    for run in (few, many):
        click.echo(
            f"     masks: {run['masks at a site'] * 1e3:.1f} ms a site and round. First job: {run['first']:.0f} s"
        )


def terms() -> None:
    run = deployed.simulated(20_000, 200, 4)
    sent = run["bytes_per_site_and_round"] / 1e6
    click.echo(f"ok   200 terms: {run['seconds']:.1f} s in {run['rounds']:.0f} rounds, {sent:.1f} MB a site and round")


def startup() -> None:
    def seconds(*command: object) -> float:
        started = time.perf_counter()
        subprocess.check_output(list(map(str, command)))
        return time.perf_counter() - started

    coxveil = Path(sys.executable).with_name("coxveil")
    pairs = [(seconds(coxveil, "--help"), seconds(sys.executable, "-c", "import click")) for _ in range(21)]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    check("coxveil --help", f"{ours * 1e3:.0f} ms, Python with click {bare * 1e3:.0f} ms", ours / bare, at_most=5)


def soak() -> None:
    marks = []
    for rounds, memory, disk in deployed.soak(10_000):
        click.echo(f"     after {rounds:,} rounds: {memory / 1e6:.0f} MB of memory, {disk / 1e6:.0f} MB on disk")
        marks.append(memory)
    check("Memory after 10,000 rounds against 1,000", f"{marks[-1] / 1e6:.0f} MB", marks[-1] / marks[0], at_most=1.1)


PARTS: dict[str, Callable[[], None]] = {
    part.__name__: part for part in (startup, lymphoma, delay, pooled, infinite, million, sites, terms, thousand, soak)
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Measure speed and memory. The thousand sites and the soak are long, and run only when named."""
    for name in parts or [name for name in PARTS if name not in ("thousand", "soak")]:
        PARTS[name]()
    if missed:
        raise click.ClickException(f"Targets missed: {'; '.join(missed)}.")


main()
