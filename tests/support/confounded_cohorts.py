"""Simulated studies in which sicker patients are treated more often, and their weighted fits without privacy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from coxveil_core.study.dictionary import Event, Number, Time
from coxveil_core.study.table import Table

COLUMNS = {
    "time": Time(4000),
    "status": Event(0, 1),
    "arm": Number((0, 1)),
    "age": Number((18, 100)),
    "marker": Number((0, 40)),
    "score": Number((-5, 5)),
    "male": Number((0, 1)),
    "rare": Number((0, 1)),
}
FORMULA, ADJUST = "Surv(time, status) ~ arm", "age + marker + score + male + rare"
TERMS, SITES = ADJUST.split(" + "), 3


@dataclass(frozen=True)
class Setting:
    """`effect` is the log hazard ratio given the confounders. A larger `selection` means less overlap."""

    effect: float = 0.0
    selection: float = 1.0
    level: float = -0.4


def draw(patients, seed, setting):
    """The marker is skewed, the score correlates with age, and 5% have the rare trait."""
    rng = np.random.default_rng(seed)
    age, other = rng.normal(size=(2, patients))
    marker = np.exp(0.8 + 0.8 * (0.3 * age + 0.95 * rng.normal(size=patients)))
    score, male, rare = 0.6 * age + 0.8 * other, rng.random(patients) < 0.5, rng.random(patients) < 0.05
    site = rng.choice(SITES, patients, p=[0.5, 0.3, 0.2])
    selected = 0.35 * age + 0.1 * (marker - 3) + 0.25 * score - 0.3 * (male - 0.5) + 0.6 * rare
    arm = rng.random(patients) < expit(setting.level + setting.selection * selected)
    risk = 0.4 * age + 0.06 * (marker - 3) + 0.2 * score + 0.2 * male + 0.5 * rare + 0.25 * (site - 1)
    failure = 2200 * (rng.exponential(size=patients) / np.exp(risk + setting.effect * arm)) ** (1 / 1.2)
    censoring = rng.uniform(300, 3600, patients)
    rows = {"time": np.ceil(np.minimum(failure, censoring)), "status": failure <= censoring, "arm": arm, "site": site}
    rows |= {"age": 62 + 11 * age, "marker": marker, "score": score, "male": male, "rare": rare}
    return {name: values.astype(float) for name, values in rows.items()}


def at_sites(rows):
    chosen = {f"site-{site}": rows["site"] == site for site in range(SITES)}
    return {site: Table({name: rows[name][own] for name in COLUMNS}, int(own.sum())) for site, own in chosen.items()}


def exact_weights(rows, estimand):
    x, beta = np.column_stack([np.ones(len(rows["arm"])), *(rows[term] for term in TERMS)]), np.zeros(len(TERMS) + 1)
    for _ in range(8):
        e = expit(x @ beta)
        beta += np.linalg.solve((x.T * e * (1 - e)) @ x, x.T @ (rows["arm"] - e))
    tilt = {"ate": 1, "att": e, "overlap": e * (1 - e)}[estimand]
    return tilt / np.where(rows["arm"], e, 1 - e)


def weighted_fit(rows, weights):
    """The log hazard ratio by site with Breslow's ties, and its robust standard error."""
    arm, status, time = rows["arm"].astype(int), rows["status"], rows["time"].astype(int)
    cell, shape = (rows["site"].astype(int), time), (SITES, time.max() + 1, 2)
    leaving, dying = np.zeros(shape), np.zeros(shape)
    np.add.at(leaving, (*cell, arm), weights)
    np.add.at(dying, (*cell, arm), weights * status)
    at_risk, deaths, beta = np.cumsum(leaving[:, ::-1], axis=1)[:, ::-1], dying.sum(axis=2), 0.0
    for _ in range(8):
        total = np.maximum(at_risk @ [1, np.exp(beta)], 1e-100)
        share = at_risk[..., 1] * np.exp(beta) / total
        information = np.sum(deaths * share * (1 - share))
        beta += np.sum(dying[..., 1] - deaths * share) / information
    hazard, treated = (np.cumsum(deaths / total * factor, axis=1)[cell] for factor in (1, share))
    scores = status * (arm - share[cell]) - np.exp(beta * arm) * (arm * hazard - treated)
    return beta, np.linalg.norm(weights * scores) / information
