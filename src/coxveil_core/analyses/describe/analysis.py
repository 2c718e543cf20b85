"""Table 1: counts, means, standard deviations, quartiles and shares missing."""

from functools import partial

from coxveil_core.analyses.describe.exact import describe_exactly
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.describe.private import describe_privately
from coxveil_core.analyses.describe.result import Description
from coxveil_core.analyses.describe.statistic import (
    RANGE_COUNTS,
    TOTALS,
    VECTORS,
    TableShape,
    census,
    prepare_exact,
    prepare_private,
)
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.quantiles import ROUNDS
from coxveil_core.engine.sums import WIDEST
from coxveil_core.kernel.statistic import Needs, Scope, SiteHalf, Step


def _needs(scope: Scope, options: DescribeOptions, *, private: bool) -> Needs:
    shape = TableShape(options, scope.dictionary, private=private)
    rounds, width = (1, 2) if private else (2 + (options.weights is not None), WIDEST)
    steps = {"quartiles": Step(_QUARTILES, options)} if options.quartiles and shape.numbers else {}
    return Needs(shape.columns, rounds, slots=shape.layout.length, width=width, steps=steps)


def _quartile_needs(scope: Scope, options: DescribeOptions) -> Needs:
    """Counts in narrow ranges tell as much as sums for each time do, so they need the same permission."""
    return Needs(TableShape(options, scope.dictionary, private=False).columns, ROUNDS, pooled=True, quantiles=True)


_QUARTILES = SiteHalf(
    name="quartiles",
    private=False,
    options=DescribeOptions,
    needs=_quartile_needs,
    prepare=prepare_exact,
    statistics=(RANGE_COUNTS,),
    census=census,
)
DESCRIBE = Analysis(
    name="describe",
    private=False,
    options=DescribeOptions,
    result=Description,
    needs=partial(_needs, private=False),
    prepare=prepare_exact,
    statistics=(TOTALS,),
    drive=describe_exactly,
    census=census,
)
PRIVATE_DESCRIBE = Analysis(
    name="private-describe",
    private=True,
    options=DescribeOptions,
    result=Description,
    needs=partial(_needs, private=True),
    prepare=prepare_private,
    statistics=(VECTORS,),
    drive=describe_privately,
)
