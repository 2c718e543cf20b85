"""The metrics that the three services share. All come from signed records or from traffic, none from patient data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from coxveil_core.wire.party import Party
from coxveil_core.wire.records import Standing

_VERSION = version("coxveil")  # read once, as the package may be upgraded under a running service
Labels = dict[str, str]
Readings = Iterable[tuple[Labels, float]]


class Scraped(Collector):
    """Reads its figures afresh at each scrape, so that they are what is on disk and survive a restart."""

    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        return list(self._read())


class Merged(Collector):
    """Joins families of one name, which a site and a key holder in one process both have."""

    def __init__(self, collectors: Iterable[Collector]) -> None:
        self._collectors = list(collectors)

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for collector in self._collectors:
            for family in collector.collect():
                joined = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                joined.samples.extend(family.samples)
        return families.values()


def labels_of(service: Party) -> Labels:
    """Two coordinators may give their studies one name, so the id tells them apart."""
    return {"party": service.name, "study": service.study.name, "study_id": service.roster.id}


def counter(name: str, documentation: str, readings: Readings) -> Metric:
    return _filled(CounterMetricFamily(name, documentation), name, readings)


def gauge(name: str, documentation: str, readings: Readings) -> Metric:
    return _filled(GaugeMetricFamily(name, documentation), name, readings)


def spending(source: str, standings: Iterable[tuple[Labels, Standing]]) -> Iterator[Metric]:
    """Several parties report on one site, so a query takes the maximum over `source` and `party`, never the sum."""
    rows = [(labels | {"source": source, "site": s.site, "dataset": s.dataset}, s) for labels, s in standings]
    for make, name, field, documentation in (
        (counter, "coxveil_queries_total", "queries", "Releases in the site's ledger, over all its studies."),
        (counter, "coxveil_unprotected_releases_total", "unprotected_releases", "Releases with no guarantee."),
        (gauge, "coxveil_epsilon_spent", "epsilon_spent", "Epsilon spent, and +Inf after an unprotected release."),
        (gauge, "coxveil_epsilon_budget", "epsilon_budget", "The epsilon that the site's policy allows."),
        (gauge, "coxveil_rho_spent", "rho_spent", "Zero-concentrated privacy spent by the protected releases."),
        (gauge, "coxveil_delta", "delta", "The delta at which epsilon is stated."),
    ):
        yield make(name, documentation, ((labels, getattr(standing, field)) for labels, standing in rows))


def refusals(services: Sequence[Party]) -> Metric:
    return counter(
        "coxveil_refusals_total",
        "Messages and jobs declined since the process started.",
        (
            (labels_of(service) | {"reason": reason}, count)
            for service in services
            # A copy, because the service's own thread may add a reason meanwhile.
            for reason, count in dict(service.refusals).items()
        ),
    )


def build_info(services: Sequence[Party]) -> Metric:
    readings = (({"party": name, "version": _VERSION}, 1) for name in sorted({service.name for service in services}))
    return gauge("coxveil_build_info", "Always 1. Its label gives the version of Coxveil.", readings)


def _filled(family: Metric, name: str, readings: Readings) -> Metric:
    for labels, value in readings:
        family.add_sample(name, labels, float(value))
    return family
