"""The service as the web app sees it: submit a job, look at it, cancel it. No call waits for a worker."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypeVar

from kombu.exceptions import OperationalError
from pydantic import Field
from redis import RedisError

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.record import Record
from compiler.job.choose import candidates, choose_machine, needs_device, require_engine_can
from compiler.job.engines import OUR_ENGINE, OfferedEngine, choose_engine, oldest_first, setup_command
from compiler.job.machine import Device, Machine, Peaks
from compiler.job.options import Options
from compiler.job.requests import request_for
from compiler.job.submission import Submission
from compiler.results.pieces import joined_trace
from compiler.results.report import PassSummary, Report
from compiler.results.search import Tuning
from compiler.results.trace import Trace
from compiler.stored.migration import migrated
from tasks import faults
from tasks.queues import COMPILE_QUEUE, celery_app, for_engine, run_queue
from tasks.recovery import recover
from tasks.scheduler import QueueFull, Scheduler
from tasks.settings import Settings, access_token, variable
from tasks.steps import Observer
from tasks.store import RedisStore
from tasks.store.blobs import BlobGone, name_of
from tasks.store.cache import cache_key
from tasks.store.events import Event, Latest, Order, new_job_id, sizes_of_job
from tasks.store.registry import Worker
from tasks.store.shares import Holder, StoreFull
from tasks.store.tallies import Tallies
from tasks.tuning.driver import Search

__all__ = [
    "DeviceStatus",
    "JobView",
    "Jobs",
    "QueueFull",
    "ServiceUnavailable",
    "Settings",
    "Statistics",
    "UnknownJob",
    "access_token",
    "variable",
]

Part = TypeVar("Part")


class ServiceUnavailable(Exception):
    """Redis is down, or no worker is alive. The message is fit to show."""


class UnknownJob(Exception):
    """There is no such job, or it has expired."""


class JobView(Record):
    id: str
    state: Literal["queued", "running", "done"]
    step: str  # a short phrase, such as "Running FuseOps"
    place: int | None = None  # in the queue that it is waiting in, from 1
    is_following: bool = Field(default=False, exclude=True)  # it waits for an equal job, as many others may
    passes_so_far: list[PassSummary] = []  # those that have ended, until there is a report
    report: Report | None  # set as soon as the passes are ready; final when the job is done
    constants: str | None = None  # the digest of its weights, which a later submission may give in their place
    version: str  # changes whenever anything above does

    @property
    def report_so_far(self) -> Report:
        return self.report or Report(passes=self.passes_so_far)


class DeviceStatus(Record):
    device: Device
    queued: int


class Statistics(Record):
    """Of the whole service, whichever process is asked."""

    events: dict[str, int]  # since Redis was last empty: `submitted`, `cached`, `retried`, `refused`, and each ending
    unfinished: int
    waiting: dict[str, int]  # by queue, like the next
    workers: dict[str, int]
    tallies: dict[str, int]  # what web processes have added to `Jobs.tallies`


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
        self._store = RedisStore(redis_url, Settings.from_environment())
        self._scheduler = Scheduler(self._store, celery_app(redis_url))
        self.tallies = Tallies(self._store.redis)
        # A blob never changes, and a model's takes long to parse, so the few that are being looked at are kept.
        self._trace = functools.lru_cache(4)(lambda name: Trace.model_validate_json(self._store.blobs.get(name)))
        self._report = functools.lru_cache(16)(self._store.report)
        self._traces_in = functools.lru_cache(32)(self._read_traces)
        self._passes_in = functools.lru_cache(256)(self._read_passes)
        self._order = functools.lru_cache(16)(self._store.jobs.order)
        self._tuning = functools.lru_cache(8)(self._summarize)

    @_plain_errors()
    def submit(
        self, submission: Submission, *, fresh: bool = False, constants: str | None = None, client: str = ""
    ) -> str:
        """The new job's id. Unless `fresh` or a search, a job that has been done before is done at once.

        `constants` is an earlier job's `JobView.constants`. It stands for `submission.constants`, without the upload.
        Workers serve clients in turn, and a job with no room in the queue or the store gets `QueueFull`.
        """
        store = self._store
        workers = store.registry.workers()
        if missing := _missing_workers(workers):
            raise ServiceUnavailable(missing)
        holder = Holder(client, new_job_id())
        order = Order(
            program="", inputs=None, options=submission.options, name=submission.name, client=client, fresh=fresh
        )
        with self._admitting(holder, order):
            try:
                order = self._upload(order, submission, constants, holder)
                require_engine_can(request_for(submission))
                machine, engine = _route(workers, submission.options)
                order = order.replace(machine=machine, engine=engine)
            except StoreFull:
                raise
            except DiagnosticError as error:
                self._refuse(order, bytes(submission.program), error.diagnostic, holder)
            else:
                digests = (worker.compiler_digest for worker in workers)
                self._scheduler.submit(holder.job, order.replace(cache_key=cache_key(order, digests)))
        return holder.job

    @_plain_errors()
    def view(self, job_id: str) -> JobView:
        last, order = self._own_last(job_id), self._order(job_id)
        if last.event.state != "done" and order:
            recover(self._scheduler, job_id, order, last)
        shown, version, event = self._progress(job_id)
        place = self._store.waiting.place(event.pending[0].queue, event.pending[0].id) if event.is_waiting else None
        report = self._report(event.report).replace(cached=event.cached) if event.report else None
        if report and order and order.is_search:
            report = report.replace(tuning=self._tuning(job_id, version))
        return JobView(
            id=job_id,
            state=event.state,
            step=event.step,
            place=place,
            is_following=shown != job_id,
            passes_so_far=self._from_pieces(event, self._passes_in),
            report=report,
            constants=event.constants,
            version=f"{version}.{place}" if place else version,
        )

    @_plain_errors()
    def submission(self, job_id: str) -> Submission:
        """To be shared, or submitted again. So it never asks for a script to be executed."""
        order = self._store.jobs.order(job_id)
        if order is None:
            raise UnknownJob(job_id)
        return self._store.submission(order.replace(options=order.options.replace(script=False)))

    @_plain_errors()
    def trace(self, job_id: str) -> Trace | None:
        _, event = self._last(job_id)
        if not (event.trace and event.report):
            return None
        return migrated(self._trace(event.trace), self._report(event.report).sources)  # Redis may outlast an upgrade

    @_plain_errors()
    def trace_so_far(self, job_id: str) -> Trace | None:
        """It has the stages of `JobView.passes_so_far`."""
        pieces = self._from_pieces(self._last(job_id)[1], self._traces_in)
        return joined_trace(pieces) if pieces else None

    @_plain_errors()
    def outputs(self, job_id: str) -> bytes | None:
        """An .npz archive."""
        _, event = self._last(job_id)
        return self._store.blobs.get(event.outputs) if event.outputs else None

    @_plain_errors()
    def weights(self, job_id: str) -> bytes | None:
        """The .npz archive that `JobView.constants` stands for."""
        _, event = self._last(job_id)
        return self._store.blobs.get_weights(event.constants) if event.constants else None

    @_plain_errors()
    def holds(self, digest: str) -> bool:
        """Whether a submission can still give this digest in place of its weights."""
        return all(map(self._store.blobs.exists, self._store.blobs.with_lender(digest)))

    @_plain_errors()
    def project(self, job_id: str) -> bytes | None:
        """The zip archive that an export made."""
        _, event = self._last(job_id)
        return self._store.blobs.get(event.project) if event.project else None

    @_plain_errors()
    def cancel(self, job_id: str) -> None:
        """End the job now. Its worker notices and kills the child. A finished job stays as it is."""
        if self._own_last(job_id).event.state != "done":
            self._scheduler.end_with_fault(job_id, faults.cancelled())

    @_plain_errors()
    def devices(self) -> list[DeviceStatus]:
        statuses: dict[str, DeviceStatus] = {}
        workers = self._store.registry.workers()
        for machine in _machines(workers):
            if machine.device and machine.device.id not in statuses:
                queues = (for_engine(run_queue(machine), engine) for engine in (None, *_engines(workers)))
                queued = sum(map(self._store.waiting.length, queues))
                statuses[machine.device.id] = DeviceStatus(device=machine.device, queued=queued)
        return list(statuses.values())

    @_plain_errors()
    def engines(self) -> list[OfferedEngine]:
        """The TVMs that a job can name now, oldest first. Of those that share a name, it gets the newest."""
        return oldest_first({each.name: each for each in _engines(self._store.registry.workers())}.values())

    @_plain_errors()
    def peaks(self, job_id: str) -> Peaks | None:
        """What a worker says now of the job's device, so that even a cached result gets the best measurement."""
        order = self._store.jobs.order(job_id)
        if not (order and order.machine and order.machine.device):
            return None
        serving = (worker for worker in self._store.registry.workers() if order.machine in worker.machines)
        return next(filter(None, (worker.peaks.get(order.machine.device.id) for worker in serving)), None)

    @_plain_errors()
    def statistics(self) -> Statistics:
        store, workers = self._store, self._store.registry.workers()
        queues = Counter(queue for worker in workers for queue in worker.queues)
        waiting = {queue: store.waiting.length(queue) for queue in {COMPILE_QUEUE, *queues}}
        return Statistics(
            events=store.counts(),
            unfinished=len(store.jobs.unfinished()),
            waiting=waiting,
            workers=queues,
            tallies=self.tallies.totals(),
        )

    def healthy(self) -> bool:
        """Whether a job submitted now would find workers."""
        return self.trouble() is None

    def trouble(self) -> str | None:
        """Why it would not, in words that are fit to show."""
        try:
            return _missing_workers(self._store.registry.workers())
        except RedisError:
            return "The job queue (Redis) cannot be reached."

    def _last(self, job_id: str) -> tuple[str, Event]:
        return self._progress(job_id)[1:]

    def _progress(self, job_id: str) -> tuple[str, str, Event]:
        """Whose progress to show, and its last event. A follower shows its leader's, until it has an end of its own."""
        version, event = self._own_last(job_id)
        if event.follows and (lead := self._store.jobs.last(event.follows)):
            is_over = lead.event.state == "done"
            return event.follows, lead.version, event if is_over else lead.event
        return job_id, version, event

    def _from_pieces(self, event: Event, read: Callable[[str], list[Part]]) -> list[Part]:
        with contextlib.suppress(BlobGone):  # they go when the job ends, which it may have done just now
            return [] if event.report else [part for name in event.pieces for part in read(name)]
        return []

    def _read_passes(self, name: str) -> list[PassSummary]:
        lines = self._store.blobs.get(name).splitlines()
        return [summary for line in lines[::2] for summary in Report.model_validate_json(line).passes]

    def _read_traces(self, name: str) -> list[Trace]:
        return list(map(Trace.model_validate_json, self._store.blobs.get(name).splitlines()[1::2]))

    def _own_last(self, job_id: str) -> Latest:
        last = self._store.jobs.last(job_id)
        if last is None:
            raise UnknownJob(job_id)
        return last

    def _summarize(self, job_id: str, version: str) -> Tuning | None:
        """Every change to a search is followed by an event, so the summary of one version can be kept."""
        order = self._order(job_id)
        if order is None or order.machine is None:
            return None
        storage = self._store.search(Holder(order.client, job_id))
        return Search(storage, order.options, order.machine, Observer()).summary()

    @contextlib.contextmanager
    def _admitting(self, holder: Holder, order: Order) -> Iterator[None]:
        """Makes room for a new job's own keys. If it finds none, in the store or in the queue, they are removed."""
        store, sizes = self._store, sizes_of_job(holder.job, order)
        try:
            with store.shares.arriving(holder):
                store.shares.reserve(holder, sizes, "submission")
                yield
        except (DiagnosticError, QueueFull) as refusal:
            store.shares.discard(holder, sizes)
            store.jobs.forget(holder.job)
            store.count("refused", holder.job)
            if isinstance(refusal, QueueFull):
                raise
            is_own_doing = not isinstance(refusal, StoreFull) or refusal.is_own_doing
            raise QueueFull(f"{refusal} {refusal.diagnostic.fix}", is_own_doing) from refusal

    def _upload(self, order: Order, submission: Submission, constants: str | None, holder: Holder) -> Order:
        """Stores the submission's blobs, and gives the order that names them."""
        blobs = self._store.blobs
        if (
            submission.constants is None
            and constants
            and not blobs.renew(blobs.with_lender(constants), holder, "submission")
        ):
            raise DiagnosticError(faults.weights_expired())
        given = {"program": bytes(submission.program), "inputs": submission.inputs, "constants": submission.constants}
        named = {field: (name_of(data), data) for field, data in given.items() if data is not None}
        blobs.put_all(dict(named.values()), holder, "submission")
        return order.replace(**{"constants": constants} | {field: name for field, (name, _) in named.items()})

    def _refuse(self, order: Order, program: bytes, diagnostic: Diagnostic, holder: Holder) -> None:
        """Such a job can be shared like any other, so it keeps its program, or an empty one if there is no room."""
        try:
            order = order.replace(program=self._store.blobs.put(program, holder, "submission"))
        except DiagnosticError:
            order = order.replace(program=self._store.blobs.put(b"", holder, "fault"))
        report = self._store.put_report(Report().stopped("rejected", diagnostic), holder, "fault")
        self._store.jobs.create(holder.job, order, Event(state="done", step="Done", report=report))


def _route(workers: Sequence[Worker], options: Options) -> tuple[Machine, OfferedEngine | None]:
    _require_in_service(workers, options)
    if options.engine == OUR_ENGINE:
        return choose_machine(_machines(workers), options), None
    engine = choose_engine(_engines(workers), options.engine)
    anywhere = choose_machine(_machines(workers), options)
    with contextlib.suppress(DiagnosticError):
        machine = choose_machine(_machines([worker for worker in workers if engine in worker.engines]), options)
        if bool(machine.device) == bool(anywhere.device):
            return machine, engine
    message = f"The worker for {anywhere.device.name if anywhere.device else 'the processor'} lacks `{engine.name}`."
    raise DiagnosticError.saying("no-engine", message, f"Run `{setup_command(engine.name)}` on its machine.")


def _require_in_service(workers: Sequence[Worker], options: Options) -> None:
    """If a job could only go to a device that is out of service, it is told so."""
    out = [device for worker in workers for device in worker.devices if device.id in worker.out_of_service]
    if not (out and needs_device(options)):
        return
    serving = [machine.device for machine in _machines(workers) if machine.device]
    if (wanted := candidates(out, options.device)) and not candidates(serving, options.device):
        raise DiagnosticError(faults.out_of_service(wanted[0].name))


def _engines(workers: Sequence[Worker]) -> list[OfferedEngine]:
    """Those that a worker of each step has."""
    compiling = {engine for worker in workers if not worker.machines for engine in worker.engines}
    return oldest_first(compiling & {engine for worker in workers if worker.machines for engine in worker.engines})


def _machines(workers: Sequence[Worker]) -> list[Machine]:
    """In an order that does not depend on workers' names, so that equal jobs go to the same place."""
    return sorted((machine for worker in workers for machine in worker.in_service), key=run_queue)


def _missing_workers(workers: Sequence[Worker]) -> str | None:
    if all(worker.machines for worker in workers):
        return "No worker is alive to compile the program. Start one with `lowerlab worker`."
    if not any(worker.machines for worker in workers):
        return "No worker is alive to run the program. Start one with `lowerlab worker`."
    return None
