"""A private job's roster: the sites that its analyst signed it for. Every request's hash covers the signed job."""

from collections.abc import Sequence

from msgspec import structs

from coxveil_core.errors import InputError, RefusalError
from coxveil_core.kernel.mechanisms import Composition, Gaussian, Laplace, Mechanism
from coxveil_core.study.study import Roster, Study
from coxveil_core.wire.messages import Job

EXACT_NEEDS_ALL = (
    "A job without a guarantee needs every site, because exact sums over different sets of sites reveal one of them "
    "by subtraction. Add --epsilon to run on a roster."
)


def narrowed(roster: Roster, sites: Sequence[str], *, private: bool) -> Roster:
    """The study's parties without the sites that are left out. No `sites` stands for all of them."""
    if not sites:
        return roster
    if not private:
        raise InputError(EXACT_NEEDS_ALL)
    named = set(sites)
    if unknown := sorted(named - set(roster.sites)):
        raise InputError(f"The roster names {unknown[0][:64]!r}, which is not one of the study's sites.")
    if len(named) < len(sites):
        raise InputError("The roster names a site twice.")
    return structs.replace(
        roster, parties=tuple(card for card in roster.parties if card.role != "site" or card.name in named)
    )


def roster_of(job: Job, study: Study) -> Roster:
    try:
        return narrowed(study.roster, job.sites, private=job.rho is not None)
    except InputError as error:
        raise RefusalError("roster", f"The job is not valid: {error}") from error


def require_noise(mechanism: Mechanism, job: Job) -> None:
    """Only sums that carry the sites' noise may be opened over some of the sites."""
    if job.sites and not isinstance(mechanism, Gaussian | Composition | Laplace):
        raise RefusalError(
            "roster",
            "A round without the sites' noise, such as a selector's, needs every site. Its sums over different "
            "rosters would reveal a site by subtraction.",
        )


def honest_on_roster(honest_sites: int, absent: int) -> int:
    """The analyst chooses who is `absent`, so a site assumes that it trusted all of those. It can count on itself."""
    return max(1, honest_sites - absent)
