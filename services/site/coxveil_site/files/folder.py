"""A folder with one data file for each site."""

import hashlib
import re
import unicodedata
from pathlib import Path

from coxveil_core.errors import InputError

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq")
_UNREADABLE = (".xls", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".gz", ".feather")


def site_files(folder: str | Path) -> dict[str, Path]:
    """Each data file by its site's name, sorted. Hidden files, lock files and a README are passed over."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name a folder that holds one data file for each site.")
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.stem.lower() == "readme" or path.is_dir():
            continue
        if path.suffix.lower() in _UNREADABLE:
            # To pass it over would leave a site out of the analysis without a word.
            raise InputError(f"Cannot read {path}. Save it as CSV, xlsx or Parquet, or move it out of the folder.")
        if path.suffix.lower() in SUFFIXES and files.setdefault(name := site_name(path.stem), path) != path:
            raise InputError(f"{files[name]} and {path} would both be the site {name!r}. Rename or remove one.")
    if not files:
        raise InputError(f"{folder} holds no data file. Put one CSV, TSV, xlsx or Parquet file there for each site.")
    return dict(sorted(files.items()))


def site_name(stem: str) -> str:
    """A valid party name for any text."""
    letters = unicodedata.normalize("NFKD", stem.casefold())
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    name = re.sub(r"[^a-z0-9]+", "-", unaccented)[:63].strip("-")
    return name or "site-" + hashlib.sha256(letters.encode(errors="replace")).hexdigest()[:8]
