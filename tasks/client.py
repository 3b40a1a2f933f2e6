"""The service as the web app sees it: submit a job, look at it, cancel it. No call waits for a worker."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Literal

from kombu.exceptions import OperationalError
from redis import RedisError

from compiler.job.choose import choose_machine
from compiler.job.diagnostic import Diagnostic, DiagnosticError
from compiler.job.machine import Device, Machine, Peaks
from compiler.job.record import Record
from compiler.job.report import Report
from compiler.job.search import Tuning
from compiler.job.submission import Submission
from compiler.job.trace import Trace
from tasks import faults
from tasks.queues import COMPILE_QUEUE, TASK, celery_app, run_queue
from tasks.settings import Settings
from tasks.steps import Observer
from tasks.store import Store
from tasks.store.blobs import BlobGone
from tasks.store.cache import cache_key
from tasks.store.events import Event, Order
from tasks.store.registry import Worker
from tasks.tuning.dispatch import dispatch
from tasks.tuning.driver import Search


class ServiceUnavailable(Exception):
    """Redis is down, or no worker is alive. The message is fit to show."""


class UnknownJob(Exception):
    """There is no such job, or it has expired."""


class JobView(Record):
    id: str
    state: Literal["queued", "running", "done"]
    step: str  # a short phrase, such as "Running FuseOps"
    report: Report | None  # set as soon as the passes are ready; final when the job is done
    constants: str | None = None  # the digest of its weights, which a later submission may give in their place
    version: str  # changes whenever anything above does


class DeviceStatus(Record):
    device: Device
    queued: int


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (RedisError, OperationalError) as error:
        raise ServiceUnavailable("The job queue (Redis) cannot be reached. Try again in a moment.") from error
    except BlobGone as error:
        raise UnknownJob("The job's data has expired.") from error


class Jobs:
    """Safe to share between threads."""

    def __init__(self, redis_url: str) -> None:
        self._celery = celery_app(redis_url)
        self._store = Store(redis_url, Settings.from_environment())
        # A blob never changes, and a model's takes long to parse, so the few that are being looked at are kept.
        self._trace = functools.lru_cache(4)(lambda name: Trace.model_validate_json(self._store.blobs.get(name)))
        self._report = functools.lru_cache(16)(self._store.report)
        self._order = functools.lru_cache(16)(self._store.jobs.order)
        self._tuning = functools.lru_cache(8)(self._summarize)

    @_plain_errors()
    def submit(self, submission: Submission, *, fresh: bool = False, constants: str | None = None) -> str:
        """The new job's id. Unless `fresh` or a search, a job that has been done before is done at once.

        `constants` is an earlier job's `JobView.constants`. It stands for `submission.constants`, without the upload.
        """
        store = self._store
        workers = store.registry.workers()
        if shortage := _shortage(workers):
            raise ServiceUnavailable(shortage)
        order = Order(program=store.blobs.put(b""), inputs=None, options=submission.options)
        try:
            order = order.replace(program=store.blobs.put(submission.program))
            if submission.inputs is not None:
                order = order.replace(inputs=store.blobs.put(submission.inputs))
            if submission.constants is not None:
                constants = store.blobs.put(submission.constants)
            elif constants and not store.blobs.renew(constants):
                raise DiagnosticError(faults.weights_expired())
            order = order.replace(constants=constants, machine=choose_machine(_machines(workers), submission.options))
        except DiagnosticError as error:
            return self._refuse(order, error.diagnostic)

        order = order.replace(cache_key=cache_key(order, (worker.compiler_digest for worker in workers)))
        if not (fresh or order.is_search) and (result := store.cache.get(order.cache_key)):
            return store.jobs.create(order, result)
        waiting = Event(state="queued", step="Waiting for a compiler", queue=COMPILE_QUEUE, constants=constants)
        job_id = store.jobs.create(order, waiting)
        if order.is_search:
            store.search(job_id).open()
        self._celery.send_task(TASK, [job_id], queue=COMPILE_QUEUE)
        return job_id

    @_plain_errors()
    def view(self, job_id: str) -> JobView:
        version, event = self._last(job_id)
        order = self._order(job_id)
        is_search = bool(order and order.is_search)
        if event.state != "done" and is_search:
            dispatch(self._store, self._celery, job_id, order)
            version, event = self._last(job_id)
        elif event.state != "done" and (fault := self._why_stranded(job_id, event)):
            self._store.end_with_fault(job_id, fault, after=version)
            version, event = self._last(job_id)
        report = self._report(event.report).replace(cached=event.cached) if event.report else None
        if report and is_search:
            report = report.replace(tuning=self._tuning(job_id, version))
        return JobView(
            id=job_id, state=event.state, step=event.step, report=report, constants=event.constants, version=version
        )

    @_plain_errors()
    def submission(self, job_id: str) -> Submission:
        order = self._store.jobs.order(job_id)
        if order is None:
            raise UnknownJob(job_id)
        return self._store.submission(order)

    @_plain_errors()
    def trace(self, job_id: str) -> Trace | None:
        _, event = self._last(job_id)
        return self._trace(event.trace) if event.trace else None

    @_plain_errors()
    def outputs(self, job_id: str) -> bytes | None:
        """An .npz archive."""
        _, event = self._last(job_id)
        return self._store.blobs.get(event.outputs) if event.outputs else None

    @_plain_errors()
    def weights(self, job_id: str) -> bytes | None:
        """The .npz archive whose digest is `JobView.constants`."""
        _, event = self._last(job_id)
        return self._store.blobs.get(event.constants) if event.constants else None

    @_plain_errors()
    def holds(self, digest: str) -> bool:
        """Whether a submission can still give this digest in place of its weights."""
        return self._store.blobs.renew(digest)

    @_plain_errors()
    def project(self, job_id: str) -> bytes | None:
        """The zip archive that an export made."""
        _, event = self._last(job_id)
        return self._store.blobs.get(event.project) if event.project else None

    @_plain_errors()
    def cancel(self, job_id: str) -> None:
        """End the job now. Its worker notices and kills the child. A finished job stays as it is."""
        if self._last(job_id)[1].state != "done":
            self._store.end_with_fault(job_id, faults.cancelled())

    @_plain_errors()
    def devices(self) -> list[DeviceStatus]:
        statuses: dict[str, DeviceStatus] = {}
        for machine in _machines(self._store.registry.workers()):
            if machine.device and machine.device.id not in statuses:
                queued = self._store.redis.llen(run_queue(machine))  # Celery keeps a queue as a list of that name
                statuses[machine.device.id] = DeviceStatus(device=machine.device, queued=queued)
        return list(statuses.values())

    @_plain_errors()
    def peaks(self, job_id: str) -> Peaks | None:
        """What a worker says now of the job's device, so that even a cached result gets the best measurement."""
        order = self._store.jobs.order(job_id)
        if not (order and order.machine and order.machine.device):
            return None
        serving = (worker for worker in self._store.registry.workers() if order.machine in worker.machines)
        return next(filter(None, (worker.peaks.get(order.machine.device.id) for worker in serving)), None)

    def healthy(self) -> bool:
        """Whether a job submitted now would find workers."""
        try:
            return not _shortage(self._store.registry.workers())
        except RedisError:
            return False

    def _last(self, job_id: str) -> tuple[str, Event]:
        last = self._store.jobs.last(job_id)
        if last is None:
            raise UnknownJob(job_id)
        return last

    def _summarize(self, job_id: str, version: str) -> Tuning | None:
        """Every change to a search is followed by an event, so the summary of one version can be kept."""
        order = self._order(job_id)
        if order is None or order.machine is None:
            return None
        return Search(self._store.search(job_id), order.options, order.machine, Observer()).summary()

    def _refuse(self, order: Order, diagnostic: Diagnostic) -> str:
        report = self._store.put_report(Report().stopped("rejected", diagnostic))
        return self._store.jobs.create(order, Event(state="done", step="Done", report=report))

    def _why_stranded(self, job_id: str, event: Event) -> Diagnostic | None:
        """A dead worker cannot report its own death, so whoever looks at a job checks."""
        is_leased = self._store.jobs.is_leased(job_id)
        if event.queue is None:
            return None if is_leased else faults.lost("its worker stopped answering")
        if not any(event.queue in worker.queues for worker in self._store.registry.workers()):
            return faults.lost("the worker that it was waiting for has gone")
        if not is_leased:
            message = f"The job reached the limit of {self._store.settings.queue_seconds} s on waiting for a worker."
            return faults.over_limit(message, "Try again later, add workers", "queue_seconds")
        return None


def _machines(workers: Sequence[Worker]) -> list[Machine]:
    """In an order that does not depend on workers' names, so that equal jobs go to the same place."""
    return sorted((machine for worker in workers for machine in worker.machines), key=run_queue)


def _shortage(workers: Sequence[Worker]) -> str | None:
    if all(worker.machines for worker in workers):
        return "No worker is alive to compile the program. Start one with `lowerlab worker`."
    if not any(worker.machines for worker in workers):
        return "No worker is alive to run the program. Start one with `lowerlab worker`."
    return None
