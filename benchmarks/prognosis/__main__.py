"""Prognostic modelling by the broker on 3,000 patients and 20 terms, beside R. Run it on a quiet machine:

    python -m benchmarks.prognosis [CASE]...

Neither side's time includes starting up or reading the rows. It fails if a target is missed.
"""

import importlib
import pkgutil
from pathlib import Path

import click

from benchmarks.prognosis.bench import deployed

CASES = sorted({module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])} - {"__main__", "bench"})
"""Each is a module with `measure(bench)`, and with `MISSING` if its cohort is to lack values."""


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(CASES))
def main(cases: tuple[str, ...]) -> None:
    met: list[bool] = []
    for name in cases or CASES:
        case = importlib.import_module(f"benchmarks.prognosis.{name}")
        with deployed(getattr(case, "MISSING", 0.0), met) as bench:
            case.measure(bench)
    if not all(met):
        raise click.ClickException("A target was missed.")


if __name__ == "__main__":
    main()
