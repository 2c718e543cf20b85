"""Sites' rows that the user holds, and the embedded federation that serves them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from coxveil_core.errors import InputError
from coxveil_core.study.study import Study
from coxveil_core.study.table import Table

if TYPE_CHECKING:
    import pandas as pd

    from coxveil.analyst import Analyst
    from coxveil.embedded import EmbeddedFederation

PathLike: TypeAlias = str | os.PathLike[str]
SiteData: TypeAlias = "PathLike | Mapping[str, pd.DataFrame | PathLike]"
HonestSites: TypeAlias = int | Literal["all"] | None


@dataclass(frozen=True)
class Cohort:
    """Every site's rows in the clear, by sorted site name. `honest_sites` is a number from 1 to N."""

    study: Study
    tables: dict[str, Table]
    honest_sites: int


class LocalSites:
    """Starts the services only when a job needs them.

    Without a study the columns depend on the formula, which alone says which is the time and which the event.
    """

    def __init__(
        self, data: SiteData, study: Study | None, honest_sites: HonestSites, say: Callable[[str], None]
    ) -> None:
        self.study = study
        self._sources = _sources(data)
        self._name = "local" if isinstance(data, Mapping) else Path(data).resolve().name or "local"
        self._honest_sites = count_honest(honest_sites, len(self._sources))
        self._say = say
        self._cohort: Cohort | None = None
        self._formula: str | None = None
        self._embedded: EmbeddedFederation | None = None
        if study is not None:
            self.cohort(None)

    def cohort(self, formula: str | None) -> Cohort:
        from coxveil_site.files import Sample, read_table, table_from_frame

        if self._cohort is not None and (self.study is not None or formula == self._formula):
            return self._cohort
        study, merged = self.study, {}
        if study is None:
            sample = Sample(self._sources, formula)
            study, merged = Study(name=self._name, columns=sample.dictionary), sample.merged
        if self._cohort is None or self._cohort.study != study:
            self.close()
            if self.study is None:
                self._announce(study, merged)
            tables = {
                site: read_table(source, study.columns)
                if isinstance(source, Path)
                else table_from_frame(source, study.columns, site)
                for site, source in self._sources.items()
            }
            self._cohort = Cohort(study, tables, self._honest_sites)
        self._formula = formula
        return self._cohort

    def analyst(self, formula: str | None) -> "Analyst":
        from coxveil.embedded import EmbeddedFederation

        cohort = self.cohort(formula)
        if self._embedded is None:
            self._embedded = EmbeddedFederation(cohort.study, cohort.tables, cohort.honest_sites)
        return self._embedded.analyst

    def close(self) -> None:
        if self._embedded is not None:
            self._embedded.close()
            self._embedded = None

    def _announce(self, study: Study, merged: Mapping[str, list[str]]) -> None:
        from coxveil_core.study.loading import dump_study

        self._say("No study was given, so this one was inferred from the rows:")
        for line in dump_study(study).splitlines():
            self._say(f"  {line}")
        for name in merged.keys() & study.columns.keys():
            self._say(
                f"Warning: The column {name!r} is read with {', '.join(merged[name][:12])}. If those are different "
                "levels, list them in a study file."
            )


def _sources(data: SiteData) -> "dict[str, Path | pd.DataFrame]":
    from coxveil_site.files import site_files, site_name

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
