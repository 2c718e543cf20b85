"""An effect within subgroups, for any analysis that estimates hazard ratios."""

from collections.abc import Sequence

from coxveil.analyst.views.cox_tables import ratio_cells, ratio_fields
from coxveil.analyst.views.figures import Plot
from coxveil.analyst.views.listing import Cell, Field, Listing, in_words, p_value, percent
from coxveil.analyst.views.sectioned_forest import Row, sectioned_forest
from coxveil_core.engine.subgroups import SubgroupTable
from coxveil_core.numerics.inference import Coefficient


def subgroup_listing(tables: Sequence[SubgroupTable], level: float) -> Listing:
    fields = [Field("subgroup", "Subgroup"), Field("term", "Term"), Field("patients", "Patients")]
    fields += [Field("events", "Events"), *ratio_fields(level), Field("interaction_p", "interaction p", p_value)]
    rows: list[list[Cell]] = [
        [one.subgroup, row.term, one.patients, one.events, *ratio_cells(row), _p(table)]
        for table in tables
        for one in table.subgroups
        for row in one.coefficients
    ]
    note = "Each interaction test is of one column's subgroups. None is adjusted for the number of tests."
    return Listing("Subgroups", fields, rows, note, index=2)


def subgroup_plot(tables: Sequence[SubgroupTable], overall: Sequence[Coefficient], level: float) -> Plot:
    """`overall` are the whole cohort's coefficients, of which those that the subgroups estimate are drawn."""
    terms = [row.term for row in tables[0].subgroups[0].coefficients]

    def label(group: str, row: Coefficient) -> str:
        return f"{group}: {row.term}" if len(terms) > 1 else group

    rows = [Row(label("All patients", row), row, summary=True) for row in overall if row.term in terms]
    for table in tables:
        p = _p(table)
        rows.append(Row(table.column, remark="not tested" if p is None else p_value(p)))
        for one in table.subgroups:
            rows += [Row(label(one.subgroup, row), row, one.patients, one.events) for row in one.coefficients]
    caption = f"The hazard ratio of {in_words(terms)} by subgroup, with {percent(level)} confidence intervals."
    return sectioned_forest(rows, level, "Interaction p", caption)


def subgroup_methods(tables: Sequence[SubgroupTable]) -> str:
    return (
        f"The analysis was repeated within subgroups of {in_words([table.column for table in tables])}, and "
        "interaction was assessed by Wald tests that the subgroups share one hazard ratio, with no adjustment for "
        "multiple testing."
    )


def _p(table: SubgroupTable) -> float | None:
    return None if table.interaction is None else table.interaction.p
