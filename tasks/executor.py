"""What one process of a worker does with a message: one step of a job, in a fresh child."""

from __future__ import annotations

import contextlib
import functools
import logging
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace

from kombu.exceptions import OperationalError
from redis import RedisError

from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.job.machine import Device
from compiler.job.requests import Request, request_for
from tasks import faults, roles
from tasks.built_kernels import KernelBuilder, execute_reusing
from tasks.engine_files import installed_engines
from tasks.peaks import PeakFiles
from tasks.progress import ProgressWriter
from tasks.queues import AT_ONCE, run_queue
from tasks.repeatable import is_repeatable
from tasks.sandbox.channel import Message
from tasks.sandbox.child import Abandoned, Child, ChildStopped, ChildTimedOut, Died
from tasks.sandbox.launcher import Launcher
from tasks.scheduler import Scheduler, new_step
from tasks.scripts import script_in_sandbox
from tasks.steps import Outcome, compile_in, shrink_in, start_engine_request
from tasks.store.blobs import BlobGone
from tasks.store.events import JobStep, Order
from tasks.store.registry import Worker
from tasks.store.shares import Holder
from tasks.survey import LOAD_SECONDS, self_test_request, self_test_stopped
from tasks.tuning.children import Children
from tasks.tuning.driver import Search
from tasks.tuning.state import Batch
from tasks.witnesses import with_witnesses

logger = logging.getLogger(__name__)

# After a job of TVM's. Each of these spare children imports it anew, which is wasted if its job is not for TVM.
_ENGINE_WARM_SPARES = 3
_HANDING_BACK_SECONDS = 0.2


class Executor:
    def __init__(self, worker: Worker, scheduler: Scheduler, peaks: PeakFiles) -> None:
        self._worker, self._scheduler, self._store, self._peaks = worker, scheduler, scheduler.store, peaks
        self._unmeasured = [device for device in worker.devices if not peaks.known([device])]
        role = roles.RUNNING if worker.machines else roles.COMPILING
        self._launcher = Launcher(role, self._store.settings, warm=True)
        self._builder = KernelBuilder(self._store.settings) if any(map(KernelBuilder.serves, worker.devices)) else None
        self._warm_engine, self._warm_spares = "", 0
        self._suspect: Device | None = None  # the device that the last step may have hung
        self._spare = self._start_spare(warm=True)

    def perform(self, queue: str, step_id: str, is_redelivered: bool) -> None:
        if self._is_out_of_service(queue):
            time.sleep(_HANDING_BACK_SECONDS)  # the worker is about to stop taking these
            self._scheduler.send(queue, step_id, AT_ONCE)
            return
        step = self._scheduler.start(queue, step_id, self._worker.name, is_redelivered)
        order = self._store.jobs.order(step.job) if step else None
        if step is None or order is None or self._scheduler.end_from_cache(step.job, order):
            return
        logger.info("job started", extra={"job": step.job, "queue": queue})
        work = {"compile": self._compile, "run": self._run, "plan": self._plan, "measure": self._measure}[step.kind]
        progress = ProgressWriter(self._store, step, Holder(order.client, step.job), order.program)
        with self._using_spare(step), progress.heartbeat():  # storing the outcome can take longer than a lease
            self._replace_spare_if_dead()
            if outcome := work(step, order, progress):
                self._record(step, order, outcome, progress)
        if not self._store.jobs.is_under_way(step.job):
            self._store.blobs.discard_private(progress.holder)  # any that were stored after it was cancelled
        self._test_suspect()
        if not order.is_search:
            self._measure_peaks_while_idle()

    def _compile(self, step: JobStep, order: Order, progress: ProgressWriter) -> Outcome:
        assert order.machine
        if order.options.script:
            if not self._store.settings.scripts:
                raise DiagnosticError(faults.scripts_are_off())
            return script_in_sandbox(self._request(order), order.machine, self._store.settings, progress)
        self._keep_engine_warm(order)
        return compile_in(self._spare, self._request(order), order.machine, progress)

    def _run(self, step: JobStep, order: Order, progress: ProgressWriter) -> Outcome:
        if not (last := self._store.jobs.last(step.job)):
            raise Abandoned
        assert step.blob and last.event.report
        bundle, report = self._store.blobs.get(step.blob), self._store.report(last.event.report)
        self._store.blobs.discard(step.blob, progress.holder)  # which makes room for the outputs
        if report.target == "llvm":  # kernels run without TVM
            self._keep_engine_warm(order)
        assert order.machine
        ran = execute_reusing(self._spare, bundle, report, order.machine, progress, self._builder)
        if order.options.shrink or ran.report.status == "failed" or ran.left_running:
            self._suspect = order.machine.device
        if order.options.shrink:
            ran = shrink_in(self._spare, self._request(order), order.machine, ran, progress)
        return with_witnesses(ran, bundle, order.machine, self._next_child, progress)

    def _next_child(self) -> Child:
        """Within one step. A launcher has one child at a time."""
        self._spare.close()
        self._spare = self._launcher.start_child()
        return self._spare

    def _request(self, order: Order) -> Request:
        """It names the engine that was chosen, since the newest here may be another."""
        options = order.options.replace(engine=order.engine.name) if order.engine else order.options
        return request_for(replace(self._store.submission(order), options=options))

    def _keep_engine_warm(self, order: Order) -> None:
        if order.engine and not order.engine.is_checkout:  # which may be edited before the next job
            self._warm_engine, self._warm_spares = order.engine.name, _ENGINE_WARM_SPARES

    def _plan(self, step: JobStep, order: Order, progress: ProgressWriter) -> Outcome | None:
        assert order.machine
        devices = sum(run_queue(order.machine) in worker.queues for worker in self._store.registry.workers())
        with self._searching(order, progress) as (search, compilers):
            planned = search.plan(compilers, functools.partial(self._store.submission, order), max(1, devices))
        if isinstance(planned, Outcome):
            return planned
        blobs = [self._store.search(progress.holder).put(batch.model_dump_json().encode()) for batch in planned]
        self._scheduler.finish(step, order, [new_step(step.job, order, "measure", blob) for blob in blobs])
        return None

    def _measure(self, step: JobStep, order: Order, progress: ProgressWriter) -> Outcome | None:
        assert step.blob and order.machine
        self._suspect = order.machine.device  # a search goes on past a trial that hangs
        with self._searching(order, progress) as (search, runners):
            outcome = search.measure(runners, Batch.model_validate_json(self._store.blobs.get(step.blob)))
        if outcome is None and self._scheduler.finish(step, order, []):
            self._store.blobs.discard(step.blob, progress.holder)
        return outcome

    @contextlib.contextmanager
    def _searching(self, order: Order, progress: ProgressWriter) -> Iterator[tuple[Search, Children]]:
        """A search can outlast the lifetime of its data, so each step renews all of that."""
        assert order.machine
        storage, names = self._store.search(progress.holder), [order.program, order.inputs]
        names += self._store.blobs.with_lender(order.constants)
        if last := self._store.jobs.last(progress.holder.job):
            names += [last.event.report, last.event.trace, last.event.constants]
        self._store.blobs.renew(names, progress.holder)
        storage.renew()
        with contextlib.closing(Children(self._spare, self._launcher.start_child, progress.abandoned)) as children:
            yield Search(storage, order.options, order.machine, progress), children

    def _record(self, step: JobStep, order: Order, outcome: Outcome, progress: ProgressWriter) -> None:
        if progress.abandoned() or (outcome.was_killed and self._scheduler.retry(step, order)):
            return
        blobs = progress.keep(outcome)
        if outcome.bundle:
            bundle = self._store.blobs.put(bytes(outcome.bundle), progress.holder, private=step.id)
            self._scheduler.finish(step, order, [new_step(step.job, order, "run", bundle, step.attempt)], **blobs)
            return
        if not order.is_search and is_repeatable(outcome.report) and (last := self._store.jobs.last(step.job)):
            # First, so that whoever sees the job done finds it cached.
            self._store.cache.put(order.cache_key, last.event.replace(state="done", step="Done", pending=[], **blobs))
        self._scheduler.end(step.job, outcome.report.status, during=step.id, **blobs)

    @contextlib.contextmanager
    def _using_spare(self, step: JobStep) -> Iterator[None]:
        """Whatever goes wrong ends the job, and not the worker. The next job gets a new child."""
        try:
            yield
        except (RedisError, OperationalError):
            raise  # the step's lease will run out, and it will be tried again
        except Abandoned:
            pass
        except Exception as error:
            self._scheduler.end_with_fault(step.job, _as_fault(error, step.job), during=step.id)
        finally:
            self._spare.close()
            self._spare = self._start_spare(warm=self._is_idle() and not self._suspect)

    def _test_suspect(self) -> None:
        """Killing a child does not always free its GPU. The test is also the next job's warm-up, so it costs little."""
        device, self._suspect = self._suspect, None
        if device is None:
            return
        try:
            fault = self._spare.ask(self_test_request(device), LOAD_SECONDS).get("fault", b"").decode()
        except (ChildTimedOut, Died) as stop:
            fault = self_test_stopped(stop)
        except ChildStopped:  # by the limits on jobs, which say nothing of the device
            return
        if fault:
            self._store.registry.take_out_of_service(self._worker.name, device.id, fault)
            self._worker = self._worker.replace(out_of_service=self._worker.out_of_service | {device.id: fault})
            logger.warning("%s is out of service until it passes its self-test again: %s", device.name, fault)
            self._spare.close()
            self._spare = self._start_spare(warm=False)

    def _is_out_of_service(self, queue: str) -> bool:
        if self._worker.devices:
            self._worker = self._worker.replace(out_of_service=self._store.registry.out_of_service(self._worker.name))
        return bool(self._worker.out_of_service) and queue not in self._worker.with_engines(installed_engines()).queues

    def _measure_peaks_while_idle(self) -> None:
        """Only after a job, so that a server's first result does not wait. The spare has seen no user's program."""
        while self._unmeasured and self._is_idle() and not self._worker.out_of_service:
            self._replace_spare_if_dead()  # this waits out its warm-up, in which a job may arrive
            if self._is_idle():
                self._peaks.measure(self._spare, self._unmeasured.pop())

    def _start_spare(self, warm: bool) -> Child:
        """A driver's first build takes about a second, so the next job's child does one while nobody is waiting."""
        child = self._launcher.start_child(engines=installed_engines())
        if warm and self._warm_spares and any(each.name == self._warm_engine for each in child.engines):
            self._warm_spares -= 1
            child.tell(start_engine_request(self._warm_engine))
        for device in self._worker.devices:
            if warm and device.id not in self._worker.out_of_service:
                if self._builder and self._builder.serves(device):
                    self._builder.rehearse(device, child)
                child.tell(self_test_request(device))
        if warm and not self._worker.machines:
            child.tell(Message("rehearse"))
        return child

    def _replace_spare_if_dead(self) -> None:
        if self._spare.engines != installed_engines():  # what it may read was settled as it started
            self._spare.close()
        try:
            self._spare.ask(Message("ping"))
        except ChildStopped:  # which is no fault of the job that has just arrived
            self._spare = self._start_spare(warm=False)

    def _is_idle(self) -> bool:
        try:
            return not any(map(self._store.waiting.length, self._worker.with_engines(installed_engines()).queues))
        except RedisError:
            return True


def _as_fault(error: Exception, job_id: str) -> Diagnostic:
    if isinstance(error, DiagnosticError):
        return error.diagnostic
    if isinstance(error, BlobGone):
        return faults.lost("its data expired while it waited")
    logger.exception("job failed in its worker", extra={"job": job_id})
    return faults.internal("The worker failed.", traceback.format_exc(limit=-3))
