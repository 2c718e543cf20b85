"""A fitted Cox model, exact or private."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from coxveil.results import cox_tables
from coxveil.results.base import Result, View, write_csv, write_plot
from coxveil.results.cox_methods import exact_methods, private_methods
from coxveil.results.cox_plots import forest_plot, survival_plot
from coxveil.results.figures import Plot
from coxveil.results.listing import Listing, number
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.result import Concordance, CoxResult
from coxveil_core.analyses.inference import Coefficient
from coxveil_core.analyses.outcome import Outcome
from coxveil_core.analyses.private_cox.result import PrivateCoxResult
from coxveil_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class CoxFit(Result):
    """`summary` has a row for each term, and `plot()` draws a forest plot. `values` holds all that `--json` prints."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.options = msgspec.convert(outcome.options, CoxOptions)
        self.values: CoxResult | PrivateCoxResult
        if outcome.analysis == "cox":
            self.values = msgspec.convert(outcome.result, CoxResult)
        else:
            self.values = msgspec.convert(outcome.result, PrivateCoxResult)

    @property
    def coefficients(self) -> list[Coefficient]:
        return self.values.coefficients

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
    def covariance(self) -> "pd.DataFrame":
        import pandas as pd

        terms = [coefficient.term for coefficient in self.coefficients]
        return pd.DataFrame(self.values.covariance, index=terms, columns=terms, dtype=float)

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
        if (check := self._exact("proportional-hazards test").proportional_hazards) is None:
            raise _not_asked("proportional-hazards test", "zph='identity' or checks=True")
        return cox_tables.proportional_hazards(check).frame()

    @property
    def comparisons(self) -> "pd.DataFrame":
        """A likelihood-ratio test against each of the `nested` models."""
        if not (comparisons := self._exact("nested models").comparisons):
            raise _not_asked("nested models", "nested=['~ age']")
        return cox_tables.comparisons(comparisons).frame()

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
        listings = [cox_tables.coefficients(fit)] if fit.coefficients else []
        plots = [forest_plot(fit.coefficients, fit.level)] if fit.coefficients else []
        if isinstance(fit, CoxResult):
            listings += cox_tables.further(fit, options)
            plots += [self._survival_plot()] if fit.predictions else []
        return View(
            title="Cox regression" if isinstance(fit, CoxResult) else "Private Cox regression",
            subject=options.formula,
            facts=self._facts(),
            listings=listings,
            plots=plots,
            methods=exact_methods(fit, options) if isinstance(fit, CoxResult) else private_methods(fit, options),
        )

    def _facts(self) -> list[tuple[str, str]]:
        fit, options = self.values, self.options
        if isinstance(fit, CoxResult):
            facts = [("Rows", number(fit.n)), ("Events", number(fit.events)), ("Log-likelihood", f"{fit.loglik:.2f}")]
            if fit.concordance is not None and fit.concordance.estimate is not None:
                se = "" if fit.concordance.se is None else f" (se {fit.concordance.se:.3f})"
                facts.append(("Concordance", f"{fit.concordance.estimate:.3f}{se}"))
            facts.append(("Ties", fit.ties.capitalize()))
            if fit.rounded_up_to is not None:
                facts.append(("Times", f"rounded up to multiples of {fit.rounded_up_to:g}"))
        else:
            facts = [("Patients", f"about {fit.n:,}"), ("Events", f"about {fit.events:,}")]
        optional = {"Where": options.where, "Weights": options.weights, "Ridge": options.ridge}
        return [
            *facts,
            ("Baseline", "pooled" if fit.pooled else "per site"),
            *((label, number(value)) for label, value in optional.items() if value),
            ("Sites", number(len(self.outcome.sites))),
            ("Rounds", number(self.rounds)),
        ]

    def _exact(self, wanted: str) -> CoxResult:
        if not isinstance(self.values, CoxResult):
            raise InputError(f"A private fit has no {wanted}. Fit without ε, where the sites allow it.")
        return self.values

    def _predicted(self) -> CoxResult:
        if not (fit := self._exact("predicted survival")).predictions:
            raise _not_asked("predicted survival", "predict=[{...}], and pooled=True or a baseline_site")
        return fit

    def _survival_plot(self) -> Plot:
        return survival_plot(self._predicted(), stepped=not self.options.times)


def _not_asked(wanted: str, arguments: str) -> InputError:
    return InputError(f"This fit has no {wanted}. Fit again with {arguments}.")
