"""One place at a worker: it takes a job from a queue, does one step in a fresh child, and records what came of it."""

from __future__ import annotations

import contextlib
import logging
import traceback
from collections.abc import Iterator

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.job.requests import request_for
from tasks import faults, roles
from tasks.dispatcher import Dispatcher, waiting_for
from tasks.peaks import PeakFiles
from tasks.queues import run_queue
from tasks.recorder import ProgressWriter
from tasks.sandbox.channel import Message
from tasks.sandbox.child import Child, ChildStopped
from tasks.sandbox.launcher import Launcher
from tasks.steps import Outcome, compile_in, execute_in
from tasks.store import RedisStore
from tasks.store.blobs import BlobGone
from tasks.store.cache import is_repeatable
from tasks.store.events import Event, Order
from tasks.store.registry import Worker
from tasks.store.shares import Holder
from tasks.survey import self_test_request
from tasks.tuning.children import Children
from tasks.tuning.dispatch import dispatch
from tasks.tuning.turns import Turn

logger = logging.getLogger(__name__)


class Slot:
    def __init__(self, worker: Worker, store: RedisStore, celery: Celery, peaks: PeakFiles) -> None:
        self._peaks = peaks
        self._unmeasured = [device for device in worker.devices if not peaks.known([device])]
        self._worker = worker
        self._store = store
        self._celery = celery
        self._dispatcher = Dispatcher(store, celery)
        self._launcher = Launcher(roles.RUNNING if worker.machines else roles.COMPILING, store.settings, warm=True)
        self._spare = self._start_spare(warm=True)

    def next_job(self, queue: str) -> None:
        """Compile the first job in that line or run it, whichever this worker does."""
        if (job_id := self._dispatcher.take(queue)) is None:
            return
        jobs = self._store.jobs
        order, last = jobs.order(job_id), jobs.last(job_id)
        if order is None or last is None or self._dispatcher.finish_from_cache(job_id, order):
            return
        while last and last[1].queue == queue and last[1].state != "done":
            changes = {"state": "running", "step": "Starting", "queue": None, "worker": self._worker.name}
            if event := jobs.append(job_id, after=last[0], during=None, **changes):
                logger.info("job started", extra={"job": job_id, "queue": queue})
                with self._using_spare(job_id, event.attempt):
                    recorder = ProgressWriter(self._store, job_id, event.attempt)
                    with recorder.heartbeat():  # on a slow line, storing the outcome takes longer than a lease
                        outcome = self._work(job_id, order, event, recorder)
                        blobs = recorder.keep(outcome)
                    self._record(job_id, order, outcome, blobs, event.attempt)
                self._measure_while_idle()
                return
            last = jobs.last(job_id)

    def next_turn(self, job_id: str) -> None:
        if (order := self._store.jobs.order(job_id)) is None:
            return
        turn = Turn(self._store, job_id, order)
        if not turn.take(on_device=bool(self._worker.machines)):
            return
        with self._using_spare(job_id), turn.heartbeat():
            self._replace_spare_if_dead()
            children = Children(self._spare, lambda: self._start_spare(warm=False), turn.abandoned)
            with contextlib.closing(children):
                if outcome := turn.play(children):
                    self._record(job_id, order, outcome, turn.keep(outcome))
        turn.let_go()
        dispatch(self._store, self._celery, job_id, order)

    @contextlib.contextmanager
    def _using_spare(self, job_id: str, attempt: int = 0) -> Iterator[None]:
        """Whatever goes wrong ends the job, and not the worker. The next job gets a new child."""
        try:
            yield
        except (RedisError, OperationalError):
            raise  # the job's lease will run out, and it will be tried again
        except Exception as error:
            self._store.end_with_fault(job_id, _as_fault(error, job_id), during=attempt)
        finally:
            self._spare.close()
            self._spare = self._start_spare(warm=self._is_idle())

    def _work(self, job_id: str, order: Order, event: Event, recorder: ProgressWriter) -> Outcome:
        self._replace_spare_if_dead()
        if event.bundle and event.report:
            bundle, report = self._store.blobs.get(event.bundle), self._store.report(event.report)
            self._store.blobs.discard(event.bundle, Holder(order.client, job_id))
            return execute_in(self._spare, bundle, report, recorder)
        assert order.machine
        return compile_in(self._spare, request_for(self._store.submission(order)), order.machine, recorder)

    def _record(self, job_id: str, order: Order, outcome: Outcome, blobs: dict[str, str], attempt: int = 0) -> None:
        store, last = self._store, self._store.jobs.last(job_id)
        if last is None or last[1].attempt != attempt:
            return
        if outcome.was_killed and self._dispatcher.retry(job_id, order, *last):
            return
        if outcome.bundle:
            self._hand_on(job_id, order, blobs, attempt)
            return
        # First, so that whoever sees the job done finds it cached.
        if not order.is_search and is_repeatable(outcome.report):
            store.cache.put(order.cache_key, last[1].replace(state="done", step="Done", bundle=None, **blobs))
        if store.jobs.append(job_id, during=attempt, state="done", step="Done", bundle=None, **blobs):
            store.count(outcome.report.status, job_id)

    def _hand_on(self, job_id: str, order: Order, blobs: dict[str, str], attempt: int) -> None:
        assert order.machine
        queue = run_queue(order.machine)
        if self._store.jobs.append(job_id, during=attempt, step=waiting_for(order, queue), queue=queue, **blobs):
            self._dispatcher.enqueue(job_id, order, queue)
        else:
            self._store.blobs.discard(blobs["bundle"], Holder(order.client, job_id))

    def _measure_while_idle(self) -> None:
        """Only after a job, so that a server's first result does not wait. The spare has seen no user's program."""
        while self._unmeasured and self._is_idle():
            self._replace_spare_if_dead()  # this waits out its warm-up, in which a job may arrive
            if self._is_idle():
                self._peaks.measure(self._spare, self._unmeasured.pop())

    def _start_spare(self, warm: bool) -> Child:
        """A driver's first build takes about a second, so the next job's child does one while nobody is waiting."""
        child = self._launcher.start_child()
        for machine in self._worker.machines:
            if warm and machine.device:
                child.tell(self_test_request(machine.device))
        return child

    def _replace_spare_if_dead(self) -> None:
        try:
            self._spare.ask(Message("ping"))
        except ChildStopped:  # which is no fault of the job that has just arrived
            self._spare = self._start_spare(warm=False)

    def _is_idle(self) -> bool:
        try:
            return not self._store.redis.exists(*self._worker.queues)
        except RedisError:
            return True


def _as_fault(error: Exception, job_id: str) -> Diagnostic:
    if isinstance(error, DiagnosticError):
        return error.diagnostic
    if isinstance(error, BlobGone):
        return faults.lost("its data expired while it waited")
    logger.exception("job failed in its worker", extra={"job": job_id})
    return faults.internal("The worker failed.", traceback.format_exc(limit=-3))
