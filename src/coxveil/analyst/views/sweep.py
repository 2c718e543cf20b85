"""The result of the noisy-likelihood experiment."""

from typing import TYPE_CHECKING

import msgspec

from coxveil.analyst.views.base import Result, View
from coxveil.analyst.views.figures import Plot
from coxveil.analyst.views.listing import Field, Listing, decimals, number
from coxveil_core.analyses.sweep.options import SweepOptions, SweepResult, SweepRun
from coxveil_core.engine.outcome import Outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NAMES = {"bfgs": "BFGS", "nelder-mead": "Nelder–Mead"}
_REFERENCES = {"lifelines": "lifelines' cleartext fit", "exact": "the exact fit"}
_SIGMA = Field("sigma", "σ", "{:g}".format)


class Sweep(Result):
    """`runs` has an entry for each optimiser and σ."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self._options = msgspec.convert(outcome.options, SweepOptions)
        self._sweep = msgspec.convert(outcome.result, SweepResult)
        self.runs = self._sweep.runs

    def table(self) -> Listing:
        keys = ["optimiser", "sigma", "queries", "largest_error", "assumed_rho", "assumed_epsilon"]
        rows = [[*(getattr(run, key) for key in keys), *run.estimates] for run in self.runs]
        return Listing("", [*map(Field, keys), *(Field(f"coef({term})") for term in self._sweep.terms)], rows, index=2)

    def view(self) -> View:
        by_optimiser = {
            run.optimiser: [each for each in self.runs if each.optimiser == run.optimiser] for run in self.runs
        }
        listings = [self._check(), *map(self._runs, by_optimiser.values()), self._budget()]

        def draw(axes: "Axes") -> None:
            for name, runs in by_optimiser.items():
                points = sorted((run.sigma, run.largest_error) for run in runs if run.sigma and run.largest_error)
                axes.loglog([sigma for sigma, _ in points], [error for _, error in points], "o-", label=NAMES[name])
            axes.set(xlabel="σ, the noise on each log-likelihood", ylabel="Largest error in a coefficient")
            axes.legend()

        return View(
            title="Noisy-likelihood sweep",
            subject=self._options.formula,
            facts=[("Sites", number(len(self.outcome.sites))), ("Queries", number(self.rounds))],
            listings=[listing for listing in listings if listing.rows],
            plots=[Plot("The largest error of each run, against its noise.", draw)],
            methods=(
                "Each of N sites added N(0, σ²/N) noise to its negative Cox partial log-likelihood, and the sum was "
                f"minimised from zero by {' and '.join(NAMES[name] for name in by_optimiser)} with a relative "
                "tolerance of 1e-7. Derivatives were central differences with a step of 0.001."
            ),
        )

    def _check(self) -> Listing:
        reference, clean = self._sweep.reference, [run for run in self.runs if not run.sigma]
        if reference is None or not clean:
            return Listing("", [], [])
        run = clean[0]
        fields = [
            Field("term", "Term"),
            Field(reference.source, show=decimals(7)),
            Field("estimate", NAMES[run.optimiser], decimals(7)),
            Field("difference", show="{:.1e}".format),
        ]
        rows = [
            (term, true, ours, None if true is None else abs(ours - true))
            for term, true, ours in zip(self._sweep.terms, reference.estimates, run.estimates, strict=True)
        ]
        return Listing(f"Check at σ = 0, against {_REFERENCES[reference.source]}", fields, rows)

    def _runs(self, runs: list[SweepRun]) -> Listing:
        coefficients = [Field(term, show="{:.5f}".format) for term in self._sweep.terms]
        fields = [_SIGMA, Field("queries"), *coefficients, Field("largest error", show="{:.2g}".format)]
        rows = [(run.sigma, run.queries, *run.estimates, run.largest_error) for run in runs]
        notes = ["Queries include the Hessian's."]
        if unfinished := [f"{run.sigma:g}" for run in runs if not run.converged]:
            notes.append(f"It gave up without converging at σ = {', '.join(unfinished)}.")
        if lost := sum(run.not_evaluable for run in runs):
            notes.append(f"Queries that some site could not evaluate: {lost:,}.")
        return Listing(NAMES[runs[0].optimiser], fields, rows, " ".join(notes))

    def _budget(self) -> Listing:
        fields = [Field("Optimiser"), _SIGMA, Field("queries"), Field("ρ per query"), Field("total ρ"), Field("ε")]
        rows = [
            (
                NAMES[run.optimiser],
                run.sigma,
                run.queries,
                run.assumed_rho_per_query,
                run.assumed_rho,
                run.assumed_epsilon,
            )
            for run in self.runs
            if run.sigma
        ]
        title = (
            f"Budget at δ = {self._sweep.delta:g}, with an ASSUMED sensitivity of {self._sweep.assumed_sensitivity:g}"
        )
        note = (
            "ε = ρ + 2√(ρ ln 1/δ). Nothing holds the log-likelihood to that sensitivity, so this is no guarantee, and "
            "the ledgers record every query as unprotected. For a proven ε, use `coxveil fit --epsilon`."
        )
        return Listing(title, fields, rows, note)
