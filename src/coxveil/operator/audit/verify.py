"""An offline audit: replay each ledger, check each key holder's log, and hold the two against each other."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from coxveil.operator.audit.conduct import HistoryLine
from coxveil.operator.audit.export import Export
from coxveil.operator.audit.ledgers import Replay
from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Card, Study
from coxveil_core.wire.records import Decryption, Entry, Release, is_entry_of, read_record


class SiteAudit(Struct, frozen=True):
    """An ε of None means no guarantee. `opened` counts the releases that the audited key holders decrypted."""

    site: str
    dataset: str
    queries: int
    unprotected_releases: int
    rho: float
    epsilon: float | None
    epsilon_alone: float | None
    epsilon_budget: float
    delta: float
    opened: int


class HolderAudit(Struct, frozen=True):
    holder: str
    decryptions: int


class Audit(Struct, frozen=True):
    """`notes` say what could not be checked. Any of `faults` fails the audit."""

    ok: bool
    sites: list[SiteAudit]
    holders: list[HolderAudit]
    faults: list[str]
    notes: list[str]
    history: list[HistoryLine] = []
    """Each question, decision, change of policy and reload."""


def verify(exports: Sequence[Export], studies: Sequence[Study]) -> Audit:
    """`studies` are the approved study files, whose cards say who may have signed an export."""
    return _Auditor(exports, studies).audit()


class _Auditor:
    def __init__(self, exports: Sequence[Export], studies: Sequence[Study]) -> None:
        self._exports, self._studies = exports, studies
        self._faults: list[str] = []
        self._notes: list[str] = []
        self._ledgers: dict[Card, Replay] = {}
        self._exported: dict[Card, float] = {}
        self._current: dict[str, Replay] = {}
        """By site, the ledger that no other has taken over."""
        self._owners: dict[str, Replay | None] = {}
        """By a receipt's digest. None stands for a previous identity whose ledger is not in the audit."""
        self._opened: dict[str, set[str]] = defaultdict(set)
        self._requests: dict[tuple[str, int], str] = {}

    def audit(self) -> Audit:
        self._check_covers()
        for export in self._exports:
            if export.cover.card.role == "site":
                self._replay(export)
        for ledger in self._ledgers.values():
            self._check_succession(ledger)
        holders = [self._check_log(export) for export in self._exports if export.cover.card.role == "keyholder"]
        sites = [self._summary(name, ledger) for name, ledger in sorted(self._current.items()) if ledger.head]
        self._note_shared_datasets(sites)
        faults, notes = (list(dict.fromkeys(lines)) for lines in (self._faults, self._notes))
        history = [line for ledger in self._ledgers.values() for line in ledger.conduct.history]
        return Audit(not faults, sites, holders, faults, notes, history)

    def _check_covers(self) -> None:
        listed = {card for study in self._studies for card in study.roster.parties}
        for export in self._exports:
            card = export.cover.card
            if self._studies and card not in listed:
                self._faults.append(f"{export.source} is signed by a key that no given study lists for {card.name}")
            if not export.whole:
                self._faults.append(f"{export.source} is not what {card.name} exported: it was changed or cut short")
        if not self._studies:
            self._notes.append("With no --study, nothing ties these signatures to the approved parties")
        present = {export.cover.card for export in self._exports}
        if absent := sorted(card.name for card in listed - present if card.role in ("site", "keyholder")):
            self._notes.append(f"No export from {', '.join(absent)}")
        if not any(card.role == "keyholder" for card in present):
            self._notes.append("Without a key holder's log, a ledger that its own site cut short would not show")

    def _replay(self, export: Export) -> None:
        card = export.cover.card
        if card in self._ledgers:
            self._faults.append(f"There are two ledgers of {card.name}. Give only the latest export")
            return
        ledger = self._ledgers[card] = Replay(card)
        self._exported[card] = export.cover.time
        ledger.read(export.lines)
        self._faults += (f"The ledger of {card.name}: {fault}" for fault in ledger.faults)
        self._notes += (f"The ledger of {card.name}: {note}" for note in ledger.notes)

    def _check_succession(self, ledger: Replay) -> None:
        """A site that replaced its identity has two ledgers, and its budget must not start anew in the second."""
        name, others = ledger.card.name, (other for other in self._ledgers.values() if other is not ledger)
        heirs = [other for other in others if other.carried and is_entry_of(ledger.card, other.carried)]
        if not heirs:
            if self._current.setdefault(name, ledger) is not ledger:
                self._faults.append(f"There are two ledgers of {name}, and neither carries the other's spending over")
        elif len(heirs) > 1 or not ledger.retired:
            self._faults.append(f"More than one ledger can spend what was left in the previous ledger of {name}")
        elif ledger.head is not None and not heirs[0].inherits(ledger.head):
            self._faults.append(f"The ledger of {heirs[0].card.name} carried over less than its previous one spent")

    def _note_shared_datasets(self, sites: list[SiteAudit]) -> None:
        """Only its data set's name can show that a site came back under another name with a fresh budget."""
        for dataset in sorted({site.dataset for site in sites}):
            if len(names := [site.site for site in sites if site.dataset == dataset]) > 1:
                self._notes.append(
                    f"{', '.join(names)} each keep a budget for a data set named {dataset}. "
                    "A patient who is in more than one is exposed by all of their releases"
                )

    def _check_log(self, export: Export) -> HolderAudit:
        cover, previous = export.cover, ""
        name, decryptions = cover.card.name, []
        for number, line in enumerate(export.lines):
            try:
                if number >= cover.records:
                    self._check_receipt(name, line)
                    continue
                decryption, digest = read_record(line, Decryption, cover.card)
            except RefusalError as error:
                self._faults.append(f"The log of {name}: record {number + 1} was edited. {error}")
                continue
            if (decryption.sequence, decryption.previous) != (number, previous):
                self._faults.append(f"The log of {name}: decryption {decryption.sequence} is out of its chain")
            previous = digest
            decryptions.append(decryption)
        for decryption in decryptions:  # after the receipts, which tell whose each digest is
            self._check_decryption(decryption)
        return HolderAudit(name, cover.records)

    def _check_decryption(self, decryption: Decryption) -> None:
        what = f"round {decryption.round} of job {decryption.job}"
        if self._requests.setdefault((decryption.job, decryption.round), decryption.request) != decryption.request:
            self._faults.append(f"Key holders opened two different sums for {what}")
        for site, (sequence, digest) in decryption.receipts.items():
            ledger = self._owners.get(digest, self._current.get(site))
            entry = self._held(decryption.holder, ledger, sequence, digest, decryption.time)
            if entry is None:
                continue
            release = entry.event
            if not isinstance(release, Release) or release.request != decryption.request:
                self._faults.append(f"{decryption.holder} opened {what}, which entry {sequence} of {site} is not for")
            elif release.sites != len(decryption.receipts):
                self._faults.append(f"{decryption.holder} opened {what} without all of its {release.sites} sites")
            self._opened[site].add(digest)

    def _check_receipt(self, holder: str, line: str) -> None:
        """This also covers contributions to rounds that were never opened."""
        entry, digest = read_record(line, Entry, None)
        named = [ledger for card, ledger in self._ledgers.items() if card.name == entry.site]
        ledger = self._owners[digest] = next((ledger for ledger in named if is_entry_of(ledger.card, line)), None)
        if ledger is not None:
            lost = self._held(holder, ledger, entry.sequence, digest, entry.time) is None
            if lost and ledger.covers(entry.sequence) and not ledger.accounts_for(entry):
                self._faults.append(
                    f"The ledger of {entry.site} was recovered to less than receipts that {holder} holds"
                )
        elif named and not any(self._inherits(ledger, line, entry) for ledger in named):
            self._faults.append(
                f"{holder} holds receipts that another identity of {entry.site} signed, and no ledger here carries "
                "their spending over. If it had more than two identities, give the ledgers in between"
            )

    def _inherits(self, ledger: Replay, line: str, receipt: Entry) -> bool:
        """Whether the ledger starts from the spending of this receipt's signer, whose own ledger is not here."""
        if not ledger.inherits(receipt):
            return False
        cards = [*self._ledgers, *(card for study in self._studies for card in study.roster.parties)]
        signers = [card for card in cards if card.name == receipt.site and is_entry_of(card, line)]
        predecessors = [card for card in cards if card.name == receipt.site and is_entry_of(card, ledger.carried)]
        if not (signers or predecessors):
            self._notes.append(
                f"Nothing here names the previous identity of {receipt.site}, so only the size of what it carried over "
                "was checked. Give its ledger, or a study that lists it"
            )
        return set(signers) == set(predecessors)

    def _held(self, holder: str, ledger: Replay | None, sequence: int, digest: str, when: float) -> Entry | None:
        """The ledger's entry for a receipt that a key holder saw."""
        if ledger is None or ledger.head is None:
            return None
        site = ledger.card.name
        entry, own_digest = ledger.entries.get(sequence, (None, ""))
        if own_digest == digest:
            return entry
        if ledger.covers(sequence):
            return None
        if sequence <= ledger.head.sequence:
            self._faults.append(f"The ledger of {site} differs from receipts that {holder} holds")
        elif when > self._exported[ledger.card]:
            self._faults.append(f"{site} has released more since its export. Export key holders first, then sites")
        else:
            self._faults.append(f"The ledger of {site} ends before receipts that {holder} holds: its tail is cut off")
        return None

    def _summary(self, name: str, ledger: Replay) -> SiteAudit:
        assert ledger.head is not None
        head, totals = ledger.head, ledger.totals
        return SiteAudit(
            site=name,
            dataset=head.dataset,
            queries=totals.queries,
            unprotected_releases=totals.unprotected,
            rho=totals.rho,
            epsilon=totals.epsilon(head.delta),
            epsilon_alone=totals.epsilon_alone(head.delta),
            epsilon_budget=head.epsilon_budget,
            delta=head.delta,
            opened=len(self._opened[name]),
        )
