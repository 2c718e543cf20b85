"""From the first round to the maximum of the partial likelihood."""

import numpy as np

from coxveil_core.analyses.cox.inventory import shared_centre, take_inventory, variances
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.pooled import Pooled
from coxveil_core.analyses.cox.site_model import model_of
from coxveil_core.analyses.cox.statistics.derivatives import MOST_BENT_TERMS
from coxveil_core.analyses.cox.statistics.risk_set_sums import At
from coxveil_core.analyses.cox.stratified import CoxPoint, Stratified
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.newton import Maximum, maximise
from coxveil_core.study.time_grid import TimeGrid

# What costs a site about as much time as passing over so many rows.
_ROWS_LIKE_A_ROUND = 50_000
_ROWS_LIKE_A_STRATUM = 1_000


class Fitting:
    """Making one takes the opening rounds, up to the likelihood at zero."""

    def __init__(self, sums: Sums, options: CoxOptions) -> None:
        self.options = options
        self.model = model = model_of(sums.scope, options)
        self.inventory = inventory = take_inventory(sums, model, options, with_null=not options.pooled)
        self.penalty = np.full(len(model.terms), float(options.ridge))
        self.shared: tuple[Floats, Floats] | None = None
        """A centre for all sites and the columns' reach from it, if the fit needs them."""
        if len(inventory.size):
            self.shared = shared_centre(sums, model, inventory)
            if options.ridge and options.ridge_scale and model.terms:
                self.penalty *= variances(sums, inventory, *self.shared)
        self.method = self.method_on(sums)
        self.null = self.method.null()
        self._sums = sums

    def maximum(self, sums: Sums, columns: Ints | None = None, *, rough: bool = False) -> Maximum[CoxPoint]:
        """Over these `columns`, by default all. `sums` is that of this fit, or of a step on the same rows."""
        method = self.method if sums is self._sums else self.method_on(sums)
        columns = np.arange(len(self.penalty)) if columns is None else columns
        events, evaluate = self.inventory.events, method.evaluate
        if isinstance(method, Stratified) and not rough and self._is_small(len(sums.scope.sites)):
            evaluate = method.evaluate_with_bends
        return maximise(evaluate, self.null, columns, self.penalty, events, sums.report, rough=rough)

    def replicate(self, sums: Sums, best: Maximum[CoxPoint]) -> Floats:
        """The estimates on one resampled cohort. Its search starts from the `best`, which saves most of its rounds."""
        if self.options.pooled:  # its risk sets lie at other times, which only its own opening rounds can tell
            fit = Fitting(sums, self.options).maximum(sums, best.free, rough=True)
        else:
            method = Stratified(sums, self.inventory)
            start, events = method.evaluate(best.estimate, best.point, 2), self.inventory.events
            fit = maximise(method.evaluate, start, best.free, self.penalty, events, sums.report, rough=True)
        return fit.limits()

    def at(self, point: CoxPoint) -> At:
        return self.method.share(point.beta, point.baselines) if isinstance(self.method, Pooled) else At(point.beta)

    def _is_small(self, sites: int) -> bool:
        terms = len(self.penalty)
        rows = self.inventory.rows / sites + _ROWS_LIKE_A_STRATUM * len(self.model.strata)
        return terms <= MOST_BENT_TERMS and terms * rows <= _ROWS_LIKE_A_ROUND

    def method_on(self, sums: Sums) -> Stratified | Pooled:
        if not self.options.pooled or self.shared is None:
            return Stratified(sums, self.inventory)
        return Pooled(sums, self.inventory, TimeGrid(self.model.time), self.options, *self.shared)
