"""The methods paragraph: how the data were shared, what was computed, and what that guarantees."""

from collections.abc import Mapping, Sequence

from coxveil.analyst.report.journal import sentences
from coxveil.analyst.report.section import Section
from coxveil.analyst.views.listing import plural
from coxveil.analyst.views.privacy import ceiling, protected_unit, roster_statement, voided_statement
from coxveil_core.engine.outcome import Outcome


def methods_paragraphs(results: Sequence[Section]) -> list[str]:
    """Unprotected results from one setting share a paragraph. Otherwise each has its own, with its guarantee."""
    by_setting: dict[str, list[Section]] = {}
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


def plan_methods(
    outcome: Outcome, methods: Mapping[str, str], uses: Mapping[str, Mapping[str, str]]
) -> list[tuple[str, str]]:
    """Paragraphs with their leading words. What one step's paragraph says, a later one refers to."""
    design = f"The analyses were specified together in one plan, and ran as one job. {_setting(outcome)}"
    paragraphs = [("Design", design.strip())]
    said: dict[tuple[str, ...], str] = {}
    for step, text in methods.items():
        first, *rest = whole = sentences(text)
        if tuple(whole) in said:
            text = f"The method was that of the step {said[tuple(whole)]}."
        elif rest and tuple(rest) in said:
            text = f"{first} The method was otherwise that of the step {said[tuple(rest)]}."
        said = {tuple(whole): step, tuple(rest): step} | said
        paragraphs.append((f"Step {step}", " ".join([*map(_derivation, uses.get(step, {}).items()), text])))
    if outcome.privacy is not None:
        joint = _guarantee(outcome, "The whole plan, with every table and figure here,")
        paragraphs.append(("Privacy", f"The steps shared one privacy budget. {joint}".strip()))
    else:
        paragraphs.append(("Privacy", "No differential privacy guarantee applies."))
    return paragraphs


def _derivation(use: tuple[str, str]) -> str:
    column, (step, _, offer) = use[0], use[1].rpartition(".")
    return f"Each site computed {column} from the result of the step {step} (its {offer}), which was taken as known."


def _setting(outcome: Outcome) -> str:
    if not outcome.receipts:  # a rehearsal, in which no site took part
        return ""
    sites, software = plural(len(outcome.sites), "site"), f"Coxveil {outcome.version}".strip()
    if outcome.embedded:
        where = f"Data from {sites} were analysed on one computer, on which {software} ran every party of a federation."
    else:
        where = f"Data from {sites} were analysed with {software}, and patient records stayed at their sites."
    where = f"{where} {roster_statement(outcome)}".strip()
    verified = " One of them repeated every computation, and countersigned each request and the result."
    verified = verified if outcome.verifier else ""
    scheme = f" ({outcome.scheme.upper()})" if outcome.scheme else ""
    return (
        f"{where} Each site encrypted sums over its own patients under threshold homomorphic encryption{scheme}, "
        f"and decryption needed {outcome.threshold} of {len(outcome.holders)} key holders.{verified}"
    )


def _guarantee(outcome: Outcome, subject: str = "This analysis") -> str:
    privacy, sites = outcome.privacy, len(outcome.sites)
    if not outcome.receipts:
        return ""
    if privacy is None:
        return "This analysis has no differential privacy guarantee."
    proviso = ", except against the study's selector" if outcome.selector else ""
    if privacy.honest_sites > 1:
        proviso += f", provided that at least {privacy.honest_sites} of the {sites} sites kept their noise secret"
    return (
        f"{subject} satisfies (ε = {ceiling(privacy.epsilon)}, δ = {privacy.delta:g})-differential privacy for the "
        f"addition or removal of {protected_unit(outcome)}, being zero-concentrated with ρ = {ceiling(privacy.rho)}"
        f"{proviso}. {voided_statement(outcome)}"
    )
