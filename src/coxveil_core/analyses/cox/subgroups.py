"""The model fitted afresh within each subgroup, for the coefficients of its first term."""

import numpy as np

from coxveil_core.analyses.cox.fitting import Fitting
from coxveil_core.analyses.cox.inventory import NoEventsError
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.robust import fillings
from coxveil_core.analyses.cox.statistics.residuals import Residuals
from coxveil_core.arrays import Ints
from coxveil_core.engine.subgroups import SubgroupFit, Subgroups
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.estimable import comparable_estimates
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.model import Model
from coxveil_core.study.response import split_formula
from coxveil_core.study.terms import Expansion


def subgroups_of(model: Model, options: CoxOptions, dictionary: Dictionary) -> Subgroups:
    first = Expansion(split_formula(options.formula)[1]).variables.get(model.labels[0]) if model.labels else None
    return Subgroups(options.subgroups, options.cuts, dictionary, exposure=first.names if first else frozenset())


def exposure_of(model: Model, free: Ints) -> Ints:
    """The first term's coefficients, less any that even the whole cohort cannot estimate."""
    first = np.flatnonzero(np.equal(model.assign, 0))
    return np.intersect1d(first, free) if np.isin(first, free).any() else first


def fit_subgroup(sums: Sums, options: CoxOptions, *, free: Ints, robust: bool) -> SubgroupFit:
    """`free` and `robust` are those of the whole cohort's fit."""
    try:
        fitting = Fitting(sums, options)
    except NoEventsError as error:
        return SubgroupFit(error.patients, 0, np.empty(0), np.empty((0, 0)))
    best, null, inventory = fitting.maximum(sums, free), fitting.null, fitting.inventory
    covariance, shown = best.variance, exposure_of(fitting.model, free)
    if robust and len(best.free):
        at = Residuals(fitting.at(null), fitting.at(best.point))
        covariance = covariance @ fillings(sums, at, null, best.point, inventory.heaviest)[1] @ covariance
    estimates = comparable_estimates(best, null.sums, free)[shown]
    failure = None if best.converged else "the fit did not converge"
    return SubgroupFit(inventory.patients, inventory.events, estimates, covariance[np.ix_(shown, shown)], failure)
