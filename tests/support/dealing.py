"""Columns of a cohort, dealt to sites and analysed without encryption."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from coxveil import example
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.loading import load_study
from coxveil_core.study.table import Table
from coxveil_site.sources import read_table, site_files


def deal(columns: Mapping[str, Any], site_of_row: Any = None, sites: int = 3) -> dict[str, Table]:
    """By default patients go to the sites in turn. A column named `id` says which rows are one patient's."""
    values = {name: np.array(column, dtype=np.float64) for name, column in columns.items()}
    rows = len(next(iter(values.values())))
    patient = np.unique(values.pop("id"), return_inverse=True)[1] if "id" in values else None
    if site_of_row is None:
        site_of_row = (np.arange(rows) if patient is None else patient) % sites
    whole = Table(values, rows, patient)
    return {f"site-{site}": whole.take(np.flatnonzero(np.equal(site_of_row, site))) for site in range(sites)}


def run(analysis: Any, options: Any, dictionary: Dictionary, tables: Mapping[str, Table], **settings: Any) -> Any:
    return Rehearsal(analysis, options, dictionary, tables).run(**settings)[0]


@cache
def lymphoma() -> tuple[Dictionary, dict[str, Table]]:
    dictionary = load_study(example.STUDY).columns
    return dictionary, {site: read_table(path, dictionary) for site, path in site_files(example.SITES).items()}
