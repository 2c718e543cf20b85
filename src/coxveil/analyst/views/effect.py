"""A treatment's effect after propensity weighting."""

from typing import TYPE_CHECKING

import msgspec

from coxveil.analyst.views import coefficient_tables, effect_tables
from coxveil.analyst.views.base import Result, View
from coxveil.analyst.views.coefficient_tables import HAZARD_RATIO
from coxveil.analyst.views.effect_methods import ESTIMANDS, exact_methods, private_methods
from coxveil.analyst.views.effect_plots import love_plot, propensity_plots, weighted_curves
from coxveil.analyst.views.imputation import imputed
from coxveil.analyst.views.listing import Listing, number
from coxveil.analyst.views.subgroups import subgroup_listing, subgroup_plot
from coxveil.analyst.views.time_axis import time_label
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.result import EffectResult
from coxveil_core.engine.outcome import Outcome
from coxveil_core.numerics.inference import Coefficient

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_POOLING = "Each imputed cohort had its own propensity model. Balance and the arms' sizes are means over them."


class TreatmentEffect(Result):
    """`summary` holds the hazard ratio, and `values` all that `--json` prints.

    `plot()` draws the subgroups if there are any, else the weighted curves, else the balance.
    """

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.options = msgspec.convert(outcome.options, EffectOptions)
        self._exact = outcome.privacy is None
        self.values = msgspec.convert(outcome.result, EffectResult)

    @property
    def coefficients(self) -> list[Coefficient]:
        """One row: the log hazard ratio."""
        return self.values.coefficients

    @property
    def balance(self) -> "pd.DataFrame":
        """Each confounder's standardised difference, before and after weighting."""
        return effect_tables.balance(self.values).frame()

    def plot_balance(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the Love plot."""
        return love_plot(self.values.balance).show(ax)

    def table(self) -> Listing:
        return coefficient_tables.summary(self.coefficients, HAZARD_RATIO, None, self.values.noise_shares)

    def view(self) -> View:
        values, level = self.values, self.values.level
        listings = [coefficient_tables.shown(self.table(), HAZARD_RATIO, level, effect_tables.note(values))]
        listings += effect_tables.further(values)
        plots = [
            *weighted_curves(values, self.options, time_label(self.outcome, self.options.formula)),
            love_plot(values.balance),
            *propensity_plots(values.arms, self.options.trim),
        ]
        if values.subgroups:
            listings.append(subgroup_listing(values.subgroups, level))
            plots.insert(0, subgroup_plot(values.subgroups, values.coefficients, level))
        view = View(
            title="Propensity-weighted effect" if self._exact else "Private propensity-weighted effect",
            subject=self.options.formula,
            facts=self._facts(),
            listings=listings,
            plots=plots,
            methods=(exact_methods if self._exact else private_methods)(values, self.options),
        )
        return imputed(view, values.imputation, _POOLING)

    def _facts(self) -> list[tuple[str, str]]:
        values = self.values
        facts: dict[str, str | int | None] = {
            "Effect in": ESTIMANDS[values.estimand].population,
            "Patients": round(values.n) if self._exact else f"about {values.n:,.0f}",
            "Events": round(values.events) if self._exact else f"about {values.events:,.0f}",
            "Where": self.options.where,
            "Baseline hazard": "pooled" if values.pooled else "by site",
            "Sites": len(self.outcome.sites),
            "Rounds": self.rounds,
        }
        return [(label, number(value)) for label, value in facts.items() if value is not None]
