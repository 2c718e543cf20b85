"""How often a private validation's 95% intervals hold the truth, and how wide they are:

    python -m benchmarks.private_validation

Each run draws a new cohort at three sites, of which two are trusted. The hard cohort has most of its events early, and
loses five in six of the others to censoring before the time of interest.
"""

import click
import numpy as np

from tests.support.validations import private_coverage

COHORTS = {"usual": {}, "hard": {"shape": 0.5, "follow_up": 6.0}}
SETTINGS = (300, 1), (1000, 1), (1000, 4), (10_000, 1)


@click.command(help=__doc__)
@click.option("--runs", default=200, show_default=True)
def main(runs: int) -> None:
    click.echo("Coverage, median width and intervals given, for the Brier score; observed/expected; groups' risks")
    for name, cohort in COHORTS.items():
        for patients, epsilon in SETTINGS:
            found = private_coverage(patients, epsilon, runs, **cohort).values()
            cells = (
                f"{rows[:, 1].mean():6.1%} {np.median(rows[:, 0]):.3f} {len(rows):>5}" if len(rows) else f"{'none':>18}"
                for rows in found
            )
            click.echo(f"{name:<6}{patients:>7,} patients, ε = {epsilon}   {';  '.join(cells)}")


if __name__ == "__main__":
    main()
