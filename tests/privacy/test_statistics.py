"""Every private statistic maps one patient to one vector, on any rows and at any parameters."""

import importlib
import tracemalloc
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from coxveil import example
from coxveil_core.analyses import registry
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.arrays import pack
from coxveil_core.engine.rehearsal import Rehearsal, SeededNoise
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.job import JobResponder, _Visit
from coxveil_core.kernel.mechanisms import GRID_STEPS, Gaussian, Laplace
from coxveil_core.kernel.patients import BLOCK_ROWS, PATIENT_ROWS, Patients, blocks
from coxveil_core.kernel.query import FLAGS, Query
from coxveil_core.kernel.release import bounded_sum
from coxveil_core.kernel.responder import Responder
from coxveil_core.kernel.rowwise import WIDEST, squared_norms
from coxveil_core.kernel.statistic import PatientStatistic, Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.dictionary import Identifier, Number, Time
from coxveil_core.study.loading import load_study
from coxveil_core.study.table import Table
from coxveil_site.sources import read_table, site_files
from tests.support import probe
from tests.support.stage import COLUMNS, table

STUDY = load_study(example.STUDY)
TABLES = {name: read_table(path, STUDY.columns) for name, path in site_files(example.SITES).items()}
ROWS = TABLES["type-iii"]
SUPPORT = sorted((Path(__file__).parents[1] / "support").glob("examples_*.py"))
LISTED = [one for path in SUPPORT for one in importlib.import_module(f"tests.support.{path.stem}").EXAMPLES]
EXAMPLES = [(name, options) for name, options in (*LISTED, *registry.examples()) if registry.find(name).private]
each_example = pytest.mark.parametrize("case", range(len(EXAMPLES)), ids=[name for name, _ in EXAMPLES])


class Asked(NamedTuple):
    """A query, and the steps that lead to it, each with the numbers of its derived columns."""

    query: Query
    steps: tuple[tuple[str, tuple[float, ...]], ...]


@cache
def queries(case, has_ids=False):
    """The first and last query for each statistic that the driver really asks. Of a job with steps, the last."""
    name, options = EXAMPLES[case]
    tables = {site: Table(t.columns, t.rows, np.arange(t.rows)) for site, t in TABLES.items()} if has_ids else TABLES
    rehearsal, asked = Rehearsal(registry.find(name), options, root(case, has_ids).scope.dictionary, tables), {}
    site = rehearsal._responders[0]
    answer = site.answer

    def record(query, noise):
        for path, leaf in site._leaves((_Visit(site._root),), query):
            one = Asked(leaf, tuple((visit.name, visit.numbers) for visit in path[1:]))
            asked.setdefault((*(visit.name for visit in path), leaf.statistic), []).append(one)
        return answer(query, noise)

    site.answer = record
    for selector in (False, True)[: 1 + rehearsal._needs.selects]:
        rehearsal.run(rho=20.0, seed=1, selector=selector)
    return [one for same in asked.values() for one in dict.fromkeys([same[-1 if site._root.children else 0], same[-1]])]


@cache
def root(case, has_ids):
    name, options = EXAMPLES[case]
    columns = STUDY.columns | ({"id": Identifier()} if has_ids else {})
    return Node.root(registry.find(name), options, Scope(columns, tuple(TABLES)))


class Site:
    """A site's job, with the responder that it would use for each step."""

    def __init__(self, case, rows):
        self._root = root(case, rows.patient is not None)
        if rows.patient is not None:
            rows = Table(rows.columns | {"id": rows.patient.astype(float)}, rows.rows, rows.patient)
        self._job = JobResponder(self._root, 2, rows, b"")

    def patient_vectors(self, asked):
        path = [_Visit(self._root)]
        for name, numbers in asked.steps:
            path.append(_Visit(path[-1].node.children[name], name, 0, numbers))
        return self._job._responder(tuple(path))[0].patient_vectors(asked.query)


def nonzero_vectors(site, asked):
    length = asked.query.length if isinstance(asked, Asked) else asked.length
    vectors = np.concatenate([np.zeros((0, length)), *site.patient_vectors(asked)])
    return vectors[vectors.any(axis=1)]


def test_the_examples_reach_every_registered_private_statistic():
    private = [analysis for analysis in map(registry.find, registry.NAMES) if analysis.private]
    reached = {(name, one.query.statistic) for case, (name, _) in enumerate(EXAMPLES) for one in queries(case)}
    own = {(analysis.name, one.name) for analysis in private for one in analysis.statistics}
    in_steps = {
        (name, one.name)
        for case, (name, _) in enumerate(EXAMPLES)
        for node in root(case, False).walk()
        for one in node.step.analysis.statistics
    }
    assert reached == own | in_steps


@each_example
@pytest.mark.parametrize(("rows_each", "jitter"), [(1, 0), (3, 0), (1, 1), (3, 3)])
def test_rows_on_a_cohort_equal_rows_on_each_patient_alone_to_the_last_bit(case, rows_each, jitter):
    rows = ROWS.take(slice(21)) if root(case, False).children else ROWS  # each patient's site prepares every step
    patient = np.arange(rows.rows) % (rows.rows // rows_each)
    cohort, rng = Table(rows.columns, rows.rows, None if rows_each == 1 else patient), np.random.default_rng(0)
    everyone, each = Site(case, cohort), [Site(case, one) for one in cohort.blocks(1)]
    for asked in queries(case, rows_each > 1):
        for _ in range(5):  # wild numbers may leave every patient without weight, and then it draws again
            query = disturbed(asked, lambda values: jittered(values, rng, jitter))
            together, alone = nonzero_vectors(everyone, query), [nonzero_vectors(one, query) for one in each]
            assert max(map(len, alone)) <= 1
            assert sorted(map(bytes, together + 0.0)) == sorted(map(bytes, np.concatenate(alone) + 0.0))
            if np.isfinite(together).all(axis=1).any():
                break
        else:
            pytest.fail(f"{asked.query.statistic} gave nothing to compare")


@each_example
@pytest.mark.slow
def test_rows_in_the_largest_block_equal_rows_in_its_parts_to_the_last_bit(case):
    rng, short = np.random.default_rng(0), np.arange(BLOCK_ROWS - 1) // 2
    patient = np.append(short, np.full(PATIENT_ROWS, short[-1] + 1))
    drawn = ROWS.take(rng.integers(ROWS.rows, size=len(patient)))
    cohort = Table(drawn.columns, drawn.rows, patient)
    assert [block.rows for block in blocks(cohort)] == [BLOCK_ROWS + PATIENT_ROWS - 1]
    everyone, parts = Site(case, cohort), [Site(case, cohort.take(np.flatnonzero(patient % 3 == n))) for n in range(3)]
    for asked in queries(case, True):
        together, apart = nonzero_vectors(everyone, asked), [nonzero_vectors(part, asked) for part in parts]
        assert len(together) > 100
        assert sorted(map(bytes, together + 0.0)) == sorted(map(bytes, np.concatenate(apart) + 0.0))


def jittered(values, rng, spread):
    """Edges stay in order, since a site would refuse them otherwise."""
    moved = values * rng.lognormal(0, spread, values.shape)
    return np.sort(moved) if (np.diff(values) >= 0).all() else moved


EXTREMES = [np.inf, -np.inf, np.nan, 1e300, -1e300, 1e-300, 0.0, -1.0, 1e9]


def disturbed(asked, change):
    """The query with parameters and derived columns of the same form, whose numbers have been through `change`."""

    def walk(value):
        if isinstance(value, float):
            return float(change(np.array([value]))[0])
        if isinstance(value, dict):
            return {key: walk(item) for key, item in value.items()}
        if isinstance(value, list) and len(value) == 2 and isinstance(value[1], bytes):
            return change(np.frombuffer(value[1]).reshape(value[0]))
        return [walk(item) for item in value] if isinstance(value, list) else value

    steps = tuple((name, tuple(map(walk, numbers))) for name, numbers in asked.steps)
    return Asked(replace(asked.query, parameters=pack(walk(msgspec.msgpack.decode(asked.query.parameters)))), steps)


def corrupt(values, rng, share):
    return np.where(rng.random(values.shape) < share, rng.choice(EXTREMES, values.shape), values)


def sum_before_noise(site, asked):
    try:
        return bounded_sum(site.patient_vectors(asked), asked.query.mechanism, asked.query.length).astype(object)
    except RefusalError as refusal:
        return str(refusal)


@pytest.mark.slow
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
    sites = [Site(case, rows) for rows in (larger, larger.take(np.flatnonzero(patient < others)))]
    for asked in queries(case, own_rows > 1):
        asked = disturbed(asked, lambda values: corrupt(values, rng, bad_parameters))
        query, (with_, without) = asked.query, (sum_before_noise(site, asked) for site in sites)
        if isinstance(with_, str) or isinstance(without, str):
            assert with_ == without, "a refusal depends on the rows"
        elif isinstance(query.mechanism, Gaussian):
            assert ((with_ - without) ** 2).sum() <= GRID_STEPS**2
        elif isinstance(query.mechanism, Laplace):
            assert abs(with_ - without).sum() <= query.mechanism.bound
        else:
            assert 0 <= (with_ - without).min() <= (with_ - without).max() <= GRID_STEPS


def one_patient(rows, count):
    return Table(rows.take(np.arange(count) % rows.rows).columns, count, np.zeros(count, np.int64))


def peak_bytes(site, query):
    tracemalloc.start()
    try:
        list(site.patient_vectors(query))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@each_example
def test_a_patient_s_rows_past_a_public_number_cost_no_memory_and_change_nothing(case):
    most, more = (Site(case, one_patient(ROWS, count)) for count in (PATIENT_ROWS, 10 * PATIENT_ROWS))
    for query in queries(case, True):
        assert nonzero_vectors(more, query).tobytes() == nonzero_vectors(most, query).tobytes()
        assert peak_bytes(more, query) < peak_bytes(most, query) + 2**16


def test_a_long_vector_takes_little_more_memory_for_a_patient_with_many_rows():
    rng, names = np.random.default_rng(0), [f"x{number}" for number in range(150)]
    columns = {"time": STUDY.columns["time"], "status": STUDY.columns["status"], "id": Identifier()}
    columns |= dict.fromkeys(names, Number(range=(-3, 3)))
    values = {name: rng.normal(size=400) for name in names} | {"time": np.full(400, 0.1), "status": np.ones(400)}
    options, asked = CoxOptions(f"Surv(time, status) ~ {' + '.join(names)}"), []
    site = Responder(PRIVATE_COX, options, Scope(columns, ("a",)), 0, Table(values, 400, np.zeros(400, np.int64)))

    def ask(query):
        asked.append(query)
        if query.statistic == "moments":
            raise InterruptedError
        return site.answer(query, SeededNoise(0)).astype(float)

    with pytest.raises(InterruptedError):
        PRIVATE_COX.drive(Sums(Scope(columns, ("a",)), ask, rng, rho=1.0), options)
    assert len(nonzero_vectors(site, asked[-1])) == 1
    assert peak_bytes(site, asked[-1]) < 400 * asked[-1].length * 8 / 4


def test_blocks_hold_whole_patients_and_a_bounded_number_of_rows():
    counts = np.array([3, 5000, 1, 4000, 4096, *[2] * 6000])
    patient = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    parts = list(blocks(Table({"who": patient.astype(float)}, len(patient), patient)))
    assert max(part.rows for part in parts) < BLOCK_ROWS + PATIENT_ROWS
    assert sum(part.patients for part in parts) == len(counts)
    kept = np.concatenate([part.columns["who"] for part in parts]).astype(int)
    assert np.array_equal(np.bincount(kept), np.minimum(counts, PATIENT_ROWS))


@pytest.mark.parametrize("length", [1, 2, 2**13, 2**15])
def test_vectors_made_a_few_rows_at_a_time_add_up_as_for_each_patient_alone(length):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(8), [1, 40, 3, 16, 17, 1, 1, 33])
    values = rng.lognormal(0, 5, (len(patient), 1)) * rng.normal(size=length)
    together = Patients.of(patient).vectors(length, values.__getitem__)
    for number, vector in enumerate(together):
        own = values[patient == number]
        assert np.array_equal(vector, Patients(np.arange(len(own))).vectors(length, own.__getitem__)[0])
        np.testing.assert_allclose(vector, own.sum(axis=0))


@pytest.mark.parametrize("stage", ["prepare", "compute"])
def test_a_patient_who_breaks_an_analysis_counts_as_zero_and_nothing_shows(stage):
    def fragile(x):
        if (x == 13).any():
            raise ValueError("unlucky")
        return x

    def prepare(rows, *_):
        return fragile(rows.columns["x"]) if stage == "prepare" else rows.columns["x"]

    each = PatientStatistic("each", probe.Scale, lambda x, scale: probe.vectors(fragile(x), scale))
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
