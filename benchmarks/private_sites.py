"""The private fit's error with 3 and with 1,000 sites. Run as `python -m benchmarks.private_sites [STUDIES]`.

A thousand responders are slow to rehearse. Sites that share a baseline all compute the same function, so here one
responder holds all their rows, and draws all their noise at once.
"""

import sys

import numpy as np

from benchmarks.coverage import DICTIONARY, FORMULA, RARE, TRUTH
from coxveil.analyst.simulate import Scenario, simulate
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.arrays import Floats
from coxveil_core.engine.rehearsal import Rehearsal, SeededNoise
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.mechanisms import GRID_STEPS, Gaussian
from coxveil_core.kernel.query import FLAGS, Query
from coxveil_core.kernel.release import bounded_sum
from coxveil_core.kernel.responder import Responder
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from coxveil_core.study.table import Table

PATIENTS, RHO, OPTIONS = 20_000, rho_of(1, DEFAULT_DELTA), CoxOptions(FORMULA)


def _as_one_table(tables: dict[str, Table], seed: int) -> Sums:
    scope, noise, parts = Scope(DICTIONARY, tuple(tables)), SeededNoise(seed), list(tables.values())
    whole = Table({name: np.concatenate([part.columns[name] for part in parts]) for name in DICTIONARY}, PATIENTS)
    responder = Responder(PRIVATE_COX, OPTIONS, scope, 0, whole)

    def ask(query: Query) -> Floats:
        assert isinstance(query.mechanism, Gaussian)
        total = bounded_sum(responder.patient_vectors(query), query.mechanism, query.length)
        if query.own:
            assert (query.statistic, query.own) == ("spread", 1), "only the sites' sizes may stay apart"
            total = np.append(total[:-1], [part.rows * GRID_STEPS for part in parts])
        noisy = total + noise.gaussian(query.mechanism.sigma * len(parts) ** 0.5, len(total))
        return np.pad(noisy, (0, FLAGS))

    return Sums(scope, ask, np.random.default_rng(seed), RHO, len(parts) - 1)


def _exact(tables: dict[str, Table]) -> Floats:
    """The stratified fit and its standard errors, for all sites at once. The simulated times have no ties."""
    rows = np.vstack([np.column_stack([table.columns[name] for name in DICTIONARY]) for table in tables.values()])
    site = np.repeat(np.arange(len(tables)), [table.rows for table in tables.values()])
    rows = rows[np.lexsort((-rows[:, 0], site))]
    event, x, beta = rows[:, 1] > 0, rows[:, 2:] - rows[:, 2:].mean(axis=0), np.zeros(len(TRUTH))
    powers = np.column_stack([np.ones(len(x)), x, (x[:, :, None] * x[:, None]).reshape(len(x), -1)])
    for _ in range(6):
        running = np.cumsum(np.vstack([0 * powers[0], np.exp(x @ beta)[:, None] * powers]), axis=0)
        at_risk = (running[1:] - running[np.searchsorted(site, site)])[event]
        mean, square = np.split(at_risk[:, 1:] / at_risk[:, :1], [len(beta)], axis=1)
        covariance = np.linalg.inv(square.sum(axis=0).reshape(len(beta), -1) - mean.T @ mean)
        beta += covariance @ (x[event] - mean).sum(axis=0)
    return np.array([beta, np.sqrt(covariance.diagonal())])


def errors(sites: int, site_sd: float, studies: int) -> Floats:
    """By study and term: the private estimate and standard error, and then the exact ones."""
    found = []
    for seed in range(studies):
        scenario = Scenario(PATIENTS, sites, TRUTH, 0.5, {"mutation": RARE}, shape=1.3, site_sd=site_sd)
        tables = simulate(DICTIONARY, FORMULA, scenario, 2 * seed)
        if sites > 3:
            fit = PRIVATE_COX.drive(_as_one_table(tables, 2 * seed + 1), OPTIONS)
        else:
            rehearsal = Rehearsal(PRIVATE_COX, OPTIONS, DICTIONARY, tables)
            fit = rehearsal.run(rho=RHO, honest_sites=sites - 1, seed=2 * seed + 1)[0]
        found.append([*np.transpose([(row.estimate, row.se) for row in fit.coefficients]), *_exact(tables)])
    return np.array(found, dtype=np.float64).transpose(1, 0, 2)


def main(studies: int = 20) -> None:
    """Errors are root mean squares, in standard errors of the exact fit at the same sites."""
    print("| Sites | Baselines differ by | From the truth | From the exact fit | Coverage |\n|---|---|---|---|---|")
    truth = np.array(list(TRUTH.values()))
    for sites, site_sd in ((3, 0.3), (1000, 0.0), (1000, 0.3)):
        estimate, se, exact, unit = errors(sites, site_sd, studies)
        gaps = " | ".join(f"{np.sqrt(np.mean(((estimate - aim) / unit) ** 2)):.2f}" for aim in (truth, exact))
        print(f"| {sites:,} | {site_sd:g} | {gaps} | {np.mean(abs(estimate - truth) < 1.96 * se):.0%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
