"""Each job's history, as a Redis stream, and the leases that show whether its steps' workers are alive."""

from __future__ import annotations

import contextlib
import secrets
from typing import Any, Literal, NamedTuple, cast

from redis import Redis, WatchError
from redis.client import Pipeline

from compiler.common.record import Record
from compiler.job.engines import OfferedEngine
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import Tune, request_for
from compiler.job.submission import Submission
from tasks.queues import StepKind
from tasks.settings import Settings
from tasks.store import pieces
from tasks.store.waiting import WaitingSteps

_EVENTS_KEPT = 20  # a reader needs only the last
UNFINISHED = "lowerlab:unfinished"  # each job that needs a worker, with its client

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
    name: str = ""  # of the program's file
    machine: Machine | None = None  # None if the job was refused before one was chosen
    engine: OfferedEngine | None = None  # the TVM that was chosen for it, if it names one
    cache_key: str = ""
    client: str = ""  # the address that submitted it
    fresh: bool = False  # no earlier result will do

    @property
    def is_search(self) -> bool:
        return isinstance(request_for(Submission(b"", self.options)), Tune)

    @property
    def takes_earlier_result(self) -> bool:
        return not (self.fresh or self.is_search or (self.engine and self.engine.is_checkout))


class JobStep(Record):
    """The work that one Celery task does. A second attempt is a new step."""

    id: str  # KIND:JOB:TOKEN
    queue: str
    client: str  # whose turn it takes in that queue
    blob: str | None = None  # the bundle to run, or the batch to measure
    attempt: int = 0
    is_started: bool = False

    @staticmethod
    def parse_id(step_id: str) -> tuple[StepKind, str]:
        kind, job_id, _ = step_id.split(":")
        return cast(StepKind, kind), job_id

    @property
    def kind(self) -> StepKind:
        return self.parse_id(self.id)[0]

    @property
    def job(self) -> str:
        return self.parse_id(self.id)[1]


class Event(Record):
    """The whole state of a job at one moment, so that a reader needs only the last."""

    state: Literal["queued", "running", "done"]
    step: str  # a phrase for the user
    pending: list[JobStep] = []  # those that wait or run. Only a search has several, one for each batch
    cached: bool = False
    follows: str | None = None  # an equal job that is under way. This one has no step, and waits for its result
    worker: str | None = None  # the last that started a step
    pieces: list[str] = []  # private blobs with the stages so far, until there is a report
    report: str | None = None  # these five are names of blobs
    trace: str | None = None
    outputs: str | None = None
    project: str | None = None
    constants: str | None = None  # the weights that the job's text needs: a model's own, or those that were submitted

    @property
    def waiting(self) -> list[JobStep]:
        return [step for step in self.pending if not step.is_started]

    @property
    def is_waiting(self) -> bool:
        """In a queue, with no worker at any of its steps."""
        return bool(self.pending) and self.waiting == self.pending

    def accepts(self, during: str | None) -> bool:
        """Whether another event may follow, from the step with that id or from outside all steps."""
        return self.state != "done" and during in (None, *(step.id for step in self.pending))


class Latest(NamedTuple):
    version: str  # the event's id in its stream
    event: Event


class JobLog:
    def __init__(self, redis: Redis, waiting: WaitingSteps, settings: Settings) -> None:
        self._redis = redis
        self._waiting = waiting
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
        self._redis.delete(_key(job_id, "order"), _key(job_id, "events"), _key(job_id, "needs"))

    def create(self, job_id: str, order: Order, event: Event) -> None:
        with self._redis.pipeline() as pipeline:
            pipeline.set(_key(job_id, "order"), order.model_dump_json())
            self._write(pipeline, job_id, event)
            pipeline.execute()

    def order(self, job_id: str) -> Order | None:
        data = pieces.read(self._redis, _key(job_id, "order"))
        return Order.model_validate_json(data) if data else None

    def last(self, job_id: str) -> Latest | None:
        return _last(self._redis, job_id)

    def is_under_way(self, job_id: str) -> bool:
        return (last := self.last(job_id)) is not None and last.event.state != "done"

    def append(
        self, job_id: str, *, after: str | None = None, during: str | None = None, **changes: Any
    ) -> Event | None:
        """Record a change, unless the job is done, or has moved on from the event `after` or the step `during`.

        So when a cancellation races with a worker, exactly one of them ends the job, and a worker that was taken for
        dead cannot disturb its successor. The queues and the leases change in the same transaction.
        """
        while True:
            with self._redis.pipeline() as pipeline, contextlib.suppress(WatchError):
                pipeline.watch(_key(job_id, "events"))  # type: ignore[no-untyped-call]
                last = _last(pipeline, job_id)
                if last is None or not last.event.accepts(during) or after not in (None, last.version):
                    return None
                event = last.event.replace(**changes)
                pipeline.multi()
                self._change_steps(pipeline, last.event.pending, event.pending)
                self._write(pipeline, job_id, event)
                pipeline.execute()
                return event

    def stop_waiting(self, queue: str, step_id: str) -> None:
        """For a step whose job may have expired, and so can have no event."""
        with self._redis.pipeline() as pipeline:
            self._waiting.remove(pipeline, queue, step_id)
            pipeline.execute()

    def renew_lease(self, step: JobStep, seconds: int | None = None) -> bool:
        """False once the step is over, for whatever reason."""
        return bool(self._redis.expire(_lease(step), seconds or self._settings.heartbeat_seconds))

    def is_leased(self, step: JobStep) -> bool:
        return bool(self._redis.exists(_lease(step)))

    def age(self, version: str) -> float:
        """Seconds since an event, whose id holds the time by Redis's own clock."""
        seconds, microseconds = self._redis.time()
        return seconds + microseconds / 1e6 - int(version.partition("-")[0]) / 1e3

    def _change_steps(self, pipeline: Pipeline, before: list[JobStep], after: list[JobStep]) -> None:
        for step in (each for each in before if each not in after):
            if step.is_started:
                pipeline.delete(_lease(step))
            else:
                self._waiting.remove(pipeline, step.queue, step.id)
        for step in (each for each in after if each not in before):
            if step.is_started:
                pipeline.set(_lease(step), "", ex=self._settings.heartbeat_seconds)
            else:
                self._waiting.add(pipeline, step.queue, step.id, step.client)

    def _write(self, pipeline: Pipeline, job_id: str, event: Event) -> None:
        pipeline.xadd(
            _key(job_id, "events"), {"event": event.model_dump_json()}, maxlen=_EVENTS_KEPT, approximate=False
        )
        pipeline.expire(_key(job_id, "events"), self._settings.keep_seconds)
        pipeline.expire(_key(job_id, "order"), self._settings.keep_seconds)
        if event.state == "done":
            pipeline.delete(_key(job_id, "needs"))
            pipeline.hdel(UNFINISHED, job_id)


def new_job_id() -> str:
    """Knowing it is the only permission to read or cancel the job."""
    return secrets.token_hex(12)


def sizes_of_job(job_id: str, order: Order) -> dict[str, int]:
    """The keys that last as long as the job, with their bytes. An order's options can hold megabytes of records."""
    return {_key(job_id, "order"): len(order.model_dump_json().encode()), _key(job_id, "events"): 0}


def _key(job_id: str, part: str) -> str:
    return f"lowerlab:job:{job_id}:{part}"


def _lease(step: JobStep) -> str:
    return f"lowerlab:lease:{step.id}"


def _last(redis: Redis, job_id: str) -> Latest | None:
    entries = cast(list[tuple[bytes, dict[bytes, bytes]]], redis.xrevrange(_key(job_id, "events"), count=1))
    if not entries:
        return None
    event_id, fields = entries[0]
    return Latest(event_id.decode(), Event.model_validate_json(fields[b"event"]))
