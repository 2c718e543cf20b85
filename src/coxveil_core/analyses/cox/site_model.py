"""What a site holds for the length of a job."""

from dataclasses import replace

import numpy as np

from coxveil_core.analyses.cox.cohort import stratify
from coxveil_core.analyses.cox.likelihood import Likelihood
from coxveil_core.analyses.cox.options import GRID_TRANSFORMS, CoxOptions
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.periods import PeriodModel
from coxveil_core.study.table import Table
from coxveil_core.study.time_grid import TimeGrid


def model_of(scope: Scope, options: CoxOptions) -> Model:
    spec = ModelSpec(options.formula, options.weights, options.where)
    return (
        PeriodModel(spec, scope.dictionary, options.periods) if options.periods else parse_model(spec, scope.dictionary)
    )


def uses_grid(options: CoxOptions) -> bool:
    """Whether the job opens sums for each point of the study's time grid."""
    return options.pooled or options.zph in GRID_TRANSFORMS


def clusters_by_patient(model: Model, options: CoxOptions) -> bool:
    """R will not take start–stop rows as independent when asked for robust errors. It wants an id, and so do we."""
    return options.fine_gray or (options.robust and model.has_start)


class SiteModel:
    def __init__(self, table: Table, scope: Scope, options: CoxOptions, position: int) -> None:
        self.sites, self.name, self.options = scope.sites, scope.sites[position], options
        self.model = model_of(scope, options)
        self.terms, self.grid = len(self.model.terms), TimeGrid(self.model.time)
        design = self.model.design(table)
        self.unsplit_rows = len(design.stop)
        if isinstance(self.model, PeriodModel):
            design, rows = self.model.periods.split(design)
            if design.cluster is None and not clusters_by_patient(self.model, options):
                design = replace(design, cluster=rows)  # the pieces of a row are not independent
        self.census, self.left_out = design.census(), design.left_out
        self.rows, self.events = len(design.stop), int(design.event.sum())
        self.fractional = design.weights is not None and bool((design.weights != np.floor(design.weights)).any())
        self._likelihood: Likelihood | None = None
        self.off_grid = 0
        if uses_grid(options):
            starts = False if design.start is None else self.grid.misses(design.start)
            self.off_grid = int((self.grid.misses(design.stop) | starts).sum())
        grid, by_patient = self.grid if options.pooled else None, clusters_by_patient(self.model, options)
        self.strata = stratify(design, grid, by_patient=by_patient, fine_gray=options.fine_gray)

    @property
    def likelihood(self) -> Likelihood:
        # Python 3.10's cached_property has one lock for all instances, at which a process's sites would queue.
        if self._likelihood is None:
            self._likelihood = Likelihood(self.strata, self.terms, self.options.ties)
        return self._likelihood

    @property
    def clusters(self) -> int:
        """One more than the highest cluster number, or zero if rows stand alone."""
        return max((int(part.cluster.max()) + 1 for part in self.strata if part.cluster is not None), default=0)
