"""A worker's health and Prometheus endpoints."""

import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from spreadwatch.stream.health import Health
from spreadwatch.stream.processing.partition import CommitSummary

DEFAULT_PORT = 9464


def get_commit_component(partition: int) -> str:
    """Return the name of the health component that fails while `partition` cannot commit."""
    return f"committing partition {partition}"


class Monitor(Health):
    """A worker's health state and Prometheus metrics."""

    def __init__(self) -> None:
        super().__init__()
        self._registry = CollectorRegistry()
        metric_options: dict[str, Any] = {"namespace": "spreadwatch", "registry": self._registry}
        self.event_counter = Counter("events", "Events committed", **metric_options)
        self.alert_counter = Counter(
            "alerts", "Alerts committed, raised or cleared", **metric_options
        )
        self.claim_update_counter = Counter(
            "claim_updates", "Claim updates committed", **metric_options
        )
        self.dead_letter_counter = Counter("dead_letters", "Records refused", **metric_options)
        self.latency_histogram = Histogram(
            "latency_seconds", "A commit's oldest record, to commit", **metric_options
        )
        self.lag_gauge = Gauge(
            "lag_events", "Events not yet committed", ["partition"], **metric_options
        )
        self.incident_gauge = Gauge("incidents", "Incidents in memory", **metric_options)
        self.model_age_gauge = Gauge(
            "model_age_seconds", "Each model in use", ["version"], **metric_options
        )

    def record_commit(self, summary: CommitSummary) -> None:
        """Add the commit in `summary` to the counters and the latency histogram."""
        self.event_counter.inc(summary.event_count)
        self.alert_counter.inc(summary.alert_count)
        self.claim_update_counter.inc(summary.claim_update_count)
        self.dead_letter_counter.inc(summary.dead_letter_count)
        if summary.first_record_time is not None:
            self.latency_histogram.observe(max(time.time() - summary.first_record_time, 0))

    def update_gauges(
        self, incident_count: int, publication_times: Mapping[str, float | None]
    ) -> None:
        """Set the gauges for the incidents in memory, and for the age of each model version."""
        self.incident_gauge.set(incident_count)
        self.model_age_gauge.clear()
        for version, publication_time in publication_times.items():
            self.model_age_gauge.labels(version).set(
                time.time() - publication_time if publication_time else 0
            )

    def serve_metrics(self, host: str, port: int | None) -> AbstractAsyncContextManager[None]:
        """Return a context manager that serves /health and /metrics.

        If `port` is None, it takes `DEFAULT_PORT`, or a free port if that is in use.
        """
        return self.serve_health(host, port, DEFAULT_PORT, [web.get("/metrics", self._get_metrics)])

    async def _get_metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._registry), content_type="text/plain")
