"""A fitted generalised linear model, exact or private."""

import msgspec

from coxveil.analyst.views import coefficient_tables
from coxveil.analyst.views.base import Cases, View
from coxveil.analyst.views.coefficient_tables import DIFFERENCE, ODDS_RATIO, RATE_RATIO, Measure
from coxveil.analyst.views.forest import forest
from coxveil.analyst.views.glm_methods import MODELS, exact_methods, left_out, private_methods
from coxveil.analyst.views.imputation import imputed
from coxveil.analyst.views.listing import Listing, number
from coxveil.analyst.views.regression import RegressionFit
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.result import GlmResult
from coxveil_core.engine.outcome import Outcome
from coxveil_core.numerics.inference import Coefficient

_MEASURES = {"binomial": ODDS_RATIO, "poisson": RATE_RATIO, "gaussian": DIFFERENCE}


class GlmFit(RegressionFit):
    """`summary` has a row for each term, and `plot()` draws a forest plot. `values` holds all that `--json` prints."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.options = msgspec.convert(outcome.options, GlmOptions)
        self.values = msgspec.convert(outcome.result, GlmResult)
        self._exact = outcome.analysis == "glm"

    @property
    def coefficients(self) -> list[Coefficient]:
        return self.values.coefficients

    @property
    def n(self) -> int:
        """The rows fitted. In a private fit, a noisy count of patients."""
        return round(self.values.n)

    @property
    def deviance(self) -> float | None:
        """None in a private fit."""
        return self.values.deviance

    @property
    def measure(self) -> Measure:
        return _MEASURES[self.values.family]

    def table(self) -> Listing:
        return coefficient_tables.summary(self.coefficients, self.measure, self.values.t_df, self.values.noise_shares)

    def view(self) -> View:
        fit, measure = self.values, self.measure
        title = f"{'' if self._exact else 'private '}{MODELS[fit.family]} regression"
        slopes = fit.coefficients[fit.intercepts :]
        plot = forest(slopes, fit.level, measure, captions=fit.captions, empty_references=fit.empty_references)
        view = View(
            title=title[0].upper() + title[1:],
            subject=self.options.formula,
            facts=self._facts(),
            listings=[coefficient_tables.shown(self.table(), measure, fit.level, self._note())],
            plots=[plot] if slopes else [],
            methods=(exact_methods if self._exact else private_methods)(fit, self.options, measure),
            cases=Cases.of_rows(fit.n, None, fit.left_out) if self._exact else None,
        )
        return imputed(
            self._with_splines(self._with_lasso(view)), fit.imputation, "Deviances are means over the imputations."
        )

    def _facts(self) -> list[tuple[str, str]]:
        fit, options = self.values, self.options
        facts = {
            "Response": fit.response,
            "Rows" if self._exact else "Patients": number(self.n) if self._exact else f"about {self.n:,}",
            "Clusters": fit.clusters,
            "Deviance": None if fit.deviance is None else f"{number(fit.deviance, 6)} on {fit.df_residual:,} df",
            "Null deviance": None if fit.null_deviance is None else number(fit.null_deviance, 6),
            "Residual SD": fit.dispersion**0.5 if fit.family == "gaussian" and fit.dispersion else None,
            "Where": options.where,
            "Weights": options.weights,
            "Sites": len(self.outcome.sites),
            "Rounds": self.rounds,
        }
        return [(label, number(value)) for label, value in facts.items() if value is not None]

    def _note(self) -> str:
        fit, baseline = self.values, "odds" if self.values.family == "binomial" else "rate"
        sentences = {
            f"An intercept's ratio is the {baseline} when every term is zero.": self.measure.is_ratio,
            f"Standard errors are {'clustered' if fit.clusters else 'robust'}.": self._exact and fit.robust,
            "Standard errors include the privacy noise; “noise” is its share of each term's variance.": not self._exact,
            f"Left out: {left_out(fit)}.": bool(fit.left_out),
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)
