"""From the first round to the weights, and from those to the hazard ratio."""

from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from coxveil_core.analyses.effect.comparison import comparison_of
from coxveil_core.analyses.effect.hazard_ratio import HazardRatio, fit_by_site, fit_pooled
from coxveil_core.analyses.effect.holders import ask_consent, count_holders, require_comparison
from coxveil_core.analyses.effect.inventory import ArmMoments, take_inventory
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.weights import Weighting
from coxveil_core.analyses.glm.driver import Fit
from coxveil_core.arrays import Floats
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError

PROPENSITY_STEP = "propensity"
_NO_OVERLAP = 1e-4
"""A propensity model that leaves less than this share of the deviance tells every patient's arm."""


class Estimation:
    """Making one fits the propensity model. `before` holds the unweighted sums by arm."""

    def __init__(self, sums: Sums, options: EffectOptions) -> None:
        self.options = options
        self.comparison = comparison = comparison_of(options, sums.scope.dictionary)
        even = Weighting.even(comparison)
        found: list[Any] = together(
            sums, [partial(take_inventory, comparison=comparison), partial(count_holders, weighting=even)]
        )
        self.inventory, self.holders = found
        self._require_holders(sums, even, trimmed=False)

        sums.report("Fitting the propensity model")
        origin = np.zeros(len(self.inventory.size))
        found = together(sums, [self._fit, lambda branch: ArmMoments(branch, self.inventory, even, origin)])
        self.fit: Fit = found[0]
        self.before: ArmMoments = found[1]
        self.propensity = structs.replace(self.fit.result(), response=comparison.labels[1], left_out={})
        coefficients = np.array([row.estimate or 0.0 for row in self.propensity.coefficients])
        self._require_overlap(coefficients)
        self.weighting = self.weighting_of(coefficients, self.before.units)
        if options.trim:
            self.holders = count_holders(sums, self.weighting)
            self._require_holders(sums, self.weighting, trimmed=True)

    def weighting_of(self, coefficients: Floats, units: Floats) -> Weighting:
        return Weighting.fitted(coefficients, units, self.options.stabilise, self.options.max_weight)

    def hazard_ratio(self, sums: Sums) -> HazardRatio:
        if self.options.pooled:
            return fit_pooled(sums, self.comparison, self.inventory, self.weighting)
        return fit_by_site(sums, self.inventory, self.weighting)

    def moments(self, sums: Sums) -> ArmMoments:
        return ArmMoments(sums, self.inventory, self.weighting, self.before.centre)

    def _fit(self, sums: Sums) -> Fit:
        return Fit(enter(sums, PROPENSITY_STEP), sums.steps[PROPENSITY_STEP].options)

    def _require_holders(self, sums: Sums, weighting: Weighting, *, trimmed: bool) -> None:
        require_comparison(self.holders, self.comparison, trimmed=trimmed)
        ask_consent(sums, self.holders, weighting, pooled=self.options.pooled)

    def _require_overlap(self, coefficients: Floats) -> None:
        model, terms = self.propensity, self.comparison.confounders.names
        assert model.deviance is not None and model.null_deviance is not None
        if model.deviance < _NO_OVERLAP * model.null_deviance:
            gaps = coefficients[1:] * self.before.gaps
            raise AnalysisError(
                f"The arms do not overlap: the confounders, above all {terms[int(np.argmax(gaps))]}, tell every "
                "patient's arm, so no weights can make the arms alike. Drop a term that only records the treatment, "
                "or find controls who resemble the treated."
            )
        if separating := [term for term in terms if term in model.separated]:
            raise AnalysisError(
                f"A confounder separates the arms ({', '.join(separating)}): in some group everyone is in one arm, and "
                "has nobody to be compared with. Merge its levels, or leave that group out with --where."
            )
        if not model.converged:
            raise AnalysisError("The propensity model did not converge. Use fewer terms, or transform skewed ones.")
