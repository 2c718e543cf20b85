"""Jobs of every analysis on the lymphoma example, and their replay in the clear as a verifier would judge it."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from msgspec import structs

import coxveil
from coxveil import example
from coxveil.analyst.command import Spending
from coxveil_core.analyses import registry
from coxveil_core.analyses.count.options import CountOptions, RandomizedCountOptions
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.sample.options import SampleOptions
from coxveil_core.analyses.sweep.options import SweepOptions
from coxveil_core.arrays import Floats, pack, unpack
from coxveil_core.engine import replay, scrutiny
from coxveil_core.engine.analysis import encode_result
from coxveil_core.engine.rehearsal import SeededNoise
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.job import JobResponder
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.kernel.query import FLAGS, Query
from coxveil_core.kernel.release import choose_from_sums
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.loading import load_study
from coxveil_core.study.model import ModelSpec
from coxveil_site.sources import read_table, site_files

OTHER_PROCESSOR = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "AVX2 FMA3 AVX512F X86_V3 X86_V4"}
COLUMNS = load_study(example.STUDY).columns
SCOPE = Scope(COLUMNS, tuple(site_files(example.SITES)))
_TIME, _ARM = "Surv(time, status)", "Surv(time, status) ~ I(BMP6 > 0)"
_RHOS = (0.37, 0.03, 5.0)
Transcript = tuple[list[tuple[Query, Floats]], bytes]


def _plan(private):
    plan = coxveil.Plan("honest")
    plan.add("cohort", "describe", columns=["BMP6", "LN_sig"], by="IPI")
    plan.add("model", "fit", formula=example.FORMULA, share=4)
    plan.add("curves", "km", formula=f"{_TIME} ~ I(score > 0)", use={"score": "model.risk"})
    plan.add("effect", "effect", formula=_ARM, adjust="GCB_sig + LN_sig")
    return plan.options(Spending(1.0, 1e-5) if private else Spending(), lambda: COLUMNS)


def cases():
    """The registry's examples and the tests', and the analyses that have none."""
    modules = sorted(Path(__file__).parent.glob("examples_*.py"))
    listed = [one for path in modules for one in importlib.import_module(f"tests.support.{path.stem}").EXAMPLES]
    found = [
        ("cox", CoxOptions(example.FORMULA, robust=True, zph="log", concordance=True, nested=("~ BMP6",))),
        ("cox", CoxOptions(example.FORMULA, ridge=1.0)),
        ("cox", CoxOptions(f"{_TIME} ~ ns(LN_sig, df = 3) + IPI", pooled=True, robust=True, zph="km")),
        ("cox", CoxOptions(f"{_TIME} ~ BMP6 + LN_sig", bootstrap=20, subgroups=("IPI",))),
        ("cox", CoxOptions(f"{_TIME} ~ BMP6 + LN_sig", heterogeneity=True)),
        ("cox", CoxOptions(f"{_TIME} ~ BMP6 + I(2 * BMP6) + I(status == 1)")),
        ("glm", GlmOptions("status ~ BMP6 + LN_sig + IPI", "binomial", robust=True)),
        ("cox", CoxOptions(f"{_TIME} ~ BMP6 + IPI", concordance=True, impute=2)),
        ("glm", GlmOptions("BMP6 ~ LN_sig * IPI", "gaussian")),
        ("effect", EffectOptions(_ARM, "GCB_sig + LN_sig + IPI", "overlap", rmst=3.0)),
        ("effect", EffectOptions(_ARM, "GCB_sig + LN_sig", pooled=True, trim=0.05, bootstrap=20)),
        ("km", CurveOptions(model=ModelSpec(f"{_TIME} ~ IPI"), rmst=5.0)),
        ("describe", DescribeOptions(by=("IPI",), quartiles=True, smd=True)),
        ("count", CountOptions(by=("IPI",))),
        ("randomized-count", RandomizedCountOptions(filters=("BMP6 > 0",), local_epsilon=1.0)),
        ("sample", SampleOptions(formula=f"{_TIME} ~ BMP6 + LN_sig", sigma=1.0, chains=4, steps=10, warmup=5)),
        ("sweep", SweepOptions(f"{_TIME} ~ BMP6", sigmas=(0.0,), optimisers=("bfgs",))),
        ("plan", _plan(False)),
        ("private-plan", _plan(True)),
        *listed,
        *registry.examples(),
    ]
    assert {name for name, _ in found} >= set(registry.NAMES), "an analysis has no example"
    return found


def jobs(count=None):
    """Names, options and ρ. Each time that the cases come round again, they have another cohort and budget."""
    every, made = cases(), []
    for number in range(count or len(every)):
        lap, (name, options) = number // len(every), every[number % len(every)]
        if lap and getattr(options, "where", "") is None:
            options = structs.replace(options, where=f"MHC2_sig < {2 / lap:g}")
        made.append((name, options, _RHOS[lap % len(_RHOS)] if registry.find(name).private else None))
    return made


def _result(number, root, rho, ask):
    sums = Sums(SCOPE, ask, np.random.default_rng(number), rho or 0.0, 2, number % 2 == 0, steps=root.needs.steps)
    try:
        return encode_result(root.step.analysis.drive(sums, root.step.options))
    except AnalysisError as error:
        return encode_result(str(error))


def _record(count):
    tables = [read_table(path, COLUMNS) for path in site_files(example.SITES).values()]
    transcripts = []
    for number, (name, options, rho) in enumerate(jobs(count)):
        root, noise, rounds = Node.root(registry.find(name), options, SCOPE), SeededNoise(number), []
        sites = [JobResponder(root, site, table, pack([number, site])) for site, table in enumerate(tables)]

        def ask(query, sites=sites, noise=noise, rounds=rounds):
            total = sum(site.answer(query, noise) for site in sites)
            if isinstance(query.mechanism, Selection):
                total = [choose_from_sums(total[:-FLAGS], query.mechanism, noise)]
            rounds.append((query, np.array(total, np.float64)))
            return rounds[-1][1].copy()

        transcripts.append((rounds, _result(number, root, rho, ask)))
    sys.stdout.buffer.write(pack(transcripts))


def transcripts_from_another_processor(count=None):
    program = f"from tests.support.honest_jobs import _record; _record({count})"
    recorded = subprocess.check_output([sys.executable, "-c", program], env=os.environ | OTHER_PROCESSOR)
    return unpack(recorded, list[Transcript])


class _AlarmError(BaseException):
    pass


def judge(number, job, transcript):
    """What a verifier here would object to, and whether any bit differed."""
    (name, options, rho), (rounds, result) = job, transcript
    root, left, alike = Node.root(registry.find(name), options, SCOPE), iter(rounds), []

    def ask(query):
        sent, total = next(left, (None, None))
        if difference := "an extra round" if sent is None else scrutiny.request_difference(query, sent, root):
            raise _AlarmError(f"round {len(alike) + 1}: {difference}")
        alike.append(query == sent)
        return replay.regridded(total.copy(), query, sent, len(SCOPE.sites))

    try:
        ours = _result(number, root, rho, ask)
    except _AlarmError as alarm:
        return str(alarm), True
    return "fewer rounds" if next(left, None) else scrutiny.result_difference(ours, result), not all(
        alike
    ) or ours != result
