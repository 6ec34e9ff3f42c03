"""What /metrics shows, in Prometheus's text format."""

from collections.abc import Iterator
from functools import cache

from prometheus_client import CONTENT_TYPE_LATEST as CONTENT_TYPE  # noqa: F401
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dist_cs.errors import RunError
from dist_cs.live.monitor import lacks
from dist_cs.live.scoring import WATCHED, Live

_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
_TOTALS = {
    "rows": "New rows that were scored and logged",
    "flagged": "Those of them that were flagged",
    "late": "Those of them that were from before the present",
    "labels": "Labels that were taken on earlier rows",
    "related": "New rows of related tables",
}
# For each kind of check: its metric, the label that holds its name, and what it measures.
_CHECKS = {
    "flagged": ("flagged_share", [], "The share that was flagged"),
    "unseen": ("unseen_share", ["link"], "The share whose value of a link was never seen before them"),
    "drift": ("drift", ["column"], "The share that has moved in a column, against the fit"),
    "label_age": ("label_age_seconds", [], "The time from the newest label to the newest row"),
}


class ServiceMetrics(Collector):
    def __init__(self, live: Live) -> None:
        self._live, self._registry = live, CollectorRegistry()
        requests = Counter(
            "dist_cs_requests", "Requests that were answered", ["path", "status"], registry=self._registry
        )
        seconds = Histogram(
            "dist_cs_request_seconds", "Their time", ["path"], buckets=_SECONDS, registry=self._registry
        )
        self._series = cache(lambda path, status: (requests.labels(path, status), seconds.labels(path)))
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def count(self, path: str, status: int, seconds: float) -> None:
        requests, times = self._series(path, status)
        requests.inc()
        times.observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        ledger = self._live.ledger
        for name, meaning in _TOTALS.items():
            yield CounterMetricFamily(f"dist_cs_{name}", meaning, ledger.totals[name])
        try:
            checks = self._live.checks()
        except RunError:
            checks = None
        yield GaugeMetricFamily("dist_cs_ready", "Whether the state can be written", checks is not None)
        if (history := ledger.folder.history) is not None and history.rows:
            yield GaugeMetricFamily("dist_cs_state_rows", "The rows in the history", history.rows)
            yield GaugeMetricFamily("dist_cs_state_keys", "The links' values and pairs of values in it", history.keys)
            yield GaugeMetricFamily("dist_cs_present", "The time of the newest row", history.present)
        alarms = GaugeMetricFamily("dist_cs_alarm", "1 where `predict` would warn", labels=["check", "name"])
        alarms.add_metric(["history", ""], checks is not None and bool(lacks(ledger)))
        for kind, (name, labels, meaning) in _CHECKS.items():
            now = GaugeMetricFamily(
                f"dist_cs_{name}", f"{meaning}, of the last {WATCHED:,} rows at most", labels=labels
            )
            usual = GaugeMetricFamily(f"dist_cs_fit_{name}", "The same at the fit", labels=labels)
            for check in (check for check in checks or () if check["kind"] == kind):
                now.add_metric([check["name"]] * len(labels), check["value"])
                alarms.add_metric([kind, check["name"]], check["alarm"])
                if check["usual"] is not None:
                    usual.add_metric([check["name"]] * len(labels), check["usual"])
            yield from (family for family in (now, usual) if family.samples)
        yield alarms
