"""A key holder's metrics: what it helped to open, and what its copies of the sites' receipts say."""

from collections.abc import Iterator, Sequence

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from coxveil_core.monitoring import Scraped, build_info, counter, labels_of, refusals, spending
from coxveil_keyholder.service import KeyHolder


def collector(holders: Sequence[KeyHolder]) -> Collector:
    def read() -> Iterator[Metric]:
        yield from spending(
            "keyholder",
            ((labels_of(holder), standing) for holder in holders for standing in holder.standings().values()),
        )
        yield counter(
            "coxveil_partial_decryptions_total",
            "Sums that the key holder helped to open, by its decryption log.",
            ((labels_of(holder), holder.decryptions()) for holder in holders),
        )
        yield refusals(holders)
        yield build_info(holders)

    return Scraped(read)
