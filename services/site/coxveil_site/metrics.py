"""A site's metrics, read from its ledger."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timezone

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from coxveil_core.monitoring import Scraped, build_info, counter, gauge, labels_of, refusals, spending
from coxveil_site.service import Site


def collector(sites: Sequence[Site]) -> Collector:
    # A site's studies share one ledger, which is reported once and so has no `study` label.
    ledgers = {site.name: site for site in sites}

    def read() -> Iterator[Metric]:
        yield from spending("ledger", (({"party": name}, site.standing()) for name, site in ledgers.items()))
        yield counter(
            "coxveil_study_releases_total",
            "Releases in the site's ledger that went to one study.",
            ((labels_of(site), site.study_releases()) for site in sites),
        )
        yield gauge(
            "coxveil_policy_expiry_timestamp_seconds",
            "When the site's policy expires, and +Inf if it never does.",
            ((labels_of(site), _end_of(site.policy.expires)) for site in sites),
        )
        yield gauge(
            "coxveil_waiting_requests",
            "Jobs that wait for the site's approval.",
            ((labels_of(site), site.waiting_requests()) for site in sites),
        )
        yield refusals(sites)
        yield build_info(sites)

    return Scraped(read)


def _end_of(day: date | None) -> float:
    return math.inf if day is None else datetime.combine(day, time.max, timezone.utc).timestamp()
