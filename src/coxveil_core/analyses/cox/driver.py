"""An exact fit: the maximum and any nested models together, and then all that follows from the maximum together."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox import cautions, heterogeneity
from coxveil_core.analyses.cox.baseline import BaselineHazard
from coxveil_core.analyses.cox.concordance import concordance
from coxveil_core.analyses.cox.fitting import Fitting
from coxveil_core.analyses.cox.keeping import baseline_cautions, keep_baselines
from coxveil_core.analyses.cox.lasso import fit_lasso
from coxveil_core.analyses.cox.nested import nested_columns, nested_step
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.periods import constancy_tests, period_captions
from coxveil_core.analyses.cox.pooled import Pooled
from coxveil_core.analyses.cox.prediction import predict_at_site, predict_pooled
from coxveil_core.analyses.cox.result import Comparison, CoxResult, Matrix, Prediction, ProportionalHazards, SiteCount
from coxveil_core.analyses.cox.robust import fillings
from coxveil_core.analyses.cox.site_model import clusters_by_patient
from coxveil_core.analyses.cox.statistics.own_fit import OwnFit
from coxveil_core.analyses.cox.statistics.residuals import Residuals
from coxveil_core.analyses.cox.stratified import CoxPoint
from coxveil_core.analyses.cox.subgroups import exposure_of, fit_subgroup, subgroups_of
from coxveil_core.analyses.cox.zph import check_proportional_hazards
from coxveil_core.arrays import Floats
from coxveil_core.engine import subgroups
from coxveil_core.engine.bootstrap import replicate
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics import percentiles
from coxveil_core.numerics.algebra import quadratic_form
from coxveil_core.numerics.inference import ChiSquared, chi_squared, coefficients, nullable
from coxveil_core.numerics.newton import Maximum
from coxveil_core.numerics.random_effects import Heterogeneity
from coxveil_core.study.data_splines import Knots
from coxveil_core.study.time_grid import TimeGrid


def drive(sums: Sums, options: CoxOptions, knots: Knots | None = None) -> CoxResult:
    return _Fit(sums, options, knots or {}).result() if options.lasso is None else fit_lasso(sums, options)


class _Fit:
    def __init__(self, sums: Sums, options: CoxOptions, knots: Knots) -> None:
        self.sums, self.options, self.knots = sums, options, knots
        self.fitting = fitting = Fitting(sums, options)
        self.model, self.inventory = model, inventory = fitting.model, fitting.inventory
        self.clustered = model.clustered or clusters_by_patient(model, options)
        self.robust = options.robust or self.clustered or inventory.fractional
        searches: list[Callable[[Sums], Maximum[CoxPoint]]] = [fitting.maximum]
        searches += (partial(self._nested, index) for index in range(len(options.nested)))
        self.best, *self.smaller = together(sums, searches)
        self.df = len(self.best.free) - float(fitting.penalty @ self.best.variance.diagonal())
        self.warnings = list(cautions.of_estimates(fitting, self.best))
        if self.robust and not self.clustered and inventory.patients < inventory.unsplit_rows:
            self.warnings.append(
                "Some patients have several rows, which the robust errors take as independent. Add cluster(id)."
            )

    def result(self) -> CoxResult:
        options, inventory, best, null = self.options, self.inventory, self.best, self.fitting.null.sums
        free, block, df = best.free, np.ix_(best.free, best.free), self.df
        steps: dict[str, Callable[[Sums], Any]] = {
            "concordance": lambda sums: concordance(enter(sums, "concordance"), best.estimate, inventory),
            "proportional hazards": self._proportional_hazards,
            "bootstrap": self._bootstrap,
            "heterogeneity": self._heterogeneity,
            "baseline": self._baselines,
        }
        asked = {name: step for name, step in steps.items() if name in self.sums.steps}
        if options.subgroups:
            asked["subgroups"] = self._subgroups
        (covariance, robust_score), *others = together(self.sums, [self._covariance, *asked.values()])
        found: dict[str, Any] = dict(zip(asked, others, strict=True))
        site_counts, by_term = found.get("heterogeneity", ([], []))
        estimates = np.full(len(best.estimate), np.nan)
        estimates[free] = best.estimate[free]
        penalised = null.information + np.diag(self.fitting.penalty)
        return CoxResult(
            coefficients=coefficients(self.model.terms, estimates, covariance, options.level),
            loglik=best.point.sums.loglik,
            n=inventory.unsplit_rows,
            events=inventory.events,
            null_loglik=null.loglik,
            covariance=self._published(covariance),
            naive_covariance=self._published(best.variance) if self.robust else None,
            likelihood_ratio=chi_squared(2 * (best.point.sums.loglik - null.loglik), df),
            wald=chi_squared(quadratic_form(best.estimate[free], covariance[block]), df),
            score=chi_squared(quadratic_form(null.score[free], penalised[block]), df),
            robust_score=robust_score,
            ties=options.ties,
            robust=self.robust,
            pooled=options.pooled,
            level=options.level,
            iterations=best.iterations,
            converged=best.converged,
            left_out=inventory.left_out,
            concordance=found.get("concordance"),
            proportional_hazards=found.get("proportional hazards"),
            bootstrap=found.get("bootstrap"),
            comparisons=[self._compare(*pair, covariance) for pair in zip(options.nested, self.smaller, strict=True)],
            predictions=self._predictions(covariance),
            rounded_up_to=TimeGrid(self.model.time).rounds_up_to if options.pooled else None,
            warnings=self.warnings,
            captions=period_captions(self.model, self.sums.scope.dictionary),
            empty_references=list(cautions.empty_references(self.fitting, best)),
            subgroups=found.get("subgroups", []),
            heterogeneity=by_term,
            site_counts=site_counts,
            constancy=list(constancy_tests(self.model, best.estimate, covariance, free)),
            baselines=found.get("baseline", []),
        )

    def _nested(self, index: int, sums: Sums) -> Maximum[CoxPoint]:
        inner = enter(sums, nested_step(index))
        inner.report = lambda _text: None
        return self.fitting.maximum(
            inner, nested_columns(self.model, self.options.nested[index], sums.scope.dictionary)
        )

    def _covariance(self, sums: Sums) -> tuple[Floats, ChiSquared | None]:
        """With it, the robust score test."""
        best, null, at = self.best, self.fitting.null, self.fitting.at
        if not (self.robust and len(best.free)):
            return best.variance, None
        at_null, at_fit = fillings(sums, Residuals(at(null), at(best.point)), null, best.point, self.inventory.heaviest)
        statistic = quadratic_form(null.sums.score[best.free], at_null[np.ix_(best.free, best.free)])
        return best.variance @ at_fit @ best.variance, chi_squared(statistic, self.df)

    def _published(self, covariance: Floats) -> Matrix:
        matrix, block = np.full_like(covariance, np.nan), np.ix_(self.best.free, self.best.free)
        matrix[block] = ((covariance + covariance.T) / 2)[block]
        return nullable(matrix)

    def _proportional_hazards(self, sums: Sums) -> ProportionalHazards | None:
        transform, best, fitting = self.options.zph, self.best, self.fitting
        assert transform is not None
        if not len(best.free):
            self.warnings.append("Proportional hazards were not tested, because no term has an estimate.")
            return None
        inner, at, events = enter(sums, "proportional hazards"), fitting.at(best.point), self.inventory.events
        table = check_proportional_hazards(inner, self.model, transform, at, best, fitting.penalty, events)
        if table is None:
            self.warnings.append(
                "Proportional hazards were not tested: an event at time zero has no logarithm. Use another transform."
            )
        return table

    def _bootstrap(self, sums: Sums) -> percentiles.Bootstrap:
        terms = self.model.terms
        draws = replicate(sums, "bootstrap", lambda inner: self.fitting.replicate(inner, self.best), len(terms))
        # A search that starts where the likelihood is already flat stops at once, and would claim a tiny error.
        draws[:, self.best.runaway] = np.nan
        summary = percentiles.summarise(terms, draws, self.options.level)
        self.warnings += percentiles.cautions(summary)
        return summary

    def _heterogeneity(self, sums: Sums) -> tuple[list[SiteCount], list[Heterogeneity]]:
        inner, asked = enter(sums, "heterogeneity"), OwnFit(self.best.free.tolist(), self.robust)
        found = heterogeneity.compare_sites(inner, self.model.terms, asked, self.options.level)
        self.warnings += heterogeneity.cautions(*found)
        return found

    def _baselines(self, sums: Sums) -> list[BaselineHazard]:
        kept = keep_baselines(enter(sums, "baseline"), self.fitting, self.best)
        self.warnings += baseline_cautions(kept, self.options)
        return kept

    def _subgroups(self, sums: Sums) -> list[subgroups.SubgroupTable]:
        model, options, free = self.model, self.options, self.best.free
        terms = [model.terms[column] for column in exposure_of(model, free)]
        fit = partial(fit_subgroup, free=free, robust=self.robust)
        tables = subgroups_of(model, options, sums.scope.dictionary).run(sums, terms, options.level, fit)
        self.warnings += subgroups.cautions(tables)
        if model.cluster_column is not None or (
            self.clustered and self.inventory.patients < self.inventory.unsplit_rows
        ):
            self.warnings.append(
                "An interaction test takes its subgroups as independent. It holds only if each cluster's rows all lie "
                "in one of them."
            )
        return tables

    def _compare(self, formula: str, smaller: Maximum[CoxPoint], covariance: Floats) -> Comparison:
        best, loglik = self.best, smaller.point.sums.loglik
        columns = nested_columns(self.model, formula, self.sums.scope.dictionary)
        dropped = [term for column, term in enumerate(self.model.terms) if column not in columns]
        df = len(best.free) - len(smaller.free)
        # A likelihood ratio takes rows as independent and weights as counts.
        if self.robust and (self.clustered or self.model.has_weights):
            contrasts = self._contrasts(smaller)
            statistic = quadratic_form(contrasts @ best.estimate, contrasts @ covariance @ contrasts.T)
            return Comparison(formula, dropped, loglik, chi_squared(statistic, df), "wald")
        if not smaller.converged:
            self.warnings.append(f"The nested model {formula} did not converge, so its test is unreliable.")
        return Comparison(formula, dropped, loglik, chi_squared(2 * (best.point.sums.loglik - loglik), df))

    def _contrasts(self, smaller: Maximum[CoxPoint]) -> Floats:
        """Rows that are zero on the smaller model. It may keep a term that is aliased in the full one."""
        free, information = self.best.free, self.fitting.null.sums.information
        if np.isin(smaller.free, free).all():
            return np.eye(len(information)).take(np.setdiff1d(free, smaller.free), axis=0)
        kept = np.linalg.solve(information[np.ix_(free, free)], information[np.ix_(free, smaller.free)])
        contrasts = np.zeros((len(free) - len(smaller.free), len(information)))
        contrasts[:, free] = np.linalg.svd(kept)[0][:, len(smaller.free) :].T
        return contrasts

    def _predictions(self, covariance: Floats) -> list[Prediction]:
        options, method = self.options, self.fitting.method
        if not options.profiles:
            return []
        if isinstance(method, Pooled):
            curves = predict_pooled(method, self.model, options, self.best, covariance, self.knots)
        else:
            curves = predict_at_site(self.sums, self.model, options, self.best.estimate, covariance, self.knots)
        dictionary = self.sums.scope.dictionary
        self.warnings += cautions.of_profiles(options.profiles, dictionary)
        for number in (number for number, curve in enumerate(curves, 1) if curve is None):
            self.warnings.append(f"Profile {number} has no predicted survival, because its baseline has no events.")
        return [structs.replace(one, outside=cautions.outside(one.profile, dictionary)) for one in curves if one]
