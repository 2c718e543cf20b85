"""The winner of a private choice, and how far it can be from the best."""

import math

import msgspec

from coxveil.analyst.views.base import Result, View
from coxveil.analyst.views.listing import Cell, Field, Listing, percent
from coxveil_core.analyses.select.options import Choice, Quantile, SelectOptions
from coxveil_core.engine.outcome import Outcome

_HOW = {
    "exponential": "by the exponential mechanism, drawn by a key holder who saw the summed scores",
    "gaussian": "from scores released with Gaussian noise",
}
_KEYS = ("winner", "value", "candidates", "mechanism", "bound", "level", "n", "accuracy_bound", "sample_size")


class Selection(Result):
    """`summary` has one row. No score is published, so there is nothing to plot."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.options = msgspec.convert(outcome.options, SelectOptions)
        self.values = msgspec.convert(outcome.result, Choice)

    @property
    def winner(self) -> str:
        """A rule, which can serve as a filter, or a quantile as text."""
        return self.values.winner

    @property
    def value(self) -> float | None:
        """The cut-point or the quantile."""
        return self.values.value

    def table(self) -> Listing:
        return Listing("", [Field(key) for key in _KEYS], [[getattr(self.values, key) for key in _KEYS]])

    def view(self) -> View:
        question, choice = self.options.question, self.values
        patients, sure = math.ceil(choice.bound), f"With probability {percent(choice.level)}"
        fields = [Field("winner", "Winner"), Field("bound", "Bound (patients)")]
        row: list[Cell] = [choice.winner, patients]
        if isinstance(question, Quantile):
            subject = f"the {question.probability:g} quantile of {question.column}"
            note = (
                f"{sure}, its rank is within {patients:,} patients of the target, but for one step of the candidates."
            )
            methods = f"The {question.probability:g} quantile of {question.column} was found by bisection, each step"
        else:
            metric = "balanced accuracy" if question.metric == "balanced" else "accuracy"
            subject = f"the best predictor of {question.outcome} by time {question.at:g}"
            fields += [Field("accuracy_bound", f"Bound ({metric})", "{:.3f}".format)]
            fields += [Field("sample_size", "Patients needed")]
            row += [choice.accuracy_bound, choice.sample_size]
            note = (
                f"{sure}, the winner is within the bound of the best candidate on these patients. With the patients "
                f"needed, its {metric} in the population is within {question.tolerance:g} of the best."
            )
            methods = (
                f"Among {choice.candidates} rules fixed beforehand, one was sought to predict an event by time "
                f"{question.at:g} with the best {metric}, weighted by the inverse probability of censoring. It was"
            )
        return View(
            title="Private selection",
            subject=subject + (f", where {self.options.where}" if self.options.where else ""),
            facts=[("Candidates", f"{choice.candidates:,}"), ("Mechanism", choice.mechanism)],
            listings=[Listing("", fields, [row], note)],
            methods=f"{methods} chosen {_HOW[choice.mechanism]}.",
        )
