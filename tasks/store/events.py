"""Each job's history, as a Redis stream, and the lease that shows whether anyone is still responsible for it."""

from __future__ import annotations

import contextlib
import secrets
from typing import Any, Literal, cast

from redis import Redis, WatchError
from redis.client import Pipeline

from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.record import Record
from tasks.settings import Settings

_EVENTS_KEPT = 500


class Order(Record):
    """What was asked for. Large values are names of blobs."""

    program: str
    inputs: str | None
    options: Options
    constants: str | None = None
    machine: Machine | None = None  # None if the job was refused before one was chosen
    cache_key: str = ""

    @property
    def is_search(self) -> bool:
        return self.options.trials > 0 and not self.options.export


class Event(Record):
    """The whole state of a job at one moment, so that a reader needs only the last."""

    state: Literal["queued", "running", "done"]
    step: str
    queue: str | None = None  # where it waits; None while a worker holds it. A search keeps its first throughout
    cached: bool = False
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

    def create(self, order: Order, event: Event) -> str:
        job_id = secrets.token_hex(12)  # knowing a job's id is the only permission to read or cancel it
        with self._redis.pipeline() as pipeline:
            pipeline.set(_key(job_id, "order"), order.model_dump_json())
            self._write(pipeline, job_id, event)
            pipeline.execute()
        return job_id

    def order(self, job_id: str) -> Order | None:
        data = self._redis.get(_key(job_id, "order"))
        return Order.model_validate_json(data) if data else None

    def last(self, job_id: str) -> tuple[str, Event] | None:
        """The last event and its id."""
        return _last(self._redis, job_id)

    def append(self, job_id: str, *, after: str | None = None, **changes: Any) -> Event | None:
        """Record a change, unless the job is done or has moved on from the event `after`.

        So when a cancellation races with a worker, exactly one of them ends the job.
        """
        while True:
            with self._redis.pipeline() as pipeline, contextlib.suppress(WatchError):
                pipeline.watch(_key(job_id, "events"))  # type: ignore[no-untyped-call]
                last = _last(pipeline, job_id)
                if last is None or last[1].state == "done" or after not in (None, last[0]):
                    return None
                event = last[1].replace(**changes)
                pipeline.multi()
                self._write(pipeline, job_id, event)
                pipeline.execute()
                return event

    def beat(self, job_id: str, seconds: int | None = None) -> bool:
        """Renew the lease on a job that is being worked on. False once it has ended, for whatever reason."""
        return bool(self._redis.expire(_key(job_id, "lease"), seconds or self._settings.heartbeat_seconds))

    def is_leased(self, job_id: str) -> bool:
        return bool(self._redis.exists(_key(job_id, "lease")))

    def _write(self, pipeline: Pipeline, job_id: str, event: Event) -> None:
        pipeline.xadd(_key(job_id, "events"), {"event": event.model_dump_json()}, maxlen=_EVENTS_KEPT)
        pipeline.expire(_key(job_id, "events"), self._settings.keep_seconds)
        pipeline.expire(_key(job_id, "order"), self._settings.keep_seconds)
        if event.state == "done":
            pipeline.delete(_key(job_id, "lease"))
        else:
            seconds = self._settings.queue_seconds if event.queue else self._settings.heartbeat_seconds
            pipeline.set(_key(job_id, "lease"), "", ex=seconds)


def _key(job_id: str, part: str) -> str:
    return f"lowerlab:job:{job_id}:{part}"


def _last(redis: Redis, job_id: str) -> tuple[str, Event] | None:
    entries = cast(list[tuple[bytes, dict[bytes, bytes]]], redis.xrevrange(_key(job_id, "events"), count=1))
    if not entries:
        return None
    event_id, fields = entries[0]
    return event_id.decode(), Event.model_validate_json(fields[b"event"])
