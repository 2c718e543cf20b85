"""What a job's privacy amounts to, in words."""

from coxveil.results.listing import Field, Listing, number
from coxveil_core.analyses.outcome import Outcome


def privacy_statement(outcome: Outcome) -> str:
    privacy, sites = outcome.privacy, len(outcome.sites)
    if privacy is None:
        return (
            "No guarantee. Each site's contribution was encrypted and only totals were opened, but this result is not "
            "differentially private: such totals can reveal sites and individual patients."
        )
    claim = (
        f"Differentially private at ε = {number(privacy.epsilon)}, δ = {privacy.delta:g} "
        f"(ρ = {number(privacy.rho)}), for adding or removing one patient"
    )
    if privacy.honest_sites == 1:
        return f"{claim}. Each site's own noise is enough for this."
    keepers = f"all {sites}" if privacy.honest_sites == sites else f"{privacy.honest_sites} of the {sites}"
    alone = "there is no bound" if privacy.epsilon_alone is None else f"ε = {number(privacy.epsilon_alone, 3)}"
    return f"{claim}, while {keepers} sites keep their noise secret. If only one does, {alone}."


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
            "void" if receipt.epsilon_spent is None else receipt.epsilon_spent,
            receipt.epsilon_budget,
            receipt.delta,
            receipt.unprotected_releases,
            receipt.digest,
        )
        for receipt in outcome.receipts
    ]
    note = "Each site's last signed ledger entry for this job. Spending counts every job on the data set so far."
    return Listing("Receipts", fields, rows, note, index=2)
