"""How near a private GLM comes to the pooled fit, and how often its intervals hold the truth."""

import numpy as np

from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.private.analysis import PRIVATE_GLM
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from tests.support.regression_cohorts import COLUMNS, FORMULAS, TRUTH, at_sites, draw, pooled_fit

PATIENTS, STUDIES = 3000, 100


def main() -> None:
    print("| Family | ε | Error in standard errors | Width | Coverage |\n|---|---|---|---|---|")
    for family, formula in FORMULAS.items():
        for epsilon in (1, 4):
            errors, widths, covered = [], [], []
            for seed in range(STUDIES):
                rows = draw(PATIENTS, seed)
                rehearsal = Rehearsal(PRIVATE_GLM, GlmOptions(formula, family), COLUMNS, at_sites(rows))
                result = rehearsal.run(rho=rho_of(epsilon, DEFAULT_DELTA), seed=STUDIES + seed)[0]
                estimates, stated = np.array([(row.estimate, row.se) for row in result.coefficients]).T
                beta, se = pooled_fit(rows, family)
                errors.append(np.sqrt(np.mean(((estimates - beta) / se) ** 2)))
                widths.append(stated / se)
                covered.append(np.abs(estimates - TRUTH[family]) < 1.96 * stated)
            print(
                f"| {family} | {epsilon} | {np.median(errors):.2f} | {np.median(widths):.2f} | {np.mean(covered):.1%} |"
            )


if __name__ == "__main__":
    main()
