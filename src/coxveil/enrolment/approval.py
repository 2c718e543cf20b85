"""A party's own decisions: to approve a revision of a study, and to leave one."""

from coxveil.enrolment import certificates
from coxveil.enrolment.address import parse_address
from coxveil.enrolment.documents import Invitation, Membership
from coxveil.enrolment.home import Choice, Home
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Identifier
from coxveil_core.study.study import Study

SUBTRACTION_WARNING = (
    "The set of sites changes. Subtracting an unprotected sum over one set from the same sum over the other "
    "reveals the values of the sites that differ. Private releases keep their guarantee."
)


def previous_membership(home: Home, invitation: Invitation) -> Membership | None:
    return next((old for old in home.memberships() if old.study.roster.id == invitation.study.roster.id), None)


def approve(home: Home, invitation: Invitation, fingerprint: str | None, *, accept_site_change: bool = False) -> None:
    """`fingerprint` must reach the party by another way than the invitation. A renewal, which keeps it, needs none."""
    study, card = invitation.study, home.identity.card
    if study.roster.cards.get(card.name) != card:
        raise InputError(f"The study does not list {card.name} with this home's keys. Send the coordinator card.yaml.")
    parse_address(invitation.broker)
    certificates.require_own(invitation.certificate, invitation.authority, home.key_path)
    previous = previous_membership(home, invitation)
    if previous is not None:
        _require_successor(previous, invitation)
    if fingerprint is not None:
        if "".join(fingerprint.split()).lower() != study.fingerprint:
            raise InputError(
                "The fingerprint is not this invitation's, so it is not the study that the others see. "
                "Nothing was approved. Check both with the coordinator."
            )
    elif previous is None or not _renews(previous.invitation, invitation):
        raise InputError("Confirm the study's fingerprint with the other parties, and give it as --fingerprint.")
    if previous is not None and sites_differ(previous.study, study) and not (accept_site_change or study.roster.closed):
        raise InputError(f"{SUBTRACTION_WARNING} Add --accept-site-change to approve all the same.")
    _record(home, Membership.signed(home.identity, invitation))


def leave(home: Home, study: Choice) -> Membership:
    membership = Membership.signed(home.identity, home.membership(study).invitation, left=True)
    _record(home, membership)
    return membership


def destroy_keys(home: Home, study: Study) -> bool:
    """Erase a key holder's shares of a study's keys. False if this state folder has no store for that study."""
    if home.identity.role != "keyholder" or not home.store_path(study).exists():
        return False
    from coxveil_keyholder.store import KeyStore

    store = KeyStore(home.store_path(study))
    try:
        store.destroy_keys()
    finally:
        store.close()
    return True


def sites_differ(old: Study, new: Study) -> bool:
    before, after = ({card for card in study.roster.parties if card.role == "site"} for study in (old, new))
    return before != after


def _record(home: Home, membership: Membership) -> None:
    # Saved first: if erasing fails, `coxveil serve` sees the membership and erases at its next start.
    home.save(membership)
    if not membership.active:
        destroy_keys(home, membership.study)


def _identifier(study: Study) -> str | None:
    return next((name for name, column in study.columns.items() if isinstance(column, Identifier)), None)


def _renews(old: Invitation, new: Invitation) -> bool:
    return (old.study.fingerprint, old.authority, old.broker) == (new.study.fingerprint, new.authority, new.broker)


def _require_successor(previous: Membership, invitation: Invitation) -> None:
    old, new = previous.study.roster, invitation.study.roster
    same = previous.study.fingerprint == invitation.study.fingerprint
    if new.revision < old.revision or new.key_epoch < old.key_epoch:
        raise InputError(
            f"This invitation (revision {new.revision}, key {new.key_epoch}) is older than what was approved "
            f"(revision {old.revision}, key {old.key_epoch}). Ask the coordinator for the latest."
        )
    if old.closed and not same:
        raise InputError("The study is closed, and cannot be reopened. The coordinator can assemble a new one.")
    if new.revision == old.revision and not same:
        raise InputError(f"A different revision {old.revision} was approved before. Ask the coordinator why.")
    if _identifier(previous.study) not in (None, _identifier(invitation.study)):
        raise InputError(
            "This revision drops or replaces the id column, which says whose rows the privacy budget protects "
            "together. That cannot change within a study: the coordinator can assemble a new one."
        )
    if previous.left and same:
        raise InputError("This party left that revision. To return, it needs an invitation to a later one.")
    if (
        same
        and certificates.validity(invitation.certificate)[0] < certificates.validity(previous.invitation.certificate)[0]
    ):
        raise InputError(
            "This invitation's certificate is older than the one in use. Ask the coordinator for the latest."
        )
