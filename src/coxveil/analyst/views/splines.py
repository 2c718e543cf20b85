"""Each spline of a model as a curve against a reference value, with a test that it is a straight line."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from coxveil.analyst.predicting.model import estimates_of
from coxveil.analyst.views.coefficient_tables import Measure
from coxveil.analyst.views.figures import COLOURS, MUTED, Plot
from coxveil.analyst.views.imputation import combined_of
from coxveil.analyst.views.listing import Field, Listing, p_value, percent
from coxveil_core.arrays import Floats
from coxveil_core.engine.outcome import Outcome
from coxveil_core.numerics.algebra import quadratic_form
from coxveil_core.numerics.inference import ChiSquared, half_width, wald
from coxveil_core.study.expressions import numbers
from coxveil_core.study.response import split_sides
from coxveil_core.study.splines import NaturalSpline
from coxveil_core.study.terms import Expansion

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 101
METHODS = "Each spline was tested for non-linearity by a Wald test against a straight line."


class SplineCurve(Struct, frozen=True):
    """The linear predictor at each `x`, less that at `reference`. `subject` is what the spline is of.

    A penalised fit has no intervals and no tests, and a spline with one degree of freedom is already a line.
    """

    term: str
    subject: str
    knots: list[float]
    reference: float
    x: list[float]
    estimate: list[float]
    ci_low: list[float] | None
    ci_high: list[float] | None
    overall: ChiSquared | None
    non_linearity: ChiSquared | None


def spline_curves(outcome: Outcome) -> list[SplineCurve]:
    """Of the splines that have one curve for everybody, so not those in an interaction or with an aliased column."""
    values, expansion = outcome.result, Expansion(split_sides(outcome.options["formula"], "y ~ x")[1])
    places = {row["term"]: at for at, row in enumerate(values["coefficients"]) if row["estimate"] is not None}
    curves = []
    for label, node in expansion.variables.items():
        if not node.calls("ns") or [term for term in expansion.terms if label in term] != [{label}]:
            continue
        given = node.arguments("x", "df", "knots", "Boundary.knots")
        stated = (knot for key in ("knots", "Boundary.knots") if key in given for knot in numbers(given[key]))
        knots = values.get("knots", {}).get(label) or sorted(stated)
        names = [f"{label}{index}" for index in range(1, len(knots))] if len(knots) > 2 else [label]
        if len(knots) > 1 and all(name in places for name in names):
            curves.append(_curve(outcome, label, str(given["x"]), knots, [places[name] for name in names]))
    return curves


def _curve(outcome: Outcome, label: str, subject: str, knots: list[float], columns: list[int]) -> SplineCurve:
    beta, covariance = estimates_of(outcome.result)
    beta, covariance, df = beta[columns], covariance[np.ix_(columns, columns)], outcome.result.get("t_df")
    spline, reference = NaturalSpline(knots), float(np.median(knots))
    x = np.unique([*np.linspace(knots[0], knots[-1], _POINTS), reference])
    basis = (spline.basis(x) - spline.basis(np.array([reference]))).T
    estimate, about = basis @ beta, (label, subject, knots, reference, x.tolist())
    if np.isnan(covariance).any() or outcome.options.get("ridge"):
        return SplineCurve(*about, estimate.tolist(), None, None, None, None)
    margin = np.sqrt(np.maximum(((basis @ covariance) * basis).sum(axis=1), 0.0))
    margin *= half_width(outcome.result["level"], df)
    # A line has the coefficients of x itself in this basis, times its slope. Every direction across those is a bend.
    bends = np.linalg.svd(np.linalg.lstsq(basis, x - reference)[0][None])[2][1:]
    tests = [_wald(rows @ beta, rows @ covariance @ rows.T, df) for rows in (np.eye(len(beta)), bends)]
    if combined := combined_of(outcome.result):
        own = np.eye(len(combined.estimate))[columns]
        tests = [combined.contrasted(rows).wald() if len(rows) else None for rows in (own, bends @ own)]
    return SplineCurve(*about, estimate.tolist(), (estimate - margin).tolist(), (estimate + margin).tolist(), *tests)


def _wald(values: Floats, covariance: Floats, t_df: int | None) -> ChiSquared | None:
    if not len(values):
        return None
    return wald(quadratic_form(values, covariance), len(values), t_df)


def spline_tests(curves: list[SplineCurve], private: bool) -> Iterator[Listing]:
    rows = [
        (curve.subject, name, test.statistic, test.df, test.p)
        for curve in curves
        for name, test in (("any effect", curve.overall), ("non-linearity", curve.non_linearity))
        if test is not None
    ]
    fields = [Field("subject", "Spline of"), Field("test", "Test"), Field("statistic", "χ²", "{:.2f}".format)]
    note = "A small p for non-linearity suggests that a straight line would not do."
    note += " The tests allow for the privacy noise, which costs power." * private
    if rows:
        fields += [Field("df"), Field("p", show=p_value)]
        yield Listing("Wald tests of splines", fields, rows, note, index=2, is_check=True)


def spline_plot(curve: SplineCurve, measure: Measure, level: float) -> Plot:
    band = "" if curve.ci_low is None else f", with pointwise {percent(level)} intervals"
    caption = f"{measure.name} by {curve.subject}, against {curve.reference:.4g}{band}. Ticks mark the knots."
    if curve.non_linearity is not None and curve.non_linearity.p is not None:
        caption += f" Test of non-linearity, p: {p_value(curve.non_linearity.p)}."
    return Plot(caption, partial(_draw, curve, measure), (7.0, 3.8))


def _draw(curve: SplineCurve, measure: Measure, axes: "Axes") -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    def shown(values: list[float]) -> Floats:
        return np.exp(np.clip(values, -20, 20)) if measure.is_ratio else np.array(values)

    axes.axhline(float(measure.is_ratio), color=MUTED, linewidth=0.8, linestyle=":")
    axes.plot(curve.x, shown(curve.estimate), color=COLOURS[0])
    if curve.ci_low is not None and curve.ci_high is not None:
        axes.fill_between(curve.x, shown(curve.ci_low), shown(curve.ci_high), color=COLOURS[0], alpha=0.15, linewidth=0)
    axes.plot(curve.knots, [0.02] * len(curve.knots), "|", color=MUTED, transform=axes.get_xaxis_transform())
    axes.set(xlabel=curve.subject, ylabel=measure.name + " (log scale)" * measure.is_ratio)
    if measure.is_ratio:
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("{x:g}" if high < 3 * low else NullFormatter())
