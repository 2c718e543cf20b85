"""Where a command's result goes."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coxveil.results.figures import image_format
from coxveil.results.listing import printable
from coxveil_core.errors import CoxveilError, InputError

if TYPE_CHECKING:
    from coxveil.results.base import Result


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

    def __post_init__(self) -> None:
        if self.plot is not None:
            image_format(self.plot)
        if self.survival is not None and self.survival.suffix.lower() != ".csv":
            image_format(self.survival)
        for flag, path in self.files.items():
            _require_writable(flag, path)
        if len({path.resolve() for path in self.files.values()}) < len(self.files):
            raise InputError(f"Two of {', '.join(self.files)} name the same file. Give each its own.")

    @property
    def files(self) -> dict[str, Path]:
        paths = {f"--{name}": getattr(self, name) for name in ("save", "csv", "plot", "survival", "report")}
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
            "--report": lambda path: result.report(path, *others),
        }
        failures: dict[str, Exception] = {}
        try:
            click.echo(result.to_json().encode() if self.json else result.text(warnings=False))
        except Exception as error:
            failures["Printing"] = error
        for warning in result.warnings:
            say(f"Warning: {warning}")
        for flag, path in self.files.items():
            try:
                steps[flag](path)
                say(f"Wrote {path}")
            except Exception as error:
                failures[flag] = error
        if list(failures) == ["Printing"] and isinstance(failures["Printing"], BrokenPipeError):
            raise failures["Printing"]
        if failures:
            kept = self.save if self.save and "--save" not in failures else _rescue(result)
            causes = " ".join(f"{step} failed: {str(error).rstrip('.')}." for step, error in failures.items())
            raise CoxveilError(f"{causes} The result is kept in {kept}, which `coxveil show` opens.")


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
        raise InputError(f"{flag} {path}: there is no folder {folder}. Create it, or choose another place.")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"{flag} {path}: cannot write in {folder} ({error.strerror}). Choose another place."
        ) from error
