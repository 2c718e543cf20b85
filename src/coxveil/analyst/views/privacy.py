"""What a job's privacy amounts to, in words."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, Context

from coxveil.analyst.views.listing import Field, Listing, in_words, number, plural
from coxveil_core.engine.outcome import Outcome, Privacy
from coxveil_core.kernel import zcdp


def not_proved(verifier: str) -> str:
    """What checking a plan's saved result leaves open."""
    numbers = (
        f"The verifier {verifier} signed these very numbers. That does not prove the sites' own values true."
        if verifier
        else "This does not prove that the numbers are right. The sites sign what was asked and what it cost, but "
        "never see the results, so the aggregator or whoever held this file could have changed them."
    )
    return (
        f"{numbers} Nor does it show whether the analyst also ran other plans, or whether a site's approval came from "
        "its operator or from its standing policy."
    )


def privacy_statement(outcome: Outcome) -> str:
    if outcome.rehearsed:
        return "No guarantee. This is one run of a rehearsal on your own rows, which no ledger recorded."
    if outcome.privacy is None:
        return (
            "No guarantee. The sites' sums were encrypted on their way, but this result is not differentially "
            "private: what was decrypted can reveal sites and individual patients."
        )
    sentences = [_guarantee(outcome.privacy, len(outcome.sites), protected_unit(outcome)), voided_statement(outcome)]
    sentences.append(roster_statement(outcome))
    if outcome.selector:
        sentences.append(
            f"It does not hold against the study's selector, {outcome.selector}, who sees summed scores without noise "
            "if every site's policy allows that."
        )
    if outcome.embedded:
        sentences.append("This was a local run on fresh ledgers, so no budget limits what repeated runs reveal.")
    return " ".join(filter(None, sentences))


def roster_statement(outcome: Outcome) -> str:
    """Nothing, if every site took part."""
    if not outcome.absent_sites:
        return ""
    enrolled = len(outcome.sites) + len(outcome.absent_sites)
    return (
        f"{len(outcome.sites)} of the study's {enrolled} sites took part: {in_words(outcome.sites)}. "
        f"The patients of {in_words(outcome.absent_sites)} are not included."
    )


def voided_statement(outcome: Outcome) -> str:
    """A private job's own guarantee cannot undo what other jobs gave away."""
    voided = sum(receipt.epsilon_spent is None for receipt in outcome.receipts)
    unchecked = len(outcome.sites) - len(outcome.receipts) if outcome.receipts else 0
    sentences = []
    if voided:
        sentences.append(
            f"This does not cover the unprotected releases that other jobs made at {plural(voided, 'site')}."
        )
    if unchecked:
        sentences.append(
            f"Receipts can no longer be checked for {plural(unchecked, 'site')}, "
            "where other jobs may have made unprotected releases."
        )
    return " ".join(sentences)


def protected_unit(outcome: Outcome) -> str:
    return "one row (the study has no id column)" if outcome.by_row else "one patient"


def _guarantee(privacy: Privacy, sites: int, unit: str) -> str:
    claim = (
        f"Differentially private at ε = {ceiling(privacy.epsilon)}, δ = {privacy.delta:g} "
        f"(ρ = {ceiling(privacy.rho)}), for adding or removing {unit}"
    )
    if privacy.honest_sites == 1:
        return f"{claim}. Each site's own noise is enough for this."
    keepers = f"all {sites}" if privacy.honest_sites == sites else f"{privacy.honest_sites} of the {sites}"
    alone = "there is no bound" if privacy.epsilon_alone is None else f"ε = {ceiling(privacy.epsilon_alone)}"
    return f"{claim}, while {keepers} sites keep their noise secret. If only one does, {alone}."


def joint_statement(outcomes: Sequence[Outcome]) -> str:
    """What several results amount to when they are published together."""
    jobs = {outcome.job: outcome.privacy for outcome in outcomes if outcome.receipts}
    private = [privacy for privacy in jobs.values() if privacy is not None]
    if private and any(outcome.rehearsed and not outcome.result.get("scenario") for outcome in outcomes):
        return "This page as a whole has no guarantee, because it holds a rehearsal, which reveals the rows it ran on."
    if len(jobs) < 2 or not private:
        return ""
    if len(private) < len(jobs):
        return "This page as a whole has no guarantee, because it holds an unprotected result beside the private ones."
    rho, delta = sum(privacy.rho for privacy in private), min(privacy.delta for privacy in private)
    return (
        f"Taken as one plan, these {len(private)} results give ε = {ceiling(zcdp.epsilon_of(rho, delta))} at "
        f"δ = {delta:g} (ρ = {ceiling(rho)}), under the conditions below. Results that are not on this page "
        "add to that."
    )


def ceiling(bound: float) -> str:
    """A privacy loss to four figures, never rounded down by more than floating point's own error."""
    return number(float(Context(4, ROUND_CEILING).create_decimal(f"{bound:.10g}")))


def receipts(outcome: Outcome) -> Listing:
    fields = [
        Field("site", "Site"),
        Field("dataset", "Data set"),
        Field("sequence", "Entry"),
        Field("epsilon_spent", "ε spent"),
        Field("epsilon_budget", "ε budget"),
        Field("delta", "δ"),
        Field("unprotected_releases", "Unprotected releases"),
        Field("digest", "Digest", lambda digest: digest[:16]),
    ]
    rows = [
        (
            receipt.site,
            receipt.dataset,
            receipt.sequence,
            "void" if receipt.epsilon_spent is None else ceiling(receipt.epsilon_spent),
            "none" if outcome.embedded else receipt.epsilon_budget,
            receipt.delta,
            receipt.unprotected_releases,
            receipt.digest,
        )
        for receipt in outcome.receipts
    ]
    note = "Each site's last signed ledger entry for this job. Spending counts every job on the data set so far."
    if outcome.embedded:
        note = "Each site's last signed ledger entry for this job. These ledgers and keys ended with the local run."
    return Listing("Receipts", fields, rows, note, index=2)
