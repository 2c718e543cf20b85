"""The methods paragraph: how the data were shared, what was computed, and what that guarantees."""

from collections.abc import Sequence

from coxveil.results.base import Result
from coxveil.results.listing import plural
from coxveil.results.privacy import ceiling, voided_statement
from coxveil_core.analyses.outcome import Outcome


def methods_paragraphs(results: Sequence[Result]) -> list[str]:
    """Unprotected results from one setting share a paragraph. Otherwise each has its own, with its guarantee."""
    by_setting: dict[str, list[Result]] = {}
    for result in results:
        by_setting.setdefault(_setting(result.outcome), []).append(result)
    paragraphs = []
    for setting, group in by_setting.items():
        if setting and all(result.privacy is None for result in group):
            methods = " ".join(dict.fromkeys(result.view().methods for result in group))
            paragraphs.append(f"{setting} {methods} No differential privacy guarantee applies.")
        else:
            first, *rest = (f"{result.view().methods} {_guarantee(result.outcome)}".strip() for result in group)
            paragraphs += [f"{setting} {first}".strip(), *rest]
    return paragraphs


def _setting(outcome: Outcome) -> str:
    if not outcome.receipts:  # a rehearsal, in which no site took part
        return ""
    sites, software = plural(len(outcome.sites), "site"), f"Coxveil {outcome.version}".strip()
    if outcome.embedded:
        where = f"Data from {sites} were analysed on one computer, on which {software} ran every party of a federation."
    else:
        where = f"Data from {sites} were analysed with {software}, and patient records stayed at their sites."
    scheme = "CKKS" if outcome.analysis == "sweep" else "BFV"
    return (
        f"{where} Each site encrypted sums over its own patients under threshold homomorphic encryption ({scheme}), "
        f"and decryption needed {outcome.threshold} of {len(outcome.holders)} key holders."
    )


def _guarantee(outcome: Outcome) -> str:
    privacy, sites = outcome.privacy, len(outcome.sites)
    if not outcome.receipts:
        return ""
    if privacy is None:
        return "This analysis has no differential privacy guarantee."
    proviso = ", except against the study's selector" if outcome.selector else ""
    if privacy.honest_sites > 1:
        proviso += f", provided that at least {privacy.honest_sites} of the {sites} sites kept their noise secret"
    return (
        f"This analysis satisfies (ε = {ceiling(privacy.epsilon)}, δ = {privacy.delta:g})-differential privacy for the "
        f"addition or removal of one patient (zero-concentrated, with ρ = {ceiling(privacy.rho)})"
        f"{proviso}. {voided_statement(outcome)}"
    )
