"""Error against ε on the lymphoma example: the published noisy likelihood, and the private fit.

Run `python -m benchmarks.error_against_epsilon`. It prints the medians and redraws docs/error-against-epsilon.png.
Both methods run without encryption, which changes neither's result, and with every site's noise counted.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from benchmarks.private_accuracy import errors_by_epsilon
from coxveil import example
from coxveil.analyst.views.figures import COLOURS, MUTED, Plot
from coxveil.analyst.views.listing import Field, Listing
from coxveil.analyst.views.sweep import NAMES
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.sweep.analysis import SWEEP
from coxveil_core.analyses.sweep.options import OPTIMISERS, SIGMAS, Reference, SweepOptions
from coxveil_core.engine.rehearsal import Rehearsal
from tests.support.posteriors import lymphoma

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PICTURE = Path(__file__).parents[1] / "docs" / "error-against-epsilon.png"
NOISES = (*SIGMAS[1:], 10.0, 100.0)
EPSILONS = (0.5, 1.0, 2.0, 4.0, 8.0, 20.0, 50.0, 200.0, 1000.0)
SWEEPS, FITS = 9, 40


class Median(NamedTuple):
    optimiser: str
    sigma: float
    queries: float
    epsilon: float
    error: float


def published(reference: Reference) -> list[Median]:
    rehearsal = Rehearsal(SWEEP, SweepOptions(example.FORMULA, sigmas=NOISES, reference=reference), *lymphoma())
    sweeps = [rehearsal.run(seed=seed)[0].runs for seed in range(SWEEPS)]
    values = [[(run.queries, run.assumed_epsilon, run.largest_error) for run in runs] for runs in sweeps]
    medians = np.median(np.array(values, np.float64), axis=0).tolist()
    return [Median(run.optimiser, run.sigma, *row) for run, row in zip(sweeps[0], medians, strict=True)]


def draw(axes: "Axes", theirs: list[Median], ours: dict[float, float], zero: float) -> None:
    axes.axhline(zero, color=MUTED, linewidth=0.9, linestyle=(0, (4, 3)), label="Answering zero")
    for name, colour, marker in zip(OPTIMISERS, (COLOURS[1], COLOURS[4]), "s^", strict=True):
        epsilons, errors = zip(*((row.epsilon, row.error) for row in theirs if row.optimiser == name), strict=True)
        label = f"Published noisy likelihood, {NAMES[name]} (ε assumed)"
        axes.loglog(epsilons, errors, marker=marker, markersize=5, color=colour, label=label)
    axes.loglog(list(ours), list(ours.values()), "o-", linewidth=2.2, color=COLOURS[0], label="Coxveil (ε proven)")
    errors_shown = [0.003, 0.01, 0.03, 0.1, 0.3, 1]
    axes.set_yticks(errors_shown, [f"{error:g}" for error in errors_shown])
    axes.set_xticks([1, 10, 100, 1e3, 1e4, 1e6, 1e8], ["1", "10", "100", "1,000", "10⁴", "10⁶", "10⁸"])
    axes.minorticks_off()
    axes.set(xlim=(0.35, 3e8), ylim=(0.002, 1), xlabel="ε at δ = 10⁻⁵ (less is more private)")
    axes.set_ylabel("Largest error in a log hazard ratio (median)")
    axes.set_title("Lymphoma cohort: 235 patients, 133 deaths, 5 terms", loc="left", fontsize=10)
    axes.legend(loc="lower left")


def main() -> None:
    exact = Rehearsal(COX, CoxOptions(example.FORMULA), *lymphoma()).run()[0]
    reference = Reference("exact", tuple(row.estimate for row in exact.coefficients))
    theirs, ours = published(reference), errors_by_epsilon(EPSILONS, FITS, 0)
    print(Listing(f"Published method, median of {SWEEPS}", [*map(Field, Median._fields)], theirs).text())
    print(Listing(f"Private fit, median of {FITS}", [Field("epsilon"), Field("error")], list(ours.items())).text())
    zero = max(abs(estimate or 0.0) for estimate in reference.estimates)
    PICTURE.write_bytes(Plot("", lambda axes: draw(axes, theirs, ours, zero), (7.0, 4.0)).render("png"))


if __name__ == "__main__":
    main()
