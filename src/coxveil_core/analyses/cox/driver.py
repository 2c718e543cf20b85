"""From the first round to the result."""

from collections.abc import Iterator

import numpy as np

from coxveil_core.analyses.cox.algebra import quadratic_form
from coxveil_core.analyses.cox.concordance import concordance
from coxveil_core.analyses.cox.nested import nested_columns
from coxveil_core.analyses.cox.newton import MAX_EVALUATIONS, Maximum, Point, maximise
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.pooled import At, Pooled
from coxveil_core.analyses.cox.prediction import predict_at_site, predict_pooled
from coxveil_core.analyses.cox.result import Comparison, CoxResult, Matrix, Prediction, ProportionalHazards
from coxveil_core.analyses.cox.robust import Residuals, fillings
from coxveil_core.analyses.cox.site import clusters_by_patient, model_of
from coxveil_core.analyses.cox.stratified import Stratified
from coxveil_core.analyses.cox.survey import shared_centre, take_survey, variances
from coxveil_core.analyses.cox.zph import check_proportional_hazards
from coxveil_core.analyses.inference import chi_squared, coefficients, nullable
from coxveil_core.analyses.sums import Sums
from coxveil_core.analyses.time_grid import TimeGrid
from coxveil_core.arrays import Floats, Ints


def drive(sums: Sums, options: CoxOptions) -> CoxResult:
    return _Fit(sums, options).result()


class _Fit:
    def __init__(self, sums: Sums, options: CoxOptions) -> None:
        self.sums, self.options = sums, options
        self.model = model = model_of(sums.scope, options)
        self.survey = survey = take_survey(sums, model, options)
        self.robust = options.robust or model.clustered or survey.fractional
        self.penalty = np.full(len(model.terms), float(options.ridge))
        self.method: Stratified | Pooled = Stratified(sums, survey)
        if len(survey.size):
            centre, reach = shared_centre(sums, model, survey)
            if options.ridge and options.ridge_scale and model.terms:
                self.penalty *= variances(sums, survey, centre, reach)
            if options.pooled:
                self.method = Pooled(sums, survey, TimeGrid(model.time), options.ties == "efron", centre, reach)
        self.null = self.method.null()
        self.best = self._maximise(np.arange(len(model.terms)))
        self.warnings = list(self._cautions())

    def result(self) -> CoxResult:
        options, survey, best, null = self.options, self.survey, self.best, self.null.sums
        free, block = best.free, np.ix_(best.free, best.free)
        df = len(free) - float(self.penalty @ best.variance.diagonal())
        covariance, robust_score = best.variance, None
        if self.robust and len(free):
            parameters = Residuals(self._at(self.null), self._at(best.point))
            at_null, at_fit = fillings(self.sums, parameters, self.null, best.point, survey.heaviest)
            covariance = best.variance @ at_fit @ best.variance
            robust_score = chi_squared(quadratic_form(null.score[free], at_null[block]), df)
        estimates = np.full(len(best.estimate), np.nan)
        estimates[free] = best.estimate[free]
        return CoxResult(
            coefficients=coefficients(self.model.terms, estimates, covariance, options.level),
            loglik=best.point.sums.loglik,
            n=survey.rows,
            events=survey.events,
            null_loglik=null.loglik,
            covariance=self._published(covariance),
            naive_covariance=self._published(best.variance) if self.robust else None,
            likelihood_ratio=chi_squared(2 * (best.point.sums.loglik - null.loglik), df),
            wald=chi_squared(quadratic_form(best.estimate[free], covariance[block]), df),
            score=chi_squared(quadratic_form(null.score[free], (null.information + np.diag(self.penalty))[block]), df),
            robust_score=robust_score,
            ties=options.ties,
            robust=self.robust,
            pooled=options.pooled,
            level=options.level,
            iterations=best.iterations,
            converged=best.converged,
            left_out=survey.left_out,
            concordance=concordance(self.sums, best.estimate, survey) if options.concordance else None,
            proportional_hazards=self._proportional_hazards(),
            comparisons=[self._compare(formula) for formula in options.nested],
            predictions=self._predictions(covariance),
            rounded_up_to=TimeGrid(self.model.time).rounds_up_to if options.pooled else None,
            warnings=self.warnings,
        )

    def _maximise(self, columns: Ints) -> Maximum:
        return maximise(self.method.evaluate, self.null, columns, self.penalty, self.survey.events, self.sums.report)

    def _at(self, point: Point) -> At:
        return self.method.share(point.beta, point.baselines) if isinstance(self.method, Pooled) else At(point.beta)

    def _published(self, covariance: Floats) -> Matrix:
        matrix, block = np.full_like(covariance, np.nan), np.ix_(self.best.free, self.best.free)
        matrix[block] = ((covariance + covariance.T) / 2)[block]
        return nullable(matrix)

    def _cautions(self) -> Iterator[str]:
        best, terms, options = self.best, self.model.terms, self.options
        within = "" if options.pooled else " within each site"
        for column in np.setdiff1d(np.arange(len(terms)), best.free):
            yield f"{terms[column]} has no estimate: it is constant{within}, or a combination of the terms before it."
        for column in best.runaway:
            yield (
                f"The coefficient of {terms[column]} may be infinite, as when a group has no events. Its last value is "
                "shown, and its interval and p-value mean nothing. Merge levels, drop the term or add a ridge penalty."
            )
        if not best.converged:
            yield f"The fit did not converge in {MAX_EVALUATIONS} steps. The last values are shown."
        clustered = self.model.clustered or clusters_by_patient(self.model, options)
        if self.robust and not clustered and self.survey.patients < self.survey.rows:
            yield "Some patients have several rows, which the robust errors take as independent. Add cluster(id)."
        if self.robust and options.nested:
            yield "Likelihood-ratio tests take rows as independent and weights as counts, which robust errors do not."

    def _proportional_hazards(self) -> ProportionalHazards | None:
        transform, best = self.options.zph, self.best
        if transform is None:
            return None
        if not len(best.free):
            self.warnings.append("Proportional hazards were not tested, because no term has an estimate.")
            return None
        at, events = self._at(best.point), self.survey.events
        table = check_proportional_hazards(self.sums, self.model, transform, at, best, self.penalty, events)
        if table is None:
            self.warnings.append(
                "Proportional hazards were not tested: an event at time zero has no logarithm. Use another transform."
            )
        return table

    def _compare(self, formula: str) -> Comparison:
        columns = nested_columns(self.model, formula, self.sums.scope.dictionary)
        self.sums.report(f"Fitting the nested model {formula}")
        smaller = self._maximise(columns)
        if not smaller.converged:
            self.warnings.append(f"The nested model {formula} did not converge, so its test is unreliable.")
        loglik = smaller.point.sums.loglik
        test = chi_squared(2 * (self.best.point.sums.loglik - loglik), len(self.best.free) - len(smaller.free))
        dropped = [term for column, term in enumerate(self.model.terms) if column not in columns]
        return Comparison(formula, dropped, loglik, test)

    def _predictions(self, covariance: Floats) -> list[Prediction]:
        options = self.options
        if not options.profiles:
            return []
        if isinstance(self.method, Pooled):
            curves = predict_pooled(self.method, self.model, options, self.best, covariance)
        else:
            curves = predict_at_site(self.sums, self.model, options, self.best.estimate, covariance)
        for number in (number for number, curve in enumerate(curves, 1) if curve is None):
            self.warnings.append(f"Profile {number} has no predicted survival, because its baseline has no events.")
        return [curve for curve in curves if curve is not None]
