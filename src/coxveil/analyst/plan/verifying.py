"""Checking, with no party online, that a saved result belongs to the plan which the sites admitted."""

import base64
import binascii
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from coxveil.analyst.command import Spending
from coxveil.analyst.plan.outcomes import plan_options
from coxveil.analyst.receipts import privacy_of, site_receipt
from coxveil.analyst.views.privacy import not_proved
from coxveil_core.analyses import registry
from coxveil_core.analyses.plan.options import PlanOptions
from coxveil_core.analyses.plan.result import PlanResult
from coxveil_core.arrays import unpack
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.study.study import Card, Study
from coxveil_core.wire import envelope
from coxveil_core.wire.messages import Job
from coxveil_core.wire.records import Entry, Release, read_record
from coxveil_core.wire.reports import Assurance
from coxveil_core.wire.verification import endorsement_of, result_digest

if TYPE_CHECKING:
    from coxveil.analyst.plan.document import Plan


class Verification(Struct, frozen=True, kw_only=True):
    """`trusted_keys` says whether the signers' keys came from the reader's study file, and not from the result."""

    name: str
    fingerprint: str
    analyst: str
    sites: tuple[str, ...]
    trusted_keys: bool
    matches_plan: bool | None
    """None unless a plan was given to compare."""
    embedded: bool
    verifier: str = ""

    def text(self) -> list[str]:
        lines = [
            f"The plan {self.name!r} has the fingerprint {self.fingerprint}, and was signed by {self.analyst}.",
            f"Each site signed a receipt for that very job, and the stated privacy agrees: {', '.join(self.sites)}.",
        ]
        if self.matches_plan:
            lines.append("It is the plan in the file that you gave.")
        if self.trusted_keys:
            lines.append("The keys are those in your study file.")
        elif self.embedded:
            lines.append("This was a local run on the analyst's own files, so no hospital signed anything.")
        else:
            lines.append("The keys came from the result itself, so anyone could have made them. Give --study as well.")
        return [*lines, not_proved(self.verifier)]


def verify(outcome: Outcome, study: Study | None = None, plan: "Plan | None" = None) -> Verification:
    """Raises `InputError` with the first thing that does not hold."""
    if registry.find(outcome.analysis).options is not PlanOptions or not outcome.signed_job:
        raise InputError("This is not the result of a plan that sites ran, so it has no signed plan to verify.")
    try:
        return _verified(outcome, study, plan)
    except (RefusalError, msgspec.DecodeError, binascii.Error, UnicodeError) as error:
        raise _unverified(str(error).rstrip(".")) from error


def _verified(outcome: Outcome, study: Study | None, plan: "Plan | None") -> Verification:
    trusted = study is not None and study.federation is not None
    cards = {card.name: card for card in outcome.signers}
    if study is not None and trusted:
        _require(study.fingerprint == outcome.fingerprint, "It is of another study, or of another revision of this one")
        listed = tuple(sorted(outcome.sites + outcome.absent_sites))
        _require(listed == study.roster.sites, "It does not list the study's sites")
        cards = dict(study.roster.cards)
    signed = envelope.verify_by(base64.b64decode(outcome.signed_job), cards, outcome.fingerprint, Job)
    job, options = signed.message, msgspec.json.decode(signed.message.options, type=PlanOptions)
    same = (job.id, job.analysis, options) == (outcome.job, outcome.analysis, plan_options(outcome))
    _require(same, "The plan that it states is not the one that the analyst signed")
    roster = outcome.sites if outcome.absent_sites else ()
    _require(job.sites == roster, "Its sites are not those of the signed job")
    releases = _releases(outcome, cards, signed.digest.hex())
    _require(privacy_of(job, releases) == outcome.privacy, "The privacy that it states is not that of the receipts")
    ran = msgspec.convert(outcome.result, PlanResult).steps
    _require(list(ran) == [step.name for step in options.steps], "Its steps are not those of the signed plan")
    for name in (name for name, step in ran.items() if step.result is not None):
        _require(all(name in one.steps for one in releases), f"A site released nothing for the step {name!r}")
    _require_endorsed(outcome, cards, releases, signed.data)
    if plan is not None:
        _require(_fingerprint(plan, job, study) == options.fingerprint, "The sites ran another plan than the one given")
    return Verification(
        name=options.name,
        fingerprint=options.fingerprint,
        analyst=signed.sender.name,
        sites=outcome.sites,
        trusted_keys=trusted,
        matches_plan=None if plan is None else True,
        embedded=outcome.embedded,
        verifier=outcome.verifier,
    )


def _releases(outcome: Outcome, cards: dict[str, Card], job_digest: str) -> list[Release]:
    sites = tuple(receipt.site for receipt in outcome.receipts)
    _require(bool(sites) and sites == outcome.sites, "It lacks a receipt from some site")
    releases = []
    for receipt in outcome.receipts:
        site, line = receipt.site, base64.b64decode(receipt.signed).decode()
        _require(site in cards and cards[site].role == "site", f"No key is known for the site {site!r}")
        entry, digest = read_record(line, Entry, cards[site])
        if not isinstance(entry.event, Release) or entry.event.job_digest != job_digest:
            raise _unverified(f"The receipt of {site} is for another job")
        _require(site_receipt(line, entry, digest) == receipt, f"It misstates the receipt of {site}")
        releases.append(entry.event)
    return releases


def _require_endorsed(outcome: Outcome, cards: dict[str, Card], releases: list[Release], job: bytes) -> None:
    _require({one.verifier or "" for one in releases} == {outcome.verifier}, "Its verifier is not that of the receipts")
    if not outcome.verifier:
        return
    _require(outcome.verifier in cards, f"No key is known for the verifier {outcome.verifier!r}")
    assurance = unpack(base64.b64decode(outcome.endorsement), Assurance)
    result = result_digest(job, msgspec.json.encode(outcome.result), assurance.salt)
    endorsement = endorsement_of(assurance.endorsement, cards[outcome.verifier], result, outcome.rounds)
    checks = endorsement.checks.doubted_by(assurance.checks)
    _require(checks == outcome.checked_decryptions, "It misstates which decryptions were checked")


def _fingerprint(plan: "Plan", job: Job, study: Study | None) -> str:
    if study is None:
        raise InputError("A plan can be read only with its study's columns. Give the study file as well.")
    spending = Spending() if job.rho is None else Spending(1.0, job.delta)  # the options follow the mode, and not ε
    with plan.located():
        return plan.options(spending, lambda: study.columns).fingerprint


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise _unverified(cause)


def _unverified(cause: str) -> InputError:
    return InputError(f"The result does not verify. {cause}.")
