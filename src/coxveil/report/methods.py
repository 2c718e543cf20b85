"""The methods paragraph: how the data were shared, what was computed, and what that guarantees."""

from collections.abc import Sequence
from importlib.metadata import version

from coxveil.results.base import Result
from coxveil.results.listing import plural
from coxveil.results.privacy import ceiling
from coxveil_core.analyses.outcome import Outcome


def methods_paragraphs(results: Sequence[Result]) -> list[str]:
    """One paragraph for the results that share a setting."""
    by_setting: dict[str, list[Result]] = {}
    for result in results:
        by_setting.setdefault(_setting(result.outcome), []).append(result)
    paragraphs = []
    for setting, group in by_setting.items():
        sentences = [setting]
        if all(result.privacy is None for result in group) and setting:
            sentences += [*(result.view().methods for result in group), "No differential privacy guarantee applies."]
        else:
            sentences += [f"{result.view().methods} {_guarantee(result.outcome)}".strip() for result in group]
        paragraphs.append(" ".join(filter(None, sentences)))
    return paragraphs


def _setting(outcome: Outcome) -> str:
    if not outcome.receipts:  # a rehearsal, in which no site took part
        return ""
    sites = plural(len(outcome.sites), "site")
    return (
        f"Data from {sites} were analysed with Coxveil {version('coxveil')}. Each site's sums over its own patients "
        "were encrypted under threshold homomorphic encryption, and only their totals were decrypted."
    )


def _guarantee(outcome: Outcome) -> str:
    privacy, sites = outcome.privacy, len(outcome.sites)
    if not outcome.receipts:
        return ""
    if privacy is None:
        return "This analysis has no differential privacy guarantee."
    proviso = f", provided that at least {privacy.honest_sites} of the {sites} sites kept their noise secret"
    return (
        f"This analysis satisfies (ε = {ceiling(privacy.epsilon)}, δ = {privacy.delta:g})-differential privacy for the "
        f"addition or removal of one patient (zero-concentrated, with ρ = {ceiling(privacy.rho)})"
        f"{proviso if privacy.honest_sites > 1 else ''}."
    )
