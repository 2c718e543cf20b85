"""What several kinds of result say about their outcome, in the same words."""

from collections.abc import Sequence

from coxveil.analyst.views.listing import in_words
from coxveil_core.study.captions import Captions


def composite_of(captions: Captions | None) -> list[str]:
    """A result saved by version 1 has no captions."""
    return captions.composite if captions else []


def composite_facts(causes: Sequence[str]) -> list[tuple[str, str]]:
    return [("Outcome", f"composite of {in_words(causes)}")] if causes else []


def composite_sentence(causes: Sequence[str]) -> str:
    return f"The outcome was a composite of {in_words(causes)}, any of which counted as the event." if causes else ""
