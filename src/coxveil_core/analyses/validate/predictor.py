"""A model as the numbers that predict from it."""

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.arrays import Floats, Ints, on_grid
from coxveil_core.study.model import Model

ON_A_CUT = 1e-9
"""A score this little above a cut is on it. Published scores are often round, and so are cuts."""


class Predictor(Struct, frozen=True):
    """`hazards` are the cumulative hazards, at the job's times, of a patient whose score is `centre`."""

    beta: Floats
    centre: float
    hazards: Floats

    def risks(self, scores: Floats) -> Floats:
        """A row for each score, and a column for each time."""
        relative = np.exp(np.minimum(scores - self.centre, 500.0))
        return np.asarray(-np.expm1(-relative[:, None] * self.hazards))

    def cuts_at(self, risks: tuple[float, ...]) -> Floats:
        """The scores that have these risks by the last time."""
        return on_grid(self.centre + np.log(-np.log1p(-np.array(risks)) / self.hazards[-1]))


def given_predictor(model: Model, options: ValidateOptions) -> Predictor:
    beta = np.array([options.coefficients[term] for term in model.terms], np.float64)
    return Predictor(beta, options.centre, -np.log(np.array(options.baseline, np.float64)))


def group_of(scores: Floats, cuts: Floats) -> Ints:
    """From 0. It compares with each cut, so that no row's group can depend on another's, whatever their order."""
    return np.asarray((scores[:, None] - ON_A_CUT > cuts).sum(axis=1), np.int64)
