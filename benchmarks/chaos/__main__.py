"""`make chaos`"""

import click

from benchmarks.chaos.run import run_chaos


@click.command()
@click.option("--jobs", default=200, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--nodes", type=click.Choice([1, 3]), default=1, show_default=True, help="Of the broker.")
@click.option("--verifier/--no-verifier", default=True, show_default=True)
def main(jobs: int, seed: int, nodes: int, verifier: bool) -> None:
    """Run jobs while parties, connections, a disk and the broker fail, and check what is left."""
    verdict = run_chaos(jobs, seed, nodes, verifier=verifier)
    patient, hasty = ([trial for trial in verdict.trials if trial.hasty == kind] for kind in (False, True))
    click.echo("Faults: " + ", ".join(f"{kind} ×{count}" for kind, count in sorted(verdict.faults.items())))
    for label, trials in (("an ample deadline", patient), ("a deadline shorter than an outage", hasty)):
        finished, slowest = sum(one.outcome is not None for one in trials), max((t.seconds for t in trials), default=0)
        click.echo(f"Jobs with {label}: {finished} of {len(trials)} finished, and the slowest took {slowest:.0f} s")
    done = [(trial, trial.outcome) for trial in verdict.trials if trial.outcome is not None]
    partial = [trial for trial, outcome in done if outcome.absent_sites]
    rounds, verified = sum(outcome.rounds for _, outcome in done), sum(bool(outcome.verifier) for _, outcome in done)
    click.echo(f"Finished: {sum(trial.plan for trial, _ in done)} plans, {verified} verified jobs, {rounds} rounds")
    click.echo(
        f"On a roster: {sum(bool(trial.roster) for trial in partial)} of named sites, "
        f"and {sum(not trial.roster for trial in partial)} that went without a silent one"
    )
    if verdict.problems:
        raise click.ClickException("\n".join(verdict.problems))
    click.echo("Every answer is right, every failure is named, and ledgers, logs and metrics agree.")


main()
