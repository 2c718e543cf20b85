import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from coxveil import example
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Category, Number, codebook, spellings
from coxveil_core.study.documents import dump_yaml, parse_yaml
from coxveil_core.study.loading import dump_study, load_study, parse_study


def study(*columns):
    return parse_study(
        "name: trial\ncolumns:\n  age: {type: number}\n" + "".join(f"  {c}\n" for c in columns), "s.yaml"
    )


def test_a_dumped_study_keeps_its_fingerprint():
    original = study(
        "s: {type: event, censored: no, causes: {z: '1e3', a: 2}}", "g: {type: category, levels: [010, 1]}"
    )
    assert parse_study(dump_study(original)).fingerprint == original.fingerprint


def test_censoring_may_have_several_codes():
    several = study("s: {type: event, event: 0, censored: [1, lost]}")
    assert [codebook(several.columns["s"]).find(code) for code in (0, "1.0", "Lost", 2)] == [1, 0, 0, None]
    assert spellings(several.columns["s"]) == "'1', 'lost', '0'"
    assert parse_study(dump_study(several)).fingerprint == several.fingerprint
    assert several.fingerprint != study("s: {type: event, event: 0, censored: 1}").fingerprint


def test_values_mean_what_they_look_like():
    columns = study(
        "no: {type: category, levels: [no, yes, NO, 010, 1:30, 2020-01-01, 1_000, None, 3]}",
        "2020: {type: number, range: [1e-5, 1e3]}",
    ).columns
    assert columns["no"] == Category(("no", "yes", "NO", "010", "1:30", "2020-01-01", "1_000", "None", 3))
    assert columns["2020"] == Number((0.00001, 1000))


def test_anchors_work():
    columns = study("a: &score {type: number, range: [0, 1]}", "b: *score").columns
    assert columns["b"] == Number((0, 1))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("01e.-+_:nNoOyx# ~", max_size=5) | st.floats(allow_nan=False, allow_infinity=False)))
def test_any_reader_gets_back_what_was_dumped(values):
    text = dump_yaml({"values": values})
    assert parse_yaml(text, dict, "text") == yaml.safe_load(text) == {"values": values}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_files_from_windows(tmp_path, encoding):
    path = tmp_path / "study.yaml"
    path.write_bytes(("\ufeff" + example.STUDY.read_text("utf-8")).replace("\n", "\r\n").encode(encoding))
    assert load_study(path) == load_study(example.STUDY)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("s: {type: event, event: 1, censored: []}", "at least one code under `censored`"),
        ("s: {type: event, event: 1, censored: [0, 1]}", "the code '1' appears twice"),
        ("age: {type: id}", "line 4: 'age' already appears on line 3"),
        ("g: {type: category, levels: [a, b, a]}", "line 4, at 'columns.g': the level 'a' appears twice"),
        ("g: {type: category, levels: [1, '1']}", "appears twice"),
        ("g: {type: category, levels: [1.1, 1.10]}", "put quotes round"),
        ("g: {type: category, levels: []}", "list between 1 and"),
        ("g: {type: category, levels: [a, null]}", "at 'columns.g.levels[1]'"),
        ("g: {type: factor}", "Use time, event, number, category or id"),
        ("g: {type: number, rnage: [0, 1]}", "unknown key `rnage`"),
        ("g: {type: number, range: [5, 1]}", "the smaller first"),
        ("g: {type: number, range: [0, 1e999]}", "finite"),
        ("g: {type: number, range: [0, 010]}", "expected a number, got text"),
        ("t: {type: time}", "add the key `max`"),
        ("t: {type: time, max: 0}", "positive"),
        ("t: {type: time, max: 1, round_up: yes}", "expected true or false"),
        ("s: {type: event, censored: 0}", "either `event`"),
        ("s: {type: event, censored: 0, event: 1, causes: {a: 2}}", "either `event`"),
        ("s: {type: event, censored: 1, event: 1}", "appears twice"),
        ("s: {type: event, censored: 0, causes: {1: 2, 2: 1}}", "named like the code of another"),
        ("a: {type: id}\n  b: {type: id}", "only one column may have the type id"),
        ("'a`b': {type: number}", "backtick"),
        ("g: {type: category, levels: [<=20, >50]}", "line 4: this is not valid YAML"),
        ("g: !!python/object/apply:os.getcwd []", "tags"),
        ("g: &loop [*loop]", "no complete anchor"),
        ("g: " + "[" * 40 + "]" * 40, "nested"),
        ("g: {type: id}\n---\nname: other", "second document"),
        ("g: \x07", "characters"),
    ],
    ids=lambda text: text[:40],
)
def test_mistakes_are_named(column, message):
    with pytest.raises(InputError, match=re.escape(message)):
        study(column)


def test_the_faulty_column_is_found_among_many():
    columns = [f"c{index}: {{type: time, max: {-1 if index in (17, 30) else 1}}}" for index in range(40)]
    with pytest.raises(InputError, match=r"line 21, at 'columns\.c17'"):
        study(*columns)


def test_an_alias_bomb_is_refused():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    with pytest.raises(InputError, match="expands to more than"):
        study("a0: &a0 [x]", *levels)


def test_a_newer_format_is_refused_before_its_keys_are():
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        parse_study("format: 2\nnovelty: true")


@pytest.mark.parametrize(("content", "message"), [(None, "Cannot read"), (b"", "add the key"), (b"n: \xe9", "UTF-8")])
def test_unusable_files(tmp_path, content, message):
    if content is not None:
        (tmp_path / "study.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_study(tmp_path / "study.yaml")
