"""The key holder's loop: check each contribution, add them up itself, and partially decrypt nothing else."""

import time
from dataclasses import dataclass, field

from coxveil_core import limits
from coxveil_core.arrays import pack
from coxveil_core.crypto.flooding import decryptions_for_each_holder
from coxveil_core.crypto.identity import Identity, digest
from coxveil_core.crypto.ring import Words
from coxveil_core.crypto.scheme import SCHEMES, SchemeName
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.study.study import Card, Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.jobs import require_current
from coxveil_core.wire.partials import openers, require_sound, seal_partial
from coxveil_core.wire.party import Party
from coxveil_core.wire.records import Entry, Release, Screening, Standing, Voiding, read_record
from coxveil_core.wire.rosters import require_noise, roster_of
from coxveil_core.wire.transport import Send
from coxveil_keyholder.keyring import Keyring
from coxveil_keyholder.quota import Quota
from coxveil_keyholder.selector import Selector
from coxveil_keyholder.store import KeyStore
from coxveil_keyholder.verifier import Verifier

_PRUNE_SECONDS = 60.0


@dataclass
class _Sum:
    """A round's running sum. It lives in memory: after a crash the aggregator has the sites send theirs again."""

    terms: m.Terms
    expires: float
    sites: frozenset[str]
    """Those on the job's roster."""
    total: Words
    receipts: dict[str, tuple[int, str]] = field(default_factory=dict)


class KeyHolder(Party):
    def __init__(
        self, identity: Identity, study: Study, store: KeyStore, send: Send, schemes: tuple[SchemeName, ...] = SCHEMES
    ) -> None:
        """Ceremonies for `schemes` start at once, and any other when a job first needs it."""
        super().__init__(identity, study, send)
        self._store, self._schemes = store, schemes
        self._keyrings = {scheme: Keyring(self, store, scheme) for scheme in SCHEMES}
        self._quota = Quota(store, self._keyrings["ckks"].seed, decryptions_for_each_holder(self.roster))
        store.destroy_keys(keep=(self._quota.label, *(keyring.seed for keyring in self._keyrings.values())))
        self._selector = Selector(self, store)
        self._verifier = Verifier(self, store)
        self._sums: dict[tuple[str, int], _Sum] = {}
        self._awaiting_key: dict[SchemeName, set[str]] = {scheme: set() for scheme in SCHEMES}
        self._pruned = time.monotonic()
        self.watches.append(self._key_trouble)
        self._handlers |= {
            m.Commit: self._on_ceremony,
            m.Reveal: self._on_ceremony,
            m.Dealt: lambda signed: self._keyrings[signed.message.scheme].on_dealt(signed.sender.name, signed.message),
            m.Open: self._on_open,
            m.Contribution: self._on_contribution,
            m.Partial: self._on_partial,
            m.Grant: self._on_grant,
            m.Engage: self._verifier.on_engage,
            m.Review: self._verifier.on_review,
            m.Conclude: self._verifier.on_review,
            m.Winner: self._on_winner,
            m.Remind: self._on_remind,
            m.Close: self._on_close,
            m.Recall: self._on_recall,
            m.Voided: self._on_voided,
        }

    def _key_trouble(self) -> str:
        if all(self._keyrings[scheme].keys for scheme in self._schemes):
            return ""
        return "The key ceremony has not finished. It needs every key holder online once."

    def decryptions(self) -> int:
        return self._store.decryptions()

    def standings(self) -> dict[str, Standing]:
        latest = {site: self._store.latest_receipts(self.roster.cards[site]) for site in self.roster.sites}
        return {site: Standing.of(read_record(lines[0], Entry, None)[0]) for site, lines in latest.items() if lines}

    def tick(self) -> None:
        for scheme, keyring in self._keyrings.items():
            if scheme in self._schemes or keyring.under_way:
                keyring.ask()
        self._selector.tick()
        self._sums = {key: pending for key, pending in self._sums.items() if pending.expires > time.time()}
        if time.monotonic() - self._pruned > _PRUNE_SECONDS:
            self._pruned = time.monotonic()
            self._store.prune()

    def close(self) -> None:
        self._verifier.close()
        self._store.close()

    def _on_ceremony(self, signed: Signed[m.Commit | m.Reveal]) -> None:
        message, holder = signed.message, signed.sender.name
        if holder == self.name:
            return
        if isinstance(message, m.Commit):
            self._keyrings[message.scheme].on_commit(holder, message)
        else:
            self._keyrings[message.scheme].on_reveal(holder, message)
        self._announce(message.scheme)

    def _on_open(self, signed: Signed[m.Open]) -> None:
        scheme = signed.message.scheme
        if len(self._awaiting_key[scheme]) < limits.OPEN_JOBS:
            self._awaiting_key[scheme].add(signed.message.job_id)
        self._keyrings[scheme].ask()
        self._announce(scheme)

    def _announce(self, scheme: SchemeName) -> None:
        keyring, jobs = self._keyrings[scheme], self._awaiting_key[scheme]
        while keyring.keys and jobs:
            attestation = self.sign(m.Attestation(scheme, keyring.key_digest))
            self.send(self.roster.aggregator, m.Ready(jobs.pop(), attestation, keyring.keys.joint))

    def _on_contribution(self, signed: Signed[m.Contribution]) -> None:
        terms = signed.message.terms
        try:
            job = self._job_of(signed.sender, signed.message)
        except RefusalError as refusal:
            self.count(refusal)  # to tell the aggregator would let a site end a job in which it has no part
            return
        try:
            self._take(signed.sender, signed.message, job)
        except RefusalError as refusal:
            self.refuse(terms.job_id, terms.round, refusal)
            if refusal.reason == "rollback":
                self.send(signed.sender.name, m.Recalled("", self._store.latest_receipts(signed.sender)))

    def _job_of(self, site: Card, contribution: m.Contribution) -> Signed[m.Job]:
        """The analyst's word that this site has a part in the job whose id it gives."""
        job = envelope.verify(contribution.job, self.study, m.Job)
        if job.message.id != contribution.terms.job_id:
            raise RefusalError("mismatch", "The contribution is not for the job that it carries.")
        if job.message.sites and site.name not in job.message.sites:
            raise RefusalError("roster", f"{site.name} is not on the job's roster.")
        return job

    def _take(self, site: Card, contribution: m.Contribution, job: Signed[m.Job]) -> None:
        terms, key = contribution.terms, (contribution.terms.job_id, contribution.terms.round)
        receipt = self._keep_receipt(site, contribution)
        answered = self._store.answered(*key)
        if answered == terms.digest or self._store.is_closed(terms.job_id):
            return
        pending = self._sums.get(key)
        if answered is not None or (pending is not None and pending.terms != terms):
            raise RefusalError("mismatch", f"{site.name} answered another request than the other sites in this round.")
        ciphertexts = terms.shape.read(contribution.ciphertexts)
        if terms.job != job.digest:
            raise RefusalError("mismatch", "The contribution is not for the job that it carries.")
        if pending is None:
            self._vet(terms, job.message)
            sites = frozenset(roster_of(job.message, self.study).sites)
            pending = self._sums[key] = _Sum(terms, job.message.expires, sites, ciphertexts)
            if len(self._sums) > limits.PENDING_ROUNDS:
                del self._sums[next(iter(self._sums))]
        elif site.name not in pending.receipts:
            pending.total = terms.shape.ring.add(pending.total, ciphertexts)
        pending.receipts.setdefault(site.name, receipt)
        if len(pending.receipts) == len(pending.sites):
            del self._sums[key]
            self._decrypt(pending)

    def _keep_receipt(self, site: Card, contribution: m.Contribution) -> tuple[int, str]:
        entry, entry_digest = read_record(contribution.receipt, Entry, site)
        release, terms = entry.event, contribution.terms
        if not (
            isinstance(release, Release)
            and entry.site == site.name
            and (release.request, release.mechanism) == (terms.digest.hex(), terms.mechanism)
            and release.contribution == digest("contribution", contribution.ciphertexts).hex()
        ):
            raise RefusalError("receipt", f"The receipt of {site.name} is not for this contribution.")
        self._store.keep_receipt(site, contribution.receipt, entry, entry_digest)
        return entry.sequence, entry_digest

    def _vet(self, terms: m.Terms, job: m.Job) -> None:
        keyring = self._keyrings[terms.shape.scheme]
        require_current(job)
        require_sound(terms, self.roster)
        require_noise(terms.mechanism, job)
        if terms.fingerprint != self.study.fingerprint:
            raise RefusalError("mismatch", "The contribution is for another revision of the study.")
        if terms.round > job.rounds:
            raise RefusalError("round", f"The job allows {job.rounds} rounds.")
        if keyring.keys is None or terms.key != keyring.key_digest:
            raise RefusalError("key", f"{self.name} has no share of the key that the sites used.")

    def _decrypt(self, pending: _Sum) -> None:
        terms, keys = pending.terms, self._keyrings[pending.terms.shape.scheme].keys
        assert keys is not None
        if terms.shape.scheme == "ckks":
            self._quota.take(terms.shape.ciphertexts)
        partials = terms.shape.partials(pending.total, keys.sub_keys)
        total = digest("total", pack(sorted(pending.receipts.items())))  # each receipt digests its ciphertexts
        signed = {
            name: self.sign(seal_partial(self.name, self.roster.cards[name], terms, total, partials))
            for name in openers(terms, self.roster)
        }
        self._store.log_decryption(self.identity, self.roster.id, terms, pending.receipts, signed, pending.expires)
        self._send_each(signed)

    def _send_each(self, messages: dict[str, bytes]) -> None:
        for name, data in messages.items():
            if name == self.name == self.roster.verifier:
                self.handle(data)  # the broker need not carry it there and back
            else:
                self._send(name, data)

    def _on_partial(self, signed: Signed[m.Partial]) -> None:
        terms = signed.message.terms
        if self.name == self.roster.verifier and not isinstance(terms.mechanism, Selection):
            self._verifier.deliver(terms.job_id, signed)
        else:
            self._selector.take(signed.sender.name, signed.message)

    def _on_winner(self, signed: Signed[m.Winner]) -> None:
        self._verifier.deliver(signed.message.terms.job_id, signed)

    def _publish(self, winner: bytes) -> None:
        self._send_each({name: winner for name in (self.roster.aggregator, self.roster.verifier) if name})

    def _on_grant(self, signed: Signed[m.Grant]) -> None:
        if (winner := self._selector.hear(signed.sender.name, signed.message)) is not None:
            self._publish(winner)

    def _on_remind(self, signed: Signed[m.Remind]) -> None:
        key = signed.message.job_id, signed.message.round
        self._selector.claim(*key)
        if (winner := self._store.draw(*key)) is not None:
            self._publish(winner)
        else:
            self._send_each(self._store.answers(*key))
        self._verifier.deliver(signed.message.job_id, signed)

    def _on_close(self, signed: Signed[m.Close]) -> None:
        job = envelope.verify(signed.message.job, self.study, m.Job).message
        self._verifier.stop(job.id)
        self._store.close_job(job.id, job.expires)
        self._sums = {key: pending for key, pending in self._sums.items() if key[0] != job.id}

    def _on_voided(self, signed: Signed[m.Voided]) -> None:
        entry, entry_digest = read_record(signed.message.entry, Entry, signed.sender)
        if not isinstance(entry.event, Voiding | Screening) or entry.site != signed.sender.name:
            raise RefusalError("receipt", f"The entry of {signed.sender.name} does not void its guarantee.")
        self._store.keep_receipt(signed.sender, signed.message.entry, entry, entry_digest)

    def _on_recall(self, signed: Signed[m.Recall]) -> None:
        self.send(signed.sender.name, m.Recalled(signed.message.nonce, self._store.latest_receipts(signed.sender)))
