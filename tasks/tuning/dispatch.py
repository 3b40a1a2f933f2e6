"""Keeps a message in a queue for each turn of a search that nobody holds.

A message only says that a search may have work, so one too many does no harm. That makes this safe for anybody to call
at any time, and the same call that hands a batch on also brings back one whose worker has died.
"""

from __future__ import annotations

from typing import cast

from celery import Celery

from tasks import faults
from tasks.queues import COMPILE_QUEUE, NEXT_TURN, run_queue
from tasks.store import RedisStore
from tasks.store.events import Order
from tasks.store.searches import PLAN, active_searches

_WAITING = "Waiting for a worker to come back"


def dispatch(store: RedisStore, celery: Celery, job_id: str, order: Order | None) -> None:
    search, last = store.search(job_id, order.client if order else ""), store.jobs.last(job_id)
    if order is None or order.machine is None or last is None or last[1].state == "done":
        search.close()
        return
    turns = search.turns()
    queue = COMPILE_QUEUE if turns == [PLAN] else run_queue(order.machine)
    if not (free := sum(not search.is_held(turn) for turn in turns)):
        return
    if not store.jobs.is_leased(job_id):
        store.end_with_fault(job_id, faults.search_stranded(store.settings), after=last[0])
    elif not any(queue in worker.queues for worker in store.registry.workers()):
        if last[1].step != _WAITING:  # once, since every event renews the lease
            store.jobs.append(job_id, after=last[0], step=_WAITING)
    else:
        messages = cast(list[bytes], store.redis.lrange(queue, 0, -1))
        for _ in range(free - sum(job_id.encode() in message for message in messages)):
            celery.send_task(NEXT_TURN, [queue, job_id], queue=queue, shadow=job_id)  # a header, so not in base64


def dispatch_all(store: RedisStore, celery: Celery) -> None:
    """Those that have ended too, so that their blobs are freed."""
    for job_id in active_searches(store.redis):
        dispatch(store, celery, job_id, store.jobs.order(job_id))
