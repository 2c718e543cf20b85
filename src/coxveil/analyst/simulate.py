"""Synthetic cohorts from a study's dictionary and stated effects, for rehearsals, tests and benchmarks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast, get_type_hints

import numpy as np

from coxveil.analyst.arguments import checked
from coxveil_core import limits
from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Category, Column, Dictionary, Event, Number, Time
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.table import Table

MOST_PATIENTS = 100_000_000


@dataclass(frozen=True)
class Scenario:
    """A cohort to imagine. Columns are independent, and a number is bell-shaped within its range."""

    patients: int
    sites: int = 3
    effects: Mapping[str, float] = field(default_factory=dict)
    """Log hazard ratios by term. Terms that are left out have none."""
    event_share: float = 0.5
    """The share of patients whose event is seen. The others are censored at a uniform time before the horizon."""
    prevalence: Mapping[str, float] = field(default_factory=dict)
    """Makes a number two-valued, with this share at the top of its range. For a category, its last level's share."""
    shape: float = 1.0
    """Of the Weibull baseline: above 1 the hazard rises, below 1 it falls."""
    site_sd: float = 0.3
    """How much the sites' log baselines differ."""

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(Scenario).items():
            value = getattr(self, name)
            checked(name, dict(value) if isinstance(value, Mapping) else value, kind)
        if not 1 <= self.sites <= limits.SITES:
            raise InputError(f"A synthetic cohort has from 1 to {limits.SITES} sites, not {self.sites}.")
        if not self.sites <= self.patients <= MOST_PATIENTS:
            raise InputError(f"A synthetic cohort has from one patient a site to {MOST_PATIENTS:,} in all.")
        for name, share in {"The share of events": self.event_share, **self.prevalence}.items():
            if not 0 < share < 1:
                raise InputError(f"{name} must lie between 0 and 1, not {share}.")
        if not (0.1 <= self.shape <= 10 and 0 <= self.site_sd <= 10):
            raise InputError("The baseline's shape must be from 0.1 to 10, and the sites' deviation from 0 to 10.")
        if not all(map(math.isfinite, self.effects.values())):
            raise InputError("Every effect must be a finite log hazard ratio.")

    @property
    def site_names(self) -> tuple[str, ...]:
        return tuple(f"site-{n + 1:0{len(str(self.sites))}}" for n in range(self.sites))


def simulate(dictionary: Dictionary, formula: str, scenario: Scenario, seed: int | None = None) -> dict[str, Table]:
    """One table a site, with one row a patient, in which the formula's model is true. Times are not on any grid."""
    model, rng = parse_model(ModelSpec(formula), dictionary), np.random.default_rng(seed)
    time, status = model.response.follow_up_columns(dictionary)
    _require_known("an effect", scenario.effects, model.terms)
    two_valued = [name for name, column in dictionary.items() if isinstance(column, Number | Category)]
    _require_known("a prevalence", scenario.prevalence, two_valued)
    columns = {
        name: _draw(column, scenario.prevalence.get(name), scenario.patients, rng)
        for name, column in dictionary.items()
        if isinstance(column, Time | Event | Number | Category)
    }
    edges = np.arange(scenario.sites + 1) * scenario.patients // scenario.sites
    risk = _linear_predictor(model, columns, scenario)
    risk += np.repeat(rng.normal(0, scenario.site_sd, scenario.sites), np.diff(edges))

    log_event = (np.log(rng.exponential(size=scenario.patients)) - risk) / scenario.shape
    horizon = cast(Time, dictionary[time]).max
    log_censoring = np.log(horizon * (1 - rng.random(scenario.patients)))
    if status is None:  # with no status to say otherwise, every event falls before the horizon
        columns[time] = horizon * np.exp(log_event - log_event.max())
    else:
        log_event -= np.quantile(log_event - log_censoring, scenario.event_share)
        columns[time] = np.minimum(np.exp(np.minimum(log_event, log_censoring)), horizon)
        columns[status] = (log_event < log_censoring) * float(min(model.outcomes))
    cohort = Table(columns, scenario.patients)
    return {site: cohort.take(slice(edges[n], edges[n + 1])) for n, site in enumerate(scenario.site_names)}


def _require_known(what: str, given: Mapping[str, float], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"There is no {name!r} to give {what}. Choose from {', '.join(known)}.")


def _draw(column: Column, prevalence: float | None, patients: int, rng: np.random.Generator) -> Floats:
    if isinstance(column, Category | Number) and column.levels is not None:
        levels = len(column.levels)
        last = rng.random(patients) < (1 / levels if prevalence is None else prevalence)
        drawn = np.where(last, levels - 1, rng.integers(max(1, levels - 1), size=patients))
        return (drawn if isinstance(column, Category) else np.array(column.levels)[drawn]).astype(np.float64)
    if isinstance(column, Number):
        low, high = column.range or (-3.0, 3.0)
        # Beta(4, 4) has a deviation of a sixth of its range.
        return low + (high - low) * (
            rng.beta(4, 4, patients) if prevalence is None else rng.random(patients) < prevalence
        )
    return np.zeros(patients)


def _linear_predictor(model: Model, columns: Mapping[str, Floats], scenario: Scenario) -> Floats:
    with np.errstate(all="ignore"):
        coded = model.covariates.evaluate(columns, scenario.patients)
    values = coded.x.T[coded.defined] @ np.array([scenario.effects.get(term, 0.0) for term in model.terms])
    if coded.offset is not None:
        values += coded.offset[coded.defined]
    risk = np.zeros(scenario.patients)
    risk[coded.defined] = values - (values.mean() if len(values) else 0)
    return risk
