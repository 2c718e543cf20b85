"""One object for a deployed or an embedded federation."""

import sys
import textwrap
from typing import TYPE_CHECKING

from coxveil.analyst.analyses import plan
from coxveil.analyst.api.local import HonestSites, LocalSites, PathLike, SiteData
from coxveil.analyst.api.rehearsal import RehearsalAnalyses
from coxveil.analyst.arguments import checked, checked_path
from coxveil.analyst.catalogue import commands
from coxveil.analyst.views.base import Result
from coxveil.analyst.views.listing import printable
from coxveil.analyst.views.loading import result_of
from coxveil_core.errors import InputError
from coxveil_core.study.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from coxveil.analyst.analyses import (
        count,
        cox,
        curves,
        describe,
        effect,
        glm,
        sample,
        select,
        sweep,
        synthesize,
        validate,
    )


class Federation(RehearsalAnalyses):
    """The sites of one study, with a method for each analysis. Make one with `local` or `connect`.

    Use it in a `with` block, or call `close`.
    """

    if TYPE_CHECKING:  # only for type checkers and editors: `_add_methods` finds every analysis in the registry
        fit = cox.fit
        glm = glm.glm
        effect = effect.effect
        validate = validate.validate
        km = curves.km
        describe = describe.describe
        count = count.count
        select_rule = select.select_rule
        select_cut_point = select.select_cut_point
        select_quantile = select.select_quantile
        sample = sample.sample
        sweep = sweep.sweep
        synthesize = synthesize.synthesize

    plan_check = plan.plan_check
    plan_run = plan.plan_run

    @classmethod
    def local(
        cls,
        data: SiteData,
        study: PathLike | Study | None = None,
        honest_sites: HonestSites = None,
        *,
        verifier: bool = False,
    ) -> "Federation":
        """An embedded federation, with real encryption, over rows that you hold.

        `data` is a folder with one file for each site, or a mapping from site names to DataFrames or files. Without
        a `study`, exact analyses infer the columns. `honest_sites` is by default all sites but one. With `verifier`,
        a key holder checks every request and result, as it can in a running federation.
        """
        if study is not None and not isinstance(study, Study):
            from coxveil.party.documents import read_any_study

            study = read_any_study(checked_path("study", study))
        honest_sites = checked("honest_sites", honest_sites, HonestSites)
        return cls(
            LocalSites(
                data,
                study,
                honest_sites,
                lambda line: print(printable(line), file=sys.stderr),
                checked("verifier", verifier, bool),
            )
        )

    @classmethod
    def connect(cls, home: PathLike | None = None, study: PathLike | None = None) -> "Federation":
        """A running federation, as the analyst whose identity is in `home` ($COXVEIL_HOME, else ~/.coxveil).

        `study` is the name or the file of one of that analyst's studies, and is needed only if there are several.
        """
        from coxveil.party.home import Home

        folder = Home.default() if home is None else Home(checked_path("home", home))
        if home is None and not folder.identity_path.exists():
            raise InputError(
                f"You have no identity in {folder.path}, so there is no federation to ask. For files of your own, give "
                "--local DIR (in Python, Federation.local). Otherwise name your home with --home or COXVEIL_HOME."
            )
        return cls(folder.analyst(study if study is None or isinstance(study, str) else checked_path("study", study)))

    def fetch(self, job: str) -> Result:
        """The result of a job that was submitted earlier, waiting for it if need be. It spends nothing."""
        return result_of(self._analyst().follow(job, self.progress))

    def cancel(self, job: str) -> str:
        """Stop a job, and return its state. The sites free what it had reserved and not yet spent."""
        return self._analyst().cancel(job).state

    def budget(self) -> "pd.DataFrame":
        """What each site has spent and has left, by its own signed word. Local sites limit no queries."""
        import pandas as pd

        from coxveil.analyst.views.budget import budget_figures

        unlimited = {"unprotected_left": None} if self.is_local else {}
        rows = [budget_figures(*site) | unlimited for site in self._analyst().budget().items()]
        return pd.DataFrame(rows).set_index("site")

    def __enter__(self) -> "Federation":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _add_methods() -> None:
    for name, command in commands().items():
        lines = [
            textwrap.fill(
                f"{each.argument}: {command.explain(each)}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8
            )
            for each in command.parameters_declared
        ]
        command.method.__doc__ = "\n".join([command.description, "", "Args:", *lines])
        setattr(Federation, name, command.method)


_add_methods()
