"""What a private effect takes from the other steps of its plan."""

import math

import numpy as np

from coxveil_core.analyses.cox.private.survey import EventTimes
from coxveil_core.analyses.effect.comparison import Comparison
from coxveil_core.analyses.effect.private.arms import Sizes
from coxveil_core.engine.known import outcome_of
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.location import Location
from coxveil_core.numerics.whole_counts import apportioned
from coxveil_core.study.dictionary import Number
from coxveil_core.study.groups import Groups, has_ids

_PROPENSITY_SURVEY = 0.15
"""About the share of its budget that the propensity model saves if it need only confirm the centres."""


def recalled_times(sums: Sums, comparison: Comparison) -> EventTimes | None:
    """Where a patient may have several events, the effect needs its own look, which also counts those."""
    if sums.known is None or has_ids(sums.scope.dictionary):
        return None
    times = sums.known.event_times.get(outcome_of(comparison.options.formula))
    return None if times is None else EventTimes(*times)


def savings(sums: Sums, comparison: Comparison) -> dict[str, float]:
    """The share of each part of the budget that other steps have made needless."""
    if (known := sums.known) is None:
        return {}
    terms = comparison.confounders
    saved = {"times": 1.0} if recalled_times(sums, comparison) else {}
    if Location.guess(terms.ranges).recalling(terms.names, known.centres).well_known:
        saved["propensity"] = _PROPENSITY_SURVEY
    return saved


def agreed_sizes(sums: Sums, comparison: Comparison, own: Sizes) -> Sizes:
    if (known := sums.known) is None:
        return own
    patients = known.complete_cases(float(own.patients.sum()), math.sqrt(2) * own.sd, comparison.columns)
    events = known.events(outcome_of(comparison.options.formula), float(own.events.sum()), own.sd, patients)
    sizes = np.maximum(known.groups(_labels(sums, comparison), own.patients, patients), 1)
    return Sizes(sizes, np.minimum(apportioned(own.events, events), sizes), own.sd)


def _labels(sums: Sums, comparison: Comparison) -> tuple[str, ...]:
    """Tables and curves name the groups of a number from 0 to 1 by a cut between them."""
    name, dictionary = str(comparison.treatment), sums.scope.dictionary
    if isinstance(column := dictionary.get(name), Number) and column.range == (0, 1):
        return Groups([name], {}, dictionary, missing=False).labels
    return comparison.labels
