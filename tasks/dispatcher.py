"""Gets each job to a worker, and sees that none waits for ever. Web processes and workers all use it.

Celery's queues are first come, first served, and cannot say where a job stands. So jobs wait in lines of our own, and
a Celery message is only a bell that wakes one worker. A worker that takes a job rings again if more are waiting.
"""

from __future__ import annotations

from typing import cast

from celery import Celery

from tasks import faults
from tasks.queues import COMPILE_QUEUE, NEXT_JOB
from tasks.store import RedisStore
from tasks.store.events import Event, Order
from tasks.store.shares import Holder
from tasks.tuning.dispatch import dispatch, dispatch_all

FOR_A_COMPILER = "Waiting for a compiler"
_FOR_A_RETURN = "Waiting for a worker to come back"
_AGAIN = "Interrupted, and waiting to start again"
_RESULT_FIELDS = {"cached", "report", "trace", "outputs", "project", "constants"}


class QueueFull(Exception):
    """The message is fit to show."""

    def __init__(self, message: str, is_own_doing: bool) -> None:
        super().__init__(message)
        self.is_own_doing = is_own_doing  # the client has too many jobs, whatever the others have


class Dispatcher:
    def __init__(self, store: RedisStore, celery: Celery) -> None:
        self._store, self._celery = store, celery

    def start(self, job_id: str, order: Order) -> None:
        """The order's blobs must be stored already. Raises QueueFull."""
        self._store.jobs.create(job_id, order, Event(state="queued", step=FOR_A_COMPILER, constants=order.constants))
        self._set_off(job_id, order)
        self._store.count("submitted", job_id)

    def enqueue(self, job_id: str, order: Order, queue: str) -> None:
        """The job's last event must name `queue` already."""
        self._store.lines.join(queue, job_id, order.client)
        self.ring(queue)

    def take(self, queue: str) -> str | None:
        job_id = self._store.lines.take(queue)
        self.ring(queue)
        return job_id

    def ring(self, queue: str) -> None:
        """One bell is enough, and one too many does no harm."""
        if self._store.lines.length(queue):
            messages = cast(list[bytes], self._store.redis.lrange(queue, 0, -1))  # how Celery keeps a queue
            if not any(NEXT_JOB.encode() in message for message in messages):
                self._celery.send_task(NEXT_JOB, [queue], queue=queue)

    def finish_from_cache(self, job_id: str, order: Order) -> bool:
        holder = Holder(order.client, job_id)
        result = None if order.fresh or order.is_search else self._store.cache.get(order.cache_key, holder)
        if result is None:
            return False
        last = self._store.jobs.last(job_id)
        fields = result.model_dump(include=_RESULT_FIELDS)
        if self._store.jobs.append(job_id, state="done", step="Done", queue=None, follows=None, bundle=None, **fields):
            self._store.count("cached", job_id)
        if last and last[1].bundle:
            self._store.blobs.discard(last[1].bundle, holder)
        return True

    def retry(self, job_id: str, order: Order, version: str, event: Event) -> bool:
        """Starts an interrupted job again from its text. Only once: it may be the job that kills its workers."""
        if event.attempt or order.is_search:
            return False
        changes = {"state": "queued", "step": _AGAIN, "queue": COMPILE_QUEUE, "attempt": 1, "bundle": None}
        if self._store.jobs.append(job_id, after=version, during=0, **changes):
            self._store.count("retried", job_id)
            if event.bundle:
                self._store.blobs.discard(event.bundle, Holder(order.client, job_id))
            self.enqueue(job_id, order, COMPILE_QUEUE)
        return True

    def tend(self, job_id: str, order: Order, version: str, event: Event) -> None:
        """Does for an unfinished job whatever a dead worker cannot. Safe for anybody to call, at any time."""
        if order.is_search:
            dispatch(self._store, self._celery, job_id, order)
        elif event.follows:
            self._tend_follower(job_id, order, version, event.follows)
        elif event.queue:
            self._tend_waiting(job_id, order, version, event, event.queue)
        elif not self._store.jobs.is_leased(job_id, event.attempt):
            self._interrupted(job_id, order, version, event)

    def tend_all(self) -> None:
        """Workers take turns at this, so that a job which nobody is watching recovers too."""
        store = self._store
        if not store.redis.set("lowerlab:tending", "", nx=True, px=store.settings.heartbeat_seconds * 200):
            return
        for job_id in store.jobs.unfinished():
            order, last = store.jobs.order(job_id), store.jobs.last(job_id)
            if order is None or last is None:
                store.jobs.forget(job_id)
            elif last[1].state != "done" and not order.is_search:
                self.tend(job_id, order, *last)
        dispatch_all(store, self._celery)

    def _set_off(self, job_id: str, order: Order) -> None:
        """From the cache; or behind an equal job, so that a class which opens one lesson runs it once; or into line."""
        store = self._store
        if self.finish_from_cache(job_id, order):
            return
        if not (order.fresh or order.is_search) and (leader := self._leader(job_id, order)) != job_id:
            store.jobs.append(job_id, follows=leader)
            return
        if setting := store.jobs.admit(job_id, order.client):
            store.cache.depose(order, job_id)
            raise QueueFull(faults.queue_full(setting, store.settings), is_own_doing=setting == "client_jobs")
        if not store.jobs.append(job_id, queue=COMPILE_QUEUE, follows=None):
            store.jobs.release(job_id)  # it was cancelled meanwhile
        elif order.is_search:
            store.search(job_id).open()
            dispatch(store, self._celery, job_id, order)
        else:
            self.enqueue(job_id, order, COMPILE_QUEUE)

    def _leader(self, job_id: str, order: Order) -> str:
        leader = self._store.cache.leader(order, job_id)
        if leader != job_id and not self._is_under_way(leader):
            self._store.cache.depose(order, leader)
            leader = self._store.cache.leader(order, job_id)
        return leader

    def _is_under_way(self, job_id: str) -> bool:
        last = self._store.jobs.last(job_id)
        return last is not None and last[1].state != "done"

    def _tend_follower(self, job_id: str, order: Order, version: str, leader: str) -> None:
        store, last = self._store, self._store.jobs.last(leader)
        if last and last[1].state != "done" and not last[1].follows:
            self.tend(leader, order, *last)
        elif store.jobs.append(job_id, after=version, follows=None):  # of all who see this, only one goes on
            try:
                self._set_off(job_id, order)
            except QueueFull as full:
                store.end_with_fault(job_id, faults.no_room(str(full)))

    def _tend_waiting(self, job_id: str, order: Order, version: str, event: Event, queue: str) -> None:
        store = self._store
        is_served = any(queue in worker.queues for worker in store.registry.workers())
        is_overdue = store.jobs.age(version) > store.settings.heartbeat_seconds
        if not store.jobs.is_leased(job_id, event.attempt):
            store.end_with_fault(job_id, faults.waited_too_long(store.settings), after=version)
        elif not is_served and event.step != _FOR_A_RETURN:
            store.jobs.append(job_id, after=version, step=_FOR_A_RETURN)
        elif not is_served and is_overdue:
            store.end_with_fault(job_id, faults.lost("the worker that it was waiting for has gone"), after=version)
        elif is_overdue and store.lines.place(queue, job_id) is None:
            # Its worker may have died with it in hand, or may be about to say that it has started. A second place in
            # line suits both, since only a waiting job can be started.
            self.enqueue(job_id, order, queue)
        elif is_served and event.step == _FOR_A_RETURN:
            store.jobs.append(job_id, after=version, step=waiting_for(order, queue))
        elif is_overdue:
            self.ring(queue)  # the last bell may have died with the worker that heard it

    def _interrupted(self, job_id: str, order: Order, version: str, event: Event) -> None:
        if not self.retry(job_id, order, version, event):
            fault = faults.lost("its worker stopped answering, and so did the one that tried it again")
            self._store.end_with_fault(job_id, fault, after=version)


def waiting_for(order: Order, queue: str) -> str:
    device = order.machine and order.machine.device
    return FOR_A_COMPILER if queue == COMPILE_QUEUE else f"Waiting for {device.name if device else 'the processor'}"
