"""The study file."""

from pathlib import Path

from coxveil_core.study.dictionary import check_dictionary
from coxveil_core.study.documents import dump_yaml, load_yaml, parse_yaml
from coxveil_core.study.study import Study


def load_study(path: str | Path) -> Study:
    study = load_yaml(path, Study)
    check_dictionary(study.columns, str(path))
    return study


def parse_study(text: str, source: str = "The study") -> Study:
    study = parse_yaml(text, Study, source)
    check_dictionary(study.columns, source)
    return study


def dump_study(study: Study) -> str:
    """YAML that reads back with the same fingerprint."""
    return f"format: {study.format}\n{dump_yaml(study)}"
