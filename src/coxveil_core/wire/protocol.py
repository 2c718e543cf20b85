"""Telling parties of this release from those of 0.1.0, which state no version and reject any unknown field.

Their receipts and statistics differ, so a job that would mix the two is refused before any site reserves budget.
"""

PROTOCOL = 2
"""That of 0.1.0 counts as 1. Raise it with any change that the last release would misread."""
MARK = f"protocol {PROTOCOL}"
"""Goes where 0.1.0 ignores an unknown word: among a job's statistics, and as the analyst of a ping."""


def mismatch(role: str, name: str, protocol: int = 1) -> str:
    version = "Coxveil 0.1.0" if protocol == 1 else f"a Coxveil that speaks protocol {protocol}"
    return f"The {role} {name} runs {version}, and cannot share a job with this one. Upgrade so that both match."
