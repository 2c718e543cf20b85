"""How far the sites' own fits differ."""

from collections.abc import Iterator, Sequence

import numpy as np

from coxveil_core.analyses.cox.result import SiteCount
from coxveil_core.analyses.cox.statistics.own_fit import OWN_FIT, OwnFit, own_fit_layout
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.random_effects import Heterogeneity, random_effects

WIDTH = 3


def compare_sites(
    sums: Sums, terms: Sequence[str], asked: OwnFit, level: float
) -> tuple[list[SiteCount], list[Heterogeneity]]:
    sites = sums.scope.sites
    layout = own_fit_layout(len(sites), len(terms))
    own = layout.unpack(sums.exact(OWN_FIT, asked, layout.length, bounds=2.0**28, width=WIDTH))
    se = np.where(own["known"] > 0, np.exp(own["log_se"]), np.nan)
    counts = list(map(SiteCount, sites, map(int, own["patients"]), map(int, own["events"])))
    return counts, [
        random_effects(term, (own["z"] * se)[:, column], se[:, column] ** 2, level) for column, term in enumerate(terms)
    ]


def cautions(counts: Sequence[SiteCount], summaries: Sequence[Heterogeneity]) -> Iterator[str]:
    if idle := [count.site for count in counts if not count.events]:
        yield f"These sites have no events, and are left out of the random-effects summary: {', '.join(idle)}."
    terms_by_sites: dict[str, list[str]] = {}
    for summary in summaries:
        pairs = zip(counts, summary.by_site, strict=True)
        if lacking := [count.site for count, row in pairs if count.events and row.estimate is None]:
            terms_by_sites.setdefault(", ".join(lacking), []).append(summary.term)
    for sites, terms in terms_by_sites.items():
        yield (
            f"These sites have no finite estimate of their own for {', '.join(terms)}, and are left out of its "
            f"random-effects summary: {sites}. A term may be constant there, or a level may lack patients or events."
        )
    if alone := [summary.term for summary in summaries if summary.q is None]:
        yield f"Fewer than two sites have an estimate of {', '.join(alone)}, so there is no heterogeneity to measure."
