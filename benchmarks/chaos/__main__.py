"""`make chaos`"""

import click

from benchmarks.chaos.run import run_chaos


@click.command()
@click.option("--jobs", default=200, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(jobs: int, seed: int) -> None:
    """Run jobs while parties, connections, a disk and the broker fail, and check what is left."""
    verdict = run_chaos(jobs, seed)
    patient, hasty = ([trial for trial in verdict.trials if trial.hasty == kind] for kind in (False, True))
    click.echo("Faults: " + ", ".join(f"{kind} ×{count}" for kind, count in sorted(verdict.faults.items())))
    for label, trials in (("an ample deadline", patient), ("a deadline shorter than an outage", hasty)):
        finished, slowest = sum(one.outcome is not None for one in trials), max((t.seconds for t in trials), default=0)
        click.echo(f"Jobs with {label}: {finished} of {len(trials)} finished, and the slowest took {slowest:.0f} s")
    if verdict.problems:
        raise click.ClickException("\n".join(verdict.problems))
    click.echo("Every answer is right, every failure is named, and ledgers, logs and metrics agree.")


main()
