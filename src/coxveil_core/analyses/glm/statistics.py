"""What a site holds for the length of a job, and the sums that it gives."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.glm.families import FAMILIES
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Nothing, Scope, Statistic
from coxveil_core.numerics.algebra import upper
from coxveil_core.numerics.bands import BANDS, mark
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.numerics.moments import moments
from coxveil_core.study.design import LEFT_OUT_REASONS
from coxveil_core.study.model import ModelSpec
from coxveil_core.study.regression import Regression, parse_regression
from coxveil_core.study.table import Table

SAME = 1e-13
"""Values this close, relative to their size, differ only by rounding."""
_BLOCK_ROWS = 4096
_NUDGE = 0.1


class Survey(Struct, frozen=True):
    with_totals: bool


class At(Struct, frozen=True):
    """`beta` has the intercepts first. `centre` comes off the columns and, with its last entry, off the offset."""

    beta: Floats
    centre: Floats


class Centre(Struct, frozen=True):
    centre: Floats


class Start(Struct, frozen=True):
    at: At
    mean_response: float


def model_of(scope: Scope, options: GlmOptions) -> Regression:
    return parse_regression(ModelSpec(options.formula, options.weights, options.where), scope.dictionary)


def count_intercepts(scope: Scope, options: GlmOptions) -> int:
    return len(scope.sites) if options.site_intercepts else 1


def survey_layout(terms: int) -> Layout:
    """`size` and `totals` cover each term, the offset, the response and the weights."""
    return Layout(
        rows=(),
        patients=(),
        clusters=(),
        invalid=(),
        fractional=(),
        left_out=len(LEFT_OUT_REASONS),
        size=(terms + 3, BANDS),
        totals=terms + 3,
    )


class SiteModel:
    def __init__(self, table: Table, scope: Scope, options: GlmOptions, position: int) -> None:
        self.options, self.family = options, FAMILIES[options.family]
        self.design = design = model_of(scope, options).design(table)
        self.census = design.census()
        self.x, self.y, terms = design.x, design.y, design.x.shape[1]
        self.offset = np.zeros(len(self.y)) if design.offset is None else design.offset
        self.weights = np.ones(len(self.y)) if design.weights is None else design.weights
        self.clusters = 0 if design.cluster is None else int(design.cluster.max(initial=-1)) + 1
        intercepts = count_intercepts(scope, options)
        self.columns = np.append(position if options.site_intercepts else 0, intercepts + np.arange(terms))
        """The places, among all coefficients, of this site's intercept and of the terms."""

    def blocks(self, at: At) -> Iterator[tuple[slice, Floats, Floats, Floats, Floats]]:
        """Runs of rows: their centred columns after one of ones, and weighted deviances, residuals and variances."""
        beta = at.beta[self.columns]
        for first in range(0, len(self.y), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            weights = self.weights[rows]
            x = np.ones((len(weights), len(beta)))
            np.subtract(self.x[rows], at.centre[:-1], out=x[:, 1:])
            rest = x[:, 1:] @ beta[1:] + (self.offset[rows] - at.centre[-1])
            deviance, residual, variance = self.family.terms(self.y[rows], beta[0], rest)
            yield rows, x, weights * deviance, weights * residual, weights * variance


def _survey(site: SiteModel, survey: Survey) -> Floats:
    y, weights = site.y, site.weights
    counts = y * weights if site.options.family == "binomial" else y
    largest = [np.abs(values).max(axis=0, initial=0.0) for values in (site.x, site.offset, y, weights)]
    return survey_layout(site.x.shape[1]).pack(
        rows=len(y),
        patients=site.census.patients,
        clusters=site.clusters,
        invalid=np.count_nonzero((y < site.family.lowest) | (y > site.family.highest)),
        fractional=site.options.family != "gaussian" and bool((np.abs(counts - np.rint(counts)) > 1e-3).any()),
        left_out=[site.design.left_out.get(reason, 0) for reason in LEFT_OUT_REASONS],
        size=mark(np.hstack(largest)),
        totals=_totals(site, Nothing()) if survey.with_totals else 0,
    )


def _totals(site: SiteModel, _parameters: Nothing) -> Floats:
    weights = site.weights
    return np.hstack([weights @ site.x, (weights * site.offset).sum(), (weights * site.y).sum(), weights.sum()])


def _derivatives(site: SiteModel, at: At) -> Floats:
    """The log-likelihood is measured from that of a perfect fit, so it is minus half the deviance."""
    sums, block = Derivatives.zero(len(at.beta)), np.ix_(site.columns, site.columns)
    for _, x, deviance, residual, variance in site.blocks(at):
        sums.loglik -= float(deviance.sum()) / 2
        sums.score[site.columns] += residual @ x
        x *= np.sqrt(variance)[:, None]
        sums.information[block] += x.T @ x
    sums.squares = sums.information.diagonal()
    return sums.vector()


def _start(site: SiteModel, start: Start) -> Floats:
    """The derivatives, and whether any response here differs from the mean."""
    varies = (np.abs(site.y - start.mean_response) > SAME * abs(start.mean_response)).any()
    return np.append(_derivatives(site, start.at), varies)


def _log_counts(site: SiteModel, at: At) -> Floats:
    """R's start for a Poisson model: least squares on the logarithms of the counts, as a step from `at`."""
    sums, block = Derivatives.zero(len(at.beta)), np.ix_(site.columns, site.columns)
    for rows, x, *_ in site.blocks(at):
        mean, eta = site.y[rows] + _NUDGE, x @ at.beta[site.columns] + (site.offset[rows] - at.centre[-1])
        sums.score[site.columns] += (site.weights[rows] * (mean * (np.log(mean) - eta) - _NUDGE)) @ x
        sums.information[block] += (x.T * (site.weights[rows] * mean)) @ x
    sums.squares = sums.information.diagonal()
    return sums.vector()


def _filling(site: SiteModel, at: At) -> Floats:
    """The sum over clusters, or rows, of the outer products of their scores."""
    own, cluster = np.zeros((len(site.columns),) * 2), site.design.cluster
    by_cluster = np.zeros((site.clusters, len(site.columns)))
    for rows, x, _, residual, _ in site.blocks(at):
        x *= residual[:, None]
        if cluster is None:
            own += x.T @ x
        else:
            np.add.at(by_cluster, cluster[rows], x)
    filling = np.zeros((len(at.beta),) * 2)
    filling[np.ix_(site.columns, site.columns)] = own + by_cluster.T @ by_cluster
    return upper(filling)


def _deviances(site: SiteModel, at: At) -> Floats:
    """At each row of `at.beta`."""
    blocks = (site.blocks(At(beta, at.centre)) for beta in at.beta)
    return np.array([sum(float(deviance.sum()) for _, _, deviance, *_ in each) for each in blocks], np.float64)


SURVEY: Statistic[SiteModel, Survey] = Statistic("survey", Survey, _survey)
TOTALS: Statistic[SiteModel, Nothing] = Statistic("totals", Nothing, _totals)
START: Statistic[SiteModel, Start] = Statistic("start", Start, _start)
DERIVATIVES: Statistic[SiteModel, At] = Statistic("derivatives", At, _derivatives)
LOG_COUNTS: Statistic[SiteModel, At] = Statistic("log counts", At, _log_counts)
FILLING: Statistic[SiteModel, At] = Statistic("filling", At, _filling)
DEVIANCES: Statistic[SiteModel, At] = Statistic("deviances", At, _deviances)
WEIGHTED_MOMENTS: Statistic[SiteModel, Centre] = Statistic(
    "weighted-moments", Centre, lambda site, at: moments(site.x, site.weights, at.centre)
)
STATISTICS = SURVEY, TOTALS, START, DERIVATIVES, LOG_COUNTS, FILLING
