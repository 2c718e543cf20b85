"""The aggregator's metrics. They repeat each site's signed receipts, so one scrape covers a whole study."""

from collections.abc import Iterator, Sequence

from prometheus_client import Histogram
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from coxveil_aggregator.service import Aggregator
from coxveil_core.monitoring import Merged, Scraped, build_info, counter, gauge, labels_of, refusals, spending

_ROUND_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


def collector(aggregators: Sequence[Aggregator]) -> Collector:
    durations = Histogram(
        "coxveil_round_duration_seconds",
        "Time from a round's request to its opened sum.",
        ["party", "study", "study_id"],
        buckets=_ROUND_SECONDS,
        registry=None,
    )
    for aggregator in aggregators:
        aggregator.on_round = [durations.labels(**labels_of(aggregator)).observe]
    return Merged([durations, Scraped(lambda: _read(aggregators))])


def _read(aggregators: Sequence[Aggregator]) -> Iterator[Metric]:
    labelled = [(labels_of(aggregator), aggregator) for aggregator in aggregators]
    yield from spending(
        "receipt", ((labels, standing) for labels, each in labelled for standing in each.standings().values())
    )
    yield gauge(
        "coxveil_party_online",
        "Whether the aggregator has lately heard from the party.",
        (
            (labels | {"party": party, "role": each.roster.cards[party].role}, online)
            for labels, each in labelled
            for party, online in each.online().items()
        ),
    )
    yield gauge(
        "coxveil_party_ready",
        "Whether a party that is online last said that it can serve a job.",
        (
            (labels | {"party": party, "role": each.roster.cards[party].role}, not trouble)
            for labels, each in labelled
            for party, trouble in each.troubles().items()
        ),
    )
    yield gauge(
        "coxveil_keyholder_threshold",
        "Key holders needed to open a sum.",
        ((labels, each.roster.threshold) for labels, each in labelled),
    )
    yield counter(
        "coxveil_rounds_total",
        "Rounds whose sum was opened.",
        ((labels, each.rounds_opened()) for labels, each in labelled),
    )
    yield gauge(
        "coxveil_jobs",
        "Jobs that the aggregator remembers.",
        ((labels | {"state": state}, jobs) for labels, each in labelled for state, jobs in each.job_counts().items()),
    )
    yield refusals(aggregators)
    yield build_info(aggregators)
