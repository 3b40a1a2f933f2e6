"""Each job's history, as a Redis stream, and the lease that shows whether anyone is still responsible for it."""

from __future__ import annotations

import contextlib
import secrets
from typing import Any, Literal, cast

from redis import Redis, WatchError
from redis.client import Pipeline

from compiler.common.record import Record
from compiler.job.machine import Machine
from compiler.job.options import Options
from tasks.settings import Settings
from tasks.store import pieces
from tasks.store.lines import line_key

_EVENTS_KEPT = 20  # a reader needs only the last
UNFINISHED = "lowerlab:unfinished"  # each job that is owed a worker, with its client

# Counts and adds in one step, so that many web processes together keep to the limits.
_ADMIT = """
local job, client, most, most_of_one = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local clients, own = redis.call("HVALS", KEYS[1]), 0
for _, each in ipairs(clients) do
    own = own + (each == client and 1 or 0)
end
if own >= most_of_one then
    return "client_jobs"
elseif #clients >= most then
    return "queue_length"
end
redis.call("HSET", KEYS[1], job, client)
"""


class Order(Record):
    """What was asked for. Large values are names of blobs."""

    program: str
    inputs: str | None
    options: Options
    constants: str | None = None
    machine: Machine | None = None  # None if the job was refused before one was chosen
    cache_key: str = ""
    client: str = ""  # who shares one turn in each line
    fresh: bool = False  # no earlier result will do

    @property
    def is_search(self) -> bool:
        return self.options.trials > 0 and not self.options.export


class Event(Record):
    """The whole state of a job at one moment, so that a reader needs only the last."""

    state: Literal["queued", "running", "done"]
    step: str
    queue: str | None = None  # where it waits; None while a worker holds it. A search keeps its first throughout
    cached: bool = False
    attempt: int = 0  # 1 once it has been lost and started again
    follows: str | None = None  # an equal job that is under way. This one is in no queue, and waits for its result
    worker: str | None = None  # the last that took it
    report: str | None = None  # these six are names of blobs
    trace: str | None = None
    bundle: str | None = None
    outputs: str | None = None
    project: str | None = None
    constants: str | None = None  # the weights that the job's text needs: a model's own, or those that were submitted


class JobLog:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis = redis
        self._settings = settings
        self._admit = redis.register_script(_ADMIT)

    def admit(self, job_id: str, client: str) -> str | None:
        """Counts the job as unfinished. If there is no room for it, gives the name of the setting that says so."""
        limits = [str(self._settings.queue_length), str(self._settings.client_jobs)]
        reached = self._admit([UNFINISHED], [job_id, client, *limits])
        return reached.decode() if reached else None

    def unfinished(self) -> list[str]:
        return [job_id.decode() for job_id in cast(list[bytes], self._redis.hkeys(UNFINISHED))]

    def release(self, job_id: str) -> None:
        self._redis.hdel(UNFINISHED, job_id)

    def forget(self, job_id: str) -> None:
        self.release(job_id)
        self._redis.delete(_key(job_id, "order"), _key(job_id, "events"), _key(job_id, "needs"), _lease(job_id, 0))

    def create(self, job_id: str, order: Order, event: Event) -> None:
        with self._redis.pipeline() as pipeline:
            pipeline.set(_key(job_id, "order"), order.model_dump_json())
            self._write(pipeline, job_id, event)
            pipeline.execute()

    def order(self, job_id: str) -> Order | None:
        data = pieces.read(self._redis, _key(job_id, "order"))
        return Order.model_validate_json(data) if data else None

    def last(self, job_id: str) -> tuple[str, Event] | None:
        """The last event and its id."""
        return _last(self._redis, job_id)

    def append(
        self, job_id: str, *, after: str | None = None, during: int | None = None, **changes: Any
    ) -> Event | None:
        """Record a change, unless the job is done, or has moved on from the event `after` or the attempt `during`.

        So when a cancellation races with a worker, exactly one of them ends the job, and a worker that was taken for
        dead cannot disturb its successor.
        """
        while True:
            with self._redis.pipeline() as pipeline, contextlib.suppress(WatchError):
                pipeline.watch(_key(job_id, "events"))  # type: ignore[no-untyped-call]
                last = _last(pipeline, job_id)
                if last is None or last[1].state == "done" or after not in (None, last[0]):
                    return None
                if during not in (None, last[1].attempt):
                    return None
                event = last[1].replace(**changes)
                pipeline.multi()
                if last[1].queue and last[1].queue != event.queue:
                    pipeline.zrem(line_key(last[1].queue), job_id)
                self._write(pipeline, job_id, event)
                pipeline.execute()
                return event

    def beat(self, job_id: str, seconds: int | None = None, attempt: int = 0) -> bool:
        """Renew the lease on a job that is being worked on. False once it has ended, for whatever reason."""
        return bool(self._redis.expire(_lease(job_id, attempt), seconds or self._settings.heartbeat_seconds))

    def is_leased(self, job_id: str, attempt: int = 0) -> bool:
        return bool(self._redis.exists(_lease(job_id, attempt)))

    def age(self, version: str) -> float:
        """Seconds since an event, whose id holds the time by Redis's own clock."""
        seconds, microseconds = self._redis.time()
        return seconds + microseconds / 1e6 - int(version.partition("-")[0]) / 1e3

    def _write(self, pipeline: Pipeline, job_id: str, event: Event) -> None:
        pipeline.xadd(
            _key(job_id, "events"), {"event": event.model_dump_json()}, maxlen=_EVENTS_KEPT, approximate=False
        )
        pipeline.expire(_key(job_id, "events"), self._settings.keep_seconds)
        pipeline.expire(_key(job_id, "order"), self._settings.keep_seconds)
        if event.state == "done":
            pipeline.delete(_lease(job_id, event.attempt), _key(job_id, "needs"))
            pipeline.hdel(UNFINISHED, job_id)
        else:
            seconds = self._settings.queue_seconds if event.queue or event.follows else self._settings.heartbeat_seconds
            pipeline.set(_lease(job_id, event.attempt), "", ex=seconds)


def new_job_id() -> str:
    """Knowing it is the only permission to read or cancel the job."""
    return secrets.token_hex(12)


def sizes_of_job(job_id: str, order: Order) -> dict[str, int]:
    """The keys that last as long as the job, with their bytes. An order's options can hold megabytes of records."""
    return {_key(job_id, "order"): len(order.model_dump_json().encode()), _key(job_id, "events"): 0}


def _key(job_id: str, part: str) -> str:
    return f"lowerlab:job:{job_id}:{part}"


def _lease(job_id: str, attempt: int) -> str:
    return _key(job_id, f"lease:{attempt}")


def _last(redis: Redis, job_id: str) -> tuple[str, Event] | None:
    entries = cast(list[tuple[bytes, dict[bytes, bytes]]], redis.xrevrange(_key(job_id, "events"), count=1))
    if not entries:
        return None
    event_id, fields = entries[0]
    return event_id.decode(), Event.model_validate_json(fields[b"event"])
