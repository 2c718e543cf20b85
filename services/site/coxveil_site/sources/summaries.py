"""Rows of totals and statistics, which can pass for patients when their label is an id or in a column nobody reads."""

import numpy as np

from coxveil_core.errors import DataError
from coxveil_core.study.codes import fold, quoted
from coxveil_core.study.dictionary import Category, Dictionary, Identifier
from coxveil_site.sources import names
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.layout import Layout, Source
from coxveil_site.sources.sheet import Sheet

_WORDS = (
    r"(grand |sub-?)?totals?|sum|overall|count|mean|average|avg|median|min(imum)?|max(imum)?|range|iqr|variance"
    r"|sd|std|st(d|andard)?[. ]*dev(iation)?|summe|gesamt|mittelwert|durchschnitt|somme|moyenne|médiane|totale|mediana"
)
_LABEL = rf"(?i)^({_WORDS})\.? ?([(\[].*[)\]]|(±|\+/?-) ?sd)? ?[:=]?$"
_PHRASE = r"(?i)^(total|median|mean|average) \pL"


def summary_labels(sheet: Sheet, dictionary: Dictionary, layout: Layout) -> dict[int, str]:
    """By each row's index, an id or first filled cell that names a statistic."""
    if not sheet.hand_edited:
        return {}
    labels: dict[int, str] = {}
    blank_so_far = np.ones(len(sheet.rows), dtype=np.bool_)
    for column in sheet.columns:
        if not blank_so_far.any():
            break
        rows, cells = np.flatnonzero(blank_so_far), column.where(blank_so_far)
        labels |= {int(rows[index]): cells[index] for index in np.flatnonzero(cells.matches(_LABEL)).tolist()}
        blank_so_far[rows] = cells.blank()
    for cells in _ids(sheet, dictionary, layout):
        labels |= {row: cells[row] for row in np.flatnonzero(cells.matches(f"{_LABEL}|{_PHRASE}")).tolist()}
    allowed = _known_words(dictionary, layout)
    return {row: label for row, label in sorted(labels.items()) if fold(label) not in allowed}


def closing_label(sheet: Sheet, dictionary: Dictionary, layout: Layout) -> str | None:
    """A statistic's name anywhere in the last row, which its column has nowhere else."""
    last, allowed = np.arange(len(sheet.rows)) == len(sheet.rows) - 1, _known_words(dictionary, layout)
    for cells in sheet.columns:
        if (cell := cells.where(last)).matches(_LABEL).any() and fold(cell[0]) not in allowed:
            codes = cells.codes()
            if np.count_nonzero(codes == codes[-1]) == 1:
                return cell[0]
    return None


def refuse_summaries(sheet: Sheet, dictionary: Dictionary, layout: Layout) -> None:
    for row, label in summary_labels(sheet, dictionary, layout).items():
        raise DataError(
            f"{sheet.source}, row {sheet.rows[row]}: {quoted(label)} marks a summary, not a patient. Delete the row. "
            f"If it is a patient's, put `not_summaries: [{quoted(label)}]` in a layout."
        )


def ordinary_words(sheet: Sheet, dictionary: Dictionary, layout: Layout) -> dict[str, int]:
    """Guesses that a label with patients below it is a value, such as the name Max. Gives the first row of each."""
    labels, last = summary_labels(sheet, dictionary, layout), len(sheet.rows) - 1
    while last in labels:
        del labels[last]
        last -= 1
    return {label: int(sheet.rows[row]) for row, label in reversed(labels.items())}


def _ids(sheet: Sheet, dictionary: Dictionary, layout: Layout) -> list[Cells]:
    sources = layout.sources(dictionary)
    stated = [sources[name].column or name for name, column in dictionary.items() if isinstance(column, Identifier)]
    named = [cells for title, cells in zip(sheet.header, sheet.columns, strict=True) if names.may_be_id(title)]
    return list(sheet.locate(stated).values()) or named


def _known_words(dictionary: Dictionary, layout: Layout) -> set[str]:
    levels = (level for column in dictionary.values() if isinstance(column, Category) for level in column.labels)
    codes = (code for source in layout.columns.values() if isinstance(source, Source) for code in source.codes or ())
    return set(map(fold, [*levels, *codes, *layout.not_summaries]))
