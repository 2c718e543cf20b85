"""What every result can do. A subclass supplies `table` and `view`, and gets every output from those."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from coxveil.results.figures import Plot, image_format
from coxveil.results.listing import Listing, paragraph, printable
from coxveil.results.privacy import ceiling, privacy_statement
from coxveil_core.analyses.outcome import Outcome, Privacy
from coxveil_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class AnalysisWarning(UserWarning):
    """A result needs care, as when a coefficient may be infinite or noise swamps the signal."""


@dataclass(frozen=True, kw_only=True)
class View:
    """A result as people read it, in a terminal, a notebook or a report. All of it is plain text."""

    title: str
    subject: str = ""
    """What was asked, such as the formula."""
    facts: Sequence[tuple[str, str]] = ()
    """A few labelled figures, such as ("Events", "133")."""
    listings: Sequence[Listing]
    plots: Sequence[Plot] = ()
    methods: str
    """The statistical method, in a manuscript's past tense. The report adds the encryption and the privacy."""


class Result(ABC):
    """A finished job. It holds no connection, so it outlives its federation."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    @abstractmethod
    def table(self) -> Listing:
        """The main table, at full precision: `summary` and the CSV file."""

    @abstractmethod
    def view(self) -> View: ...

    def _json_fields(self) -> dict[str, Any]:
        return self.outcome.result

    @property
    def summary(self) -> "pd.DataFrame":
        return self.table().frame()

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.outcome.result.get("warnings", ()))

    @property
    def rounds(self) -> int:
        return self.outcome.rounds

    @property
    def privacy(self) -> Privacy | None:
        """The guarantee, or None if there is none."""
        return self.outcome.privacy

    @property
    def privacy_statement(self) -> str:
        return privacy_statement(self.outcome)

    @property
    def privacy_label(self) -> str:
        """The statement in a few words."""
        return f"Private: ε = {ceiling(self.privacy.epsilon)}" if self.privacy else "No privacy guarantee"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        return self._main_plot().show(ax)

    def to_json(self) -> str:
        """What `--json` prints: strict JSON, with null for whatever is not a finite number."""
        outcome = self.outcome
        names = ("analysis", "options", "study", "sites", "job", "rounds", "privacy", "receipts")
        fields = {**self._json_fields(), "warnings": self.warnings, **{name: getattr(outcome, name) for name in names}}
        return msgspec.json.encode(fields).decode()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(path, self.table())

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG, SVG or PDF, by the file's suffix."""
        write_plot(path, self._main_plot())

    def save_survival(self, path: str | os.PathLike[str]) -> None:
        """Write a Cox fit's predicted survival: the table to a .csv file, or else the plot."""
        raise InputError(f"This result ({self.view().title}) has no predicted survival.")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything, with the sites' signed receipts, as JSON that `coxveil.load` reads."""
        write_file(path, msgspec.json.format(msgspec.json.encode(self.outcome)) + b"\n")

    def report(self, path: str | os.PathLike[str], *others: "Result", title: str | None = None) -> None:
        """Write one self-contained HTML page about this result and any others. It spends nothing."""
        from coxveil.report.page import render_page

        write_file(path, render_page([self, *others], title).encode())

    def text(self, *, warnings: bool = True) -> str:
        view = self.view()
        heading = printable(f"{view.title}: {view.subject}" if view.subject else view.title)
        facts = paragraph("; ".join(f"{label}: {value}".replace(" ", "\xa0") for label, value in view.facts))
        blocks = [
            f"{heading}\n{facts}".replace("\xa0", " ").rstrip(),
            *(listing.text() for listing in view.listings),
            *(paragraph(f"Warning: {warning}") for warning in self.warnings if warnings),
            paragraph(f"Privacy: {self.privacy_statement}"),
        ]
        return "\n\n".join(blocks)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from coxveil.report.page import render_cell

        return render_cell(self)

    def _main_plot(self) -> Plot:
        view = self.view()
        if not view.plots:
            raise InputError(f"This result ({view.title}) has no plot.")
        return view.plots[0]


def write_csv(path: str | os.PathLike[str], table: Listing) -> None:
    # The byte-order mark makes Excel read UTF-8.
    text = table.csv()
    write_file(path, text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def write_plot(path: str | os.PathLike[str], plot: Plot) -> None:
    write_file(path, plot.render(image_format(Path(path))))


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file in one step, so that a failure leaves the old one whole."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # such as /dev/stdout
            target.write_bytes(content)
            return
        target = target.resolve()
        draft = target.with_name(f".coxveil-{os.urandom(6).hex()}")
        try:
            draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
            draft.write_bytes(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error
