"""What a fit with periods cannot do, and what it adds: captions, and a test that each term's effect is constant."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.options import GRID_TRANSFORMS, CoxOptions
from coxveil_core.analyses.cox.result import TermTest
from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.numerics.algebra import quadratic_form
from coxveil_core.numerics.inference import chi_squared
from coxveil_core.study.captions import Captions, captions_of
from coxveil_core.study.codes import number_text
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.model import Model
from coxveil_core.study.periods import PeriodModel
from coxveil_core.study.time_grid import TimeGrid


def check_periods(model: PeriodModel, options: CoxOptions) -> None:
    refused = {
        "ridge penalty. Leave it out": options.ridge,
        "nested models. Use a contrast of the saved fit": options.nested,
        "profiles. Keep the baseline, and predict from the saved fit": options.profiles,
        f"zph on the scale {options.zph}. Use identity or log": options.zph in GRID_TRANSFORMS,
    }
    for what in (what for what, asked in refused.items() if asked):
        raise InputError(f"A fit with periods takes no {what}.")
    cuts = np.array(model.periods.cuts)
    if not model.time.derived and cuts[-1] >= model.time.max:
        raise InputError(f"Periods must be cut before the study's horizon, {model.time.max:g}.")
    if options.pooled:
        grid = TimeGrid(model.time)
        if not np.allclose(grid.times(grid.index(cuts)), cuts, rtol=1e-12, atol=0):
            raise InputError(
                f"A pooled fit cuts its periods on the time grid, at multiples of {model.time.resolution:g}."
            )


def period_captions(model: Model, dictionary: Dictionary) -> Captions:
    if not isinstance(model, PeriodModel):
        return captions_of(model, dictionary)
    plain, periods = captions_of(model.whole, dictionary), model.periods
    terms = [plain.terms[column] for column in periods.source]
    for place, span in enumerate(periods.spans):
        if span is not None:
            start, end = map(number_text, span)
            words = f"after time {start}" if span[1] == np.inf else f"time {start} to {end}"
            terms[place] = structs.replace(terms[place], label=f"{terms[place].label}, {words}")
    return structs.replace(plain, terms=terms, formula_terms=[model.labels[term] for term in model.assign])


def constancy_tests(model: Model, beta: Floats, covariance: Floats, free: Ints) -> Iterator[TermTest]:
    """Wald tests that a term's coefficients are the same in all periods that have an estimate."""
    if not isinstance(model, PeriodModel):
        return
    unit, source = np.eye(len(beta)), np.array(model.periods.source)
    for term in dict.fromkeys(at for at, span in zip(model.assign, model.periods.spans, strict=True) if span):
        columns = np.unique(source[np.equal(model.assign, term)])
        steps = [unit[one] - unit[other] for at in columns for one, other in pairwise(free[source[free] == at])]
        rows = np.reshape(steps, (-1, len(beta)))
        statistic = quadratic_form(rows @ beta, rows @ covariance @ rows.T) if steps else 0.0
        yield TermTest(model.labels[term], chi_squared(statistic, len(rows)))
