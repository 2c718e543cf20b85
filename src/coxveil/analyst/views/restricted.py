"""Restricted means and risks at one time."""

from msgspec.structs import astuple

from coxveil.analyst.views.listing import Cell, Field, Listing, p_value, percent
from coxveil_core.analyses.curves.result import Curves, Difference, Reading


def restricted_listing(values: Curves, horizon: float, level: float) -> Listing:
    """Each group, and then each difference."""
    return _listing(
        f"Restricted mean {'time free of any event' if values.curves[0].incidence else 'survival'} up to {horizon:g}",
        [(curve.group, curve.rmst) for curve in values.curves],
        values.rmst_differences,
        level,
    )


def risk_listing(values: Curves, horizon: float, level: float) -> Listing:
    title = f"Risk {'of any event ' if values.curves[0].incidence else ''}by {horizon:g}"
    return _listing(title, [(curve.group, curve.risk) for curve in values.curves], values.risk_differences, level)


def restricted_sentence(values: Curves, horizon: float) -> str:
    sentence = f"Restricted mean survival was the area under each curve up to time {horizon:g}"
    if values.rmst_differences:
        sentence += "; groups' differences in it, and in the risk by that time, have Wald intervals and tests"
    return f"{sentence}."


def _listing(
    title: str, readings: list[tuple[str, Reading | None]], differences: list[Difference], level: float
) -> Listing:
    fields = [Field("group", "Group"), Field("estimate", "Estimate"), Field("se")]
    fields += [Field("ci_low", f"lower {percent(level)}"), Field("ci_high", f"upper {percent(level)}")]
    rows: list[list[Cell]] = [[group, *(astuple(one) if one else [None] * 4)] for group, one in readings]
    if differences:
        fields.append(Field("p", show=p_value, absent=""))
        rows = [[*row, None] for row in rows]
        rows += [[f"{one.group} minus {one.reference}", *astuple(one)[2:]] for one in differences]
    return Listing(title, fields, rows)
