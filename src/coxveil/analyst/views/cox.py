"""A fitted Cox model, exact or private."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from coxveil.analyst.views import cox_tables, heterogeneity
from coxveil.analyst.views.base import Cases, View, write_csv, write_plot
from coxveil.analyst.views.caveats import composite_facts, composite_of
from coxveil.analyst.views.coefficient_tables import Measure
from coxveil.analyst.views.cox_methods import exact_methods, private_methods
from coxveil.analyst.views.cox_plots import forest_plot, survival_plot
from coxveil.analyst.views.figures import Plot
from coxveil.analyst.views.imputation import POOLED_TESTS, imputed
from coxveil.analyst.views.listing import Listing, number
from coxveil.analyst.views.regression import RegressionFit
from coxveil.analyst.views.subgroups import subgroup_listing, subgroup_plot
from coxveil.analyst.views.time_axis import time_label
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.result import PrivateCoxResult
from coxveil_core.analyses.cox.result import Concordance, CoxResult
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import Coefficient

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class CoxFit(RegressionFit):
    """`summary` has a row for each term, and `plot()` draws a forest plot. `values` holds all that `--json` prints."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.options = msgspec.convert(outcome.options, CoxOptions)
        self.values: CoxResult | PrivateCoxResult
        if "noise_share" not in outcome.result:
            self.values = msgspec.convert(outcome.result, CoxResult)
        else:
            self.values = msgspec.convert(outcome.result, PrivateCoxResult)

    @property
    def coefficients(self) -> list[Coefficient]:
        return self.values.coefficients

    @property
    def measure(self) -> Measure:
        return cox_tables.measure_of(self.options)

    @property
    def n(self) -> int:
        """The rows fitted. In a private fit, a noisy count of patients."""
        return self.values.n

    @property
    def events(self) -> int:
        return self.values.events

    @property
    def loglik(self) -> float | None:
        """None in a private fit."""
        return self.values.loglik

    @property
    def tests(self) -> "pd.DataFrame":
        """The likelihood-ratio, Wald and score tests that every coefficient is zero."""
        return cox_tables.global_tests(self._exact("tests")).frame()

    @property
    def concordance(self) -> Concordance:
        if (concordance := self._exact("concordance").concordance) is None:
            raise _not_asked("concordance", "concordance=True or checks=True")
        return concordance

    @property
    def proportional_hazards(self) -> "pd.DataFrame":
        """The table of R's `cox.zph`."""
        if (check := self.values.proportional_hazards) is None:
            raise _not_asked("proportional-hazards test", "zph='identity' or checks=True")
        return cox_tables.proportional_hazards(check).frame()

    @property
    def comparisons(self) -> "pd.DataFrame":
        """A test against each of the `nested` models: the likelihood-ratio test, or a robust or private Wald test."""
        if not (comparisons := self.values.comparisons):
            raise _not_asked("nested models", "nested=['~ age']")
        return cox_tables.comparisons(comparisons).frame()

    @property
    def subgroups(self) -> "pd.DataFrame":
        """The first term's hazard ratios within each subgroup, with the interaction tests."""
        if not (fit := self._exact("subgroups")).subgroups:
            raise _not_asked("subgroups", "subgroups=['sex']")
        return subgroup_listing(fit.subgroups, fit.level).frame()

    @property
    def heterogeneity(self) -> "pd.DataFrame":
        """Each term's random-effects summary over the sites' own fits."""
        return heterogeneity.heterogeneity_listing(self._by_site()).frame()

    @property
    def by_site(self) -> "pd.DataFrame":
        return heterogeneity.site_listing(self._by_site()).frame()

    @property
    def survival(self) -> "pd.DataFrame":
        """Predicted survival, by profile and time."""
        return cox_tables.predictions(self._predicted()).frame()

    def plot_survival(self, ax: "Axes | None" = None) -> "Axes":
        return self._survival_plot().show(ax)

    def save_survival(self, path: str | os.PathLike[str]) -> None:
        if Path(path).suffix.lower() == ".csv":
            write_csv(path, cox_tables.predictions(self._predicted()))
        else:
            write_plot(path, self._survival_plot())

    def table(self) -> Listing:
        return cox_tables.summary(self.values)

    def view(self) -> View:
        fit, options = self.values, self.options
        listings = [cox_tables.coefficients(fit, self.measure)] if fit.coefficients else []
        plots = [forest_plot(fit, self.measure)] if fit.coefficients else []
        if isinstance(fit, CoxResult):
            listings += cox_tables.further(fit, options)
            plots += [self._survival_plot()] if fit.predictions else []
            # The first plot is the one that `plot()` draws, so what was asked for goes before the usual forest.
            if fit.heterogeneity:
                listings += [heterogeneity.heterogeneity_listing(fit), heterogeneity.site_listing(fit)]
                plots[:0] = heterogeneity.site_plots(fit)
            if fit.subgroups:
                listings.append(subgroup_listing(fit.subgroups, fit.level))
                plots.insert(0, subgroup_plot(fit.subgroups, fit.coefficients, fit.level))
        else:
            listings += cox_tables.private_checks(fit)
            listings += [cox_tables.predictions(fit)] if fit.predictions else []
            plots += [self._survival_plot()] if fit.predictions else []
        title = "Fine–Gray regression" if options.fine_gray else "Cox regression"
        view = View(
            title=title if isinstance(fit, CoxResult) else f"Private {title}",
            subject=options.formula,
            facts=self._facts(),
            listings=listings,
            plots=plots,
            methods=exact_methods(fit, options) if isinstance(fit, CoxResult) else private_methods(fit, options),
            cases=Cases.of_rows(fit.n, fit.events, fit.left_out) if isinstance(fit, CoxResult) else None,
        )
        return imputed(self._with_splines(self._with_lasso(view)), getattr(fit, "imputation", None), POOLED_TESTS)

    def _facts(self) -> list[tuple[str, str]]:
        fit, options = self.values, self.options
        if isinstance(fit, CoxResult):
            facts = [("Rows", number(fit.n)), ("Events", number(fit.events)), ("Log-likelihood", f"{fit.loglik:.2f}")]
            if fit.concordance is not None and fit.concordance.estimate is not None:
                se = "" if fit.concordance.se is None else f" (se {fit.concordance.se:.3f})"
                facts.append(("Concordance within sites", f"{fit.concordance.estimate:.3f}{se}"))
            facts.append(("Ties", fit.ties.capitalize()))
            if fit.rounded_up_to is not None:
                facts.append(("Times", f"rounded up to multiples of {fit.rounded_up_to:g}"))
        else:
            facts = [("Patients", f"about {fit.n:,}"), ("Events", f"about {fit.events:,}")]
        optional = {"Where": options.where, "Weights": options.weights, "Ridge": options.ridge}
        return [
            *facts,
            *composite_facts(composite_of(fit.captions)),
            ("Baseline", "pooled" if fit.pooled else "per site"),
            *((label, number(value)) for label, value in optional.items() if value),
            ("Sites", number(len(self.outcome.sites))),
            ("Rounds", number(self.rounds)),
        ]

    def _exact(self, wanted: str) -> CoxResult:
        if not isinstance(self.values, CoxResult):
            raise InputError(f"A private fit has no {wanted}. Fit without ε, where the sites allow it.")
        return self.values

    def _by_site(self) -> CoxResult:
        if not (fit := self._exact("fits by site")).heterogeneity:
            raise _not_asked("fits by site", "heterogeneity=True")
        return fit

    def _predicted(self) -> CoxResult | PrivateCoxResult:
        if not (fit := self.values).predictions:
            raise _not_asked("predicted survival", "predict=[{...}], and pooled=True or a baseline_site")
        return fit

    def _survival_plot(self) -> Plot:
        return survival_plot(
            self._predicted(), time_label(self.outcome, self.options.formula), stepped=not self.options.times
        )


def _not_asked(wanted: str, arguments: str) -> InputError:
    return InputError(f"This fit has no {wanted}. Fit again with {arguments}.")
