"""How many sites hold each arm, and the consent of one that alone does.

Sums over an arm that one site holds are that site's own values. So is a hazard ratio by site, if one site holds both
arms. No site can tell that from its own rows, so the job counts the holders before it opens anything by arm. Where the
count is 1, it enters a step whose census says `own_values` at that site and no other. The site's policy then decides,
and a refusal ends the job.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from coxveil_core.analyses.effect.comparison import Comparison
from coxveil_core.analyses.effect.weights import WEIGHT, Weighting, weight_column
from coxveil_core.arrays import Floats
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.statistic import Needs, Nothing, Scope, SiteHalf, Statistic, Step
from coxveil_core.study.model import ModelSpec, parse_model
from coxveil_core.study.table import Census, Table

_COUNTING = "holders"
_SOLE = "sole holder of the control arm", "sole holder of the treated arm", "sole holder of both arms"


@dataclass(frozen=True)
class Holders:
    """Numbers of sites. To hold `both` arms, a site needs them in one stratum."""

    control: int
    treated: int
    both: int
    either: int


def holder_steps(comparison: Comparison) -> dict[str, Step]:
    spec, weights = ModelSpec(comparison.formula(), WEIGHT), (weight_column(comparison),)
    sole = {name: Step(_half(kind), spec, weights) for kind, name in enumerate(_SOLE)}
    return {_COUNTING: Step(_half(None), spec, weights), **sole}


def count_holders(sums: Sums, weighting: Weighting) -> Holders:
    """Among the patients whom the `weighting` does not trim."""
    return Holders(*enter(sums, _COUNTING, numbers=weighting.numbers).counts(_HOLDS, Nothing(), 4).tolist())


def ask_consent(sums: Sums, holders: Holders, weighting: Weighting, *, pooled: bool) -> None:
    """A round of its own, and only if some site stands alone."""

    def ask(step: str, branch: Sums) -> None:
        enter(branch, step, numbers=weighting.numbers).counts(_HOLDS, Nothing(), 4)

    counts = holders.control, holders.treated, 0 if pooled else holders.both
    together(sums, [partial(ask, step) for step, count in zip(_SOLE, counts, strict=True) if count == 1])


def require_comparison(holders: Holders, comparison: Comparison, *, trimmed: bool) -> None:
    for label, count in zip(comparison.labels, (holders.control, holders.treated), strict=True):
        if not count and trimmed:
            raise AnalysisError(
                f"The arms do not overlap: no patient with {label} has a propensity between "
                f"{comparison.options.trim:g} and {1 - comparison.options.trim:g}. Trim less, or narrow the cohort."
            )
        if not count:
            raise AnalysisError(
                f"The treatment has one level among the rows used: none has {label}. Check the filter, and whether "
                "a confounder or the outcome is missing throughout that arm."
            )
    if not holders.both and not comparison.options.pooled:
        within = " within one stratum" if len(comparison.outcome.strata) > 1 else ""
        raise AnalysisError(
            f"No site holds both arms{within}, as with an external control arm, so a fit stratified by site has nobody "
            "to compare. Add --pooled, for one baseline hazard. The sites must allow unprotected.pooled."
        )


@dataclass(frozen=True)
class _Holding:
    holds: Floats
    census: Census


def _half(sole: int | None) -> SiteHalf[ModelSpec, _Holding]:
    def prepare(table: Table, scope: Scope, spec: ModelSpec, _site: int) -> _Holding:
        design = parse_model(spec, scope.dictionary).design(table)
        control, treated = (np.unique(design.stratum[design.x[:, 0] == arm]) for arm in (0, 1))
        holds = np.array([len(control), len(treated), len(np.intersect1d(control, treated)), design.patients]) > 0
        return _Holding(
            holds.astype(np.float64), replace(design.census(), own_values=sole is not None and bool(holds[sole]))
        )

    return SiteHalf(
        name="holders",
        private=False,
        options=ModelSpec,
        needs=lambda scope, spec: Needs(parse_model(spec, scope.dictionary).columns, rounds=2),
        prepare=prepare,
        statistics=(_HOLDS,),
        census=lambda holding: holding.census,
    )


_HOLDS: Statistic[_Holding, Nothing] = Statistic("holds", Nothing, lambda holding, _: holding.holds)
