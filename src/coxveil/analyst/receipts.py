"""A job's outcome, whose privacy statement rests on the analyst's own job and the sites' signed receipts."""

import base64
from importlib.metadata import version

import msgspec

from coxveil.analyst.arguments import every_option
from coxveil_core.analyses import registry
from coxveil_core.analyses.plan.options import PlanOptions
from coxveil_core.arrays import pack
from coxveil_core.engine.outcome import Checks, Outcome, Privacy, SiteReceipt
from coxveil_core.errors import JobError, RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.study.study import Card, Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.jobs import Task, task_of
from coxveil_core.wire.protocol import MARK
from coxveil_core.wire.records import Entry, Release, is_entry_of, read_record
from coxveil_core.wire.reports import Assurance, JobNews
from coxveil_core.wire.verification import endorsement_of, result_digest


def outcome_of(news: JobNews, job_id: str, analyst: Card, study: Study, *, embedded: bool) -> Outcome:
    job, fingerprint = envelope.verify_earlier(news.job, analyst, m.Job)
    job_digest = envelope.verify_by(news.job, {analyst.name: analyst}, fingerprint, m.Job).digest.hex()
    sites = tuple(read_record(line, Entry, None)[0].site for line in news.receipts)
    releases, receipts, signers = [], [], [analyst]
    for site, line in zip(sites, news.receipts, strict=True):
        card = study.roster.cards[site] if site in study.roster.sites else None
        # The receipt of a site that has since left, or has replaced its identity, cannot be checked.
        if card is not None and (fingerprint == study.fingerprint or is_entry_of(card, line)):
            entry, digest = read_record(line, Entry, card)
            if not isinstance(entry.event, Release) or not _is_for(entry.event, job_id, fingerprint, job_digest):
                raise JobError(f"The aggregator returned a receipt of {site} that is not for this job.")
            signers.append(card)
            releases.append(entry.event)
            receipts.append(site_receipt(line, entry, digest))
    expected = tuple(sorted(job.sites)) or (study.roster.sites if fingerprint == study.fingerprint else sites)
    if job.id != job_id or not sites or sites != expected:
        raise JobError("The aggregator returned a result without every site's receipt for this job.")
    if not releases:
        raise JobError("No receipt for this job can be checked: none is signed by a site that is in the study today.")
    rounds = max(release.round for release in releases)
    verifier, checks = _assured(news, job, study, releases, rounds, current=fingerprint == study.fingerprint)
    signers += [study.roster.cards[verifier]] if verifier else []
    task = _task(job, study)
    selects = job.rho is not None if task is None else task.needs.selects
    is_plan = registry.find(job.analysis).options is PlanOptions
    return Outcome(
        job=job_id,
        study=study.name,
        fingerprint=fingerprint,
        sites=sites,
        analysis=job.analysis,
        options=msgspec.json.decode(job.options) if task is None else every_option(task.options),
        result=msgspec.json.decode(news.result),
        rounds=rounds,
        privacy=privacy_of(job, releases),
        receipts=tuple(receipts),
        finished=news.finished,
        holders=study.roster.holders,
        threshold=study.roster.threshold,
        embedded=embedded,
        verifier=verifier,
        checked_decryptions=checks,
        endorsement=base64.b64encode(pack(news.assurance)).decode() if is_plan and verifier else "",
        version=version("coxveil"),
        selector=(study.roster.selector or "") if selects and not job.sites else "",
        scheme="" if task is None else task.scheme,
        by_row=any(release.units == ("",) for release in releases),
        signed_job=base64.b64encode(news.job).decode() if is_plan else "",
        signers=tuple(signers) if is_plan else (),
        columns={}
        if task is None
        else {name: one for name, one in study.columns.items() if name in task.needs.columns},
        absent_sites=tuple(site for site in study.roster.sites if job.sites and site not in sites),
    )


def _is_for(release: Release, job_id: str, fingerprint: str, job_digest: str) -> bool:
    """One id may be signed twice, as across an amendment. Version 0.1.0 recorded no digest."""
    return (release.job, release.fingerprint) == (job_id, fingerprint) and release.job_digest in ("", job_digest)


def _assured(
    news: JobNews, job: m.Job, study: Study, releases: list[Release], rounds: int, *, current: bool
) -> tuple[str, Checks | None]:
    """The job's verifier, who must have signed this very result, and what is known of its decryptions."""
    verifier, checks = study.roster.verifier or "", None if news.assurance is None else news.assurance.checks
    if not current and MARK not in job.statistics:
        return "", None  # version 0.1.0 had no verifier, and kept no earlier revisions
    # Only the job's own revision can name its verifier, since the aggregator chooses which receipts to show.
    if not current and (verifier or any(release.verifier for release in releases)):
        raise JobError(
            "The result cannot be verified without the revision of the study that its job was signed under. "
            "Fetch it from the home that submitted it, or restore that home from a backup."
        )
    if verifier:
        assurance = news.assurance or Assurance()
        signed = result_digest(news.job, news.result, assurance.salt)
        endorsement = endorsement_of(assurance.endorsement, study.roster.cards[verifier], signed, rounds)
        # The verifier is a key holder, so its word alone could cover a wrong partial decryption of its own.
        checks = endorsement.checks.doubted_by(assurance.checks)
    if current and checks is not None and not set(checks.faulty) <= set(study.roster.holders):
        raise JobError("The aggregator returned a result that blames a key holder whom the study does not have.")
    return verifier, checks


def _task(job: m.Job, study: Study) -> Task | None:
    """None if the study has changed too much to tell what the job needed. Any caveat may then apply."""
    try:
        return task_of(job, study)
    except RefusalError:
        return None


def privacy_of(job: m.Job, releases: list[Release]) -> Privacy | None:
    if job.rho is None:
        return None
    # Each site enforces the job's ρ at its own count only, so the weakest condition is the one that is certain.
    honest = max(release.honest_sites for release in releases)
    bounded = all(release.job_totals.rho_alone is not None for release in releases)
    return Privacy(
        epsilon=zcdp.stated_epsilon(job.rho, job.delta),
        delta=job.delta,
        rho=job.rho,
        rho_spent=max(release.job_totals.rho for release in releases),
        honest_sites=honest,
        epsilon_alone=zcdp.stated_epsilon(job.rho * honest, job.delta) if bounded else None,
    )


def site_receipt(line: str, entry: Entry, digest: str) -> SiteReceipt:
    return SiteReceipt(
        site=entry.site,
        dataset=entry.dataset,
        sequence=entry.sequence,
        digest=digest,
        queries=entry.totals.queries,
        unprotected_releases=entry.totals.unprotected,
        epsilon_spent=entry.totals.epsilon(entry.delta),
        epsilon_budget=entry.epsilon_budget,
        delta=entry.delta,
        signed=base64.b64encode(line.encode()).decode(),
    )
