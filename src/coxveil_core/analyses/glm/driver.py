"""An exact fit: the maximum, its errors, and what a reader must be told."""

from collections.abc import Iterator

import numpy as np

from coxveil_core.analyses.glm.fitting import Fitting
from coxveil_core.analyses.glm.lasso import fit_lasso
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.result import INTERCEPT, GlmResult
from coxveil_core.analyses.glm.statistics import FILLING, SAME
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.numerics import cautions
from coxveil_core.numerics.algebra import invert, symmetric, upper
from coxveil_core.numerics.inference import coefficients, nullable

_FEW_CLUSTERS = 30
_SEPARATION = {
    "binomial": "everyone in a group has the same response, or a term separates the two responses",
    "poisson": "a group has no events",
}


def drive(sums: Sums, options: GlmOptions) -> GlmResult:
    return Fit(sums, options).result() if options.lasso is None else fit_lasso(sums, options)


class Fit:
    """Making one finds the maximum. An analysis that also resamples keeps it, for `replicate`."""

    def __init__(self, sums: Sums, options: GlmOptions) -> None:
        self._sums, self._options = sums, options
        self._fitting = fitting = Fitting(sums, options)
        self._best = best = fitting.maximum(sums)
        self._robust = options.robust or fitting.model.clustered
        sites = [f"{INTERCEPT} {site}" for site in sums.scope.sites]
        self._terms = [*(sites if options.site_intercepts else [INTERCEPT]), *fitting.model.terms]
        self._df = fitting.inventory.rows - len(best.free)
        last = best.point.sums
        last_gain = float(last.score @ best.variance @ last.score) if best.converged else 0.0
        self._deviance = max(0.0, -2 * last.loglik - last_gain)

    def replicate(self, sums: Sums) -> Floats:
        """See `Fitting.replicate`. `sums` is that of one replicate of a step with the same options."""
        return self._fitting.replicate(sums, self._best)

    def result(self) -> GlmResult:
        """Robust errors take one more round."""
        fitting, best, options = self._fitting, self._best, self._options
        model, inventory = fitting.model, fitting.inventory
        dispersion = (self._deviance / self._df if self._df else None) if fitting.linear else 1.0
        centred = self._sandwich() if self._robust else best.variance * (np.nan if dispersion is None else dispersion)
        covariance = fitting.uncentring() @ centred @ fitting.uncentring().T
        covariance, estimates = (covariance + covariance.T) / 2, fitting.coefficients(best.estimate)
        aliased = np.setdiff1d(np.arange(len(estimates)), best.free)
        estimates[aliased] = covariance[aliased] = covariance[:, aliased] = np.nan
        t_df = self._df if fitting.linear and not self._robust else None
        separated, stand_ins = self._separated(), self._stand_ins()
        return GlmResult(
            coefficients=coefficients(self._terms, estimates, covariance, options.level, t_df),
            covariance=nullable(covariance),
            n=inventory.rows,
            family=options.family,
            response=model.response_in_words,
            level=options.level,
            warnings=[*self._of_estimates(separated, stand_ins), *self._of_errors()],
            deviance=self._deviance,
            null_deviance=fitting.null_deviance,
            df_residual=self._df,
            dispersion=dispersion,
            t_df=t_df,
            robust=self._robust,
            clusters=inventory.clusters if model.clustered else None,
            intercepts=fitting.intercepts,
            converged=best.converged,
            separated=separated,
            empty_references=list(stand_ins),
            left_out=inventory.left_out,
            captions=model.captions(),
        )

    def _sandwich(self) -> Floats:
        """HC0, times G / (G − 1) for G clusters: the defaults of R's `sandwich` and `vcovCL`."""
        fitting, best, inventory = self._fitting, self._best, self._fitting.inventory
        if not self._df or inventory.clusters == 1:
            return np.full_like(best.variance, np.nan)
        misfit = fitting.null_deviance + (0.0 if fitting.linear else best.point.sums.weight)
        roots = np.sqrt(np.maximum(best.point.sums.squares, fitting.null.sums.squares) * misfit)
        bounds = 2**10 * upper(np.outer(roots, roots))
        total = self._sums.exact(FILLING, fitting.at(best.estimate), len(bounds), bounds=bounds, width=WIDEST)
        adjustment = inventory.clusters / (inventory.clusters - 1) if inventory.clusters else 1.0
        return np.asarray(adjustment * best.variance @ symmetric(total, len(roots)) @ best.variance)

    def _separated(self) -> list[str]:
        """Centring mixes the terms into the intercepts, so these are judged afresh by the next step."""
        fitting, best = self._fitting, self._best
        if not len(best.runaway):
            return []
        step = np.abs(fitting.uncentring() @ best.variance @ best.point.sums.score)
        moving = step > 1e-3 * np.maximum(np.abs(fitting.coefficients(best.estimate)), 1.0)
        moving[fitting.intercepts :] = np.isin(np.arange(fitting.intercepts, len(step)), best.runaway)
        return [self._terms[column] for column in best.free if moving[column]]

    def _stand_ins(self) -> dict[str, str]:
        model, first, null = self._fitting.model, self._fitting.intercepts, self._fitting.null.sums
        free, information = self._best.free, null.information
        levels = invert(information, null.squares, free[free < first])[0]
        rest = (information - information @ levels @ information)[first:, first:]
        slopes = free[free >= first] - first
        return cautions.empty_references(model.terms, model.labels, model.assign, rest, null.squares[first:], slopes)

    def _of_estimates(self, separated: list[str], stand_ins: dict[str, str]) -> Iterator[str]:
        first, free, by_site = self._fitting.intercepts, self._best.free, self._options.site_intercepts
        for column in np.setdiff1d(np.arange(first), free):
            yield f"{self._terms[column]} has no estimate: that site has no rows that the model can use."
        yield from cautions.of_aliasing(self._terms[first:], free[free >= first] - first, stand_ins, by_site=by_site)
        example = _SEPARATION.get(self._options.family, "")
        yield from cautions.of_search(
            separated, self._best.converged, example=example, remedy="Merge levels or drop the term."
        )

    def _of_errors(self) -> Iterator[str]:
        fitting, inventory = self._fitting, self._fitting.inventory
        rounding = SAME**2 * (fitting.null_deviance + inventory.weight * inventory.means[-1] ** 2 / 1e4)
        if not self._df and (fitting.linear or self._robust):
            yield "There are as many coefficients as rows, so there are no standard errors."
        elif fitting.linear and self._deviance <= rounding:
            yield "The terms give the response exactly, so the standard errors and p-values mean nothing."
        if inventory.clusters == 1:
            yield "There is only one cluster, so there are no standard errors. Check the column in cluster()."
        elif 0 < inventory.clusters < _FEW_CLUSTERS:
            yield f"There are only {inventory.clusters} clusters, so the standard errors may be too small."
        if self._robust and not inventory.clusters and inventory.patients < inventory.rows:
            yield "Some patients have several rows, which the robust errors take as independent. Add cluster(id)."
        if inventory.fractional and not self._robust:
            counted = "counts" if self._options.family == "poisson" else "numbers of successes (response × weight)"
            yield f"Some {counted} are not whole, so model-based standard errors may be wrong. Ask for robust ones."
