"""A folder with one data file for each site."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from coxveil_core.errors import InputError
from coxveil_site.sources import formats

_DOUBTFUL = (".dat", ".data", ".psv", ".asc")
"""Often a table, but other programs use these endings too."""
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *_DOUBTFUL, *formats.SUFFIXES)
_UNREADABLE = (".xls", ".xlsb", ".ods", ".rds", ".rdata", ".rda", ".gz", ".feather")
_COMPANIONS = (
    *(".yaml", ".yml", ".sas7bcat", ".md", ".pdf", ".html", ".docx", ".png", ".svg", ".log", ".bak"),
    *(".py", ".r", ".rmd", ".rproj", ".ipynb", ".sql", ".sas", ".do", ".sps", ".sh"),
)


def site_files(folder: str | Path) -> dict[str, Path]:
    """Each data file by its site's name, sorted. Hidden files, lock files and a README are passed over."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name a folder that holds one data file for each site.")
    files: dict[str, Path] = {}
    for path in (path for path in _entries(folder) if not path.is_dir()):
        if path.suffix.lower() in _UNREADABLE:
            raise InputError(f"Cannot read {path}. Save it as CSV, xlsx or Parquet, or move it out of the folder.")
        if path.suffix.lower() in SUFFIXES and files.setdefault(name := site_name(path.stem), path) != path:
            raise InputError(f"{files[name]} and {path} would both be the site {name!r}. Rename or remove one.")
    if not files:
        raise InputError(f"{folder} holds no data file. Put one CSV, TSV, xlsx or Parquet file there for each site.")
    return dict(sorted(files.items()))


def folder_doubts(folder: str | Path) -> Iterator[str]:
    """No site may be left out of an analysis, or added to it, without a word."""
    for path in _entries(Path(folder)):
        suffix = path.suffix.lower()
        if path.is_dir():
            if suffix in SUFFIXES:
                yield f"{path} is a folder, so it is left out. If it is a site's data, save it as one file."
        elif suffix in _DOUBTFUL:
            yield f"{path} is read as the site {site_name(path.stem)!r}. If it is no site's data, move it elsewhere."
        elif suffix not in (*SUFFIXES, *_COMPANIONS):
            yield (
                f"{path} is left out, because its ending is not that of a data file. If it is a site's data, save it "
                "as CSV, xlsx or Parquet."
            )


def _entries(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not (path.name.startswith((".", "~$")) or path.stem.lower() == "readme" or path.name == "LICENSE"):
            yield path


def site_name(stem: str) -> str:
    """A valid party name for any text."""
    letters = unicodedata.normalize("NFKD", stem.casefold())
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    name = re.sub(r"[^a-z0-9]+", "-", unaccented)[:63].strip("-")
    return name or "site-" + hashlib.sha256(letters.encode(errors="replace")).hexdigest()[:8]
