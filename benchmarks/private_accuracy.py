"""The private fit's error against ε on the lymphoma example. Run as `python -m benchmarks.private_accuracy`."""

from collections.abc import Iterable

import numpy as np

from coxveil import example
from coxveil.analyst.api.federation import Federation
from coxveil.analyst.views.rehearsal import Rehearsed
from coxveil_core.arrays import Floats

EPSILONS = (0.5, 1.0, 2.0, 4.0, 8.0, 50.0, 1000.0)


def errors_by_epsilon(epsilons: Iterable[float] = EPSILONS, repeat: int = 100, seed: int = 1) -> dict[float, float]:
    """The median over runs of the largest gap between a private and an exact coefficient, with all sites honest."""
    runs = _rehearse(epsilons, repeat, seed)
    return {epsilon: float(np.median(np.abs(_compare(runs, epsilon)[0]).max(axis=1))) for epsilon in runs.epsilons}


def _rehearse(epsilons: Iterable[float], repeat: int, seed: int) -> Rehearsed:
    with Federation.local(example.SITES, example.STUDY, "all") as federation:
        return federation.rehearse(example.FORMULA, epsilons, repeat=repeat, seed=seed)


def _compare(runs: Rehearsed, epsilon: float) -> Floats:
    """By run and term: the gap to the exact estimate, the private standard error, and the exact one."""
    figures = [
        [
            (private.estimate, exact.estimate, private.se, exact.se)
            for private, exact in zip(fit.values.coefficients, fit.exact.coefficients, strict=True)
        ]
        for fit in runs.fits
        if fit.epsilon == epsilon and fit.exact is not None
    ]
    estimate, target, se, exact_se = np.array(figures, dtype=np.float64).transpose(2, 0, 1)
    return np.array([estimate - target, se, exact_se])


def main() -> None:
    runs = _rehearse(EPSILONS, 100, 1)
    print("| ε | Largest gap | Error in standard errors | Width |\n|---|---|---|---|")
    for epsilon in runs.epsilons:
        gap, se, unit = _compare(runs, epsilon)
        largest, error = np.abs(gap).max(axis=1), np.sqrt(np.mean((gap / unit) ** 2, axis=1))
        print(f"| {epsilon:g} | {np.median(largest):.3f} | {np.median(error):.2f} | {np.median(se / unit):.2f} |")


if __name__ == "__main__":
    main()
