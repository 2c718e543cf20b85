"""Every private statistic maps one patient to one vector, on any rows and at any parameters."""

import importlib
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from coxveil import example
from coxveil_core.analyses import registry
from coxveil_core.analyses.analysis import Scope, Statistic
from coxveil_core.analyses.private_cox.rows import WIDEST, squared_norms
from coxveil_core.analyses.query import FLAGS
from coxveil_core.analyses.rehearsal import Rehearsal, SeededNoise
from coxveil_core.analyses.responder import Responder
from coxveil_core.arrays import pack
from coxveil_core.errors import RefusalError
from coxveil_core.privacy.mechanisms import GRID_STEPS, Gaussian, Laplace
from coxveil_core.privacy.release import bounded_sum
from coxveil_core.study.dictionary import Identifier, Number, Time
from coxveil_core.study.loading import load_study
from coxveil_core.study.table import Table
from coxveil_site.files import read_table, site_files
from tests.support import probe
from tests.support.stage import COLUMNS, table

STUDY = load_study(example.STUDY)
TABLES = {name: read_table(path, STUDY.columns) for name, path in site_files(example.SITES).items()}
ROWS = TABLES["type-iii"]
EXAMPLES = [
    (name, options)
    for path in sorted((Path(__file__).parents[1] / "support").glob("examples_*.py"))
    for name, options in importlib.import_module(f"tests.support.{path.stem}").EXAMPLES
    if registry.find(name).private
]
each_example = pytest.mark.parametrize("case", range(len(EXAMPLES)), ids=[name for name, _ in EXAMPLES])


@cache
def queries(case):
    """The first and last query for each statistic that the driver really asks."""
    name, options = EXAMPLES[case]
    rehearsal, asked = Rehearsal(registry.find(name), options, STUDY.columns, TABLES), {}
    responder = rehearsal._responders[0]
    answer = responder.answer
    responder.answer = lambda query, noise: asked.setdefault(query.statistic, []).append(query) or answer(query, noise)
    for selector in (False, True)[: 1 + rehearsal._plan.selects]:
        rehearsal.run(rho=20.0, seed=1, selector=selector)
    return [query for same in asked.values() for query in {same[0], same[-1]}]


def responder(case, rows):
    name, options = EXAMPLES[case]
    columns = STUDY.columns | ({} if rows.patient is None else {"id": Identifier()})
    return Responder(registry.find(name), options, Scope(columns, tuple(TABLES)), 2, rows)


def nonzero_vectors(case, rows, query):
    vectors = np.concatenate([np.zeros((0, query.length)), *responder(case, rows).patient_vectors(query)])
    return vectors[vectors.any(axis=1)]


def test_the_examples_reach_every_registered_private_statistic():
    private = [analysis for analysis in map(registry.find, registry.NAMES) if analysis.private]
    reached = {(name, query.statistic) for case, (name, _) in enumerate(EXAMPLES) for query in queries(case)}
    assert reached == {(analysis.name, one.name) for analysis in private for one in analysis.statistics}


@each_example
@pytest.mark.parametrize(("rows_each", "jitter"), [(1, 0), (3, 0), (1, 3)])
def test_rows_on_a_cohort_equal_rows_on_each_patient_alone_to_the_last_bit(case, rows_each, jitter):
    patient = np.arange(ROWS.rows) % (ROWS.rows // rows_each)
    cohort, rng = Table(ROWS.columns, ROWS.rows, None if rows_each == 1 else patient), np.random.default_rng(0)
    for query in queries(case):
        query = disturbed(query, lambda values: values * rng.lognormal(0, jitter, len(values)))
        try:
            together = nonzero_vectors(case, cohort, query)
        except RefusalError:
            assert jitter
            continue
        alone = [nonzero_vectors(case, one, query) for one in cohort.blocks(1)]
        assert max(map(len, alone)) <= 1 and (jitter or len(together))
        assert sorted(map(bytes, together + 0.0)) == sorted(map(bytes, np.concatenate(alone) + 0.0))


EXTREMES = [np.inf, -np.inf, np.nan, 1e300, -1e300, 1e-300, 0.0, -1.0, 1e9]


def disturbed(query, change):
    """The query with parameters of the same form, whose numbers have been through `change`."""

    def walk(value):
        if isinstance(value, float):
            return float(change(np.array([value]))[0])
        if isinstance(value, dict):
            return {key: walk(item) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item) for item in value]
        return change(np.frombuffer(value)).tobytes() if isinstance(value, bytes) else value

    return replace(query, parameters=pack(walk(msgspec.msgpack.decode(query.parameters))))


def corrupt(values, rng, share):
    return np.where(rng.random(len(values)) < share, rng.choice(EXTREMES, len(values)), values)


def sum_before_noise(case, rows, query):
    try:
        return bounded_sum(responder(case, rows).patient_vectors(query), query.mechanism, query.length).astype(object)
    except RefusalError as refusal:
        return str(refusal)


@each_example
@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    others=st.sampled_from([0, 1, 12]),
    own_rows=st.sampled_from([1, 2, 30]),
    bad_rows=st.sampled_from([0, 0.1, 0.6]),
    bad_parameters=st.sampled_from([0, 0.05, 0.5]),
)
def test_no_neighbouring_cohorts_differ_by_more_than_is_charged(case, seed, others, own_rows, bad_rows, bad_parameters):
    rng = np.random.default_rng(seed)
    drawn = ROWS.take(rng.integers(ROWS.rows, size=others + own_rows))
    columns = {
        name: corrupt(values, rng, bad_rows) if isinstance(STUDY.columns[name], Number | Time) else values
        for name, values in drawn.columns.items()
    }
    patient = rng.permutation(np.minimum(np.arange(drawn.rows), others))
    larger = Table(columns, drawn.rows, patient if own_rows > 1 else None)
    for query in queries(case):
        query = disturbed(query, lambda values: corrupt(values, rng, bad_parameters))
        with_, without = (
            sum_before_noise(case, rows, query) for rows in (larger, larger.take(np.flatnonzero(patient < others)))
        )
        if isinstance(with_, str) or isinstance(without, str):
            assert with_ == without, "a refusal depends on the rows"
        elif isinstance(query.mechanism, Gaussian):
            assert ((with_ - without) ** 2).sum() <= GRID_STEPS**2
        elif isinstance(query.mechanism, Laplace):
            assert abs(with_ - without).sum() <= query.mechanism.bound
        else:
            assert 0 <= (with_ - without).min() <= (with_ - without).max() <= GRID_STEPS


@pytest.mark.parametrize("stage", ["prepare", "compute"])
def test_a_patient_who_breaks_an_analysis_counts_as_zero_and_nothing_shows(stage):
    def fragile(x):
        if (x == 13).any():
            raise ValueError("unlucky")
        return x

    def prepare(rows, *_):
        return fragile(rows.columns["x"]) if stage == "prepare" else rows.columns["x"]

    each = Statistic("each", probe.Scale, lambda x, scale: probe.vectors(fragile(x), scale), per_patient=True)
    analysis = type(probe.PRIVATE)(**vars(probe.PRIVATE) | {"prepare": prepare, "statistics": (each,)})

    def answer(values):
        site = Responder(analysis, probe.Options(), Scope(COLUMNS, ("a",)), 0, table(values))
        return site.answer(probe.private_query(), SeededNoise(0))

    assert len(answer([])) == 4 + FLAGS
    assert np.array_equal(answer([1.0, 2.0, 13.0, 4.0, 5.0]), answer([1.0, 2.0, 4.0, 5.0]))


@pytest.mark.parametrize("width", [3, 100, WIDEST, WIDEST + 1, 20_000])
def test_a_row_s_norm_is_the_same_alone_as_among_others(width):
    rows = np.random.default_rng(0).normal(size=(20, width))
    assert squared_norms(rows).tolist() == [squared_norms(row[None])[0] for row in rows]
