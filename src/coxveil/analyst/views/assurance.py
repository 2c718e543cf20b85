"""Who checked a job, in words."""

from coxveil.analyst.views.listing import in_words, plural
from coxveil_core.engine.outcome import Outcome


def assurance_statement(outcome: Outcome) -> str:
    """Nothing for a rehearsal, in which no party took part."""
    if not outcome.receipts:
        return ""
    verified = f"Verified by {outcome.verifier}." if outcome.verifier else "Not verified."
    if (checks := outcome.checked_decryptions) is None:
        return verified
    if checks.rounds >= outcome.rounds:
        checked = "Every decryption was checked."
    else:
        unchecked = plural(outcome.rounds - checks.rounds, "round")
        checked = f"Decryption was not checked in {unchecked}, where only {outcome.threshold} key holders answered."
    outvoted = f" Wrong partial decryptions from {in_words(checks.faulty)} were set aside." if checks.faulty else ""
    return f"{verified} {checked}{outvoted}"
