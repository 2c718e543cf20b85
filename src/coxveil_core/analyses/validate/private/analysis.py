"""Two releases: a histogram of the scores, which places the risk groups, and their life tables up to each time."""

import math

import numpy as np

from coxveil_core.analyses.validate import checks
from coxveil_core.analyses.validate.adoption import AFTER_A_FIT, NO_BASELINE
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.predictor import Predictor, given_predictor
from coxveil_core.analyses.validate.private import statistics
from coxveil_core.analyses.validate.private.estimator import NoisyTable
from coxveil_core.analyses.validate.private.statistics import GAINS, LIFE_TABLES, PLACES, FirstRows
from coxveil_core.analyses.validate.result import CalibrationPoint, Measure, ValidationResult
from coxveil_core.arrays import Floats, on_grid
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.knots import with_knots
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Needs, Scope
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.study.model import Model

_LOG_HAZARDS = np.arange(-7, 2.01, 1 / 3)
"""The histogram's edges, as log cumulative hazards by the last time: risks from 0.1% to 99.9%."""
_HISTOGRAM_SHARE, _COUNT_SHARE = 0.12, 0.02


def _needs(scope: Scope, options: ValidateOptions) -> Needs:
    model = checks.checked_model(scope, options)
    if checks.is_fitted(model, options):
        raise InputError(
            "For fitting and validating in one step there is no private form. Give the model: its coefficients and "
            "baseline, a saved result, or an earlier step of a plan."
        )
    if not options.times:
        raise InputError(
            "For the concordance and the calibration slope there is no private form. Give the times, for the Brier "
            "score and calibration by risk group."
        )
    if options.model is None:
        _require_baseline(options)
    return Needs(model.columns, rounds=2)


def _require_baseline(options: ValidateOptions) -> None:
    if not options.baseline:
        raise InputError(NO_BASELINE)


def _drive(sums: Sums, options: ValidateOptions) -> ValidationResult:
    model = checks.checked_model(sums.scope, options)
    checks.check_given(model, options)
    _require_baseline(options)
    predictor, z = given_predictor(model, options), normal_quantile(options.level)
    cuts, patients = _survey(sums, predictor, options)
    tables = _life_tables(sums, predictor, cuts, patients)
    sizes = np.mean([table.cells.sum(axis=1) for table in tables], axis=0).clip(0).round()
    measures: list[Measure] = []
    points: list[CalibrationPoint] = []
    ranges = (each.T for each in statistics.risk_ranges(predictor, cuts))
    for time, table, middle, half in zip(options.times, tables, *ranges, strict=True):
        measures.append(Measure.of("brier", time, table.brier(), z))
        measures.append(Measure.of("observed_expected", time, table.observed_expected(middle, half), z))
        for group, predicted in enumerate((middle + half * table.mean_places()).tolist()):
            points.append(CalibrationPoint(time, group + 1, float(sizes[group]), predicted, *table.observed(group, z)))
    return ValidationResult(
        measures=measures,
        calibration=points,
        n=int(sizes.sum()),
        events=None,
        terms=dict(options.coefficients),
        fitted=False,
        baseline=list(options.baseline),
        centre=options.centre,
        baseline_fitted=False,
        score_cuts=cuts.tolist(),
        warnings=_cautions(model, measures, points),
    )


def _survey(sums: Sums, predictor: Predictor, options: ValidateOptions) -> tuple[Floats, float]:
    """The cuts between the risk groups, and about how many patients there are."""
    placing = options.groups > 1 and not options.risk_cuts
    edges = on_grid(predictor.centre - math.log(predictor.hazards[-1]) + _LOG_HAZARDS) if placing else np.empty(0)
    rho = sums.rho * (_HISTOGRAM_SHARE if placing else _COUNT_SHARE)
    released = sums.gaussian(PLACES, statistics.Edges(predictor.beta, edges), len(edges) + 1, clip=1, rho=rho)
    if not placing:
        return predictor.cuts_at(options.risk_cuts), float(released.values.sum())
    # Most bins are empty, and their noise would drag the outer cuts away.
    counts = np.where(released.values > 2 * released.sd, released.values, 0.0)
    if not counts.any():
        return np.empty(0), 0.0
    below = np.cumsum(counts)
    wanted = below[-1] * np.arange(1, options.groups) / options.groups
    bins = np.searchsorted(below, wanted)
    places = bins - (below[bins] - wanted) / counts[bins]
    return np.unique(on_grid(np.interp(places, np.arange(len(edges)), edges))), float(below[-1])


def _life_tables(sums: Sums, predictor: Predictor, cuts: Floats, patients: float) -> list[NoisyTable]:
    times, groups, rho = len(predictor.hazards), len(cuts) + 1, sums.rho_left
    clip = statistics.CLIP * math.sqrt(times)
    # More intervals follow the censoring more closely, and each adds its noise.
    clarity = max(patients, 0.0) / groups / sums.noise_sd(clip, rho)
    intervals = min(max(round(math.sqrt(clarity) / 1.5), 2), statistics.MAX_INTERVALS)
    layout, asked = statistics.table_layout(groups, intervals), statistics.Cells(predictor, cuts, intervals)
    released = sums.gaussian(LIFE_TABLES, asked, times * layout.length, clip=clip, rho=rho)
    return [
        NoisyTable(**{name: block / GAINS[name] for name, block in layout.unpack(values).items()}, sd=released.sd)
        for values in released.values.reshape(times, -1)
    ]


def _cautions(model: Model, measures: list[Measure], points: list[CalibrationPoint]) -> list[str]:
    hidden = any(one.estimate is None for one in measures) or any(one.observed is None for one in points)
    advice = (
        "Noise hides some figures, because few patients are left to judge them by. Use fewer groups, fewer or "
        "earlier times, or a larger ε."
    )
    return checks.cautions(model) + [advice] * hidden


_PRIVATE: Analysis[ValidateOptions, FirstRows, ValidationResult] = Analysis(
    name="private-validate",
    private=True,
    options=ValidateOptions,
    result=ValidationResult,
    needs=_needs,
    prepare=statistics.prepare,
    statistics=(PLACES, LIFE_TABLES),
    drive=_drive,
    sequel=AFTER_A_FIT,
)
PRIVATE_VALIDATE = with_knots(_PRIVATE, checks.formulas, stated=lambda options: options.knots)
