"""A validated model, exact or private."""

from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from coxveil.analyst.views.base import Cases, Result, View
from coxveil.analyst.views.curve_plots import curve_plots
from coxveil.analyst.views.listing import Cell, Field, Listing, decimals, number, percent
from coxveil.analyst.views.time_axis import time_label
from coxveil.analyst.views.validation_methods import methods
from coxveil.analyst.views.validation_plots import calibration_plot
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.result import Measure, Name, ValidationResult
from coxveil_core.analyses.validate.risk_groups import curve_options
from coxveil_core.engine.outcome import Outcome

if TYPE_CHECKING:
    import pandas as pd

MEASURES: dict[Name, str] = {
    "concordance": "Concordance",
    "slope": "Calibration slope",
    "auc": "AUC",
    "brier": "Brier score",
    "scaled_brier": "Scaled Brier score",
    "observed_expected": "Observed / expected",
}
_THREE = "{:.3f}".format


class Validation(Result):
    """`summary` has a row for each measure, and `plot()` draws the calibration. `values` is what `--json` prints."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.options = msgspec.convert(outcome.options, ValidateOptions)
        self.values = msgspec.convert(outcome.result, ValidationResult)
        self._exact = outcome.analysis == "validate"

    @property
    def calibration(self) -> "pd.DataFrame":
        """The predicted and the observed risk, by time and risk group."""
        return self._calibration().frame()

    @property
    def by_site(self) -> "pd.DataFrame":
        """The measures at each site."""
        return self._by_site().frame()

    def table(self) -> Listing:
        fields = self._fields()
        if self.values.replicates_used is not None:
            fields += [Field("optimism", "Optimism", _THREE), Field("corrected", "Corrected", _THREE)]
            fields += self._limits("corrected")
        return self._measures(fields)

    def view(self) -> View:
        values, options = self.values, self.options
        listings, plots = [self._shown()], []
        if values.calibration:
            listings.append(self._calibration())
            plots.append(calibration_plot(values, options.level))
        if values.curves is not None:
            plots += curve_plots(values.curves, curve_options(options), time_label(self.outcome, options.formula))[-1:]
        if values.by_site:
            listings.append(self._by_site())
        if values.fitted or values.baseline_fitted:
            listings.append(self._model())
        return View(
            title="Validation" if self._exact else "Private validation",
            subject=options.formula,
            facts=self._facts(),
            listings=listings,
            plots=plots,
            methods=methods(values, options, exact=self._exact),
            cases=Cases.of_rows(values.n, values.events, values.left_out) if self._exact else None,
        )

    def _shown(self) -> Listing:
        """Beside a corrected interval, the apparent one would only crowd the page."""
        hidden = () if self.values.replicates_used is None else ("ci_low", "ci_high")
        return self._measures([field for field in self.table().fields if field.key not in hidden])

    def _measures(self, fields: list[Field]) -> Listing:
        return Listing("", fields, [_cells(one, fields) for one in self.values.measures], self._note())

    def _facts(self) -> list[tuple[str, str]]:
        values, options = self.values, self.options
        facts = {
            "Model": "fitted here" if values.fitted else f"from the step {options.model}" if options.model else "given",
            "Rows" if self._exact else "Patients": values.n if self._exact else f"about {values.n:,}",
            "Events": values.events,
            "Left out": ", ".join(f"{count:,} ({reason})" for reason, count in values.left_out.items()) or None,
            "Folds" if options.folds else "Replicates": values.replicates_used,
            "Where": options.where,
            "Sites": len(self.outcome.sites),
            "Rounds": self.rounds,
        }
        return [(label, number(value)) for label, value in facts.items() if value is not None]

    def _fields(self) -> list[Field]:
        return [
            Field("measure", "Measure", MEASURES.__getitem__),
            Field("time", "By time", "{:g}".format, ""),
            Field("estimate", "Apparent" if self.values.fitted else "Estimate", _THREE),
            Field("se", "SE", decimals(4)),
            *self._limits("ci"),
        ]

    def _limits(self, prefix: str) -> list[Field]:
        level = percent(self.options.level)
        return [Field(f"{prefix}_low", f"Lower {level}", _THREE), Field(f"{prefix}_high", f"Upper {level}", _THREE)]

    def _note(self) -> str:
        sentences = {
            "Patients are compared, and the slope is fitted, within each site.": self._exact,
            "Standard errors and intervals include the privacy noise.": not self._exact,
            "These figures are too good if the model was fitted to any of these patients.": not self.values.fitted,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    def _calibration(self) -> Listing:
        fields = [
            Field("time", "By time", "{:g}".format),
            Field("group", "Risk group"),
            Field("n", "Patients" if self._exact else "Patients (about)", "{:,.0f}".format),
            Field("predicted", "Predicted risk", _THREE),
            Field("observed", "Observed risk", _THREE),
            *self._limits("ci"),
        ]
        cuts = ", ".join(f"{cut:.4g}" for cut in self.values.score_cuts)
        sentences = {
            f"The groups divide at the scores {cuts}.": cuts,
            "These are not corrected for optimism.": self.values.fitted,
        }
        note = " ".join(sentence for sentence, applies in sentences.items() if applies)
        return Listing(
            "Calibration by risk group", fields, list(map(structs.astuple, self.values.calibration)), note, 2
        )

    def _by_site(self) -> Listing:
        fields = [Field(one.key, "Estimate", one.show) if one.key == "estimate" else one for one in self._fields()]
        rows = [
            [site.site, *_cells(one, fields), site.n, site.events]
            for site in self.values.by_site
            for one in site.measures
        ]
        refitted = self.values.fitted or self.values.baseline_fitted
        title = "At each site, left out of the fit in turn" if refitted else "At each site"
        return Listing(
            title, [Field("site", "Site"), *fields, Field("n", "Rows"), Field("events", "Events")], rows, "", 2
        )

    def _model(self) -> Listing:
        values, note = self.values, ""
        if values.baseline:
            pairs = zip(values.baseline, self.options.times, strict=True)
            survival = ", ".join(f"{share:.4f} at {time:g}" for share, time in pairs)
            note = f"For a score of {values.centre:.6g}, the baseline survival is {survival}."
        fields = [Field("term", "Term"), Field("coefficient", "Coefficient")]
        return Listing("The model", fields, list(values.terms.items()), note)


def _cells(measure: Measure, fields: list[Field]) -> list[Cell]:
    return [getattr(measure, field.key) for field in fields]
