"""What every result can do. A subclass supplies `table` and `view`, and gets every output from those."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from warnings import warn

import msgspec

from coxveil.analyst.arguments import checked, checked_path
from coxveil.analyst.report.section import Cases as Cases
from coxveil.analyst.report.section import View as View
from coxveil.analyst.views.assurance import assurance_statement
from coxveil.analyst.views.figures import Plot, image_format
from coxveil.analyst.views.listing import Listing, paragraph, printable
from coxveil.analyst.views.privacy import ceiling, privacy_statement
from coxveil_core.engine.outcome import Outcome, Privacy
from coxveil_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class AnalysisWarning(UserWarning):
    """A result needs care, as when a coefficient may be infinite or noise swamps the signal."""


class Result(ABC):
    """A finished job. It holds no connection, so it outlives its federation."""

    predicts = False
    """Whether it is a model of its `formula`, with `coefficients` from which new patients can be scored."""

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
        if self.outcome.rehearsed:
            return "Rehearsal: no guarantee"
        return f"Private: ε = {ceiling(self.privacy.epsilon)}" if self.privacy else "No privacy guarantee"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        return self._main_plot().show(ax)

    def predictor(self, step: str | None = None) -> "Result":
        """The model that `predict` uses: this result, or a step of a plan."""
        if step is not None:
            raise InputError(f"This result ({self.view().title}) is not a plan's, so it has no steps.")
        if not self.predicts:
            raise InputError(f"This result ({self.view().title}) cannot predict. Give the result of `fit` or `glm`.")
        return self

    def predict(
        self,
        data: "pd.DataFrame | str | os.PathLike[str]",
        *,
        type: str | None = None,
        times: float | Iterable[float] | None = None,
        site: str | None = None,
        reference: Mapping[str, Any] | None = None,
        level: float | None = None,
        id: str | None = None,
        step: str | None = None,
        study: str | os.PathLike[str] | None = None,
    ) -> "pd.DataFrame":
        """Predict for new patients, with `estimate`, `se`, `ci_low` and `ci_high`. It asks no site and spends nothing.

        data: A DataFrame, whose index the predictions keep, or a file in any format that a site reads.
        type: For a Cox model 'lp' (the default), 'risk' or 'survival', which is 'incidence' in a Fine-Gray model. For a
            GLM 'response' (the default) or 'link'.
        times: Predict survival at these, with a row for each patient and `time`. The fit needs `baseline=True`.
        site: Whose baseline hazard or intercept to use, where each site has its own.
        reference: Give 'lp' and 'risk' against a patient with these values, and not against zero for every term.
        level: The probability that an interval holds, by default the fit's.
        id: Index the predictions by this column's text.
        step: Which step of a plan to predict from, if it has several models.
        study: The study file, for an older result that does not record its columns.
        """
        from coxveil.analyst.predicting.predictions import predict

        outcome = self.predictor(checked("step", step, str | None)).outcome
        found = predict(
            outcome,
            data,
            kind=type,
            times=times,
            site=site,
            reference=reference,
            level=level,
            id_column=id,
            study=study,
        )
        for warning in found.warnings:
            warn(warning, AnalysisWarning, stacklevel=2)
        return found.frame(None if isinstance(data, str | os.PathLike) else data.index)

    def to_json(self) -> str:
        """What `--json` prints: strict JSON, with null for whatever is not a finite number."""
        outcome = self.outcome
        names = ("analysis", "options", "study", "sites", "job", "rounds", "privacy", "receipts")
        fields = {**self._json_fields(), "warnings": self.warnings, **{name: getattr(outcome, name) for name in names}}
        fields |= {"absent_sites": outcome.absent_sites} if outcome.absent_sites else {}
        fields |= {"verifier": outcome.verifier or None, "checked_decryptions": outcome.checked_decryptions}
        return msgspec.json.encode(fields | {"job": outcome.job or None}).decode()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(path, self.table())

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG, SVG or PDF, by the file's suffix."""
        write_plot(path, self._main_plot())

    def save_survival(self, path: str | os.PathLike[str]) -> None:
        """Write a Cox fit's predicted survival: the table to a .csv file, or else the plot."""
        raise InputError(f"This result ({self.view().title}) has no predicted survival.")

    def save_draws(self, path: str | os.PathLike[str]) -> None:
        """Write a posterior's draws, for ArviZ."""
        raise InputError(f"This result ({self.view().title}) has no draws.")

    def save_rows(self, path: str | os.PathLike[str]) -> None:
        """Write a synthetic cohort's site files."""
        raise InputError(f"This result ({self.view().title}) has no synthetic rows.")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything, with the sites' signed receipts, as JSON that `coxveil.load` reads."""
        write_file(path, msgspec.json.format(msgspec.json.encode(self.outcome)) + b"\n")

    def report(self, path: str | os.PathLike[str], *others: "Result", title: str | None = None) -> None:
        """Write one self-contained HTML page about this result and any others. It spends nothing."""
        if not all(isinstance(other, Result) for other in others):
            raise InputError("A report takes results. Pass each as its own argument, and a title as title='...'.")
        write_file(path, self._page(others, checked("title", title, str | None)).encode())

    def text(self, *, warnings: bool = True) -> str:
        view = self.view()
        heading = printable(f"{view.title}: {view.subject}" if view.subject else view.title)
        facts = paragraph("; ".join(f"{label}: {value}".replace(" ", "\xa0") for label, value in view.facts))
        blocks = [
            f"{heading}\n{facts}".replace("\xa0", " ").rstrip(),
            *(listing.text() for listing in view.listings),
            *(paragraph(f"Warning: {warning}") for warning in self.warnings if warnings),
            self._closing(),
        ]
        return "\n\n".join(blocks)

    def _closing(self) -> str:
        statements = {"Checks": assurance_statement(self.outcome), "Privacy": self.privacy_statement}
        return "\n".join(paragraph(f"{label}: {text}") for label, text in statements.items() if text)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from coxveil.analyst.report.page import render_cell

        return render_cell(self)

    def _page(self, others: tuple["Result", ...], title: str | None) -> str:
        from coxveil.analyst.report.page import render_page

        return render_page([self, *others], title)

    def _main_plot(self) -> Plot:
        view = self.view()
        if not view.plots:
            raise InputError(f"This result ({view.title}) has no plot.")
        return view.plots[0]


def write_csv(path: str | os.PathLike[str], table: Listing) -> None:
    write_file(path, table.csv_file())


def write_plot(path: str | os.PathLike[str], plot: Plot) -> None:
    write_file(path, plot.render(image_format(checked_path("path", path))))


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file in one step, so that a failure leaves the old one whole."""
    target = checked_path("path", path).expanduser()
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
