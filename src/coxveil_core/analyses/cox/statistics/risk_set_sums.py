"""A site's part of the risk sets that all sites share, at the event times on the study's grid."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.hazard import Baseline, Events
from coxveil_core.analyses.cox.likelihood import add_rows, log_numerators
from coxveil_core.analyses.cox.risk_sets import Rescaled, Risks
from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.analyses.cox.subdistribution import risk_sets
from coxveil_core.arrays import Floats, Ints, Thresholds
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Statistic
from coxveil_core.numerics.derivatives import Derivatives, derivatives_layout


class SharedBaseline(Struct, frozen=True):
    """One stratum's `Baseline` as the sites receive it."""

    stratum: int
    times: Thresholds
    count: Thresholds
    weight: Floats
    shift: Floats
    total: Floats
    dying: Floats
    sums: Floats
    dying_sums: Floats


class At(Struct, frozen=True):
    """A β and, in a pooled fit, the centre and baselines that the sites share."""

    beta: Floats
    centre: Floats | None = None
    baselines: tuple[SharedBaseline, ...] = ()
    sketch: bool = False
    """Whether S₁ is wanted at the `sketched` times alone."""


def site_risks(site: SiteModel, at: At) -> Iterator[tuple[Risks | None, Baseline]]:
    """Each shared baseline, with the site's risks on its scale, or None if the site has no rows in that stratum."""
    if not site.options.pooled or at.centre is None:
        # The site's policy was held to the signed options, and an aggregator may not go beyond them.
        raise ValueError("this job does not pool risk sets")
    strata = {stratum.index: stratum for stratum in site.strata}
    for shared in at.baselines:
        events = Events(shared.count.astype(np.int64), shared.weight, site.options.ties == "efron")
        baseline = Baseline(events, shared.shift, shared.total, shared.dying, shared.sums, shared.dying_sums)
        risks = None
        if shared.stratum in strata:
            sets = risk_sets(strata[shared.stratum].around(at.centre), shared.times, events.tied)
            risks = Rescaled(sets.at(at.beta), shared.shift)
        yield risks, baseline


def sizes_layout(strata: Iterable[tuple[int, int]]) -> Layout:
    """Given each stratum's number of event times, and of tied ones."""
    blocks: dict[str, int] = {}
    for index, (times, tied) in enumerate(strata):
        blocks |= {f"weight {index}": times, f"total {index}": times, f"dying {index}": tied}
    return Layout(**blocks)


def risk_sets_layout(terms: int, strata: Iterable[tuple[int, int]], sketch: bool = False) -> Layout:
    """A stratum's blocks are S₀, D₀, S₁ and D₁."""
    blocks: dict[str, int | tuple[int, int]] = {}
    for index, (times, tied) in enumerate(strata):
        blocks |= {f"total {index}": times, f"dying {index}": tied}
        blocks[f"sums {index}"] = (len(sketched(times)) if sketch else times, terms)
        blocks[f"dying sums {index}"] = (0 if sketch else tied, terms)
    return Layout(derivatives=derivatives_layout(terms).length, **blocks)


def sketched(times: int) -> Ints:
    """Some of the event times, counted from the latest. They lie closest where the risk sets are smallest."""
    chosen = [times - 1]
    while chosen[-1] > 0:
        chosen.append(chosen[-1] * 15 // 16)
    return np.array(chosen[::-1])


def _lengths(at: At) -> list[tuple[int, int]]:
    return [(len(shared.total), len(shared.dying)) for shared in at.baselines]


def _sizes(site: SiteModel, at: At) -> Floats:
    layout = sizes_layout(_lengths(at))
    blocks: dict[str, Floats | float] = dict.fromkeys(layout.shapes, 0.0)
    for index, (risks, _) in enumerate(site_risks(site, at)):
        if risks is not None:
            blocks[f"weight {index}"] = risks.sets.weight()
            blocks[f"total {index}"], blocks[f"dying {index}"] = risks.total, risks.dying
    return layout.pack(**blocks)


def _risk_sets(site: SiteModel, at: At) -> Floats:
    layout, head = risk_sets_layout(site.terms, _lengths(at), at.sketch), Derivatives.zero(site.terms)
    blocks: dict[str, Floats | float] = dict.fromkeys(layout.shapes, 0.0)
    for index, (risks, baseline) in enumerate(site_risks(site, at)):
        if risks is not None:
            head.loglik += log_numerators(risks)
            add_rows(head, risks, baseline.hazard, risks.sets.event_weights)
            blocks[f"total {index}"], blocks[f"dying {index}"] = risks.total, risks.dying
            if at.sketch:
                blocks[f"sums {index}"] = risks.all_sums()[sketched(len(risks.total))]
            else:
                blocks[f"sums {index}"], blocks[f"dying sums {index}"] = risks.all_sums(), risks.dying_sums()
    return layout.pack(**blocks | {"derivatives": head.vector()})


SIZES: Statistic[SiteModel, At] = Statistic("risk-set-sizes", At, _sizes)
RISK_SETS: Statistic[SiteModel, At] = Statistic("risk-sets", At, _risk_sets)
