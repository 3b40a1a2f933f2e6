"""What the service keeps in Redis. All of it expires, and all of it can be recomputed."""

from __future__ import annotations

import contextlib
import logging
from typing import cast

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from compiler.common.diagnostic import Diagnostic
from compiler.job.submission import Submission
from compiler.results.report import Report
from tasks.settings import Settings
from tasks.store.blobs import BlobGone, Blobs
from tasks.store.cache import ResultCache
from tasks.store.events import JobLog, Order
from tasks.store.lines import Lines
from tasks.store.registry import Registry
from tasks.store.searches import StoredSearch
from tasks.store.shares import Holder, Purpose, Shares

_COUNTS = "lowerlab:counts"

logger = logging.getLogger(__name__)


class RedisStore:
    def __init__(self, redis_url: str, settings: Settings) -> None:
        # One retry replaces a stale connection. The default ten would keep a page waiting for a minute.
        self.redis = Redis.from_url(
            redis_url, socket_connect_timeout=2, socket_timeout=10, retry=Retry(NoBackoff(), 1), max_connections=1000
        )
        self.settings = settings
        self.shares = Shares(self.redis, settings)
        self.blobs = Blobs(self.redis, self.shares, settings)
        self.jobs = JobLog(self.redis, settings)
        self.lines = Lines(self.redis)
        self.cache = ResultCache(self.redis, self.blobs, settings)
        self.registry = Registry(self.redis, settings)

    def is_reachable(self) -> bool:
        try:
            return bool(self.redis.ping())
        except RedisError:
            return False

    def count(self, event: str, job_id: str) -> None:
        """Logs a turn in a job's life, and adds it to the totals that all processes share."""
        logger.info("job %s", event, extra={"job": job_id})
        self.redis.hincrby(_COUNTS, event)

    def counts(self) -> dict[str, int]:
        return {name.decode(): int(n) for name, n in cast(dict[bytes, bytes], self.redis.hgetall(_COUNTS)).items()}

    def submission(self, order: Order) -> Submission:
        inputs, constants = (self.blobs.get(name) if name else None for name in (order.inputs, order.constants))
        return Submission(self.blobs.get(order.program), order.options, inputs, constants)

    def holder(self, job_id: str) -> Holder:
        """Whose share the job's data counts against."""
        order = self.jobs.order(job_id)
        return Holder(order.client if order else "", job_id)

    def search(self, job_id: str, client: str = "") -> StoredSearch:
        """`client` is needed to store or to remove its blobs."""
        return StoredSearch(self.redis, self.blobs, self.settings, Holder(client, job_id))

    def put_report(self, report: Report, holder: Holder, purpose: Purpose = "result") -> str:
        return self.blobs.put(report.model_dump_json().encode(), holder, purpose)

    def report(self, name: str) -> Report:
        return Report.model_validate_json(self.blobs.get(name))

    def end_with_fault(
        self, job_id: str, fault: Diagnostic, *, after: str | None = None, during: int | None = None
    ) -> None:
        """End a job from outside its child, unless it is done or has moved on as `JobLog.append` says.

        The passes that it has reached stay on show.
        """
        while (last := self.jobs.last(job_id)) and last[1].state != "done" and after in (None, last[0]):
            version, event = last
            if during not in (None, event.attempt):
                return
            report, holder = Report(), self.holder(job_id)
            with contextlib.suppress(BlobGone):
                report = self.report(event.report) if event.report else report
            name = self.put_report(report.stopped("failed", fault), holder, "fault")
            ended = self.jobs.append(
                job_id, after=version, state="done", step="Done", queue=None, follows=None, report=name
            )
            if ended:
                self.count(fault.code, job_id)
            if ended and ended.bundle:
                self.blobs.discard(ended.bundle, holder)
