"""One object for a deployed or an embedded federation."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from coxveil.api.base import Analyses
from coxveil.api.counts import CountAnalyses
from coxveil.api.cox import CoxAnalyses
from coxveil.api.curves import CurveAnalyses
from coxveil.api.local import HonestSites, LocalSites, PathLike, SiteData
from coxveil.api.rehearsal import RehearsalAnalyses
from coxveil.api.sampling import SamplingAnalyses
from coxveil.api.selection import SelectionAnalyses
from coxveil.api.sweep import SweepAnalyses
from coxveil.results.base import Result
from coxveil.results.listing import printable
from coxveil.results.loading import result_of
from coxveil_core.errors import InputError
from coxveil_core.study.study import Study

if TYPE_CHECKING:
    import pandas as pd


class Federation(
    CoxAnalyses,
    CurveAnalyses,
    CountAnalyses,
    SelectionAnalyses,
    SamplingAnalyses,
    RehearsalAnalyses,
    SweepAnalyses,
    Analyses,
):
    """The sites of one study, with a method for each analysis. Make one with `local` or `connect`.

    Use it in a `with` block, or call `close`.
    """

    @classmethod
    def local(
        cls, data: SiteData, study: PathLike | Study | None = None, honest_sites: HonestSites = None
    ) -> "Federation":
        """An embedded federation, with real encryption, over rows that you hold.

        `data` is a folder with one file for each site, or a mapping from site names to DataFrames or files. Without
        a `study`, exact analyses infer the columns. `honest_sites` is by default all sites but one.
        """
        if study is not None and not isinstance(study, Study):
            from coxveil_core.study.loading import load_study

            study = load_study(Path(study))
        return cls(LocalSites(data, study, honest_sites, lambda line: print(printable(line), file=sys.stderr)))

    @classmethod
    def connect(cls, home: PathLike | None = None, study: PathLike | None = None) -> "Federation":
        """A running federation, as the analyst whose identity is in `home` ($COXVEIL_HOME, else ~/.coxveil).

        `study` is the name or the file of one of that analyst's studies, and is needed only if there are several.
        """
        from coxveil.enrolment.home import Home

        folder = Home.default() if home is None else Home(Path(home))
        if home is None and not folder.identity_path.exists():
            raise InputError(
                f"You have no identity in {folder.path}, so there is no federation to ask. For files of your own, give "
                "--local DIR (in Python, Federation.local). Otherwise name your home with --home or COXVEIL_HOME."
            )
        return cls(folder.analyst(study if study is None or isinstance(study, str) else Path(study)))

    def fetch(self, job: str) -> Result:
        """The result of a job that was submitted earlier, waiting for it if need be. It spends nothing."""
        return result_of(self._analyst().follow(job, self.progress))

    def cancel(self, job: str) -> str:
        """Stop a job, and return its state. The sites free what it had reserved and not yet spent."""
        return self._analyst().cancel(job).state

    def budget(self) -> "pd.DataFrame":
        """What each site has spent and has left, by its own signed word."""
        import pandas as pd

        from coxveil.results.budget import budget_figures

        return pd.DataFrame([budget_figures(*site) for site in self._analyst().budget().items()]).set_index("site")

    def close(self) -> None:
        self._sites.close()

    def __enter__(self) -> "Federation":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
