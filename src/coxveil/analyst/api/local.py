"""Sites' rows that the user holds, and the embedded federation that serves them."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from coxveil_core.errors import InputError
from coxveil_core.study.response import split_formula
from coxveil_core.study.study import Study
from coxveil_core.study.table import Table
from coxveil_core.wire.rosters import honest_on_roster

if TYPE_CHECKING:
    import pandas as pd

    from coxveil.analyst.client import Analyst
    from coxveil.analyst.embedded import EmbeddedFederation
    from coxveil_site.sources.examination import Examination
    from coxveil_site.sources.formats import DataSource
    from coxveil_site.sources.layout import Layout

PathLike: TypeAlias = str | os.PathLike[str]
SiteData: TypeAlias = "PathLike | Mapping[str, pd.DataFrame | PathLike]"
HonestSites: TypeAlias = int | Literal["all"] | None


@dataclass(frozen=True)
class LocalRows:
    """Every site's rows in the clear, by sorted site name. `honest_sites` is a number from 1 to N."""

    study: Study
    tables: dict[str, Table]
    honest_sites: int

    def only(self, sites: tuple[str, ...]) -> "LocalRows":
        """As a job on that roster would find them."""
        honest = honest_on_roster(self.honest_sites, len(self.tables) - len(sites))
        return LocalRows(self.study, {site: self.tables[site] for site in sites}, honest)


class LocalSites:
    """Starts the services only when a job needs them.

    Without a study the columns depend on the formula, which alone says which is the time and which the event.
    """

    def __init__(
        self,
        data: SiteData,
        study: Study | None,
        honest_sites: HonestSites,
        say: Callable[[str], None],
        verifier: bool = False,
    ) -> None:
        from coxveil_site.sources.database import locate_data
        from coxveil_site.sources.folder import folder_doubts

        self.study = study
        self._sources: dict[str, DataSource | pd.DataFrame] = dict(_sites(data))
        self._layouts: dict[str, Layout | None] = {}
        for site, source in self._sources.items():
            if isinstance(source, Path):
                self._sources[site], self._layouts[site] = locate_data(source)
        self._name = "local" if isinstance(data, Mapping) else Path(data).resolve().name or "local"
        self._honest_sites = count_honest(honest_sites, len(self._sources))
        self._say, self._verifier = say, verifier
        self._warned: set[str] = set()
        self._rows: LocalRows | None = None
        self._examined: list[Examination] = []
        self._formula: str | None = None
        self._embedded: EmbeddedFederation | None = None
        self._warn(() if isinstance(data, Mapping) else folder_doubts(Path(data)))
        if study is not None:
            self.cohort(None)

    def cohort(self, formula: str | None) -> LocalRows:
        from coxveil_site.sources import Sample

        if self._rows is None or (self.study is None and formula != self._formula):
            study, sample = self.study, None
            if study is None:
                sample = Sample(self._sources, formula, self._layouts)
                study = Study(name=self._name, columns=sample.dictionary)
            if self._rows is None or self._rows.study != study:
                self.close()
                if sample is not None:
                    self._announce(study)
                self._rows = self._read(study)
            self._formula = formula
            self._warn(sample.doubts() if sample else ())
        if interval := _interval(formula):
            self._warn(doubt for site in self._examined for doubt in site.overlaps(*interval))
        return self._rows

    def analyst(self, formula: str | None) -> "Analyst":
        from coxveil.analyst.embedded import EmbeddedFederation

        cohort = self.cohort(formula)
        if self._embedded is None:
            self._embedded = EmbeddedFederation(
                cohort.study, cohort.tables, cohort.honest_sites, verifier=self._verifier
            )
        return self._embedded.analyst

    def close(self) -> None:
        if self._embedded is not None:
            self._embedded.close()
            self._embedded = None

    def _read(self, study: Study) -> LocalRows:
        from coxveil_site.sources.database import Database
        from coxveil_site.sources.examination import examine, examine_frame

        examined = {
            site: examine(source, study.columns, self._layouts[site])
            if isinstance(source, Path | Database)
            else examine_frame(source, study.columns, site)
            for site, source in self._sources.items()
        }
        self._examined = list(examined.values())
        self._warn(doubt for site in self._examined for doubt in site.doubts())
        return LocalRows(study, {site: found.table for site, found in examined.items()}, self._honest_sites)

    def _announce(self, study: Study) -> None:
        from coxveil_core.study.loading import dump_study

        self._say("No study was given, so this one was inferred from the rows:")
        for line in dump_study(study).splitlines():
            self._say(f"  {line}")

    def _warn(self, doubts: Iterable[str]) -> None:
        for doubt in doubts:
            if doubt not in self._warned:
                self._warned.add(doubt)
                self._say(f"Warning: {doubt}")


def _interval(formula: str | None) -> tuple[str, str] | None:
    """The columns of a start–stop model. A faulty formula is for the analysis to refuse."""
    with suppress(InputError):
        if isinstance(formula, str) and (response := split_formula(formula)[0]).start is not None:
            return response.start, response.stop
    return None


def _sites(data: SiteData) -> "dict[str, Path | pd.DataFrame]":
    from coxveil_site.sources import site_files, site_name

    if isinstance(data, str | os.PathLike):
        return dict(site_files(Path(data)))
    if not isinstance(data, Mapping) or not data:
        raise InputError("Give a folder with one file for each site, or a mapping from site names to DataFrames.")
    sources: dict[str, Path | pd.DataFrame] = {}
    for label, source in data.items():
        if (site := site_name(str(label))) in sources:
            raise InputError(f"Two sites would both be named {site!r}. Give each its own name.")
        if not isinstance(source, str | os.PathLike) and not hasattr(source, "iloc"):
            raise InputError(f"The site {site} needs a pandas DataFrame or a file, not a {type(source).__name__}.")
        sources[site] = Path(source) if isinstance(source, str | os.PathLike) else source
    return dict(sorted(sources.items()))


def count_honest(honest_sites: HonestSites, sites: int) -> int:
    if honest_sites is None:
        return max(1, sites - 1)
    if honest_sites == "all":
        return sites
    if not isinstance(honest_sites, int) or not 1 <= honest_sites <= sites:
        raise InputError(f"The number of honest sites must be 'all' or from 1 to {sites}, not {honest_sites!r}.")
    return honest_sites
