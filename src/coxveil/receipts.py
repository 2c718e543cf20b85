"""A job's outcome, whose privacy statement rests on the analyst's own job and the sites' signed receipts."""

import base64
from importlib.metadata import version

import msgspec

from coxveil_core.analyses.outcome import Outcome, Privacy, SiteReceipt
from coxveil_core.errors import JobError
from coxveil_core.privacy import zcdp
from coxveil_core.study.study import Card, Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.records import Entry, Release, is_entry_of, read_record
from coxveil_core.wire.reports import JobNews


def outcome_of(news: JobNews, job_id: str, analyst: Card, study: Study, *, embedded: bool) -> Outcome:
    job, fingerprint = envelope.verify_earlier(news.job, analyst, m.Job)
    sites = tuple(read_record(line, Entry, None)[0].site for line in news.receipts)
    releases, receipts = [], []
    for site, line in zip(sites, news.receipts, strict=True):
        card = study.roster.cards[site] if site in study.roster.sites else None
        # The receipt of a site that has since left, or has replaced its identity, cannot be checked.
        if card is not None and (fingerprint == study.fingerprint or is_entry_of(card, line)):
            entry, digest = read_record(line, Entry, card)
            if not isinstance(entry.event, Release) or entry.event.job != job_id:
                raise JobError(f"The aggregator returned a receipt of {site} that is not for this job.")
            releases.append(entry.event)
            receipts.append(_site_receipt(line, entry, digest))
    if job.id != job_id or not sites or (fingerprint == study.fingerprint and sites != study.roster.sites):
        raise JobError("The aggregator returned a result without every site's receipt for this job.")
    if not releases:
        raise JobError("No receipt for this job can be checked: none is signed by a site that is in the study today.")
    return Outcome(
        job=job_id,
        study=study.name,
        fingerprint=fingerprint,
        sites=sites,
        analysis=job.analysis,
        options=msgspec.json.decode(job.options),
        result=msgspec.json.decode(news.result),
        rounds=max(release.round for release in releases),
        privacy=_privacy(job, releases),
        receipts=tuple(receipts),
        finished=news.finished,
        holders=study.roster.holders,
        threshold=study.roster.threshold,
        embedded=embedded,
        version=version("coxveil"),
        selector=(study.roster.selector or "") if job.analysis == "select" else "",
    )


def _privacy(job: m.Job, releases: list[Release]) -> Privacy | None:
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


def _site_receipt(line: str, entry: Entry, digest: str) -> SiteReceipt:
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
