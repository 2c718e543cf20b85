"""Signatures, flags, help, the reference page and refusals all agree with each option's one declaration."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, get_type_hints

import msgspec
import pandas as pd
import pytest
from msgspec import NODEFAULT, Struct
from msgspec import inspect as types

from coxveil import Federation, Result
from coxveil.analyst import reference
from coxveil.analyst.catalogue import commands
from coxveil.analyst.command import shape_of
from coxveil.analyst.report.methods import methods_paragraphs
from coxveil.analyst.views.loading import load
from coxveil_core.analyses import registry
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.curves.options import CurveModel, CurveOptions
from coxveil_core.engine.options import Option, require_mode
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.wire.jobs import task_of
from tests.support.stage import Cast

ROOT = Path(__file__).parents[2]
FORMULA = "Surv(time, status) ~ x"
each_command = pytest.mark.parametrize("command", commands().values(), ids=commands())


@each_command
def test_a_signature_has_the_declared_arguments_with_their_defaults_and_types(command):
    shared = {"epsilon", "delta", "rehearse"} if command.private else set()
    assert command.parameters.keys() == command.arguments.keys() | shared
    hints = get_type_hints(command.method, localns={"pd": pd})
    for name, each in command.arguments.items():
        default = command.parameters[name].default
        if default is command.parameters[name].empty:
            assert each.default is NODEFAULT
        elif default is not None:  # None leaves the default to the options, which may have one for each mode
            assert default == each.default, name
        if each.option.metavar == "RESULT":
            assert hints[name] == each.kind | os.PathLike[str] | Result, name
        elif not isinstance(shape_of(each.kind), types.VarTupleType | types.DictType):
            assert hints[name] in (each.kind, each.kind | None), name


@each_command
def test_help_explains_every_argument(command):
    text = " ".join(getattr(Federation, command.name).__doc__.split())
    for each in command.parameters_declared:
        assert f"{each.argument}: {each.option.help}" in text


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "options.md").read_text("utf-8") == reference.page()


def test_the_list_of_commands_loads_no_analysis():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "coxveil", "--help"], capture_output=True, text=True
    )
    assert all(family.summary in done.stdout for family in registry.FAMILIES)
    assert not re.search(r"\| +(numpy|msgspec)$", done.stderr, re.MULTILINE)


def test_a_new_option_is_refused_in_a_private_job_until_it_is_declared_for_one():
    class Options(Struct):
        novelty: Annotated[int, Option("Something new.")] = 0

    require_mode(Options(), private=True)
    require_mode(Options(1), private=False)
    with pytest.raises(InputError, match="novelty there is no private form"):
        require_mode(Options(1), private=True)


@pytest.mark.parametrize(
    ("analysis", "options", "name"),
    [
        ("private-cox", CoxOptions(FORMULA, bootstrap=5), "bootstrap"),
        ("private-km", CurveOptions(model=CurveModel("Surv(time, status) ~ 1", weights="y")), "weights"),
    ],
)
def test_a_site_refuses_a_signed_option_outside_its_modes(analysis, options, name):
    job = SimpleNamespace(sites=(), analysis=analysis, options=msgspec.json.encode(options), rho=1.0, rounds=1)
    with pytest.raises(RefusalError, match=f"For {name} there is no private form"):
        task_of(job, Cast().study)


def request_of(name, **keys):
    command = commands()[name]
    return command.request(*command.read(keys), pytest.fail)


def test_the_keys_of_a_step_are_the_python_arguments():
    step = request_of("km", formula=FORMULA, cuts={"x": 5}, where="y > 0", epsilon=1).step
    assert step.analysis.name == "private-km"
    assert step.options == CurveOptions(model=CurveModel(FORMULA, where="y > 0"), cuts={"x": (5.0,)})
    assert request_of("fit", formula=FORMULA, ties="breslow", times=[], epsilon=1).options.ties == "breslow"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"formula": FORMULA, "robsut": True}, "no argument 'robsut'. Choose from formula"),
        ({}, "needs the argument formula"),
        ({"formula": FORMULA, "robust": "yes"}, "argument robust cannot be 'yes'"),
        ({"formula": FORMULA, "rehearse": 5}, "Give the epsilon"),
    ],
)
def test_a_wrong_key_is_named(keys, cause):
    with pytest.raises(InputError, match=cause):
        request_of("fit", **keys)


def test_an_old_saved_result_still_names_its_encryption():
    for analysis, scheme in (("sweep", "CKKS"), ("cox", "BFV")):
        assert f"({scheme})" in methods_paragraphs([load(ROOT / f"tests/formats/results-1/{analysis}.json")])[0]
