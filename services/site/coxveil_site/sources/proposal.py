"""Guesses from all of a file's rows what its layout leaves unsaid. A serving site must never do this.

A guess only ever yields a layout, which the same reader as a site's then applies.
"""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec.structs import replace

from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Dictionary, Number, Time
from coxveil_site.sources import numerals
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.dates import guess_order
from coxveil_site.sources.delimited import OpenQuoteError
from coxveil_site.sources.formats import DataSource, open_sheet, propose_form
from coxveil_site.sources.layout import Layout
from coxveil_site.sources.missing import Missing
from coxveil_site.sources.numerals import MARK_NAMES, OTHER_MARK, Mark
from coxveil_site.sources.reading import AMBIGUOUS, Reader
from coxveil_site.sources.sheet import Sheet
from coxveil_site.sources.summaries import ordinary_words
from coxveil_site.sources.workbook import MergedCellsError

_GLANCE = 256


def open_by_guessing(source: DataSource, wanted: Collection[str], layout: Layout) -> tuple[Sheet, Layout]:
    """The sheet, and the layout that opens it."""
    layout = propose_form(source, wanted, layout)
    try:
        return open_sheet(source, wanted, layout), layout
    except OpenQuoteError:
        layout = replace(layout, multiline=True)
    except MergedCellsError:
        layout = replace(layout, merged_cells="fill")
    return open_sheet(source, wanted, layout), layout


def propose(sheet: Sheet, dictionary: Dictionary, layout: Layout) -> Layout:
    """The layout, with whatever else the reader must be told about these cells. What they leave open is refused."""
    reader = Reader(sheet, dictionary, layout)
    layout = replace(
        layout,
        dates=layout.dates or guess_order(sheet, reader.date_columns),
        not_summaries=(*layout.not_summaries, *ordinary_words(sheet, dictionary, layout)),
    )
    sources = layout.sources(dictionary)
    open_columns = {
        name: column
        for name, source in sources.items()
        if isinstance(column := dictionary[name], Time | Number)
        and not (source.dates or source.codes is not None or source.decimal or layout.decimal)
    }
    marks = _marks(sheet, reader, open_columns)
    if not any(mark == "," or _needs_point(sheet, reader, name, open_columns[name]) for name, mark in marks.items()):
        return layout
    if len(set(marks.values())) == 1:
        return replace(layout, decimal=next(iter(marks.values())))
    stated = {name: replace(sources[name], decimal=mark) for name, mark in marks.items()}
    return replace(layout, columns=layout.columns | stated)


def _needs_point(sheet: Sheet, reader: Reader, name: str, column: Time | Number) -> bool:
    """Whether the reader would refuse to take the point for the decimal mark unless told."""
    cells = reader.cells(name)
    cells = cells.where(numerals.either_way(cells, ".") | numerals.either_way(cells, ","))
    values = numerals.read_numbers(cells, ".", reader.missing(name)).values
    return bool(numerals.need_a_mark(cells, values, column, sheet.mark).any())


def _marks(sheet: Sheet, reader: Reader, columns: Mapping[str, Time | Number]) -> dict[str, Mark]:
    """The decimal mark of each column that holds a point or a comma."""
    proven = {name: numerals.proven_mark(reader.cells(name)) for name in columns}
    custom = numerals.customary_mark(proven.values(), sheet.mark)
    marks: dict[str, Mark] = {}
    for name, column in columns.items():
        cells = reader.cells(name)
        if not numerals.has_marks(cells):
            continue
        marks[name] = mark = proven[name] or custom or "."
        if proven[name]:
            _refuse_outvoted(reader, name, mark)
        else:
            either_way = numerals.either_way(cells, mark)
            # Custom may make a mark decimal, but never one of thousands.
            reader.refuse(name, numerals.either_way(cells, OTHER_MARK[mark]) | either_way & (not custom), AMBIGUOUS)
            values = numerals.read_numbers(cells.where(either_way), mark, reader.missing(name)).values
            if numerals.fit_as_thousands(values, column).all():
                reader.refuse(name, either_way, AMBIGUOUS)
        if _continue_whole_numbers(cells, mark, reader.missing(name)):
            reader.refuse(name, numerals.either_way(cells, mark), AMBIGUOUS)
    return marks


def _refuse_outvoted(reader: Reader, name: str, mark: Mark) -> None:
    """One `0,9` among many such as `1.540` is likelier a slip than proof that they are all thousands."""
    cells = reader.cells(name)
    thousands = numerals.either_way(cells, OTHER_MARK[mark])
    if thousands.any() and np.count_nonzero(thousands) > np.count_nonzero(proofs := numerals.proofs(cells, mark)):
        reader.refuse(
            name,
            proofs,
            f"has a decimal {MARK_NAMES[mark]}, so {quoted(cells[int(thousands.argmax())])} and others like it would "
            f'be thousands. Use one decimal mark throughout, or put `decimal: "{mark}"` in a layout if they are.',
        )


def _continue_whole_numbers(cells: Cells, mark: Mark, missing: Missing) -> bool:
    """Whether values such as 1.420 and 2.105 stand among whole numbers such as 987, with little to prove them small."""
    head = cells.head(_GLANCE)
    if np.count_nonzero(numerals.proofs(head, mark)) > len(head) / 4:
        return False
    either_way = numerals.either_way(cells, mark)
    if not either_way.any() or np.count_nonzero(either_way) <= np.count_nonzero(numerals.proofs(cells, mark)):
        return False
    values = np.nan_to_num(np.abs(numerals.read_numbers(cells, mark, missing).values))
    largest_whole = values[cells.matches(r"^\D?\d{3}$")].max(initial=0)
    return bool(largest_whole > 2 * values[either_way].max())
