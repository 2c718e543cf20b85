"""MWEM: choose the tables that the synthetic rows fit worst, measure them with noise, and refit.

A table's misfit is no sum over patients, so no site could score it. Every table is released once with much noise, and
the choice is made from those releases alone, which costs nothing more.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from coxveil_core.analyses.synthesize.association import Measured
from coxveil_core.analyses.synthesize.axes import Axis, axes_of, imitated, may_be_whole
from coxveil_core.analyses.synthesize.margins import MOST_GROUPS, Grouped, even_bins, grouped, smoothed_shares
from coxveil_core.analyses.synthesize.options import SynthesisOptions
from coxveil_core.analyses.synthesize.result import MOST_PATIENTS, NOT_FOR_INFERENCE, Margin, Synthesis
from coxveil_core.analyses.synthesize.statistic import CELLS, OVERVIEW, Marginals, overview_layout, prepare
from coxveil_core.analyses.synthesize.weights import Candidates, Table
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.blocks import gaussian_blocks
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.statistic import Needs, Nothing, Scope
from coxveil_core.numerics.denoising import Count
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.groups import has_ids

_OVERVIEW, _OUTCOME, _MARGINS, _EFFECTS, _SCREEN = 0.08, 0.08, 0.25, 0.25, 0.12
"""Shares of the budget. The rest measures the chosen tables."""
_CHOICES = 3
_PATTERNS = 10_000
_FAINT = 10.0
"""In patients for each unit of noise, were the whole budget spent on histograms."""


def _needs(scope: Scope, options: SynthesisOptions) -> Needs:
    columns = frozenset(imitated(options.columns, scope.dictionary))
    slots = max(math.comb(len(columns), 2) * MOST_GROUPS**2, 2 * len(columns) + len(scope.sites))
    if options.where is not None:
        columns |= parse_filter(options.where, scope.dictionary).columns
    return Needs(columns, rounds=5 + _CHOICES, slots=slots, width=2)


def _drive(sums: Sums, options: SynthesisOptions) -> Synthesis:
    columns = imitated(options.columns, sums.scope.dictionary)
    patients, sizes, whole = _overview(sums, columns)
    axes, n = axes_of(columns, whole), patients.positive
    shares = _margins(sums, axes, whole, n)
    signal = n / sums.noise_sd(math.sqrt(len(axes)), sums.rho)
    wanted = int(np.clip(math.sqrt(signal) / 3, 2, MOST_GROUPS - 1))
    coarse = [grouped(axis, each, wanted) for axis, each in zip(axes, shares, strict=True)]
    candidates = Candidates([each.shares for each in coarse], sums.rng)
    chosen = _learn(sums, candidates, coarse, whole, n)
    site_sizes = _site_sizes(sizes, min(n, MOST_PATIENTS))
    patterns = Counter("".join(map(str, row)) for row in candidates.sample(min(sum(site_sizes), _PATTERNS)).T.tolist())
    return Synthesis(
        n=sum(site_sizes),
        site_sizes=site_sizes,
        columns=columns,
        whole=list(whole),
        margins=[
            Margin(list(axis.scales), each.tolist(), group.of_cells.tolist())
            for axis, each, group in zip(axes, shares, coarse, strict=True)
        ],
        patterns=dict(sorted(patterns.items())),
        measured=[[name for axis in pair for name in axes[axis].scales] for pair in chosen],
        seed=int(sums.rng.integers(2**31)),
        warnings=_warnings(sums, n, faint=signal < _FAINT or patients.mean < 1 + 3 * patients.sd),
    )


def _overview(sums: Sums, columns: Dictionary) -> tuple[Count, Floats, tuple[str, ...]]:
    """The number of patients, that at each site, and the numbers that are mostly whole."""
    length, rho = overview_layout(columns).length, _OVERVIEW * sums.rho
    seen = sums.gaussian(OVERVIEW, Nothing(), length, clip=math.sqrt(3), rho=rho, own=1)
    blocks, sizes = overview_layout(columns).unpack(np.append(seen.values, 0)), seen.own.ravel()
    patients = Count().seen(float(blocks["patients"]), seen.sd).seen(sizes.sum(), seen.sd * math.sqrt(len(sizes)))
    whole = tuple(name for name, votes in zip(may_be_whole(columns), blocks["whole"], strict=True) if votes > 0)
    return patients, sizes, whole


def _measure(
    sums: Sums, whole: tuple[str, ...], groups: Sequence[Ints], tables: Sequence[Table], rho: float
) -> dict[Table, Measured]:
    asked = Marginals(whole, tuple(tuple(group.tolist()) for group in groups), tuple(tables))
    seen = gaussian_blocks(sums, CELLS, asked, clip=math.sqrt(len(tables)), rho=rho)
    return {table: Measured(counts, seen.sd**2) for table, counts in zip(tables, seen.blocks.values(), strict=True)}


def _margins(sums: Sums, axes: list[Axis], whole: tuple[str, ...], n: float) -> list[Floats]:
    """The first axis has a round of its own, since the number of events matters most."""
    shares = []
    rounds = [([0], _OUTCOME), (list(range(1, len(axes))), _MARGINS)] if len(axes) > 1 else [([0], 1 - _OVERVIEW)]
    for places, share in rounds:
        rho = min(share * sums.rho, sums.rho_left)
        bins = [even_bins(axis, n / sums.noise_sd(math.sqrt(len(places)), rho)) for axis in axes]
        for (at,), seen in _measure(sums, whole, bins, [(at,) for at in places], rho).items():
            shares.append(smoothed_shares(axes[at], bins[at], seen.counts, math.sqrt(seen.variance), n))
    return shares


def _learn(sums: Sums, candidates: Candidates, axes: list[Grouped], whole: tuple[str, ...], n: float) -> list[Table]:
    """The outcome's tables are always fitted, and any other once it is chosen. Returns those that were."""
    measure = partial(_measure, sums, whole, [axis.of_cells for axis in axes])
    pairs: list[Table] = [*itertools.combinations([at for at, axis in enumerate(axes) if len(axis.shares) > 1], 2)]
    if not pairs:
        return []
    trends = {pair: np.outer(*(axes[at].trend for at in pair)) for pair in pairs}
    independent = {pair: n * np.outer(*(axes[at].shares for at in pair)) for pair in pairs}
    fitted = [pair for pair in pairs if pair[0] == pairs[0][0]]
    known = measure(fitted, _EFFECTS * sums.rho)
    if others := pairs[len(fitted) :]:
        known |= measure(others, _SCREEN * sums.rho)

    def refit() -> None:
        candidates.fit({pair: known[pair].target(independent[pair], trends[pair]) for pair in reversed(fitted)})

    refit()
    for left in range(_CHOICES, 0, -1):
        misfits = {pair: known[pair].misfit(n * candidates.shares(pair), trends[pair]) for pair in pairs}
        worst = sorted(sorted(pairs, key=misfits.__getitem__, reverse=True)[: math.ceil(len(axes) / 4)])
        known |= {pair: known[pair].joined(seen) for pair, seen in measure(worst, sums.rho_left / left).items()}
        fitted = sorted({*fitted, *worst})
        refit()
    return fitted


def _site_sizes(noisy: Floats, n: float) -> list[int]:
    """Every site has a row, since an empty file is no site."""
    sizes = np.maximum(noisy, 1)
    return [max(1, round(size)) for size in (n * sizes / sizes.sum()).tolist()]


def _warnings(sums: Sums, n: float, *, faint: bool) -> list[str]:
    cautions = {
        NOT_FOR_INFERENCE: True,
        "At this ε the rows are mostly noise. Raise ε, or name fewer columns.": faint,
        "Each synthetic patient has one row, which stands for a patient's latest time, first event and first values.": (
            has_ids(sums.scope.dictionary)
        ),
        f"The cohort was scaled down to {MOST_PATIENTS:,} patients, so rehearsals overstate noise.": n > MOST_PATIENTS,
    }
    return [text for text, applies in cautions.items() if applies]


SYNTHESIZE = Analysis(
    name="synthesize",
    private=True,
    options=SynthesisOptions,
    result=Synthesis,
    needs=_needs,
    prepare=prepare,
    statistics=(OVERVIEW, CELLS),
    drive=_drive,
)
