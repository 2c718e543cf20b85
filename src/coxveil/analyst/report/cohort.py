"""How a plan's cohort was formed, and whom each step analysed."""

from collections.abc import Sequence
from dataclasses import dataclass

from coxveil.analyst.report.section import Cases
from coxveil.analyst.views.listing import Cell, Field, Listing, in_words


@dataclass(frozen=True)
class Counted:
    """A step's cases. `is_narrower` says that it has a filter of its own, beside the plan's."""

    step: str
    cases: Cases
    is_narrower: bool
    imputes: bool = False


@dataclass(frozen=True)
class Flow:
    """From the sites' rows to the cohort, and from there to each step."""

    where: str | None
    counted: Sequence[Counted]
    is_noisy: bool
    one_row_each: bool

    @property
    def size(self) -> str:
        """The cohort's one size, or nothing if no step counted it. A count of patients goes before one of rows."""
        whole = [one.cases for one in self.counted if not one.is_narrower]
        for cases in (cases for cases in whole if cases.is_everyone):
            return f"{self.count(cases.n)} patients"
        for rows in (cases.filtered_rows for cases in whole if cases.filtered_rows is not None):
            return f"{self.count(rows)} {self.unit}"
        return ""

    @property
    def unit(self) -> str:
        return "patients" if self.one_row_each else "rows"

    @property
    def excluded(self) -> int | None:
        """The rows that the plan's filter left out. Private steps never count those."""
        return next((one.cases.left_out.get("filter", 0) for one in self._telling()), None)

    @property
    def screened(self) -> int | None:
        return next(((one.cases.filtered_rows or 0) + (self.excluded or 0) for one in self._telling()), None)

    @property
    def analysed(self) -> list[Counted]:
        return [one for one in self.counted if one.is_narrower or not one.cases.is_everyone]

    def count(self, value: float) -> str:
        return f"{'about ' if self.is_noisy else ''}{max(round(value), 0):,}"

    def left_out(self, one: Counted) -> str:
        """Whom a step left out of the cohort, and why."""
        reasons = dict(one.cases.left_out)
        filtered, excluded = reasons.pop("filter", 0), self.excluded if self.where else 0
        parts = [f"{rows:,} ({reason})" for reason, rows in reasons.items() if rows]
        if one.is_narrower:
            known = one.cases.left_out and excluded is not None
            parts.insert(0, f"{filtered - (excluded or 0):,} (its own filter)" if known else "those outside its filter")
        return in_words(parts)

    def text(self) -> str:
        who = f"those with {self.where}" if self.where else "everyone in the sites' data"
        sentences = [f"The cohort was {who}: {self.size}." if self.size else f"The cohort was {who}."]
        if self.where and self.excluded is not None:
            sentences.append(f"The filter excluded {self.excluded:,} of {self.screened:,} {self.unit}.")
        elif self.where:
            sentences.append("No step counted those whom the filter excluded.")
        if not self.size:
            sentences.append("No step counted the whole cohort.")
        if self.analysed:
            who = "Each analysis" + " that did not impute" * any(one.imputes for one in self.counted)
            sentences.append(f"{who} used its complete cases, who have a value for all of its variables.")
        if self.is_noisy:
            sentences.append("All counts include privacy noise, so a small gap between steps need not be real.")
        elif self.analysed and not self.one_row_each:
            sentences.append("Models and curves may count rows, of which a patient can have several.")
        return " ".join(sentences)

    def listing(self) -> Listing:
        rows: list[list[Cell]] = [[one.step, one.cases.n, one.cases.events, self.left_out(one)] for one in self.counted]
        return Listing("", [Field(key) for key in ("step", "n", "events", "left_out")], rows)

    def _telling(self) -> list[Counted]:
        return [one for one in self.counted if not one.is_narrower and one.cases.filtered_rows is not None]
