"""Any text is either refused with an InputError, or gives something that no row can break."""

import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.model import ModelSpec, parse_model
from coxveil_core.study.syntax import parse
from coxveil_core.study.table import Table
from coxveil_core.study.time_grid import TimeGrid

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
fuzz = settings(
    derandomize=True,
    deadline=None,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 150)),
    suppress_health_check=[HealthCheck.too_slow],
)

DICTIONARY = {
    "id": Identifier(),
    "t": Time(9.0),
    "e": Event(censored=0, event=1),
    "x": Number((-1.0, 1.0)),
    "y": Number(),
    "k": Number(levels=(0, 1)),
    "g": Category(("a", "b", 3)),
}
_EXTREMES = [0, 1, -1, 0.5, 1e308, -1e308, 5e-324, np.nan]
_RNG = np.random.default_rng(0)
TABLE = Table(
    {
        **{name: _RNG.choice(_EXTREMES, 40) for name in "xy"},
        **{name: _RNG.choice([0, 1, np.nan], 40, p=[0.45, 0.45, 0.1]) for name in "tegk"},
    },
    40,
    np.arange(40) // 2,
)

ATOMS = ["x", "y", "g", "`x`", "t", "e", "id", "0", "1", "2", "3L", "0.5", "1e308", "1e-320", "'a'", "TRUE", "Inf", "k"]
SIGNS = ["+", "*", ":", "-", "/", "^", "==", ">", "!=", "&", "or", "%in%", "in", "not in", "~"]
CALLS = [
    *(f"{name}({{}})" for name in ("", "I", "log", "sqrt", "exp", "strata", "offset", "cluster", "is.na", "factor")),
    *(f"{name}({{}}, {{}})" for name in ("c", "log", "pmin", "strata", "factor", "relevel")),
    *("ifelse({} > 0, {}, {})", "as.numeric({})", "cut({}, c(-Inf, {}, 1))", "cut({}, {}, {})"),
    *("-{}", "!{}", "ns({}, knots = {}, Boundary.knots = c(-1, {}))", "ns({}, Boundary.knots = c(-1e308, {}))"),
]
PATTERNS = [f"{{}} {sign} {{}}" for sign in SIGNS] + CALLS
well_formed = st.recursive(
    st.sampled_from(ATOMS[:3]) | st.sampled_from(ATOMS),
    lambda inner: st.builds(str.format, st.sampled_from(PATTERNS), inner, inner, inner),
    max_leaves=12,
)
soup = st.lists(st.sampled_from([*ATOMS, *SIGNS, *"()[],=`'\"\\!. \n", "ns(", "1e999", "²"])).map("".join)
texts = well_formed | soup | st.text(st.characters())


@fuzz
@given(texts.map("Surv(t, e) ~ {}".format) | texts.map("Surv({}) ~ x".format) | well_formed.map("Surv(t,e)~{}".format))
def test_formulas(formula):
    try:
        model = parse_model(ModelSpec(formula), DICTIONARY)
    except InputError:
        return
    design = model.design(TABLE.only(model.columns))
    assert design.x.shape == (TABLE.rows - sum(design.left_out.values()), len(model.terms))
    assert np.isfinite(design.x).all()
    assert min(design.left_out.values()) >= 0
    assert design.census().smallest_cell <= design.patients
    assert model.design(TABLE.take(slice(0))).x.shape == (0, len(model.terms))


@fuzz
@given(texts | well_formed.map("{} > 0".format))
def test_filters(text):
    try:
        chosen = parse_filter(text, DICTIONARY)
    except InputError:
        return
    mask = chosen.mask(TABLE.only(chosen.columns))
    assert mask.shape == (TABLE.rows,)
    assert not (mask & parse_filter(f"!({text})", DICTIONARY).mask(TABLE)).any()


@fuzz
@given(well_formed)
def test_a_printed_tree_prints_the_same_when_parsed(text):
    try:
        printed = str(parse(text, "formula"))
    except InputError:
        return
    assert str(parse(printed, "formula")) == printed


@fuzz
@given(well_formed, well_formed)
def test_responses(time, event):
    for formula in (f"Surv(t, {event}) ~ x", f"Surv({time}, e) ~ x", f"Surv(t * {time}, e > {event}) ~ x"):
        with suppress(InputError):
            model = parse_model(ModelSpec(formula), DICTIONARY)
            design = model.design(TABLE.only(model.columns))
            assert np.isfinite(design.stop).all() and len(design.stop) + sum(design.left_out.values()) == TABLE.rows
            assert design.census().smallest_cell <= design.patients
            # A number's range is only a hint, and the grid must then notice the rows beyond it.
            beyond = design.stop > model.time.max
            assert model.time.numbers or not beyond.any()
            with np.errstate(all="ignore"):
                far = design.stop > model.time.max + 2 * model.time.resolution
                assert TimeGrid(model.time).misses(design.stop)[far].all()
