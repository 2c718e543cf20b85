"""The accountants' answers, side by side. No job is behind them."""

from typing import TYPE_CHECKING

import msgspec

from coxveil.analyst.views.listing import Field, Listing, number, paragraph
from coxveil_core.numerics.accountants import Comparison

if TYPE_CHECKING:
    import pandas as pd


class Accounting:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison

    @property
    def rho(self) -> float:
        """The total that a ledger would count."""
        return self.comparison.rho

    @property
    def job_epsilon(self) -> float | None:
        """For a total ε, the `epsilon` that each of that many jobs may have."""
        return self.comparison.job_epsilon

    @property
    def summary(self) -> "pd.DataFrame":
        return self.table().frame()

    def table(self) -> Listing:
        asked = self.comparison
        if asked.given == "epsilon":
            fields = [Field("sigma", "Gaussian σ"), Field("query_epsilon", "or pure ε each")]
        else:
            fields = [Field("epsilon", "Total ε")]
        rows = [[answer.accountant, *(getattr(answer, field.key) for field in fields)] for answer in asked.accountants]
        note = f"Sites keep their budgets by the row named ledger, where ρ = {number(asked.rho, 5)}."
        if any(None in row for row in rows):
            note += " NA: that rule does not apply. The classic Gaussian bound, for one, holds only below ε = 1."
        return Listing(self._question(), [Field("accountant", "Accountant"), *fields], rows, note)

    def to_json(self) -> str:
        return msgspec.json.encode(self.comparison).decode()

    def text(self) -> str:
        return "\n\n".join(filter(None, [paragraph(self._for_jobs()), self.table().text()]))

    def __repr__(self) -> str:
        return self.text()

    def _for_jobs(self) -> str:
        asked = self.comparison
        if asked.job_epsilon is None:
            return ""
        jobs = "One job" if asked.queries == 1 else f"Each of {asked.queries:,} jobs"
        group = f" for groups of {asked.group:,} patients" if asked.group > 1 else ""
        return (
            f"{jobs} may have --epsilon {asked.job_epsilon:g}, within a total ε = "
            f"{number(asked.accountants[0].epsilon)}{group} at δ = {asked.delta:g}. "
            "The table below is for single noisy sums, and its pure ε is not a job's --epsilon."
        )

    def _question(self) -> str:
        asked, first = self.comparison, self.comparison.accountants[0]
        queries = f"{asked.queries:,} {'query' if asked.queries == 1 else 'queries'}"
        sensitive = f"{queries} of sensitivity {asked.sensitivity:g}"
        question = {
            "sigma": f"The cost of {sensitive} with Gaussian noise σ = {number(first.sigma)}",
            "query_epsilon": f"The cost of {queries} of pure ε = {number(first.query_epsilon)}",
            "epsilon": f"The noise for {sensitive} within a total ε = {number(first.epsilon)}",
        }[asked.given]
        group = f", for groups of {asked.group:,} patients" if asked.group > 1 else ""
        return f"{question}, at δ = {asked.delta:g}{group}"
