"""From a result and some new patients to a table of predictions."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np

from coxveil.analyst.arguments import checked, checked_path, several
from coxveil.analyst.predicting import scales
from coxveil.analyst.predicting.model import SavedModel, Terms
from coxveil.analyst.predicting.patients import read_patients
from coxveil.analyst.views.listing import Field, Listing, number, percent, plural
from coxveil_core.analyses.cox.options import Profile
from coxveil_core.arrays import Floats
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.dictionary import Number
from coxveil_core.study.loading import load_study
from coxveil_core.study.table import Table

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["lp", "risk", "survival", "incidence", "link", "response"]
MOST_PREDICTIONS = 5_000_000
MOST_TIMES = 10_000
_HEADINGS: dict[Kind, str] = {"lp": "Linear predictor", "link": "Linear predictor", "risk": "Hazard ratio"}
_OVER_TIME = "survival", "incidence"
_KEYS = "estimate", "se", "ci_low", "ci_high"


@dataclass(frozen=True)
class Predictions:
    """Each of the `columns` has a row for each patient, and a column for each of the `times` if there are any."""

    kind: Kind
    level: float
    site: str | None
    times: Floats | None
    columns: list[Floats]
    ids: list[str] | None
    warnings: list[str]

    def frame(self, index: "pd.Index[Any] | None" = None) -> "pd.DataFrame":
        import pandas as pd

        rows, values = len(self.columns[0]), {key: one.ravel() for key, one in zip(_KEYS, self.columns, strict=True)}
        if self.ids is not None:
            index = pd.Index(self.ids, name="id")
        elif index is None:
            index = pd.RangeIndex(1, rows + 1, name="row")
        if self.times is None:
            return pd.DataFrame(values, index=index)
        return pd.DataFrame({"time": np.tile(self.times, rows), **values}, index=index.repeat(len(self.times)))

    def listing(self) -> Listing:
        level, each = percent(self.level), 1 if self.times is None else len(self.times)
        rows = np.repeat(np.arange(len(self.columns[0])), each)
        named: list[tuple[Field, list[Any]]] = [(Field("row", "Row", str), (rows + 1).tolist())]
        if self.ids is not None:
            named.append((Field("id", "Id"), [self.ids[row] for row in rows]))
        if self.times is not None:
            times = np.tile(self.times, len(self.columns[0])).tolist()
            named.append((Field("time", "Time", lambda time: number(time, 6)), times))
        headings = _HEADINGS.get(self.kind, self.kind.title()), "se", f"lower {level}", f"upper {level}"
        for key, heading, values in zip(_KEYS, headings, self.columns, strict=True):
            named.append(
                (Field(key, heading), [None if value != value else value for value in values.ravel().tolist()])
            )
        fields, cells = zip(*named, strict=True)
        return Listing("", fields, list(zip(*cells, strict=True)), index=len(fields) - len(_KEYS))

    def to_json(self) -> str:
        listing = self.listing()
        keys = [field.key for field in listing.fields]
        rows = [dict(zip(keys, row, strict=True)) for row in listing.rows]
        about = {"type": self.kind, "level": self.level, "site": self.site}
        return msgspec.json.encode({**about, "predictions": rows, "warnings": self.warnings}).decode()


def predict(
    outcome: Outcome,
    data: object,
    *,
    kind: str | None = None,
    times: float | Iterable[float] | None = None,
    site: str | None = None,
    reference: Mapping[str, Any] | None = None,
    level: float | None = None,
    id_column: str | None = None,
    study: str | os.PathLike[str] | None = None,
) -> Predictions:
    """See `Result.predict`."""
    wanted: tuple[float, ...] = () if times is None else checked("times", several(times), tuple[float, ...])
    site, reference = checked("site", site, str | None), checked("reference", reference, Profile | None)
    held: float = outcome.result["level"] if level is None else checked("level", level, float)
    normal_quantile(held)
    given = {} if study is None else load_study(checked_path("study", study)).columns
    model = SavedModel(outcome, outcome.columns or given)
    chosen = _kind(model, checked("type", kind, Kind | None), wanted, site, reference)
    baselines = scales.baselines_of(model, site) if chosen in _OVER_TIME else []
    at = scales.times_of(model, baselines, wanted) if baselines else None

    patients = read_patients(data, model.columns, checked("id", id_column, str | None))
    if at is not None and (len(at) > MOST_TIMES or patients.table.rows * len(at) > MOST_PREDICTIONS):
        raise InputError(
            f"One call may predict at {MOST_TIMES:,} times, and make {MOST_PREDICTIONS:,} predictions. Give fewer "
            "times or patients."
        )
    terms = model.terms(patients.table)
    warnings = list(_cautions(model, patients.table, terms))
    with np.errstate(all="ignore"):
        if at is not None:
            columns, site = scales.survival(model, terms, baselines, at, held), baselines[0].site
            columns = scales.complement(columns) if model.fine_gray else columns
            warnings += _survival_cautions(model, terms, columns[0], at, max(kept.time[-1] for kept in baselines))
        else:
            x, offset = (0.0, 0.0) if reference is None else model.profile(reference)
            columns = scales.linear(model, scales.with_intercept(model, terms.x - x, site), terms.offset - offset, held)
            columns = scales.transformed(columns, model.family) if chosen in ("risk", "response") else columns
            columns = [np.where(terms.defined, values, np.nan) for values in columns]
    return Predictions(chosen, held, site, at, columns, patients.ids, warnings)


def _kind(model: SavedModel, kind: Kind | None, times: tuple[float, ...], site: str | None, reference: object) -> Kind:
    over_time: Kind = "incidence" if model.fine_gray else "survival"
    kinds: tuple[Kind, ...] = ("response", "link") if model.family else ("lp", "risk", over_time)
    kind = kind or (over_time if (times or model.periods.cuts) and not model.family else kinds[0])
    if kind not in kinds:
        raise InputError(f"This model has no prediction of the type {quoted(kind)}. Choose from {listed(kinds)}.")
    if model.periods.cuts and kind != over_time:
        raise InputError("A fit with periods has no single risk score. Predict survival at some times.")
    if times and kind != over_time:
        raise InputError(
            f"Times are for a Cox model's {over_time}, and not for the type {quoted(kind)}. Leave them out."
        )
    if reference is not None and kind not in ("lp", "risk"):
        raise InputError("A reference patient is for a Cox model's types lp and risk. Leave it out.")
    if site is not None and kind != over_time and model.intercepts < 2:
        raise InputError("This prediction is the same at every site. Leave the site out.")
    return kind


def _cautions(model: SavedModel, table: Table, terms: Terms) -> Iterator[str]:
    if undefined := int(np.count_nonzero(~terms.defined)):
        yield f"There is no prediction for {plural(undefined, 'row')} with a missing value or an undefined term."
    for name, column in model.columns.items():
        if isinstance(column, Number) and column.range:
            values, (low, high) = table.columns[name][terms.defined], column.range
            if outside := int(np.count_nonzero((values < low) | (values > high))):
                yield (
                    f"In {plural(outside, 'row')}, {quoted(name)} lies outside the study's range of {low:g} to "
                    f"{high:g}, so the prediction is an extrapolation. Check its unit."
                )
    if model.aliased:
        yield f"The fit has no estimate for {listed(model.aliased)}, which counts as zero. Predictions may mislead."
    if not model.outcome.result.get("converged", True):
        yield "The fit did not converge, so its predictions are unreliable."
    if np.isnan(model.covariance).any():
        yield "The fit has no standard errors, so its predictions have no intervals."


def _survival_cautions(model: SavedModel, terms: Terms, survival: Floats, times: Floats, last: float) -> Iterator[str]:
    if lacking := int(np.count_nonzero(terms.defined & np.isnan(survival[:, 0]))):
        yield f"There is no prediction for {plural(lacking, 'row')} in a stratum whose baseline has no events."
    if times.max() > last * (1 + 1e-9):
        yield f"The baseline's last event was at {last:g}. Later predictions stay level, which understates the risk."
    if model.ignores_other_causes():
        yield (
            "This survival takes the other causes as censoring, so one minus it overstates the risk of the event. For "
            "that risk, fit with --fine-gray."
        )
