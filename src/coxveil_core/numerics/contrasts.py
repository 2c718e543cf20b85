"""Linear combinations of coefficients, written as people write them: `armb - armc`, `10 * age`."""

import math
import re
from collections.abc import Sequence

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed, quoted

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def parse_contrast(text: str, terms: Sequence[str]) -> Floats:
    """Each term's multiplier. A name may hold any sign, as `size20-50` does, so the longest that fits is taken."""
    names = "|".join(map(re.escape, sorted(terms, key=len, reverse=True)))
    part = re.compile(
        rf"\s*(?P<sign>[+-]?)\s*(?:(?P<before>{_NUMBER})\s*\*\s*)?(?P<tick>`?)(?P<term>{names})(?P=tick)"
        rf"\s*(?:\*\s*(?P<after>{_NUMBER})\s*)?(?:/\s*(?P<divisor>{_NUMBER})\s*)?(?=[+-]|\Z)"
    )
    multipliers, place = np.zeros(len(terms)), 0
    while place < len(text):
        if not terms or (found := part.match(text, place)) is None:
            raise InputError(
                f"Cannot read the contrast {quoted(text)} from {quoted(text[place:])} on. Add, subtract and scale "
                f"coefficients, as in `2 * a - b / 2`. The coefficients are {listed(terms)}."
            )
        before, after, divisor = (float(found[name] or 1) for name in ("before", "after", "divisor"))
        size = before * after / divisor if divisor else math.nan
        multipliers[terms.index(found["term"])] += -size if found["sign"] == "-" else size
        place = found.end()
    if not multipliers.any() or not np.isfinite(multipliers).all():
        raise InputError(f"The contrast {quoted(text)} needs finite multipliers that are not all zero.")
    return multipliers
