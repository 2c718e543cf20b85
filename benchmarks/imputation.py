"""How often intervals cover the truth when 30% of three covariates are missing at random.

Values go missing by the outcome and by age, so complete cases are biased. The jobs run without encryption.

    python -m benchmarks.imputation --cohorts 500
"""

import sys
from collections.abc import Callable
from typing import Any

import click
import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.effect.analysis import EFFECT
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.arrays import Floats
from tests.support.dealing import deal, run
from tests.support.incomplete import COLUMNS, TERMS, TRUTH, blanked, cohort

TARGET = 0.93
_CASES: dict[str, tuple[Any, Any, str, Floats]] = {
    "fit": (COX, CoxOptions(f"Surv(time, status) ~ {TERMS}"), "status", TRUTH),
    "glm": (GLM, GlmOptions(f"ill ~ {TERMS}", "binomial"), "ill", np.append(0.0, TRUTH)),
    "effect": (EFFECT, EffectOptions("Surv(time, status) ~ arm", TERMS, curves=False), "status", np.zeros(1)),
}


def _study(case: str, cohorts: int, patients: int, imputations: int, echo: Callable[[str], None]) -> bool:
    analysis, options, outcome, truth = _CASES[case]
    figures = []
    for seed in range(cohorts):
        tables = deal(blanked(cohort(patients, seed), outcome, seed))
        fits = [
            run(analysis, one, COLUMNS, tables, seed=seed)
            for one in (options, structs.replace(options, impute=imputations))
        ]
        figures.append([[(row.estimate, row.ci_low, row.ci_high) for row in fit.coefficients] for fit in fits])
    estimate, low, high = np.moveaxis(np.array(figures, np.float64), -1, 0)
    bias, covered = estimate.mean(axis=0) - truth, ((low <= truth) & (truth <= high)).mean(axis=0)
    echo(f"{case:<14}{'truth':>7}{'complete cases: bias':>22}{'covered':>9}{'imputed: bias':>15}{'covered':>9}")
    for at, row in enumerate(fits[0].coefficients):
        complete, imputed = f"{bias[0, at]:>22.3f}{covered[0, at]:>9.1%}", f"{bias[1, at]:>15.3f}{covered[1, at]:>9.1%}"
        echo(f"  {row.term:<12}{truth[at]:>7.2f}{complete}{imputed}")
    return bool(covered[1].min() >= TARGET)


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(_CASES)))
@click.option("--cohorts", default=500, show_default=True)
@click.option("--patients", default=600, show_default=True)
@click.option("--imputations", default=5, show_default=True)
def main(cases: tuple[str, ...], cohorts: int, patients: int, imputations: int) -> None:
    met = [_study(case, cohorts, patients, imputations, click.echo) for case in cases or _CASES]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
