"""The ways in which files say that a value is missing."""

import re
from collections.abc import Sequence

from coxveil_core.study.codes import DECIMAL, Code, Codebook, fold, label

WORDS = frozenset({"missing", "unknown", "unk", "not available", "not recorded", "not known"})
# TCGA and cBioPortal put their reasons for a missing value in brackets.
_REASONS = frozenset(f"[{words}]" for words in WORDS | {"not evaluated", "not reported", "pending", "discrepancy"})
SYMBOLS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "#null!", "\\n"}
    | {".", "..", "-", "--", "'--", "---", "?", "[not applicable]", *_REASONS}
)
UNKNOWN = WORDS | _REASONS | {"?"}
"""Spellings which say that there is a value and nobody knows it, rather than that there is none."""


class Missing:
    """The usual spellings, and a site's own. "None" may be a treatment, so it counts only among figures."""

    def __init__(self, own: Sequence[Code] = ()) -> None:
        self._own = Codebook([(code, True) for code in own])
        self._any_own = bool(own)
        self.numbers = [float(text) for text in map(label, own) if re.fullmatch(DECIMAL, text)]

    def stated(self, text: str) -> bool:
        return self._any_own and bool(self._own.find(text))

    def among_words(self, text: str) -> bool:
        folded = fold(text)
        return folded in SYMBOLS or folded in WORDS or self.stated(text)

    def among_figures(self, text: str) -> bool:
        return self.among_words(text) or fold(text) == "none"
