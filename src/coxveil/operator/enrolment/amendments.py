"""A party's side of an amendment that comes through the broker. The command and the console share these."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from coxveil.operator.enrolment import approval, summary
from coxveil.operator.enrolment.roll_call import RollCall
from coxveil.party.documents import Invitation, Membership
from coxveil.party.home import Home
from coxveil.party.notices import Notice
from coxveil_core.errors import CoxveilError, InputError

_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Amendment:
    """`changes` and `warnings` are whole sentences. Once `approved`, it waits only for the other parties."""

    study: str
    study_id: str
    revision: int
    fingerprint: str
    changes: tuple[str, ...]
    warnings: tuple[str, ...]
    changes_sites: bool
    approved: bool


def waiting(home: Home) -> list[Amendment]:
    """The latest for each study, until it is in force. It reads only the party's own folders."""
    return [_described(home, current, sent) for current, sent in _sent(home)]


def approve(home: Home, fingerprint: str, *, accept_site_change: bool = False) -> Amendment:
    """`fingerprint` must reach the party by another way than the broker. Only the state folder is written."""
    typed = "".join(fingerprint.split()).lower()
    for current, sent in _sent(home):
        if sent.study.fingerprint == typed:
            amendment = _described(home, current, sent)
            _keep(home, current, approval.vetted(home, sent, typed, accept_site_change=accept_site_change))
            return replace(amendment, approved=True)
    raise InputError(
        "No waiting amendment has that fingerprint, so nothing was approved. "
        "See `coxveil party amendments`, and check the fingerprint with the coordinator."
    )


def receive(home: Home, data: bytes, study_id: str | None = None) -> None:
    """Keep a notice if it is the coordinator's latest. A new certificate for an approved revision needs no approval."""
    current = home.membership(study_id)
    folder, labels = home.amendments(current.study), {"party": home.identity.name, "study_id": current.study.roster.id}
    try:
        notice = Notice.verify(data, current.invitation)
    except InputError as error:
        _log.warning("%s It was dropped.", error, extra=labels)
        return
    kept, sent = folder.notice(current.invitation), notice.invitation
    if sent.study.roster.cards.get(home.identity.name) != home.identity.card or (kept and notice.order <= kept.order):
        return
    home.make_state()
    folder.keep_notice(data)
    latest = [current, *home.upcoming(current)][-1]
    if not approval.renews(latest.invitation, sent):
        _log.info("An amendment waits for approval.", extra=labels | {"revision": sent.study.roster.revision})
    elif sent.certificate != latest.invitation.certificate:
        with suppress(InputError):  # older than the one in use
            _keep(home, current, approval.vetted(home, sent, None, accept_site_change=False))


def collect(home: Home) -> list[str]:
    """Fetch what waits at the broker, as a running service does. Returns why any study's could not be fetched."""
    from coxveil_core.wire.amqp import BrokerError, collect_notices

    faults = []
    for membership in home.memberships():
        if membership.active:
            try:
                collect_notices(home.endpoint(membership), partial(receive, home, study_id=membership.study.roster.id))
            except BrokerError as error:
                faults.append(str(error))
    return faults


def _keep(home: Home, current: Membership, approved: Membership) -> None:
    folder = home.amendments(current.study)
    folder.approve(approved)
    if not approved.active or approved.study.fingerprint == current.study.fingerprint:  # neither needs the others
        folder.adopt(approved.study)
        approval.destroy_unused_keys(home, approved)


def _sent(home: Home) -> list[tuple[Membership, Invitation]]:
    notices = [(each, home.amendments(each.study).notice(each.invitation)) for each in home.memberships()]
    return [
        (current, notice.invitation)
        for current, notice in notices
        if current.active and notice and notice.invitation.study.roster.revision > current.study.roster.revision
    ]


def _described(home: Home, current: Membership, sent: Invitation) -> Amendment:
    old, new = current.study, sent.study
    changes = summary.changes(old, new)
    if sent.broker != current.invitation.broker:
        changes.append(f"moves the broker to {sent.broker}")
    if sent.authority != current.invitation.authority:
        changes.append("comes with another certificate authority")
    latest = [current, *home.upcoming(current)][-1].study
    changes_sites = any(approval.sites_differ(before, new) for before in (old, latest)) and not new.roster.closed
    warnings = [*([approval.SUBTRACTION_WARNING] if changes_sites else []), *site_warnings(home, sent)]
    if home.identity.role == "aggregator" and not new.roster.closed:
        missing = sorted(RollCall(home.amendments(old).path, old, new).missing)
        warnings += [f"No approval has come yet from {', '.join(missing)}."] if missing else []
    return Amendment(
        study=new.name,
        study_id=new.roster.id,
        revision=new.roster.revision,
        fingerprint=new.fingerprint,
        changes=tuple(f"This revision {change}." for change in changes),
        warnings=tuple(warnings),
        changes_sites=changes_sites,
        approved=latest.fingerprint == new.fingerprint,
    )


def site_warnings(home: Home, invitation: Invitation) -> list[str]:
    """They do not stop an approval, since the serving site enforces them."""
    if home.identity.role != "site" or not home.policy_path.exists() or invitation.study.roster.closed:
        return []
    from coxveil.operator.audit.protection import objections

    try:
        refusals, warnings = objections(home, invitation.study)
    except CoxveilError as error:
        return [f"The study could not be checked against this site's policy and ledger. {error}"]
    return [*(f"This site will refuse the study's jobs. {refusal}" for refusal in refusals), *warnings]
