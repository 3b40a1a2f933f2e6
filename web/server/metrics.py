"""`/metrics`, for Prometheus. The figures are kept in Redis, so any web process answers for the whole service."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Iterator, Mapping

from flask import Blueprint, Response, abort, current_app
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from tasks.client import ServiceUnavailable, Statistics
from web.server.jobs import jobs
from web.server.security import is_from_this_machine

_BUCKET_SECONDS = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, float("inf")]
_BUCKETS = [str(float(seconds)).replace("inf", "+Inf") for seconds in _BUCKET_SECONDS]

blueprint = Blueprint("metrics", __name__)


@blueprint.get("/metrics")
def show_metrics() -> Response:
    if not (current_app.config.get("IS_PRIVATE") or is_from_this_machine()):  # a private one has asked for its token
        abort(403, "Metrics are served only on loopback, not through a proxy, unless `LOWERLAB_TOKEN` is set.")
    return Response(generate_latest(_Service()), content_type=CONTENT_TYPE_LATEST)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    bucket = _BUCKETS[bisect.bisect_left(_BUCKET_SECONDS, seconds)]
    jobs.tallies.add(
        {
            f"requests|{route}|{method}|{status}": 1,
            f"bucket|{route}|{bucket}": 1,
            f"microseconds|{route}": round(seconds * 1e6),
        }
    )


class _Service(Collector):
    def collect(self) -> Iterator[Metric]:
        figures: list[Metric] = []
        with contextlib.suppress(ServiceUnavailable):
            statistics = jobs.statistics()
            figures = [*_of_jobs(statistics), *_of_requests(statistics.tallies)]
        yield GaugeMetricFamily("lowerlab_redis_up", "Whether Redis answers.", bool(figures))
        yield GaugeMetricFamily("lowerlab_healthy", "Whether a job would find workers.", jobs.healthy())
        yield from figures


def _of_jobs(statistics: Statistics) -> Iterator[Metric]:
    yield GaugeMetricFamily("lowerlab_jobs_unfinished", "Jobs that wait or run.", statistics.unfinished)
    labelled: list[tuple[CounterMetricFamily | GaugeMetricFamily, Mapping[str, int]]] = [
        (CounterMetricFamily("lowerlab_jobs", "What has become of jobs.", labels=["event"]), statistics.events),
        (GaugeMetricFamily("lowerlab_jobs_waiting", "Jobs in a queue.", labels=["queue"]), statistics.waiting),
        (GaugeMetricFamily("lowerlab_workers", "Workers that serve a queue.", labels=["queue"]), statistics.workers),
    ]
    for family, values in labelled:
        for label, value in sorted(values.items()):
            family.add_metric([label], value)
        yield family


def _of_requests(tallies: Mapping[str, int]) -> Iterator[Metric]:
    counts = CounterMetricFamily("lowerlab_requests", "Requests answered.", labels=["route", "method", "status"])
    times = HistogramMetricFamily("lowerlab_request_seconds", "Time in the application.", labels=["route"])
    for name, total in sorted(tallies.items()):
        match name.split("|"):
            case ["requests", *labels]:
                counts.add_metric(labels, total)
            case ["microseconds", route]:
                within = itertools.accumulate(tallies.get(f"bucket|{route}|{bucket}", 0) for bucket in _BUCKETS)
                times.add_metric([route], list(zip(_BUCKETS, within, strict=True)), total / 1e6)
    yield from (counts, times)
