"""What a report needs of a result. A result knows how to write a report, so the report must not know `Result`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from coxveil.analyst.views.figures import Plot
from coxveil.analyst.views.listing import Listing
from coxveil_core.engine.outcome import Outcome, Privacy


@dataclass(frozen=True, kw_only=True)
class Cases:
    """Whom a result rests on. `left_out` counts rows by reason, where the result tells them."""

    n: float
    events: float | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)
    is_everyone: bool = False
    """Whether `n` is every patient whom the filter keeps, whatever values they lack."""
    filtered_rows: int | None = None
    """The rows that the filter keeps, if they were counted exactly."""

    @classmethod
    def of_rows(cls, n: float, events: float | None, left_out: Mapping[str, int]) -> "Cases":
        """For an exact result whose every row is either among the `n` or left out."""
        others = sum(rows for reason, rows in left_out.items() if reason != "filter")
        return cls(n=n, events=events, left_out=left_out, filtered_rows=round(n) + others)


@dataclass(frozen=True, kw_only=True)
class View:
    """A result as people read it, in a terminal, a notebook or a report. All of it is plain text."""

    title: str
    paper_title: str = ""
    """For a plan's report, if `title` would not do among numbered tables."""
    subject: str = ""
    """What was asked, such as the formula."""
    facts: Sequence[tuple[str, str]] = ()
    """A few labelled figures, such as ("Events", "133")."""
    listings: Sequence[Listing]
    plots: Sequence[Plot] = ()
    methods: str
    """The statistical method, in a manuscript's past tense. The report adds the encryption and the privacy."""
    cases: Cases | None = None
    """Needed only if the result's `n`, `events` and `left_out` do not say it."""


class Section(Protocol):
    outcome: Outcome

    def view(self) -> View: ...

    @property
    def warnings(self) -> Sequence[str]: ...

    @property
    def privacy(self) -> Privacy | None: ...

    @property
    def privacy_label(self) -> str: ...

    @property
    def privacy_statement(self) -> str: ...
