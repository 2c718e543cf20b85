"""What a job's privacy amounts to, in words."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, Context

from coxveil.results.listing import Field, Listing, number, plural
from coxveil_core.analyses.outcome import Outcome, Privacy
from coxveil_core.privacy import zcdp


def privacy_statement(outcome: Outcome) -> str:
    if outcome.privacy is None:
        return (
            "No guarantee. The sites' sums were encrypted on their way, but this result is not differentially "
            "private: what was decrypted can reveal sites and individual patients."
        )
    sentences = [_guarantee(outcome.privacy, len(outcome.sites)), voided_statement(outcome)]
    if outcome.selector:
        sentences.append(
            f"It does not hold against the study's selector, {outcome.selector}, who sees summed scores without noise "
            "if every site's policy allows that."
        )
    if outcome.embedded:
        sentences.append("This was a local run on fresh ledgers, so no budget limits what repeated runs reveal.")
    return " ".join(filter(None, sentences))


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


def _guarantee(privacy: Privacy, sites: int) -> str:
    claim = (
        f"Differentially private at ε = {ceiling(privacy.epsilon)}, δ = {privacy.delta:g} "
        f"(ρ = {ceiling(privacy.rho)}), for adding or removing one patient"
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
