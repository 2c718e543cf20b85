"""How often the private tests of a Cox model reject. Run as `python -m benchmarks.private_checks [STUDIES]`."""

import sys

import numpy as np

from coxveil_core.arrays import Floats
from tests.support.changing_hazards import Setting, p_values

TRUE_MODELS = [Setting(2000), Setting(300), Setting(2000, epsilon=1.0), Setting(2000, early=3.0, late=3.0, shape=0.7)]
TURNING = Setting(2000, early=1.5, late=0.67)


def rejected(setting: Setting, studies: int, first: int) -> Floats:
    """The share of p below 0.05: for the arm's trend, the global trend and the nested model."""
    return np.asarray(
        (np.array([p_values(setting, seed) for seed in range(first, first + studies)]) < 0.05).mean(axis=0)
    )


def main(studies: int = 500) -> bool:
    print("| Hazard ratio | Events | ε | Studies | Arm | Global | Nested |\n|---|---|---|---|---|---|---|")
    shares = []
    for place, setting in enumerate([*TRUE_MODELS, TURNING], 1):
        count = studies if place == 1 else max(1, studies // 5)
        shares.append(rejected(setting, count, 1_000_000 * place))
        ratio = f"{setting.early:g}" + f", then {setting.late:g}" * (setting.late != setting.early)
        cells = [ratio, f"{setting.events:,}", f"{setting.epsilon:g}", str(count), *map("{:.1%}".format, shares[-1])]
        print(f"| {' | '.join(cells)} |", flush=True)
    return bool(shares[0].max() <= 0.07 and np.mean(shares[:-1]) <= 0.07 and shares[-1][:2].min() >= 0.8)


if __name__ == "__main__":
    if not main(*map(int, sys.argv[1:])):
        sys.exit("A test misses its target: at most 7% of true models rejected, and 80% of turning ratios found.")
