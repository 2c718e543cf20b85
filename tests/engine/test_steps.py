"""Steps, derived columns and lockstep, on the two probe analyses."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from msgspec import structs
from pytest import approx

from coxveil_core.arrays import pack
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.rehearsal import Rehearsal, SeededNoise
from coxveil_core.engine.steps import enter, run_step
from coxveil_core.errors import AnalysisError, InputError, RefusalError
from coxveil_core.kernel.bundle import Part, bundle
from coxveil_core.kernel.derivation import patient_weights, resampled
from coxveil_core.kernel.job import JobResponder
from coxveil_core.kernel.mechanisms import Composition, Gaussian, Laplace, Selection, cost
from coxveil_core.kernel.promised_noise import NoisyNeeds
from coxveil_core.kernel.statistic import Derived, Needs, Scope, Step
from coxveil_core.kernel.steps import Node
from coxveil_core.study.dictionary import Number
from coxveil_core.study.table import Table
from tests.support import probe
from tests.support.probe import Options
from tests.support.stage import COLUMNS, ROWS, TRUE_SUM, table

SCOPE = Scope(COLUMNS, ("a", "b"))
SCALED = Derived("scaled", Number(), frozenset({"y"}), 1, lambda rows, numbers: rows.columns["y"] * numbers[0])


def having(steps, drive=None, private=False):
    needs = Needs(frozenset({"x"}), 1, steps=steps)
    return replace(probe.PRIVATE if private else probe.EXACT, needs=lambda *_: needs, drive=drive)


def rehearse(steps, drive, **run):
    analysis = having(steps, lambda sums, _: drive(sums), private="rho" in run)
    return Rehearsal(analysis, Options(), COLUMNS, {name: table(rows) for name, rows in ROWS.items()}).run(**run)


def site(steps, private=False, rows=(1.0, 2.0), **settings):
    return JobResponder(Node.root(having(steps, private=private), Options(), SCOPE), 0, table(rows), b"s", **settings)


def all_steps(sums, **how):
    return together(sums, [partial(run_step, name=name, **how) for name in sums.steps])


def test_steps_in_lockstep_take_the_rounds_of_the_longest():
    steps = {f"s{n}": Step(probe.EXACT, Options(rounds=n, length=n)) for n in (1, 4, 2)}
    results, sums = rehearse(steps, all_steps)
    assert sums.rounds == 4
    assert [result.sums[-1] for result in results] == [(n * TRUE_SUM[:n]).tolist() for n in (1, 4, 2)]


def test_steps_within_steps_still_share_rounds_and_split_when_too_large():
    inner = having({name: Step(probe.EXACT, Options(rounds=2)) for name in "pq"}, lambda sums, _: all_steps(sums))
    steps = {name: Step(inner, Options()) for name in "rst"}
    results, sums = rehearse(steps, all_steps)
    assert (sums.rounds, results[2][1].sums[1]) == (2, (2 * TRUE_SUM).tolist())

    def cramped(sums):
        sums.capacity = 24
        return all_steps(sums)

    again, sums = rehearse(steps, cramped)
    assert (sums.rounds, again) == (4, results)


def test_a_derived_column_follows_the_numbers_of_each_visit():
    def drive(sums):
        return together(sums, [partial(run_step, name="s", numbers=[factor]) for factor in (2, -5)])

    results, _ = rehearse({"s": Step(probe.EXACT, Options("scaled", rounds=1), (SCALED,))}, drive)
    assert [result.sums[0] for result in results] == [(factor * TRUE_SUM).tolist() for factor in (2, -5)]


def test_a_job_needs_all_that_its_steps_need_in_the_studys_own_columns():
    steps = {
        "derives": Step(probe.EXACT, Options("scaled", pooled=True), (SCALED,)),
        "resamples": Step(probe.EXACT, Options("time", exposes=("b",)), replicates=10),
    }
    needs = Node.root(having(steps), Options(), SCOPE).whole_needs()
    assert (needs.columns, needs.pooled, needs.exposes) == ({"x", "y", "time"}, True, ("b",))
    assert (needs.replicates, needs.rounds) == (10, 1 + 3 + 30)


@pytest.mark.parametrize(
    ("step", "private", "message"),
    [
        (Step(probe.EXACT, Options()), True, "mode"),
        (Step(probe.PRIVATE, Options()), False, "mode"),
        (Step(probe.PRIVATE, Options(), replicates=5), True, "no private form"),
        (Step(probe.EXACT, Options(), (replace(SCALED, name="x"),)), False, "Rename"),
    ],
)
def test_an_unsound_step_makes_the_whole_job_invalid(step, private, message):
    with pytest.raises(InputError, match=message):
        site({"s": step}, private)


def test_private_steps_share_a_round_with_their_own_noise_and_charge():
    def drive(sums):
        def one(name, rho, branch):
            return enter(branch, name, rho=rho).gaussian(probe.EACH, probe.Scale(0, 2000), 2000, clip=1, rho=rho)

        return together(sums, [partial(one, "p", 0.1), partial(one, "q", 0.4)])

    results, sums = rehearse({name: Step(probe.PRIVATE, Options()) for name in "pq"}, drive, rho=0.5, seed=1)
    assert (sums.rounds, sums.spent) == (1, approx(0.5))
    assert [one.values.std() for one in results] == approx([(2 * rho) ** -0.5 for rho in (0.1, 0.4)], rel=0.06)


def test_no_step_spends_more_than_its_share_nor_all_more_than_the_job():
    steps = {name: Step(probe.PRIVATE, Options()) for name in "pq"}
    with pytest.raises(AnalysisError, match="more privacy budget"):
        rehearse(
            steps, lambda sums: enter(sums, "p", rho=0.1).gaussian(probe.EACH, probe.Scale(), 4, clip=1, rho=0.2), rho=1
        )
    with pytest.raises(AnalysisError, match="more privacy budget"):
        rehearse(steps, partial(all_steps, rho=0.6), rho=1)


def test_a_selection_has_a_round_to_itself():
    steps = {name: Step(probe.PRIVATE, Options(rounds=1, selects=name == "s")) for name in "psq"}
    results, sums = rehearse(steps, partial(all_steps, rho=1e4), rho=3e4, seed=1, selector=True)
    assert (sums.rounds, results[1].sums) == (2, [[3]])


def test_a_composition_costs_no_less_than_its_parts():
    parts = tuple(Gaussian(1.0, sigma) for sigma in (1e7, 3e7, 7e9))
    assert sum(cost(part, 2) for part in parts) <= cost(Composition(parts), 2) == approx(sum(cost(p, 2) for p in parts))


def forged(*parts, **changes):
    return structs.replace(bundle(parts, 2), **changes)


CHEAP, DEAR = probe.private_query(0.001), probe.private_query(1.0)
SCORES = probe.private_query(mechanism=Selection(1.0, 1.0))


@pytest.mark.parametrize(
    "query",
    [
        forged(Part(DEAR, "s"), mechanism=CHEAP.mechanism),
        forged(Part(CHEAP, "s"), Part(CHEAP, "s"), mechanism=CHEAP.mechanism),
        forged(Part(CHEAP, "s"), Part(CHEAP, "s"), parameters=pack([Part(CHEAP, "s"), Part(DEAR, "s")])),
        forged(Part(CHEAP, "s"), Part(CHEAP, "s"), parameters=pack([Part(CHEAP, "s"), Part(SCORES, "s")])),
        forged(Part(CHEAP, "s"), parameters=pack([Part(probe.exact_query(), "s")])),
        forged(Part(CHEAP, "s"), parameters=pack([])),
        forged(Part(CHEAP, "s"), parameters=b"\xc1"),
        forged(Part(CHEAP, "s"), length=9),
        forged(Part(CHEAP, "other")),
        forged(Part(CHEAP, "s", replicate=1)),
        forged(Part(CHEAP, replicate=1)),
        forged(Part(CHEAP, "s", numbers=(1.0,))),
        forged(Part(forged(Part(CHEAP)))),
        forged(Part(probe.private_query(mechanism=Laplace(1, 1.0, 2)), "s")),
        structs.replace(CHEAP, mechanism=Composition((CHEAP.mechanism,) * 2)),
    ],
)
def test_a_site_refuses_a_bundle_that_is_not_what_it_would_be_charged_for(query):
    responder = site({"s": Step(probe.PRIVATE, Options())}, private=True)
    assert len(responder.answer(forged(Part(CHEAP, "s"), Part(CHEAP)), SeededNoise(0))) == 12
    with pytest.raises(RefusalError):
        responder.answer(query, SeededNoise(0))


def test_a_private_bundle_with_one_bad_part_is_refused_before_any_row_is_read():
    seen = []
    spy = replace(probe.EACH, compute=lambda x, scale: seen.append(len(x)) or probe.vectors(x, scale))
    responder = site({"s": Step(replace(probe.PRIVATE, statistics=(spy,)), Options())}, private=True)
    with pytest.raises(RefusalError):
        responder.answer(forged(Part(CHEAP, "s"), Part(structs.replace(CHEAP, length=5), "s")), SeededNoise(0))
    assert set(seen) == {0}


def test_a_private_step_that_is_kept_is_not_prepared_again():
    prepared = []
    spy = replace(probe.PRIVATE, prepare=lambda *given: prepared.append(1) or probe.PRIVATE.prepare(*given))
    responder, query = site({"s": Step(spy, Options())}, private=True), forged(Part(CHEAP, "s"), Part(CHEAP, "s"))
    responder.answer(query, SeededNoise(0))
    prepared.clear()
    responder.answer(query, SeededNoise(0))
    assert not prepared


def test_a_patient_on_whom_a_derived_column_fails_takes_nobody_along():
    def fragile(rows, _numbers):
        if (rows.columns["y"] == 13).any():
            raise ValueError
        return rows.columns["y"]

    steps = {"s": Step(probe.PRIVATE, Options("scaled"), (replace(SCALED, compute=fragile),))}
    query = forged(Part(DEAR, "s", numbers=(0.0,)))
    without, with_ = (site(steps, True, rows).answer(query, SeededNoise(0)) for rows in ([1.0, 2], [1.0, 13, 2]))
    assert without.tolist() == with_.tolist()


def test_each_unprotected_step_is_screened_and_a_replicate_through_the_step_around_it():
    seen = []
    steps = {"s": Step(probe.EXACT, Options("y")), "r": Step(probe.EXACT, Options(), replicates=9)}
    responder = site(steps, screen=seen.append)
    responder.answer(forged(Part(probe.exact_query(), "r", 4)), None)
    assert len(seen) == 1
    responder.answer(forged(Part(probe.exact_query(), "s")), None)
    assert len(seen) == 2
    for number in (0, 10):
        with pytest.raises(RefusalError, match="no replicate"):
            responder.answer(forged(Part(probe.exact_query(), "r", number)), None)


def test_a_replicate_draws_whole_patients_and_depends_on_the_secret():
    rows = Table({"x": np.arange(5.0)}, 5, np.array([0, 1, 0, 2, 1]))
    drawn = resampled(rows, np.array([2, 0, 1]))
    assert sorted(drawn.columns["x"][drawn.patient == one].tolist() for one in range(3)) == [[0, 2], [0, 2], [3]]
    weights = patient_weights(b"a", 1, 20_000)
    assert (weights.mean(), weights.var()) == approx((1, 1), abs=0.03)
    assert weights.tolist() == patient_weights(b"a", 1, 20_000).tolist()
    assert weights.tolist() not in (
        patient_weights(b"b", 1, 20_000).tolist(),
        patient_weights(b"a", 2, 20_000).tolist(),
    )


def test_new_numbers_do_not_renew_a_steps_rounds_without_noise():
    promised = NoisyNeeds(frozenset({"x"}), 9, noiseless={"total": 2})
    responder = site({"s": Step(replace(probe.EXACT, needs=lambda *_: promised), Options(), (SCALED,))})
    for number in (1.0, 2.0):
        responder.answer(forged(Part(probe.exact_query(), "s", numbers=(number,))), None)
    with pytest.raises(RefusalError, match="less noise"):
        responder.answer(forged(Part(probe.exact_query(), "s", numbers=(3.0,))), None)
