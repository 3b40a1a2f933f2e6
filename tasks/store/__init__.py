"""What the service keeps in Redis. All of it expires, and all of it can be recomputed."""

from __future__ import annotations

import logging
from typing import cast

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from compiler.job.submission import Submission
from compiler.results.report import Report
from tasks.settings import Settings
from tasks.store.blobs import Blobs
from tasks.store.cache import ResultCache
from tasks.store.events import JobLog, Order
from tasks.store.registry import Registry
from tasks.store.searches import RedisSearchStorage
from tasks.store.shares import Holder, Purpose, Shares
from tasks.store.waiting import WaitingSteps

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
        self.waiting = WaitingSteps(self.redis)
        self.jobs = JobLog(self.redis, self.waiting, settings)
        self.cache = ResultCache(self.redis, self.blobs, settings)
        self.registry = Registry(self.redis, settings)

    def is_reachable(self) -> bool:
        try:
            return bool(self.redis.ping())
        except RedisError:
            return False

    def is_first_to(self, chore: str, seconds: float) -> bool:
        """True for one of all the processes that ask within that time."""
        return bool(self.redis.set(f"lowerlab:last:{chore}", "", nx=True, px=int(seconds * 1000)))

    def count(self, event: str, job_id: str) -> None:
        """Logs something that happened to a job, and adds it to the totals that all processes share."""
        logger.info("job %s", event, extra={"job": job_id})
        self.redis.hincrby(_COUNTS, event)

    def counts(self) -> dict[str, int]:
        return {name.decode(): int(n) for name, n in cast(dict[bytes, bytes], self.redis.hgetall(_COUNTS)).items()}

    def submission(self, order: Order) -> Submission:
        inputs = self.blobs.get(order.inputs) if order.inputs else None
        constants = self.blobs.get_weights(order.constants) if order.constants else None
        return Submission(self.blobs.get(order.program), order.options, inputs, constants, order.name)

    def holder(self, job_id: str) -> Holder:
        """Whose share the job's data counts against."""
        order = self.jobs.order(job_id)
        return Holder(order.client if order else "", job_id)

    def search(self, holder: Holder) -> RedisSearchStorage:
        return RedisSearchStorage(self.redis, self.blobs, self.settings, holder)

    def put_report(self, report: Report, holder: Holder, purpose: Purpose = "result") -> str:
        return self.blobs.put(report.model_dump_json().encode(), holder, purpose)

    def report(self, name: str) -> Report:
        return Report.model_validate_json(self.blobs.get(name))
