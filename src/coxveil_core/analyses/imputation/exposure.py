"""What the imputation models' sums give away, for a site's policy to judge.

Each model sums the same products over other rows: those that have its column. The analysis then sums over all rows.
Subtracting gives the sums over those who lack a column, or who lack just one of two.
"""

import numpy as np

from coxveil_core.analyses.imputation.chain import Incomplete
from coxveil_core.analyses.imputation.variables import Equations
from coxveil_core.arrays import Bools, Floats
from coxveil_core.study.groups import fewest
from coxveil_core.study.model import Model
from coxveil_core.study.table import Census


def gaps(site: Incomplete) -> Floats:
    """For each two of those sums, the rows that are in just one. The last two are over all rows and over none."""
    absent = np.hstack([site.missing, np.tile([0.0, 1.0], (len(site.rows), 1))])
    only_first = absent.T @ (1 - absent)
    return np.asarray(only_first + only_first.T)


def count_groups(equations: Equations) -> int:
    return (len(equations.variables) + 2) ** 2 + 2 * len(equations.outcome.terms)


def held(site: Incomplete) -> Bools:
    """Whether it has rows in each group whose sums can be told apart: the gaps, and the arms of any treatment."""
    treatment = site.x[:, 1 + site.equations.response_width : site.equations.site_block.start]
    return np.append(gaps(site), [(treatment == arm).sum(axis=0) for arm in (0, 1)]) > 0


def lacks(site: Incomplete) -> Bools:
    """The variables of which it has no value. Its whole share is then such a difference."""
    return np.asarray(site.missing.all(axis=0) & bool(len(site.rows)))


def census(site: Incomplete) -> Census:
    """A level's indicator picks its own rows out of any such sum, so each level within one counts as a gap too."""
    levels = np.hstack([_levels(site.x[:, [column]]) for column in range(site.equations.site_block.start)])
    for variable in site.equations.variables:
        block = site.x[:, variable.block]
        levels = np.hstack([levels, _indicators(block) if variable.discrete else _levels(block)])
    incomplete = site.missing[:, site.missing.any(axis=0)]
    within = np.hstack([incomplete, ~incomplete]).T @ levels
    smallest = fewest(np.append(gaps(site), within)) if incomplete.size else None
    return Census(site.patients, _smallest_level(site), bool(lacks(site).any()), smallest)


def _smallest_level(site: Incomplete) -> int:
    """The analysis is screened only after the chains have summed by level, and never on `impute_using`.

    As in any fit, events are no level. Nor are the values of a number that only two patients have, which is a gap.
    """
    equations = site.equations
    first = 1 + equations.response_width * isinstance(equations.outcome, Model)
    numbers = [*range(first, equations.site_block.start)]
    numbers += (one.block.start for one in equations.variables if not one.discrete)
    levels = [_levels(site.x[:, [at]]) for at in numbers if np.isfinite(site.x[:, at]).sum() > 2]
    levels += (_indicators(site.x[:, one.block]) for one in equations.variables if one.discrete)
    return fewest(np.concatenate([[site.patients], *(block.sum(axis=0) for block in levels)]))


def _levels(column: Floats) -> Floats:
    """A number that takes two values divides the rows as a category does."""
    values = np.unique(column[~np.isnan(column)])
    return np.asarray(column == (values if len(values) <= 2 else values[:0]), np.float64)


def _indicators(block: Floats) -> Floats:
    return np.asarray(np.nan_to_num(np.hstack([1 - block.sum(axis=1, keepdims=True), block])))
