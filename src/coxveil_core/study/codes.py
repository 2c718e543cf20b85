"""How the codes of categories and events are written, and recognised when written another way."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

Code = str | int | float | bool
T = TypeVar("T")

DECIMAL = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_DECIMAL = re.compile(DECIMAL)
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_TYPOGRAPHY = str.maketrans("‐‑‒–—−‘’“”", "------''\"\"", "\u200b\u200e\u200f\u2060\ufeff\u00ad")
_TRUTH = {"false": 0.0, "true": 1.0}


def label(code: Code) -> str:
    """A code as R would print it."""
    if isinstance(code, bool):
        return "TRUE" if code else "FALSE"
    return number_text(code) if isinstance(code, float) else str(code)


def number_text(value: float) -> str:
    """R's rule: up to 15 digits, in fixed notation unless scientific is shorter."""
    if value - value != 0:
        return str(value).replace("inf", "Inf")
    mantissa, exponent = f"{value + 0.0:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = max(0, len(mantissa.partition(".")[2]) - int(exponent))
    return min(f"{value + 0.0:.{decimals}f}", f"{mantissa}e{exponent}", key=len)


def fold(text: str) -> str:
    """What is left of a name without letter case, stray spaces and typographic variants."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).casefold().split())


def quoted(value: object) -> str:
    """Someone's text, made short and safe to print in a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], most: int = 12) -> str:
    texts = [quoted(value) for value in values]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def suggestion(text: str, names: Iterable[str]) -> str:
    """A sentence that proposes the nearest name, or nothing."""
    folded = {fold(name): name for name in names}
    nearest = difflib.get_close_matches(fold(text[:80]), folded, n=1, cutoff=0.7)
    return f" Did you mean {quoted(folded[nearest[0]])}?" if nearest else ""


class Codebook(Generic[T]):
    """Finds what a code stands for: by its exact text, or else by the only code that it resembles."""

    def __init__(self, entries: Sequence[tuple[Code, T]]) -> None:
        self._exact = {label(code): meaning for code, meaning in reversed(entries)}
        self._alike: dict[str | float, set[T]] = {}
        for code, meaning in entries:
            self._alike.setdefault(fold(label(code)), set()).add(meaning)
            # Text such as "010" or "1.10" is a name, and no other spelling of that number stands for it.
            if not isinstance(code, str) or _INTEGER.fullmatch(code):
                self._alike.setdefault(float(str(code + 0 if isinstance(code, bool) else code)), set()).add(meaning)
        # Among the codes 1 and 2, TRUE is not a way to write 1.
        self._binary = {key for key in self._alike if isinstance(key, float)} == {0.0, 1.0}

    def find(self, code: Code) -> T | None:
        text = label(code)
        if text in self._exact:
            return self._exact[text]
        text = fold(text)
        meanings = self._alike.get(text, set())
        if not meanings and _DECIMAL.fullmatch(text):
            meanings = self._alike.get(float(text), set())
        if not meanings and self._binary and text in _TRUTH:
            meanings = self._alike[_TRUTH[text]]
        return next(iter(meanings)) if len(meanings) == 1 else None
