"""What a column's values suggest: its type, the event's codes, a grid for times and the order of levels."""

import decimal
import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study.codes import Code, fold, label
from coxveil_core.study.dictionary import Category, Event, Time
from coxveil_core.study.response import Response
from coxveil_site.sources import numerals
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.missing import Missing

FEW_CODES = 10
_GRID_POINTS = 190_000
"""About the most that a pooled fit takes."""
_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


def are_numbers(columns: Sequence[Cells]) -> bool:
    """Many numbers and a few words make a number column with mistakes, and not a category."""
    figures, words = set(), set()
    for cells in columns:
        reading = numerals.read_numbers(cells, numerals.proven_mark(cells) or ".", Missing())
        figures.update(np.unique(reading.values[np.isfinite(reading.values)][:10_000]).tolist())
        words.update(cells.where(reading.unreadable).distinct()[0])
        if figures <= {0, 1} and cells.matches("(?i)^(true|false)$").any():
            return False
    return bool(figures) and (not words or len(figures) > max(FEW_CODES, len(words)))


def event(codes: Sequence[Code], *, strict: bool) -> Event | None:
    """By R's rule. Unless `strict`, a few codes with a 0 among them are competing causes."""
    if codes and set(codes) <= {0, 1}:
        return Event(censored=False, event=True) if codes[0] is False else Event(censored=0, event=1)
    if codes and set(codes) <= {1, 2}:
        return Event(censored=1, event=2)
    if not strict and 0 in codes and len(codes) <= FEW_CODES:
        return Event(censored=0, causes={label(code): code for code in codes if code != 0})
    return None


def chosen_event(codes: Sequence[Code], response: Response) -> Event:
    """The codes for which the formula's condition holds are events."""
    spare: Code = "censored" if any(isinstance(code, str) for code in codes) else 0
    known = tuple(dict.fromkeys([*codes, spare]))
    events = [known[index] for index in response.outcomes(Category(known)) if index < len(codes)]
    others = [code for code in codes if code not in events] or [spare]
    if not events or others[0] in events:
        raise InputError(f"The event, {response.choice}, holds for {'every' if events else 'no'} row. Check its codes.")
    if len(events) == len(others) == 1:
        return Event(censored=others[0], event=events[0])
    # Which of the others counts as censoring makes no difference to a cause-specific fit.
    censored = next((code for code in others if re.match("0$|cens|alive", fold(label(code)))), others[0])
    return Event(censored, causes={label(code): code for code in codes if code != censored})


def time(values: Floats) -> Time:
    """A round horizon, and a grid that holds every time. If none is coarse enough, one to which they round up."""
    values = np.unique(values[np.isfinite(values)])
    last = float(values.max(initial=0))
    horizon, steps = rounded_up(last) or 1.0, [10.0**-digits for digits in range(5)]
    if last and (gap := float(np.diff(values[values > 0], prepend=0).min())) * _GRID_POINTS > last:
        # Days that were turned into years or months are multiples of a step that has no short decimal.
        steps += [last / round(last / gap * parts) for parts in (1, 2, 3)]
    for step in steps:
        usable = not last or step / 2 < horizon <= step * _GRID_POINTS
        if usable and np.allclose(values / step, np.rint(values / step), 0, 5e-8):
            return Time(horizon, step)
    return Time(horizon, float(f"1e{math.ceil(math.log10(horizon / _GRID_POINTS))}"), round_up=True)


def rounded_up(value: float, digits: int = 2) -> float:
    """To this many significant digits."""
    return float(decimal.Context(digits, decimal.ROUND_CEILING).create_decimal(repr(value)))


def collation(text: str) -> tuple[object, ...]:
    """R's order in an English locale: punctuation, digits and letters, then accents, then lower case first."""
    letters = unicodedata.normalize("NFD", text.casefold())
    bases = (letter for letter in letters if not unicodedata.combining(letter))
    return [_PUNCTUATION.index(base) if base in _PUNCTUATION else ord(base) for base in bases], letters, text.swapcase()
