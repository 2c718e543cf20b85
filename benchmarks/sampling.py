"""The sampler's accuracy, cost in privacy and speed. Run `python -m benchmarks.sampling [PART...]`."""

import sys
import time

import click
import numpy as np

from coxveil import Federation, example
from coxveil.analyst.views.listing import Field, Listing
from coxveil_core.analyses.sample.analysis import PRIVATE_SAMPLE
from coxveil_core.analyses.sample.options import PrivateSampleOptions
from coxveil_core.analyses.sample.result import SampleResult
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from coxveil_core.study.table import Table
from tests.support import posteriors

EVENTS = 20_000


def exactness() -> bool:
    """Lymphoma, against a cleartext random walk. The limits are 0.1 deviations for a mean, and 10% for a deviation."""
    mean, sd = posteriors.lymphoma_posterior(steps=6000)
    rows = [
        (
            sigma,
            penalised,
            *posteriors.moment_errors(posteriors.sample_lymphoma(sigma, penalised).coefficients, mean, sd),
        )
        for sigma, penalised in ((1.0, True), (2.0, True), (2.0, False))
    ]
    fields = [Field("s"), Field("penalty"), Field("worst mean"), Field("worst deviation", show="{:.1%}".format)]
    print(Listing("Errors against the cleartext posterior", fields, rows).text())
    return all((moved < 0.1 and widened < 0.1) == penalised for _, penalised, moved, widened in rows)


def intervals() -> bool:
    """ε = 4 on fresh cohorts, with two of three sites honest. The limit is 25% of an interval's width."""
    worst, errors, claimed, clipped = [], [], [], []
    for seed in range(20):
        tables = posteriors.exponential_cohort(EVENTS, 3, seed)
        mean, sd = posteriors.exponential_posterior(tables)
        result = _sample_privately(tables, 4, 2, seed)
        worst.append(posteriors.worst_endpoint(result.coefficients, mean, sd))
        errors.append(([row.estimate for row in result.coefficients] - mean) / sd)
        claimed.append([row.mcse for row in result.coefficients] / sd)
        clipped.append(result.clipped_share or 0.0)
        print(f"run {seed + 1}: {worst[-1]:.1%}", file=sys.stderr)
    print(f"Worst endpoint, as a share of the width: median {np.median(worst):.1%}, largest {max(worst):.1%}")
    error, mcse = (np.sqrt(np.mean(np.square(values))) for values in (errors, claimed))
    print(f"Root mean square error of a mean, in deviations: {error:.2f} measured, {mcse:.2f} reported as mcse")
    print(f"Patients clipped: {np.mean(clipped):.1%}")
    return bool(np.median(worst) <= 0.25)


def effective_samples() -> bool:
    """The smallest effective sample size that one run reports. It has no limit to meet."""
    epsilons, rows = (1, 4, 8), []
    for sites in (3, 10, 30):
        tables = posteriors.exponential_cohort(EVENTS, sites, seed=0)
        for honest in (sites, 1):
            results = (_sample_privately(tables, epsilon, honest, seed=0) for epsilon in epsilons)
            sizes = [min(row.ess for row in result.coefficients) for result in results]
            rows.append((sites, "all" if honest == sites else "1", *sizes))
    fields = [Field("sites"), Field("honest"), *(Field(f"ε = {each}", show="{:.1f}".format) for each in epsilons)]
    print(Listing("Effective samples", fields, rows, index=2).text())
    return True


def speed() -> bool:
    """Lymphoma under real encryption, from submission to result. The limit is 1,000 steps a second."""
    rates: list[float] = []
    with Federation.local(example.SITES, example.STUDY) as federation:
        federation.fit(example.FORMULA)  # runs the key ceremony
        for chains in (100, 1000):
            wall, processor = time.perf_counter(), time.process_time()
            result = federation.sample(example.FORMULA, sigma=1, chains=chains, steps=200, warmup=0).outcome.result
            wall, processor = time.perf_counter() - wall, time.process_time() - processor
            steps = result["chains"] * result["steps"]
            rates.append(steps / wall)
            print(f"{chains:,} chains: {rates[-1]:,.0f} steps a second, {steps / processor:,.0f} a processor-second")
    return max(rates) >= 1000


def _sample_privately(tables: dict[str, Table], epsilon: float, honest_sites: int, seed: int) -> SampleResult:
    options = PrivateSampleOptions(formula=posteriors.FORMULA, baseline="constant")
    rehearsal = Rehearsal(PRIVATE_SAMPLE, options, posteriors.COLUMNS, tables)
    return rehearsal.run(rho=rho_of(epsilon, DEFAULT_DELTA), honest_sites=honest_sites, seed=seed)[0]


PARTS = {"exactness": exactness, "intervals": intervals, "effective-samples": effective_samples, "speed": speed}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    if missed := [name for name in parts or PARTS if not PARTS[name]()]:
        raise click.ClickException(f"Outside its limit: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
