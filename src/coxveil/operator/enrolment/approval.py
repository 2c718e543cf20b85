"""A party's own decisions: to approve a revision of a study, and to leave one."""

from coxveil.party import certificates
from coxveil.party.address import parse_nodes
from coxveil.party.documents import Invitation, Membership
from coxveil.party.home import Choice, Home
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Identifier
from coxveil_core.study.study import Roster, Study

SUBTRACTION_WARNING = (
    "The set of sites changes. Subtracting an unprotected sum over one set from the same sum over the other "
    "reveals the values of the sites that differ. Private releases keep their guarantee."
)
CONFIRM_FINGERPRINT = "Confirm the study's fingerprint with the other parties, and give it as --fingerprint."


def previous_membership(home: Home, invitation: Invitation) -> Membership | None:
    """The latest revision that the party has approved, whether or not it is in force yet."""
    known = next((old for old in home.memberships() if old.study.roster.id == invitation.study.roster.id), None)
    return None if known is None else [known, *home.upcoming(known)][-1]


def approve(home: Home, invitation: Invitation, fingerprint: str | None, *, accept_site_change: bool = False) -> None:
    home.save(membership := vetted(home, invitation, fingerprint, accept_site_change=accept_site_change))
    destroy_unused_keys(home, membership)


def vetted(home: Home, invitation: Invitation, fingerprint: str | None, *, accept_site_change: bool) -> Membership:
    """`fingerprint` must reach the party by another way than the invitation. A renewal, which keeps it, needs none."""
    study, card = invitation.study, home.identity.card
    if study.roster.cards.get(card.name) != card:
        raise InputError(f"The study does not list {card.name} with this home's keys. Send the coordinator card.yaml.")
    parse_nodes(invitation.broker)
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
    elif previous is None or not renews(previous.invitation, invitation):
        raise InputError(CONFIRM_FINGERPRINT)
    if previous is not None and sites_differ(previous.study, study) and not (accept_site_change or study.roster.closed):
        raise InputError(f"{SUBTRACTION_WARNING} Add --accept-site-change to approve all the same.")
    return Membership.signed(home.identity, invitation)


def leave(home: Home, study: Choice) -> Membership:
    membership = Membership.signed(home.identity, home.membership(study).invitation, left=True)
    home.save(membership)
    destroy_unused_keys(home, membership)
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


def needs_new_key(old: Roster, new: Roster) -> bool:
    """A site and the aggregator together can extract the joint key, so neither may leave knowing the one in use.

    Nor may a key holder who leaves and returns bring an old key back with it.
    """
    departed = any(card.role != "analyst" for card in set(old.parties) - set(new.parties))
    return departed or (old.threshold, old.holders) != (new.threshold, new.holders)


def destroy_unused_keys(home: Home, membership: Membership) -> None:
    """Save the membership first: if erasing fails, `coxveil serve` then sees it and erases."""
    if not membership.active:
        destroy_keys(home, membership.study)


def _identifier(study: Study) -> str | None:
    return next((name for name, column in study.columns.items() if isinstance(column, Identifier)), None)


def renews(old: Invitation, new: Invitation) -> bool:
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
    if previous.study.name != invitation.study.name:
        raise InputError(
            "This revision renames the study, and a site's rules for a study may go by its name. "
            "The coordinator can assemble a new study under the new name."
        )
    if _identifier(previous.study) not in (None, _identifier(invitation.study)):
        raise InputError(
            "This revision drops or replaces the id column, which says whose rows the privacy budget protects "
            "together. That cannot change within a study: the coordinator can assemble a new one."
        )
    if needs_new_key(old, new) and new.key_epoch == old.key_epoch and not new.closed:
        raise InputError(
            "This revision removes a party or changes the key holders, yet keeps the joint key, which a former party "
            "may know. Ask the coordinator to run `coxveil study rotate`, and approve that invitation instead."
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
