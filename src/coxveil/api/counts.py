"""Counts of patients, and Table 1."""

from coxveil.api.arguments import CutPoints, Names, cut_points, options_from, several
from coxveil.api.base import Analyses
from coxveil.results.counts import PatientCounts
from coxveil.results.description import CohortTable
from coxveil_core.analyses.count.options import (
    CountMechanism,
    CountOptions,
    PrivateCountOptions,
    RandomizedCountOptions,
)
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.errors import InputError
from coxveil_core.privacy import zcdp


class CountAnalyses(Analyses):
    def count(
        self,
        filters: Names = (),
        *,
        by: Names = (),
        cuts: CutPoints | None = None,
        mechanism: CountMechanism | None = None,
        level: float = 0.95,
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> PatientCounts:
        """Count the patients who pass each of the `filters`, such as `"age >= 60"`, in the groups of `by`.

        Without `epsilon` the counts are exact. With it, one budget covers them all, and the `mechanism` says what it
        means: (ε, δ) for "gaussian", which is the default, a pure ε for "laplace", and a local ε for "randomized".
        """
        asked = {"filters": several(filters) or [], "by": several(by) or [], "cuts": cut_points(cuts), "level": level}
        if epsilon is None:
            if mechanism is not None:
                raise InputError("A mechanism needs an ε. Give one, or leave the mechanism out for exact counts.")
            return self._run(PatientCounts, "count", options_from(CountOptions, "count", **asked), delta=delta)
        zcdp.require_epsilon(epsilon)
        if mechanism == "randomized":
            if delta is not None:
                raise InputError("Randomized response has no δ. Leave it out.")
            randomized = options_from(RandomizedCountOptions, "count", **asked, local_epsilon=epsilon)
            return self._run(PatientCounts, "randomized-count", randomized)
        delta = zcdp.DEFAULT_DELTA if delta is None else delta
        options = options_from(PrivateCountOptions, "count", **asked, mechanism=mechanism or "gaussian", delta=delta)
        if mechanism == "laplace":
            return self._run(PatientCounts, "private-count", options, rho=epsilon**2 / 2, delta=delta)
        return self._run(PatientCounts, "private-count", options, epsilon=epsilon, delta=delta)

    def describe(
        self,
        columns: Names = (),
        *,
        by: Names = (),
        cuts: CutPoints | None = None,
        where: str | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> CohortTable:
        """Tabulate the `columns`, by default all of them, for everyone and for each group of `by`.

        With `epsilon` the table is differentially private, and numbers are clamped to their ranges in the study.
        """
        options = options_from(
            DescribeOptions,
            "describe",
            columns=several(columns) or [],
            by=several(by) or [],
            cuts=cut_points(cuts),
            where=where,
        )
        analysis = "describe" if epsilon is None else "private-describe"
        return self._run(CohortTable, analysis, options, epsilon=epsilon, delta=delta)
