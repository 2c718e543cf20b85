"""Value labels, as SAS, Stata and SPSS keep them: a cell holds the code 2, and its column calls that "Male"."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from coxveil_core.arrays import Ints
from coxveil_core.study.codes import DECIMAL, Code, Codebook, label
from coxveil_core.study.dictionary import Category, Column, Dictionary, Event, Identifier, codebook
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.headers import header_key
from coxveil_site.sources.layout import Layout, Source
from coxveil_site.sources.missing import Missing
from coxveil_site.sources.sheet import Sheet

Labels = Mapping[float | str, str]


@dataclass(frozen=True)
class LabelledSheet(Sheet):
    """Its cells hold the codes. `labels` is keyed by a column's title."""

    labels: Mapping[str, Labels] = field(default_factory=dict)


def labelled_for_study(sheet: Sheet, dictionary: Dictionary, layout: Layout) -> Sheet:
    """Each code gives way to its label or stays, by the labels, the study and the layout. No row has a say."""
    if not isinstance(sheet, LabelledSheet):
        return sheet
    titles = {id(cells): title for title, cells in zip(sheet.header, sheet.columns, strict=True)}
    sources = {source.column or name: (dictionary[name], source) for name, source in layout.sources(dictionary).items()}
    chosen = {}
    for name, cells in sheet.locate(sources).items():
        title, (column, source) = titles[id(cells)], sources[name]
        if title in sheet.labels and not isinstance(column, Identifier):
            chosen[title] = _meant(sheet.labels[title], column, source, Missing([*layout.missing, *source.missing]))
    return _relabelled(sheet, chosen)


def labelled_for_guessing(sheet: Sheet, coded: Collection[str]) -> Sheet:
    """As in R's `read.spss`, a column with a label on every value is a factor. Those in `coded` keep their codes."""
    if not isinstance(sheet, LabelledSheet):
        return sheet
    keys, chosen = set(map(header_key, coded)), {}
    for title, cells in zip(sheet.header, sheet.columns, strict=True):
        if labels := sheet.labels.get(title):
            telling = {code: text for code, text in labels.items() if _says_missing(text, Missing())}
            complete = len(telling) < len(labels) and (cells.blank() | (_positions(cells, labels) >= 0)).all()
            factor = complete and header_key(title) not in keys
            chosen[title] = labels if factor or _only_number_the_labels(labels) else telling
    return _relabelled(sheet, chosen)


def label_orders(sheet: Sheet) -> dict[str, list[str]]:
    """Each column's labels in the order of their codes, so that the reference level is the one in Stata and R."""
    labelled = sheet.labels if isinstance(sheet, LabelledSheet) else {}
    return {title: [labels[code] for code in sorted(labels)] for title, labels in labelled.items()}


def _meant(labels: Labels, column: Column, source: Source, missing: Missing) -> Labels:
    """The labels that count in place of their codes."""
    find: Callable[[Code], object] | None = None
    if source.codes is not None:
        find = Codebook([(code, True) for code in source.codes]).find
    elif isinstance(column, Event | Category):
        find = codebook(column).find
    # A layout's `codes` are about this very file, so numbers among them are its codes.
    indices = _only_number_the_labels(labels) and source.codes is None

    def counts(code: float | str, text: str) -> bool:
        if missing.stated(label(code)):
            return False
        if indices or find is None:
            return indices or _says_missing(text, missing)
        return find(code) is None or (find(text) is not None and source.codes is None)

    return {code: text for code, text in labels.items() if counts(code, text)}


def _says_missing(text: str, missing: Missing) -> bool:
    """As 999, labelled "Unknown", does. A minus is a test's result."""
    return missing.stated(text) or (text != "-" and missing.among_words(text))


def _only_number_the_labels(labels: Labels) -> bool:
    """R and Stata's `encode` store the scores 0, 1, 2 as the codes 1, 2, 3. Such codes must never pass for values."""
    return any(
        not isinstance(code, str) and re.fullmatch(DECIMAL, text) and float(text) != code
        for code, text in labels.items()
    )


def _positions(cells: Cells, labels: Labels) -> Ints:
    """Of each cell's code among the labels, or -1."""
    texts, index = cells.distinct()
    places = {code: place for place, code in enumerate(labels)}
    codes = texts if cells.typed is None else [float(text or "nan") for text in texts]
    return np.array([places.get(code, -1) for code in codes], dtype=np.int64)[index]


def _relabelled(sheet: LabelledSheet, chosen: Mapping[str, Labels]) -> LabelledSheet:
    columns = list(sheet.columns)
    for place, title in enumerate(sheet.header):
        if labels := chosen.get(title):
            cells = columns[place]
            (texts, index), positions = cells.distinct(), _positions(cells, labels)
            text = pa.array([*labels.values(), *texts]).take(np.where(positions < 0, index + len(labels), positions))
            numbers = [float(name) if re.fullmatch(DECIMAL, name) else np.nan for name in labels.values()]
            codes = np.nan if cells.typed is None else cells.typed
            columns[place] = Cells(text, np.where(positions < 0, codes, np.array(numbers)[positions]))
    return replace(sheet, columns=columns, labels={})
