"""A lasso fit of any model: the terms that it kept, its path and its cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from coxveil.analyst.views.base import View
from coxveil.analyst.views.coefficient_tables import Measure
from coxveil.analyst.views.figures import COLOURS, INK, MUTED, Plot
from coxveil.analyst.views.forest import short_label
from coxveil.analyst.views.listing import Field, Listing, decimals, number, printable
from coxveil_core.engine.lasso.result import Path, Selection
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import Coefficient

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED = 14
"""The terms that the path's legend has room for."""
_RULES = {
    "min": "the λ with the least deviance",
    "1se": "the largest λ whose deviance was within one standard error of the least",
}


def with_lasso(view: View, selection: Selection, rows: Sequence[Coefficient], measure: Measure, first: int = 0) -> View:
    """The model's own `view`, with the lasso's tables and plots instead. The terms follow `first` intercepts."""
    path, kept = selection.path, sum(bool(row.estimate) for row in rows[first:])
    facts = [("λ", number(selection.penalty)), ("α", number(selection.alpha))][: 1 + (selection.alpha < 1)]
    left_out = view.cases.left_out if view.cases else {}
    facts += [("Terms kept", f"{kept} of {len(rows) - first}"), *view.facts]
    facts += [(f"Left out ({reason})", number(count)) for reason, count in left_out.items()]
    listings, plots = [_coefficients(selection, rows, measure, first)], []
    if path is not None:
        listings.append(_choices(path))
        plots = [_path_plot(selection, path, rows, first), _deviance_plot(path)]
    return replace(
        view,
        title=f"{view.title} with {_penalty(selection)}",
        facts=facts,
        listings=listings,
        plots=plots or [_bars(selection, rows, first)],
    )


def lasso_sentences(selection: Selection) -> list[str]:
    mixed = f" and α = {selection.alpha:g}" if selection.alpha < 1 else ""
    sentences = [
        f"Terms were standardised and given {_penalty(selection)}, as in glmnet, with λ = {selection.penalty:.4g}"
        f"{mixed}. Coefficients are on the terms' own scales, with no standard errors."
    ]
    if path := selection.path:
        sentences.append(
            f"Of {len(path.penalties)} values, {path.folds}-fold cross-validation by patient chose {_RULES[path.rule]}."
        )
    return sentences


def path_table(selection: Selection | None, rows: Sequence[Coefficient]) -> Listing:
    if selection is None or (path := selection.path) is None:
        raise InputError("This fit has no path. Fit again with lasso='min' or lasso='1se'.")
    keys = ["lambda", "nonzero", "deviance", "deviance_se", *(row.term for row in rows)]
    columns = zip(path.penalties, path.nonzero, path.deviance, path.deviance_se, path.estimates, strict=True)
    return Listing("", [Field(key) for key in keys], [[*head, *estimates] for *head, estimates in columns])


def _penalty(selection: Selection) -> str:
    return {1.0: "a lasso penalty", 0.0: "a ridge penalty"}.get(selection.alpha, "an elastic-net penalty")


def _coefficients(selection: Selection, rows: Sequence[Coefficient], measure: Measure, first: int) -> Listing:
    fields = [
        Field("term", "Term"),
        Field("estimate", "coef", decimals(4), absent="."),
        Field("standardised", "coef × SD", decimals(4), absent="."),
        *(Field(key, measure.name.lower(), decimals(4), absent=".") for key in measure.keys[:1]),
    ]
    cells = []
    for place, (row, deviation) in enumerate(zip(rows, selection.deviations, strict=True)):
        estimate = row.estimate or 0.0
        figures = [estimate, estimate * deviation if place >= first else None, measure.of(estimate)]
        cells.append([row.term, *(figures if estimate or place < first else [None] * 3)][: len(fields)])
    note = "A dot marks a term that the penalty removed. The rest are shrunk, so they have no intervals or p-values."
    return Listing("", fields, cells, note)


def _choices(path: Path) -> Listing:
    fields = [Field("rule", "Rule"), Field("lambda", "λ"), Field("deviance", "Deviance", decimals(4))]
    fields += [Field("se", show=decimals(4)), Field("nonzero", "Terms")]
    places = {"min": path.penalties.index(path.lambda_min), "1se": path.penalties.index(path.lambda_1se)}
    rows = [
        (rule, path.penalties[at], path.deviance[at], path.deviance_se[at], path.nonzero[at])
        for rule, at in places.items()
    ]
    note = f"The coefficients are those of {path.rule}. Each job draws new folds, so the choice can change."
    return Listing(f"{path.folds}-fold cross-validation", fields, rows, note)


def _path_plot(selection: Selection, path: Path, rows: Sequence[Coefficient], first: int) -> Plot:
    curves = (np.array(path.estimates) * selection.deviations).T[first:]
    by_entry = np.argsort(-np.count_nonzero(curves, axis=1), kind="stable")

    def draw(axes: "Axes") -> None:
        axes.plot(path.penalties, curves[by_entry[_NAMED:]].T, color="#c5ccd3", linewidth=0.8)
        lines = []
        for rank, (term, colour) in enumerate(zip(by_entry[:_NAMED], cycle(COLOURS))):
            lines += axes.plot(path.penalties, curves[term], "-" if rank < len(COLOURS) else "--", color=colour)
        names = [short_label(printable(rows[first + term].term)) for term in by_entry[:_NAMED]]
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1))
        axes.set_ylabel("Coefficient × the term's SD")
        _penalty_axis(axes, path)

    others = f" The first {_NAMED} to enter are named." if len(curves) > _NAMED else ""
    return Plot(f"The path of each standardised coefficient as the penalty falls.{others}", draw, (7.6, 4.2))


def _deviance_plot(path: Path) -> Plot:
    def draw(axes: "Axes") -> None:
        mean, se = np.array(path.deviance), np.array(path.deviance_se)
        axes.fill_between(path.penalties, mean - se, mean + se, color=COLOURS[0], alpha=0.15, linewidth=0)
        axes.plot(path.penalties, mean, color=COLOURS[0])
        axes.set_ylabel("Mean deviance")
        _penalty_axis(axes, path)

    return Plot(f"The deviance in {path.folds}-fold cross-validation, with one standard error on either side.", draw)


def _penalty_axis(axes: "Axes", path: Path) -> None:
    axes.set(xscale="log", xlabel="λ (log scale)")
    axes.invert_xaxis()
    for label, penalty, side in (("1se ", path.lambda_1se, "right"), (" min", path.lambda_min, "left")):
        axes.axvline(penalty, color=INK if label.strip() == path.rule else MUTED, linewidth=0.8, linestyle=(0, (4, 3)))
        axes.text(penalty, 1, label, transform=axes.get_xaxis_transform(), ha=side, va="bottom")


def _bars(selection: Selection, rows: Sequence[Coefficient], first: int) -> Plot:
    sizes = [(row.estimate or 0.0) * deviation for row, deviation in zip(rows, selection.deviations, strict=True)]

    def draw(axes: "Axes") -> None:
        places = range(len(rows) - first)
        axes.barh(places, sizes[first:], height=0.6)
        axes.set_yticks(places, [short_label(printable(row.term)) for row in rows[first:]])
        axes.axvline(0, color=MUTED, linewidth=0.8)
        axes.set(xlabel="Coefficient × the term's SD", ylim=(len(places) - 0.5, -0.5))

    return Plot("The standardised coefficients under the penalty.", draw, (7.0, 1 + 0.32 * len(rows)), in_paper=False)
