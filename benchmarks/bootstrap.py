"""Bootstraps by the broker, beside R on the pooled cleartext rows. Run it on a quiet machine:

    python -m benchmarks.bootstrap

For a Cox fit, R's time is that of as many `coxph` fits as there are replicates. For a weighted effect, both sides fit
the propensity model and the weighted Cox model in each replicate, and draw the curves once. R's replicates skip the
robust variance, as ours do. Neither side's time includes starting up or reading the rows.
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from msgspec.structs import replace

from benchmarks.speed import cohorts
from benchmarks.speed.deployed import ANYTHING, allow
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.study.dictionary import Number
from coxveil_core.study.loading import dump_study
from tests.support.broker_federation import Deployment

CONFOUNDERS, SITES = 6, 3
ADJUST = " + ".join(cohorts.names(CONFOUNDERS))
_ROWS_IN_R = """
library(survival)
given <- commandArgs(TRUE)
rows <- do.call(rbind, lapply(list.files(given[1], full.names = TRUE), function(f) cbind(read.csv(f), site = f)))
"""
FIT_IN_R = (
    _ROWS_IN_R
    + """
model <- reformulate(c(given[2], "strata(site)"), quote(Surv(time, status)))
seconds <- replicate(as.integer(given[5]), system.time({
  draws <<- replicate(as.integer(given[4]), coef(coxph(model, rows[sample(nrow(rows), replace = TRUE), ]))[1])
})[["elapsed"]])
cat(median(seconds), sprintf("%.10f", coef(coxph(model, rows))[1]), sd(draws))
"""
)
EFFECT_IN_R = (
    _ROWS_IN_R
    + """
outcome <- if (given[3] == "True") Surv(time, status) ~ arm else Surv(time, status) ~ arm + strata(site)
weighted <- function(d) {
  e <- fitted(glm(reformulate(given[2], "arm"), binomial, d))
  transform(d, w = ifelse(arm == 1, 1 / e, 1 / (1 - e)))
}
seconds <- replicate(as.integer(given[5]), system.time({
  d <- weighted(rows)
  fit <<- coxph(outcome, d, weights = w, robust = TRUE)
  survfit(Surv(time, status) ~ arm, d, weights = w)
  draws <<- replicate(as.integer(given[4]), {
    coef(coxph(outcome, weighted(rows[sample(nrow(rows), replace = TRUE), ]), weights = w, robust = FALSE))
  })
})[["elapsed"]])
cat(median(seconds), sprintf("%.10f", coef(fit)), sd(draws))
"""
)


def write_cohort(folder: Path, patients: int, *, external: bool) -> tuple[Path, Path]:
    """A third are treated. With an `external` control arm, they are all at one site, which has nobody else."""
    (table,) = cohorts.tables(patients, CONFOUNDERS, 1).values()
    rows, rng = pd.DataFrame(table.columns), np.random.default_rng(2)
    rows["arm"] = (rng.logistic(size=patients) < 0.5 * (rows["x5"] + rows["x3"] - rows["x0"]) - 0.8).astype(int)
    site = (
        np.where(rows["arm"], 0, rng.integers(1, SITES, patients)) if external else rng.integers(SITES, size=patients)
    )
    (folder / "sites").mkdir()
    for number, own in rows.groupby(site):
        own.to_csv(folder / "sites" / f"site-{number}.csv", index=False)
    study = cohorts.study(CONFOUNDERS)
    (folder / "study.yaml").write_text(
        dump_study(replace(study, columns={**study.columns, "arm": Number(levels=(0, 1))}))
    )
    return folder / "sites", folder / "study.yaml"


def by_broker(folder: Path, sites: Path, study: Path, options: CoxOptions | EffectOptions, repeats: int) -> None:
    analysis = "cox" if isinstance(options, CoxOptions) else "effect"
    with Deployment(folder / "federation", sites=sites, study=study, allow_unprotected=True) as deployment:
        allow(deployment, ANYTHING)
        deployment.start()
        with deployment.analyst() as analyst:
            analyst.run(analysis, replace(options, bootstrap=0))  # loads the analysis in every process
            for asked in (replace(options, bootstrap=0), options):
                seconds = []
                for _ in range(repeats):
                    started = time.perf_counter()
                    outcome = analyst.run(analysis, asked)
                    seconds.append(time.perf_counter() - started)
                found, estimate = outcome.result["bootstrap"], outcome.result["coefficients"][0]["estimate"]
                label = f"Coxveil, {outcome.rounds} rounds"
                show(label, asked.bootstrap, statistics.median(seconds), estimate, found and found["terms"][0]["se"])


def in_r(folder: Path, sites: Path, options: CoxOptions | EffectOptions, repeats: int) -> None:
    (script := folder / "peer.R").write_text(FIT_IN_R if isinstance(options, CoxOptions) else EFFECT_IN_R)
    command = map(str, ["Rscript", script, sites, ADJUST, options.pooled, options.bootstrap, repeats])
    seconds, estimate, se = map(float, subprocess.check_output(list(command), text=True).split())
    show("R", options.bootstrap, seconds, estimate, se)


def show(label: str, replicates: int, seconds: float, estimate: float, se: float | None) -> None:
    error = f", bootstrap se {se:.4f}" if se else ""
    click.echo(f"  {label:<20}{replicates:>5} replicates{seconds:>7.2f} s   log hazard ratio {estimate:.8f}{error}")


@click.command(help=__doc__)
@click.option("--patients", default=3000, show_default=True)
@click.option("--replicates", default=200, show_default=True)
@click.option("--repeats", default=3, show_default=True, help="The median of this many runs is shown.")
def main(patients: int, replicates: int, repeats: int) -> None:
    effect = EffectOptions("Surv(time, status) ~ arm", ADJUST, bootstrap=replicates)
    cases: dict[str, CoxOptions | EffectOptions] = {
        "A Cox fit": CoxOptions(f"Surv(time, status) ~ {ADJUST}", bootstrap=replicates),
        "An effect with both arms at every site, stratified by site": effect,
        "An effect with an external control arm, pooled": replace(effect, pooled=True),
    }
    for title, options in cases.items():
        click.echo(title)
        with tempfile.TemporaryDirectory() as name:
            sites, study = write_cohort(Path(name), patients, external=options.pooled)
            by_broker(Path(name), sites, study, options, repeats)
            in_r(Path(name), sites, options, repeats)


if __name__ == "__main__":
    main()
