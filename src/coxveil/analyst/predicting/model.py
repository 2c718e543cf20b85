"""A fitted model, rebuilt from its result: the coding of its terms, and its coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from coxveil_core.analyses.cox.baseline import BaselineHazard
from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.engine.knots import with_bases
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.covariates import Covariates
from coxveil_core.study.dictionary import Dictionary, Identifier
from coxveil_core.study.events import Events
from coxveil_core.study.periods import Periods
from coxveil_core.study.predictors import ModelSpec, Predictors
from coxveil_core.study.response import split_formula, split_sides
from coxveil_core.study.table import Table
from coxveil_core.study.terms import Expansion


@dataclass(frozen=True)
class Terms:
    """New patients in the model's coding, a row each. Those not `defined` have zeros."""

    x: Floats
    offset: Floats
    stratum: Ints
    defined: Bools


class SavedModel:
    """An aliased term counts as zero, as in R. A model with no standard errors has NaN for its covariance."""

    def __init__(self, outcome: Outcome, columns: Dictionary) -> None:
        self.outcome, values = outcome, outcome.result
        self.family: str | None = values.get("family")
        """None for a Cox model."""
        self.fine_gray, self._known = bool(outcome.options.get("fine_gray")), columns
        self.intercepts: int = values.get("intercepts", 1) if self.family else 0
        self.knots: dict[str, list[float]] = values.get("knots", {})
        self.baselines = msgspec.convert(values.get("baselines", []), list[BaselineHazard])
        rows = values["coefficients"]
        self.beta, self.covariance = estimates_of(values)
        self.aliased: list[str] = [row["term"] for row in rows[self.intercepts :] if row["estimate"] is None]

        formula = outcome.options["formula"]
        side = split_sides(formula, "y ~ x")[1]
        nodes = Expansion(side).variables.values()
        needed = sorted({name for node in nodes if not node.calls("cluster") for name in node.names})
        _require_columns(outcome, needed, columns)
        self.columns = {name: columns[name] for name in needed}
        # A result does not record the id, which only cluster() would name.
        known = dict.fromkeys(side.names, Identifier()) | dict(columns)
        self._predictors = Predictors(ModelSpec(formula), side, (), with_bases([side], known))
        self.covariates: Covariates = self._predictors.covariates
        self.periods = Periods(self.covariates, outcome.options.get("periods", {}))
        if list(self.periods.terms) != [row["term"] for row in rows[self.intercepts :]]:
            raise InputError(
                "The study's columns do not give this model's terms. Give the study file that it was fitted with."
            )

    def terms(self, table: Table) -> Terms:
        values = dict(table.columns)
        with np.errstate(all="ignore"):
            for spline in self.covariates.splines:
                values |= zip(spline.columns, spline.basis(values, self.knots[spline.label]), strict=True)
            coded = self.covariates.evaluate(values, table.rows)
        offset, stratum = (
            np.where(coded.defined, 0.0 if one is None else one, 0.0) for one in (coded.offset, coded.stratum)
        )
        return Terms(np.where(coded.defined, coded.x, 0.0).T, offset, stratum.astype(np.int64), coded.defined)

    def ignores_other_causes(self) -> bool:
        """Whether a Cox model's event is only some of the causes."""
        status = split_formula(self.outcome.options["formula"])[0].status
        if self.fine_gray or status is None or not status.names <= self._known.keys():
            return False
        events = Events(status, self._known)
        return len(events.outcomes) < len(events.causes)

    def profile(self, values: Mapping[str, object]) -> tuple[Floats, float]:
        """One patient's terms and offset."""
        x, _, offset = self._predictors.encode(values, self.knots)
        return x, offset


def estimates_of(values: Mapping[str, Any]) -> tuple[Floats, Floats]:
    """A result's coefficients and their covariance, with zeros for an aliased term."""
    beta = np.array([row["estimate"] for row in values["coefficients"]], dtype=np.float64)
    covariance = np.full((len(beta), len(beta)), np.nan)
    if values.get("covariance"):
        covariance[:] = np.array(values["covariance"], dtype=np.float64)
        covariance[np.isnan(beta)] = covariance[:, np.isnan(beta)] = 0.0
    return np.nan_to_num(beta), covariance


def _require_columns(outcome: Outcome, needed: list[str], columns: Dictionary) -> None:
    if not (lacking := [name for name in needed if name not in columns]):
        return
    if not columns:
        raise InputError("This result does not record the study's columns. Give its study file too, with --study.")
    if outcome.signed_job:
        raise InputError(
            f"This step's model reads {listed(lacking)}, which the sites derived from an earlier step of the plan. It "
            "cannot predict for other patients. Fit a model of the study's own columns."
        )
    raise InputError(f"The study has no column {quoted(lacking[0])}. Give the study file of this model.")
