"""Where a command's result goes."""

import os
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coxveil.analyst.arguments import require_new_folder
from coxveil.analyst.commands.interface import full_json
from coxveil.analyst.views.figures import FontWarning, image_format
from coxveil.analyst.views.listing import printable
from coxveil_core.errors import CoxveilError, InputError

if TYPE_CHECKING:
    from coxveil.analyst.views.base import Result


def say(line: str) -> None:
    """A line of progress, or a warning. Standard output is kept for the result."""
    click.echo(printable(line), err=True)


@dataclass(frozen=True)
class Output:
    """Making one checks its paths, so that a mistyped name costs no privacy budget."""

    json: bool = False
    report: Path | None = None
    csv: Path | None = None
    plot: Path | None = None
    save: Path | None = None
    survival: Path | None = None
    draws: Path | None = None
    full_json: bool = False
    """Print every form of the result, for a client in another language."""
    rows: Path | None = None

    def __post_init__(self) -> None:
        if self.plot is not None:
            image_format(self.plot)
        if self.survival is not None and self.survival.suffix.lower() != ".csv":
            image_format(self.survival)
        if self.draws is not None and self.draws.suffix.lower() != ".json":
            raise InputError(f"--draws writes ArviZ's JSON layout, so end {self.draws} in .json.")
        if self.rows is not None:
            require_new_folder(self.rows)
        taken: dict[Path, str] = {}
        for flag, path in self.files.items():
            _require_writable(flag, path / "README.txt" if flag == "--rows" and path.is_dir() else path)
            if (other := taken.setdefault(path.resolve(), flag)) != flag:
                raise InputError(f"{other} and {flag} both name the same file. Give each its own.")

    @property
    def files(self) -> dict[str, Path]:
        names = ("rows", "save", "csv", "plot", "survival", "draws", "report")
        paths = {f"--{name}": getattr(self, name) for name in names}
        return {flag: path for flag, path in paths.items() if path is not None}

    def emit(self, result: "Result", *others: "Result") -> None:
        """Print the result and write its files. `others` join it in the report.

        One failure does not stop the other outputs, and the result is then saved, since it may have been paid for.
        """
        steps: dict[str, Callable[[Path], None]] = {
            "--save": result.save,
            "--csv": result.to_csv,
            "--plot": result.save_plot,
            "--survival": result.save_survival,
            "--draws": result.save_draws,
            "--rows": result.save_rows,
            "--report": lambda path: result.report(path, *others),
        }
        failures: dict[str, Exception] = {}
        try:
            click.echo(self._printed(result))
        except Exception as error:
            failures["Printing"] = error
        for warning in result.warnings:
            say(f"Warning: {warning}")
        for flag, path in self.files.items():
            try:
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always", FontWarning)
                    steps[flag](path)
                for each in caught:
                    say(f"Warning: {each.message}")
                say(f"Wrote {path}")
            except Exception as error:
                failures[flag] = error
        if list(failures) == ["Printing"] and isinstance(failures["Printing"], BrokenPipeError):
            raise failures["Printing"]
        if failures:
            kept = self.save if self.save and "--save" not in failures else _rescue(result)
            causes = " ".join(f"{step} failed: {str(error).rstrip('.')}." for step, error in failures.items())
            raise CoxveilError(f"{causes} The result is kept in {kept}, which `coxveil show` opens.")

    def _printed(self, result: "Result") -> str | bytes:
        if self.full_json:
            return full_json(result)
        return result.to_json().encode() if self.json else result.text(warnings=False)


def _rescue(result: "Result") -> Path:
    handle, name = tempfile.mkstemp(".json", "coxveil-result-")
    os.close(handle)
    result.save(name)
    return Path(name)


def _require_writable(flag: str, path: Path) -> None:
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{flag} {path} is a folder. Give the name of a file.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{flag} {path} is read-only. Choose another name.")
    if path.exists() and not path.is_file():
        return
    if not folder.is_dir():
        raise InputError(f"{flag} {path}: cannot write, as there is no folder {folder}. Create it first.")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"{flag} {path}: cannot write in {folder} ({error.strerror}). Choose another place."
        ) from error
