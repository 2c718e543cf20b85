"""Gathering a site's receipts from its key holders, to recover its ledger."""

import secrets
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from coxveil.operator.audit.export import read_exports
from coxveil.party.home import Home
from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import InputError, JobError, RefusalError
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope
from coxveil_core.wire.messages import Recall, Recalled
from coxveil_core.wire.records import Entry, Release, Screening, Standing, Voiding, read_record
from coxveil_core.wire.transport import HOLDERS, Mailbox, TransportError
from coxveil_site.ledger import Ledger, LedgerInUseError
from coxveil_site.policy import Policy
from coxveil_site.recovery import recover

_WAIT_SECONDS = 10.0


@dataclass(frozen=True)
class Recovered:
    was_behind: bool
    retired: bool
    standing: Standing


def recover_ledger(home: Home, policy: Policy, exports: Sequence[Path], *, offline: bool) -> Recovered:
    identity, path = home.identity, home.ledger_path
    receipts = [receipt for export in exports for receipt in _exported(export, identity)]
    ledger, ask = None, not offline
    if path.exists():
        try:
            ledger = Ledger.open(path, identity, policy.dataset)
        except LedgerInUseError:  # the running site has asked the key holders, and stored what it lacks
            ledger, ask = Ledger.open(path, identity, policy.dataset, exclusive=False), False
    studies = [membership.study for membership in home.memberships() if membership.active and ask]
    for study in studies:
        with closing(home.mailbox(study)) as mailbox:
            receipts += recall(identity, study, mailbox)
    if ledger is None and not (receipts or studies):
        raise InputError(
            "There is no ledger, and no receipt to rebuild it from. Give key holders' exports with --from."
        )
    with closing(ledger or Ledger.create(path, identity, policy.dataset)) as ledger:
        return Recovered(recover(ledger, policy, receipts), ledger.retired, Standing.of(ledger.head()[0]))


def recall(identity: Identity, study: Study, mailbox: Mailbox, wait: float = _WAIT_SECONDS) -> list[str]:
    roster, nonce = study.roster, secrets.token_hex(16)
    heard: dict[str, tuple[str, ...]] = {}
    until, repeat = time.monotonic() + wait, 0.0
    while len(heard) < len(roster.holders) and (now := time.monotonic()) < until:
        if now >= repeat:
            repeat = now + 2
            with suppress(TransportError):
                mailbox.send(HOLDERS, envelope.sign(identity, study, Recall(nonce)))
        with suppress(RefusalError):
            signed = envelope.verify(mailbox.receive(min(repeat, until) - now) or b"", study, Recalled)
            if signed.message.nonce == nonce:
                heard[signed.sender.name] = signed.message.receipts
    if len(heard) < (needed := roster.witnesses):
        silent = ", ".join(sorted(set(roster.holders) - set(heard)))
        raise JobError(f"Recovery needs {needed} key holders of {study.name}, and there is no answer from {silent}.")
    return [receipt for receipts in heard.values() for receipt in receipts]


def _exported(path: Path, identity: Identity) -> list[str]:
    """This site's latest receipt for each analyst, in each export of the file."""
    found: list[str] = []
    for export in read_exports(path):
        if not export.whole:
            raise InputError(f"{path} was changed or cut short. Ask {export.cover.card.name} to export it again.")
        latest: dict[str, tuple[int, str]] = {}
        for line in export.lines:
            with suppress(RefusalError):
                entry, _ = read_record(line, Entry, identity.card)
                if isinstance(entry.event, Release | Voiding | Screening):
                    analyst = entry.event.analyst if isinstance(entry.event, Release) else ""
                    latest[analyst] = max(latest.get(analyst, (0, "")), (entry.sequence, line))
        found += (line for _, line in latest.values())
    return found
