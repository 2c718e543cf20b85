"""The checks of `coxveil doctor`. They change nothing, and can run beside the party's service."""

import os
import secrets
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import partial
from typing import TYPE_CHECKING, Literal

from coxveil.operator.enrolment import amendments
from coxveil.operator.serving.state import write_fault
from coxveil.party import certificates
from coxveil.party.documents import Membership
from coxveil.party.home import Home
from coxveil_core import limits
from coxveil_core.errors import CoxveilError, RefusalError
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope
from coxveil_core.wire.amqp import BrokerError, clock_offset
from coxveil_core.wire.messages import Message, Ping, Presence
from coxveil_core.wire.proxy import Proxy
from coxveil_core.wire.revisions import COMPARE, OTHER_REVISION, RevisionWatch
from coxveil_core.wire.transport import HOLDERS, SITES, TransportError

if TYPE_CHECKING:
    from coxveil_site.policy import Policy

Status = Literal["ok", "warning", "failed"]
_Verdict = tuple[Status, str]
_RENEWAL_NOTICE = timedelta(days=30)
_CLOCK_NOTICE_SECONDS = 30
_RENEW = "Ask the coordinator to run `coxveil study renew`, and approve the new invitation."


@dataclass(frozen=True)
class Finding:
    check: str
    study: str | None
    status: Status
    message: str


def examine(home: Home, study: str | None, wait: float) -> Iterator[Finding]:
    """`wait` is how many seconds to listen for the other parties."""
    yield (identity := _run("identity", None, lambda: _identity(home)))
    if identity.status == "failed":
        return
    role = home.identity.role
    if role != "analyst":
        yield _run("state", None, lambda: _state(home))
    policy = _run("policy", None, lambda: _policy(home)) if role == "site" else None
    if policy is not None:
        yield policy
        if policy.status != "failed":
            yield _run("ledger", None, lambda: _ledger(home))
    try:
        memberships = (study is None and home.memberships()) or [home.membership(study)]
    except CoxveilError as error:
        yield Finding("study", None, "failed", str(error))
        return
    for membership in memberships:
        yield from _examine_study(home, membership, wait, with_data=policy is not None and policy.status != "failed")


def _examine_study(home: Home, membership: Membership, wait: float, *, with_data: bool) -> Iterator[Finding]:
    study = membership.study
    state = f"Revision {study.roster.revision} is approved ({membership.status}): {study.fingerprint}"
    yield Finding("study", study.name, "ok", state)
    if not membership.active:
        return
    for amendment in amendments.waiting(home):
        if amendment.study_id == study.roster.id:
            awaited = "the other parties" if amendment.approved else "this party. See `coxveil party amendments`"
            yield Finding("amendment", study.name, "warning", f"Revision {amendment.revision} waits for {awaited}.")
    if with_data:
        yield _run("analysts", study.name, lambda: _analysts(home, study))
        yield _run("protection", study.name, lambda: _protection(home, study))
        yield _run("data", study.name, lambda: _data(home, study))
    if home.identity.role == "keyholder":
        yield _run("keys", study.name, lambda: _keys(home, study, wait))
    if home.identity.role == "aggregator" and home.store_path(study).exists():
        yield _run("jobs", study.name, lambda: _jobs(home, study))
    yield _run("certificate", study.name, lambda: _certificate(home, membership))
    try:
        endpoint = home.endpoint(membership)
    except (CoxveilError, OSError) as error:
        yield Finding("broker", study.name, "failed", str(error))
        return
    findings, offsets = [], []
    for node in endpoint.nodes:
        if node.proxy is not None:
            findings.append(_run("proxy", study.name, partial(_proxy, node.proxy, node.host, node.port)))
            if findings[-1].status == "failed":
                continue
        try:
            offsets.append(clock_offset(node))
            findings.append(Finding("broker", study.name, "ok", f"{node.place} admits this party over mutual TLS."))
        except (CoxveilError, OSError) as error:
            findings.append(Finding("broker", study.name, "failed", str(error)))
    # The party can work through any one node.
    yield from (replace(one, status="warning") if offsets and one.status == "failed" else one for one in findings)
    if not offsets:
        return
    yield Finding("clock", study.name, *judge_clock(offsets[0], "This machine's clock", "the broker's"))
    listen = {"analyst": _ask_everyone, "aggregator": _ping_everyone}.get(home.identity.role, _hear_aggregator)
    yield _run("peers", study.name, lambda: listen(home, study, wait))


def judge_clock(offset: float, clock: str, reference: str) -> _Verdict:
    if abs(offset) < _CLOCK_NOTICE_SECONDS:
        return "ok", f"{clock} agrees with {reference}."
    return "failed" if abs(offset) >= limits.CLOCK_SKEW_SECONDS else "warning", (
        f"{clock} is {abs(offset):.0f} s {'ahead of' if offset > 0 else 'behind'} {reference}, and "
        f"{limits.CLOCK_SKEW_SECONDS} s gets jobs refused. Turn on NTP wherever the time is wrong."
    )


def _run(check: str, study: str | None, judge: Callable[[], _Verdict]) -> Finding:
    try:
        return Finding(check, study, *judge())
    except (CoxveilError, OSError, TransportError) as error:
        return Finding(check, study, "failed", str(error))


def _identity(home: Home) -> _Verdict:
    card = home.identity.card
    certificates.read_key(home.key_path)
    for path in (home.identity_path, home.key_path):
        if os.name == "posix" and path.stat().st_mode & stat.S_IROTH:
            return "warning", f"Every user of this machine can read {path}. Run `chmod 600` on it."
    return "ok", f"The {card.role} {card.name}."


def _state(home: Home) -> _Verdict:
    folder = next(folder for folder in (home.state, *home.state.absolute().parents) if folder.exists())
    stores = list(home.state.glob(f"{home.identity.name}.*.sqlite")) or [folder / home.ledger_path.name]
    if fault := next(filter(None, map(write_fault, stores)), ""):
        return "failed", (
            f"{folder} is not writable: {fault}. Check its disk, or name a lasting, writable folder with --state."
        )
    return "ok", f"{home.state} is writable."


def _load_policy(home: Home) -> "Policy":
    from coxveil_site.policy import load_policy

    return load_policy(home.policy_path)


def _policy(home: Home) -> _Verdict:
    policy = _load_policy(home)
    if policy.expired:
        return "failed", f"It expired on {policy.expires}, so every job is refused. Edit {home.policy_path}."
    exact = "allowed, and void the guarantee" if policy.unprotected else "refused"
    if policy.expires is not None and policy.expires - datetime.now(timezone.utc).date() < _RENEWAL_NOTICE:
        return "warning", f"It expires after {policy.expires}. To go on serving, edit {home.policy_path}."
    return "ok", f"ε = {policy.budget.epsilon:g} for the data set {policy.dataset}. Unprotected releases are {exact}."


def _ledger(home: Home) -> _Verdict:
    from coxveil_site.ledger import Ledger

    with closing(Ledger.open(home.ledger_path, home.identity, _load_policy(home).dataset, exclusive=False)) as ledger:
        if ledger.strays():
            return (
                "failed",
                "It is older than the key holders' receipts. Stop the site, and run `coxveil ledger recover`.",
            )
    return "ok", f"{home.ledger_path} is this site's own."


def _analysts(home: Home, study: Study) -> _Verdict:
    listed = _load_policy(home).analysts
    if admitted := [name for name in study.roster.names("analyst") if listed == "all" or name in listed]:
        return "ok", f"The policy admits {', '.join(admitted)}."
    return "warning", f"The policy admits none of this study's analysts. List them in {home.policy_path}."


def _protection(home: Home, study: Study) -> _Verdict:
    from coxveil.operator.audit.protection import objections

    refusals, warnings = objections(home, study)
    # Many data sets have one row for each patient and no id, so that is said but is no fault.
    doubts = [warning for warning in warnings if not warning.startswith("The study has no id column")]
    said = " ".join([*refusals, *warnings]) or "The study fits the ledger's unit of privacy and analysts' keys."
    return "failed" if refusals else "warning" if doubts else "ok", said


def _data(home: Home, study: Study) -> _Verdict:
    from coxveil_site.extract import Extract

    policy = _load_policy(home)
    Extract.read(policy, study.columns)
    return "ok", f"{policy.data} fits the study's columns."


def _keys(home: Home, study: Study, wait: float) -> _Verdict:
    from coxveil.operator.serving.key_check import key_states, others_recall_lost_keys
    from coxveil_keyholder.keyring import LOST_KEYS

    def held() -> bool:
        return all(state is not None and state.keys for state in key_states(home, study).values())

    lost = any(state is not None and state.lost for state in key_states(home, study).values())
    if not lost and not held():
        with suppress(BrokerError):  # which the check of the broker reports
            lost = others_recall_lost_keys(home, study, wait)
    if lost:
        return "failed", f"{LOST_KEYS} The store is {home.store_path(study)}."
    if held():
        return "ok", f"It holds its share of key {study.roster.key_epoch}."
    return "warning", (
        f"{home.state} has no share of key {study.roster.key_epoch}. A new key needs every key holder online once. "
        "If it has served with this key before, its store is lost or --state names another folder."
    )


def _jobs(home: Home, study: Study) -> _Verdict:
    from coxveil_aggregator.store import JobStore

    with closing(JobStore(home.store_path(study))) as store:
        return "ok", f"The job store opens. Unfinished jobs: {len(store.unfinished())}."


def _certificate(home: Home, membership: Membership) -> _Verdict:
    invitation, now = membership.invitation, datetime.now(timezone.utc)
    certificates.require_own(invitation.certificate, invitation.authority, home.key_path)
    start, end = certificates.validity(invitation.certificate)
    if now < start:
        return "failed", f"It is not valid until {start:%Y-%m-%d %H:%M} UTC. Check this machine's clock."
    if now > end:
        return "failed", f"It expired on {end:%Y-%m-%d}. {_RENEW}"
    if now > end - _RENEWAL_NOTICE:
        return "warning", f"It expires on {end:%Y-%m-%d}. {_RENEW}"
    return "ok", f"It is valid until {end:%Y-%m-%d}."


def _proxy(proxy: Proxy, host: str, port: int) -> _Verdict:
    proxy.tunnel(host, port).close()
    return "ok", f"{proxy}, from HTTPS_PROXY, opens a tunnel to the broker."


def _ask_everyone(home: Home, study: Study, wait: float) -> _Verdict:
    with closing(home.analyst(study)) as analyst:
        parties = analyst.status(wait)
    clocks = [judge_clock(party.clock_offset or 0, f"The clock of {party.name}", "this machine's") for party in parties]
    troubles = [f"{party.name}: {party.trouble}" for party in parties if party.trouble]
    troubles += [message for status, message in clocks if status != "ok"]
    return _roll_call(study, {party.name for party in parties if party.online}, troubles)


def _ping_everyone(home: Home, study: Study, wait: float) -> _Verdict:
    nonce, heard, troubles = secrets.token_hex(16), {home.identity.name}, []
    everyone, deadline = 1 + len(study.roster.sites) + len(study.roster.holders), time.monotonic() + wait
    with closing(home.mailbox(study)) as mailbox:
        for group in (SITES, HOLDERS):
            mailbox.send(group, envelope.sign(home.identity, study, Ping(nonce)))
        while len(heard) < everyone and (data := mailbox.receive(deadline - time.monotonic())) is not None:
            with suppress(RefusalError):
                signed = envelope.verify(data, study, Presence)
                if signed.message.nonce == nonce:
                    heard.add(signed.sender.name)
                    troubles += [f"{signed.sender.name}: {signed.message.trouble}"] if signed.message.trouble else []
    if len(heard) > 2 and sum(f": {OTHER_REVISION}" in trouble for trouble in troubles) == len(heard) - 1:
        return "failed", f"Every party that answers runs another revision of the study. {COMPARE}"
    return _roll_call(study, heard, troubles)


def _roll_call(study: Study, heard: set[str], troubles: list[str]) -> _Verdict:
    roster = study.roster
    services = (
        (roster.aggregator, *roster.sites, *roster.holders) if roster.aggregator in heard else [roster.aggregator]
    )
    if silent := [name for name in services if name not in heard]:
        troubles = [f"No answer from {', '.join(silent)}: offline, or on another revision. {COMPARE}", *troubles]
    return ("warning", " ".join(troubles)) if troubles else ("ok", "All services answer, with this fingerprint.")


def _hear_aggregator(home: Home, study: Study, wait: float) -> _Verdict:
    """The aggregator pings every party, and each of its messages bears its fingerprint."""
    deadline, foreign = time.monotonic() + wait, False
    with closing(home.mailbox(study)) as mailbox:
        while (data := mailbox.receive(deadline - time.monotonic())) is not None:
            try:
                if envelope.verify(data, study, Message).sender.role == "aggregator":
                    return "ok", "The aggregator is online, with this fingerprint."
            except RefusalError as refusal:
                foreign = foreign or refusal.reason == "study"
                if refusal.reason == "study" and RevisionWatch(study.roster).hear_foreign(data):
                    break
    if foreign:
        return "failed", f"Other parties run another revision of the study. {COMPARE}"
    return "warning", f"The aggregator {study.roster.aggregator} was silent for {wait:g} s. Ask whether it is running."
