"""A driver that runs again on another processor must still agree with what was sent."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from msgspec import structs

from coxveil_core.analyses import registry
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.sample.options import PrivateSampleOptions, SampleOptions
from coxveil_core.analyses.sweep.options import SweepOptions
from coxveil_core.arrays import Floats, pack, unpack
from coxveil_core.engine import replay
from coxveil_core.engine.rehearsal import SeededNoise
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.bundle import Part, bundle
from coxveil_core.kernel.job import JobResponder
from coxveil_core.kernel.query import Query
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.dictionary import Event, Number, Time
from coxveil_core.study.model import ModelSpec
from tests.support import probe
from tests.support.cox_fits import deal, simulate

TERMS = [f"x{number}" for number in range(12)]
FORMULA = f"Surv(time, status) ~ z + {' + '.join(TERMS)}"
COLUMNS = {"time": Time(200), "status": Event(0, 1), "z": Number((0, 1))} | dict.fromkeys(TERMS, Number((-4, 4)))
SCOPE = Scope(COLUMNS, ("a", "b"))
JOBS = [
    ("cox", CoxOptions(FORMULA, robust=True, zph="log", nested=("~ z",), bootstrap=20)),
    ("cox", CoxOptions(FORMULA, pooled=True, robust=True, zph="km")),
    ("private-cox", CoxOptions(FORMULA)),
    ("private-glm", GlmOptions(FORMULA.replace("Surv(time, status)", "status"), "binomial")),
    ("private-cox", CoxOptions(FORMULA, pooled=True)),
    ("private-sample", PrivateSampleOptions(formula=FORMULA, chains=16, steps=10)),
    ("private-effect", EffectOptions("Surv(time, status) ~ z", " + ".join(TERMS[:4]), rmst=20.0)),
    ("private-km", CurveOptions(model=ModelSpec("Surv(time, status) ~ 1"))),
    ("sample", SampleOptions(formula=FORMULA, sigma=1.0, chains=4, steps=10, warmup=5)),
    ("sweep", SweepOptions("Surv(time, status) ~ z + x0", sigmas=(0.01,))),
]
Transcript = list[list[tuple[Query, Floats]]]


def drive(name, options, ask):
    analysis = registry.find(name)
    steps = analysis.needs(SCOPE, options).steps
    analysis.drive(Sums(SCOPE, ask, np.random.default_rng(0), float(analysis.private), 2, steps=steps), options)


def record():
    rng, transcript = np.random.default_rng(0), []
    tables = deal(simulate(900) | {name: rng.normal(size=900) for name in TERMS}, 2).values()
    for name, options in JOBS:
        root, noise, rounds = Node.root(registry.find(name), options, SCOPE), SeededNoise(0), []
        sites = [JobResponder(root, site, table, bytes([site])) for site, table in enumerate(tables)]

        def ask(query, sites=sites, noise=noise, rounds=rounds):
            rounds.append((query, 1.0 * sum(site.answer(query, noise) for site in sites)))
            return rounds[-1][1].copy()

        drive(name, options, ask)
        transcript.append(rounds)
    sys.stdout.buffer.write(pack(transcript))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86-64 kernel")
def test_a_job_replays_under_another_blas_kernel():
    program = "from tests.engine.test_replay import record; record()"
    environment = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
    recorded = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stdout
    differing = 0
    for job, rounds in zip(JOBS, unpack(recorded, Transcript), strict=True):

        def ask(query, rounds=rounds, name=job[0]):
            nonlocal differing
            sent, total = rounds.pop(0)
            assert replay.agree(query, sent, 2), (name, query.statistic)
            differing += query != sent
            return replay.regridded(total.copy(), query, sent, 2)

        drive(*job, ask)
        assert not rounds
    assert differing, "the two kernels gave the same bits, so nothing was tested"


def test_another_statistic_step_or_noise_is_never_taken_for_rounding():
    sent = probe.private_query(0.01)
    assert replay.agree(probe.private_query(0.01 * (1 + 1e-14), factor=1 + 1e-12), sent, 2)
    for asked in (
        probe.private_query(0.0101),
        probe.private_query(factor=1.0001),
        structs.replace(sent, statistic="x"),
    ):
        assert not replay.agree(asked, sent, 2)
        assert not replay.agree(bundle([Part(asked, "s")], 2), bundle([Part(sent, "s")], 2), 2)
    assert not replay.agree(bundle([Part(sent, "s", 1)], 2), bundle([Part(sent, "s", 2)], 2), 2)


def test_a_sum_on_a_neighbouring_grid_keeps_its_value():
    asked, sent = (bundle([Part(probe.exact_query(exponent=e)), Part(probe.exact_query())], 2) for e in (-3, -2))
    assert replay.agree(asked, sent, 2)
    total = replay.regridded(np.array([4.0, 4, 4, 4, 0, 1] * 2), asked, sent, 2)
    assert total.tolist() == [8, 8, 8, 8, 0, 1, 4, 4, 4, 4, 0, 1]
