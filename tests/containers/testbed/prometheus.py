"""Asking a Prometheus inside a sandbox, and reading the dashboards' queries."""

import json
import math
import time
from typing import Any

from tests.containers.testbed.sandbox import ROOT, Sandbox

MONITORING = ROOT / "charts" / "common" / "monitoring"
_VARIABLES = {"$site": ".+", "$study": ".+", "$__rate_interval": "1m"}


def panels() -> list[dict[str, Any]]:
    return [panel for board in dashboards() for panel in board["panels"]]


def dashboards() -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sorted(MONITORING.glob("dashboards/*.json"))]


class Prometheus:
    def __init__(self, sandbox: Sandbox, address: str) -> None:
        self._sandbox, self._address = sandbox, address

    def ask(self, endpoint: str, **parameters: object) -> Any:
        fields = [part for name, value in parameters.items() for part in ("--data-urlencode", f"{name}={value}")]
        answer = json.loads(self._sandbox.run("curl", "-sS", "--get", *fields, f"{self._address}/api/v1/{endpoint}"))
        assert answer["status"] == "success", answer
        return answer["data"]

    def now(self, query: str, *by: str) -> dict[tuple[str, ...], float]:
        """The value of each series, by some labels that must tell the series apart."""
        series = self.ask("query", query=_filled(query))["result"]
        values = {tuple(one["metric"].get(label, "") for label in by): float(one["value"][1]) for one in series}
        assert len(values) == len(series), series
        return values

    def lately(self, query: str) -> list[float]:
        """Every finite value of the last hour."""
        end = time.time()
        series = self.ask("query_range", query=_filled(query), start=end - 3600, end=end, step=5)["result"]
        return [float(value) for one in series for _, value in one["values"] if math.isfinite(float(value))]


def _filled(query: str) -> str:
    for variable, value in _VARIABLES.items():
        query = query.replace(variable, value)
    return query
