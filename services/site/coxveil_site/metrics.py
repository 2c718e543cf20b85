"""A site's metrics, read from its ledger."""

from collections.abc import Iterator, Sequence

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from coxveil_core.monitoring import Scraped, counter, labels_of, refusals, spending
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
        yield refusals(sites)

    return Scraped(read)
