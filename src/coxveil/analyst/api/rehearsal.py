"""Rehearsing a Cox fit at several values of ε, on rows that you hold or on synthetic cohorts."""

from collections.abc import Callable, Iterable
from typing import Any

from coxveil.analyst.analyses.cox import FIT
from coxveil.analyst.api.base import Analyses
from coxveil.analyst.api.local import HonestSites, PathLike, count_honest
from coxveil.analyst.arguments import checked, checked_path, require_callback, several
from coxveil.analyst.rehearsing import Repeats
from coxveil.analyst.simulate import Scenario, simulate
from coxveil.analyst.views.rehearsal import Rehearsed
from coxveil_core.analyses.cox.options import Ties
from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp
from coxveil_core.numerics.inference import LEVEL
from coxveil_core.study.study import Study

REPEAT = 25
MODEL_ARGUMENTS = ("formula", "where", "pooled", "ties", "level")


class RehearsalAnalyses(Analyses):
    def rehearse(
        self,
        formula: str,
        epsilon: float | Iterable[float],
        *,
        repeat: int = REPEAT,
        delta: float = zcdp.DEFAULT_DELTA,
        where: str | None = None,
        pooled: bool = False,
        ties: Ties = "efron",
        level: float = LEVEL,
        seed: int | None = None,
    ) -> Rehearsed:
        """Repeat the private fit on local rows at each `epsilon`, and compare it with the exact fit.

        It spends nothing and protects nothing. Without a `seed` the noise comes from the sites' own sampler.
        The other arguments are those of `fit`.
        """
        given = dict(locals())
        if self.study is None:
            raise InputError("A rehearsal needs a study file, for its public ranges. Give one with --study.")
        cohort = self._rehearsal_rows()
        return _repeats(given, cohort.study, cohort.honest_sites, self.progress).on([cohort.tables])


def rehearse_synthetic(
    formula: str,
    study: PathLike | Study,
    scenario: Scenario,
    epsilon: float | Iterable[float],
    *,
    repeat: int = REPEAT,
    delta: float = zcdp.DEFAULT_DELTA,
    honest_sites: HonestSites = None,
    where: str | None = None,
    pooled: bool = False,
    ties: Ties = "efron",
    level: float = LEVEL,
    seed: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Rehearsed:
    """Like `Federation.rehearse`, but with no rows: every repeat draws a new cohort from the `scenario`."""
    given = dict(locals())
    study, honest = imagined(study, scenario, honest_sites, progress)
    repeats, columns = _repeats(given, study, honest, progress), study.columns
    return repeats.on((simulate(columns, formula, scenario, repeats.seed_for(0, n)) for n in range(repeat)), scenario)


def imagined(
    study: PathLike | Study, scenario: Scenario, honest_sites: HonestSites, progress: object
) -> tuple[Study, int]:
    """Check the arguments of a synthetic rehearsal, and give its study and its number of honest sites."""
    if not isinstance(study, Study):
        from coxveil.party.documents import read_any_study

        study = read_any_study(checked_path("study", study))
    if not isinstance(scenario, Scenario):
        raise InputError("The argument scenario must be a coxveil.Scenario, such as Scenario(patients=2000).")
    require_callback("progress", progress)
    return study, count_honest(checked("honest_sites", honest_sites, HonestSites), scenario.sites)


def _repeats(given: dict[str, Any], study: Study, honest: int, progress: Callable[[str], None] | None) -> Repeats:
    epsilons = sorted(set(checked("epsilon", several(given["epsilon"]), list[float])))
    if not epsilons:
        raise InputError("Give ε as one or more numbers, such as 1 and 4.")
    model = {name: given[name] for name in (*MODEL_ARGUMENTS, "delta")}
    values, spendings = zip(*(FIT.read({**model, "epsilon": epsilon}) for epsilon in epsilons), strict=True)
    repeat, seed = checked("repeat", given["repeat"], int), checked("seed", given["seed"], int | None)
    return Repeats(FIT, values[0], spendings, repeat, study, honest, seed, progress)
