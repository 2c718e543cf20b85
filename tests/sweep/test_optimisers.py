import json
import math
from pathlib import Path

import numpy as np
import pytest

from coxveil_core.analyses.sweep.optimisers import bfgs, gradient, hessian, most_queries, nelder_mead

PATHS = json.loads((Path(__file__).parent / "optim_paths.json").read_text())
SEARCHES = {"bfgs": bfgs, "nelder-mead": nelder_mead}


def bowl(b):
    x, y, z = b
    return 500 + 40 * (x - 0.3) ** 2 + 70 * (y + 0.25) ** 2 + 25 * (z - 0.1) ** 2 + np.exp(x - 2 * z) + 20 * x * y


FUNCTIONS = {
    "bowl": bowl,
    "walled": lambda b: math.inf if np.abs(b).max() > 0.42 else bowl(b),
    "banana": lambda b: 100 * (b[1] - b[0] ** 2) ** 2 + (1 - b[0]) ** 2 + 1 + (b[2] + 0.5) ** 2,
}


@pytest.mark.parametrize("r", PATHS, ids=lambda r: f"{r['optimiser']}-{r['name']}-{r['sigma']}")
def test_the_path_is_that_of_rs_optim(r):
    points = []

    def objective(point):
        points.append(point.copy())
        with np.errstate(over="ignore"):
            return FUNCTIONS[r["name"]](point) + r["sigma"] * math.sin(len(points) ** 2)

    start = np.zeros(3)
    found = SEARCHES[r["optimiser"]](objective, start, objective(start))
    curvature = hessian(objective, found.point)
    assert len(points) == r["queries"]
    np.testing.assert_allclose(points[::10], r["every_tenth"], rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(found.point, r["point"], atol=1e-6)
    np.testing.assert_allclose(curvature, r["hessian"], rtol=1e-5, atol=1e-4)
    assert found.converged == r["converged"]


@pytest.mark.parametrize("search", SEARCHES.values())
def test_a_search_that_never_settles_stays_within_its_planned_queries(search):
    rng, queries = np.random.default_rng(1), []

    def objective(point):
        queries.append(point)
        return rng.normal() - 0.05 * len(queries)

    found = search(objective, np.zeros(4), objective(np.zeros(4)))
    hessian(objective, found.point)
    assert 100 < len(queries) <= most_queries(search, 4)


def test_differences_beside_a_wall():
    at_the_wall = np.array([0.42, 0.0, 0.0])
    slope = gradient(FUNCTIONS["walled"], at_the_wall)
    np.testing.assert_allclose(slope, [0, *gradient(bowl, at_the_wall)[1:]])
    assert not np.isfinite(hessian(FUNCTIONS["walled"], at_the_wall)).all()
