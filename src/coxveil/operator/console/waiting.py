"""The requests that wait for a decision, each with what approving it would do to the budget."""

from dataclasses import dataclass

from coxveil.operator.console.site_files import OpenSite
from coxveil_core.study.study import Study
from coxveil_site.approvals import Approvals, Waiting


@dataclass(frozen=True)
class Request:
    """`cost` and `left_after` are shares of the budget."""

    asked: Waiting
    cost: float
    left_after: float

    @property
    def ends_guarantee(self) -> bool:
        return self.asked.voids and self.asked.epsilon_spent is not None

    @property
    def title(self) -> str:
        """A plan's name, or else what the one analysis gives."""
        words = self.asked.explanation
        return words.title if words.fingerprint else words.steps[0].opens.rstrip(".")


def waiting(site: OpenSite, studies: list[Study]) -> list[Request]:
    whole = site.policy.budget.rho
    # An approved job reserves its budget only once every site has approved.
    left = site.bookings.rho_left(None) - sum(job.rho for job in site.bookings.in_state("approved"))
    return [
        Request(asked, (asked.rho or 0.0) / whole, max(0.0, left - (asked.rho or 0.0)) / whole)
        for asked in Approvals(site.ledger, site.policy).waiting(studies)
    ]
