"""An exact validation: the model, and then its measures, risk groups, replicates and sites together."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox import cautions
from coxveil_core.analyses.cox.fitting import Fitting
from coxveil_core.analyses.cox.inventory import take_inventory
from coxveil_core.analyses.cox.stratified import Stratified
from coxveil_core.analyses.validate import checks
from coxveil_core.analyses.validate.measures import Measuring, scores_of
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.predictor import Predictor, given_predictor
from coxveil_core.analyses.validate.result import Measure, SiteMeasures, ValidationResult, within
from coxveil_core.analyses.validate.risk_groups import by_risk_group
from coxveil_core.arrays import Floats
from coxveil_core.engine.folds import Fold, each_fold
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.numerics.newton import maximise
from coxveil_core.study.time_grid import TimeGrid

FIT_STEP, RESAMPLED_STEP = "fit", "resampled"


def site_steps(index: int) -> tuple[str, str]:
    """The steps on all other sites, and on this one alone."""
    return f"without site {index + 1}", f"at site {index + 1}"


def drive(sums: Sums, options: ValidateOptions) -> ValidationResult:
    return _Validation(sums, options).result()


class _Validation:
    def __init__(self, sums: Sums, options: ValidateOptions) -> None:
        self.sums, self.options = sums, options
        self.model = model = checks.checked_model(sums.scope, options)
        self.fitted, self.warnings = checks.is_fitted(model, options), checks.cautions(model) * bool(options.times)
        if self.fitted:
            inner = enter(sums, FIT_STEP)
            self.fitting = Fitting(inner, options.cox)
            self.inventory, self.best = self.fitting.inventory, self.fitting.maximum(inner)
            self.warnings += cautions.of_estimates(self.fitting, self.best)
            beta = self.best.estimate
        else:
            checks.check_given(model, options)
            self.inventory, beta = take_inventory(sums, model, options.cox), given_predictor(model, options).beta
        self.scores = scores_of(sums, beta)
        if self.scores.sd <= 1e-6 * max(abs(self.scores.mean), 1):
            raise AnalysisError("The model gives every patient the same score, so there is nothing to validate.")
        self.measuring = Measuring(sums, self.inventory, TimeGrid(model.time), options.times)
        if options.baseline:
            self.predictor = given_predictor(model, options)
        else:
            self.predictor = self.measuring.with_baseline(sums, beta, self.scores.mean)

    def result(self) -> ValidationResult:
        options, predictor, inventory = self.options, self.predictor, self.inventory
        parts: dict[str, Callable[[Sums], Any]] = {"measures": lambda sums: self.measuring.measure(sums, predictor)}
        if options.times:
            parts["groups"] = lambda sums: by_risk_group(sums, options, predictor, self.scores)
        if options.bootstrap or options.folds:
            parts["optimism"] = self._optimism
        if options.by_site:
            parts["sites"] = lambda sums: together(sums, [partial(self._site, i) for i in range(len(sums.scope.sites))])
        self.sums.report("Measuring the model" + " and its optimism" * ("optimism" in parts))
        found = dict(zip(parts, together(self.sums, list(parts.values())), strict=True))
        measures, used = self._measures(found["measures"]), None
        if (gaps := found.get("optimism")) is not None:
            measures, used = list(map(_corrected, measures, gaps.T)), int(np.isfinite(gaps).any(axis=1).sum())
            self._warn_of_lost(gaps)
        cuts, calibration, curves = found.get("groups", ([], [], None))
        return ValidationResult(
            measures=measures,
            calibration=calibration,
            n=inventory.rows,
            events=inventory.events,
            terms=dict(zip(self.model.terms, predictor.beta.tolist(), strict=True)),
            fitted=self.fitted,
            baseline=np.exp(-predictor.hazards).tolist(),
            centre=predictor.centre,
            baseline_fitted=bool(options.times and not options.baseline),
            score_cuts=cuts,
            warnings=self.warnings + self._cautions(),
            curves=curves,
            replicates_used=used,
            by_site=found.get("sites", []),
            left_out=inventory.left_out,
        )

    def _measures(self, values: Floats) -> list[Measure]:
        z, rows = normal_quantile(self.options.level), zip(self.measuring.labels, values.tolist(), strict=True)
        return [Measure.of(name, time, found, z) for (name, time), found in rows]

    def _optimism(self, sums: Sums) -> Floats:
        """For each replicate or fold, how much better its model looks on the patients whom it was fitted to."""

        def fold(one: Fold) -> Floats:
            return self._gap(one.training(RESAMPLED_STEP), one.held_out(RESAMPLED_STEP))

        def replicate(number: int, branch: Sums) -> Floats:
            return self._gap(enter(branch, RESAMPLED_STEP, replicate=number), branch)

        if self.options.folds:
            return np.array(each_fold(sums, RESAMPLED_STEP, fold))
        return np.array(together(sums, [partial(replicate, number + 1) for number in range(self.options.bootstrap)]))

    def _gap(self, training: Sums, test: Sums) -> Floats:
        try:
            predictor = self._refit(training, rough=True)
            apparent, tested = (self.measuring.measure(sums, predictor, rough=True) for sums in (training, test))
        except AnalysisError:
            return np.full(len(self.measuring.labels), np.nan)
        with np.errstate(invalid="ignore"):
            return np.asarray(apparent[:, 0] - tested[:, 0])

    def _refit(self, sums: Sums, *, rough: bool) -> Predictor:
        """Whatever was estimated from the cohort, estimated again. A coefficient that runs away stays large."""
        if self.options.baseline:
            return self.predictor
        if not self.fitted:
            return self.measuring.with_baseline(sums, self.predictor.beta)
        sums.report = lambda _text: None
        if rough and not self.options.pooled:  # starting from the cohort's own maximum saves most of the rounds
            method, best = Stratified(sums, self.inventory), self.best
            start, penalty = method.evaluate(best.estimate, best.point, 2), self.fitting.penalty
            fit = maximise(method.evaluate, start, best.free, penalty, self.inventory.events, sums.report, rough=True)
        else:
            fit = Fitting(sums, self.options.cox).maximum(sums, rough=rough)
        if not fit.converged:
            raise AnalysisError("The fit did not converge.")
        beta = np.zeros(len(fit.estimate))
        beta[fit.free] = fit.estimate[fit.free]
        return self.measuring.with_baseline(sums, beta)

    def _site(self, index: int, sums: Sums) -> SiteMeasures:
        (others, alone), name = site_steps(index), sums.scope.sites[index]
        own = enter(sums, alone)
        size = scores_of(own, np.zeros(len(self.model.terms)))
        try:
            predictor = self._refit(enter(sums, others), rough=False) if others in sums.steps else self.predictor
            values = self.measuring.measure(own, predictor, one_site=True)
        except AnalysisError as error:
            self.warnings.append(f"The model could not be validated at {name}. {error}")
            values = np.full((len(self.measuring.labels), 2), np.nan)
        return SiteMeasures(name, size.rows, size.events, self._measures(values))

    def _warn_of_lost(self, gaps: Floats) -> None:
        if lost := int((~np.isfinite(gaps)).any(axis=1).sum()):
            self.warnings.append(
                f"In {lost} of {len(gaps)} {'folds' if self.options.folds else 'replicates'} the model could not be "
                "fitted, or a measure had no value. Its optimism rests on the others, and may be too small."
            )

    def _cautions(self) -> list[str]:
        options, inventory = self.options, self.inventory
        applies = {
            "The model was fitted to these patients, so its measures are too good. Correct them with bootstrap or "
            "folds.": self.fitted and not (options.bootstrap or options.folds),
            "The model came with no single baseline survival, so one was estimated from these patients. That hides "
            "any error in its overall level of risk.": not self.fitted and options.times and not options.baseline,
            "Some patients have several rows, which count as separate patients. Filter to one row for each.": (
                inventory.patients < inventory.rows and not self.model.has_start
            ),
        }
        return [warning for warning, holds in applies.items() if holds]


def _corrected(measure: Measure, gaps: Floats) -> Measure:
    """Harrell's correction, with the location-shifted interval."""
    gaps = gaps[np.isfinite(gaps)]
    if not len(gaps):
        return measure
    optimism = float(gaps.mean())
    corrected, low, high = (
        None if value is None else within(measure.measure, value - optimism)
        for value in (measure.estimate, measure.ci_low, measure.ci_high)
    )
    return structs.replace(measure, optimism=optimism, corrected=corrected, corrected_low=low, corrected_high=high)
