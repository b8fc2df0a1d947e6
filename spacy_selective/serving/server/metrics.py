"""The counts and timings that Prometheus collects. None of their labels comes from a request."""

from collections.abc import Iterable
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ...tasks.view import Record, RecordView

Metric = TypeVar("Metric", Counter, Gauge, Histogram)
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_ROWS = tuple(2**power for power in range(10))


class Metrics:
    """The metrics of one server, in a registry of their own."""

    def __init__(self, view: RecordView) -> None:
        self._view, self.registry = view, CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def made(kind: type[Metric], name: str, meaning: str, *labels: str, **more: Any) -> Metric:
            return kind(f"spacy_selective_{name}", meaning, labels, registry=self.registry, **more)

        self._rows = made(Counter, "rows", "Rows that /score has returned.")
        self._answers = made(Counter, "answers", "Rows or spans that were answered.", "stage")
        self._abstentions = made(
            Counter, "abstentions", "Rows or spans that abstained.", "reason", "stage"
        )
        self.unlogged = made(Counter, "unlogged_rows", "Rows that the log could not take.")
        self.queued = made(Gauge, "queued_requests", "Requests that are waiting or being scored.")
        self.batches = made(Histogram, "batch_rows", "Rows in a batch.", buckets=_ROWS)
        self.seconds = made(
            Histogram, "request_seconds", "Time to respond.", "path", "status", buckets=_SECONDS
        )

    def count(self, records: Iterable[Record]) -> None:
        """Count `records` and their verdicts. Outside a cascade, the stage is 1."""
        for record in records:
            self._rows.inc()
            stage = record.get("stage", 1) or 0
            for verdict in self._view.verdicts_in(record):
                if verdict["abstain"]:
                    self._abstentions.labels(verdict["abstain_reason"], stage).inc()
                else:
                    self._answers.labels(stage).inc()
