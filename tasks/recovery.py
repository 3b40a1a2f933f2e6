"""The faults that Celery does not mend. Whoever reads a job looks for them, and so does a worker every few seconds.

Each function names the tests that fail without it. All are safe for anybody to call, at any time.
"""

from __future__ import annotations

from tasks import faults
from tasks.queues import AT_ONCE
from tasks.scheduler import SEARCH_ATTEMPTS, QueueFull, Scheduler, waiting_for
from tasks.store.events import Latest, Order

_FOR_A_RETURN = "Waiting for a worker to come back"


def recover(scheduler: Scheduler, job_id: str, order: Order, last: Latest) -> None:
    """For a job that is not done."""
    if not last.event.pending:
        _begin_if_left_behind(scheduler, job_id, order, last)
    elif last.event.is_waiting:
        _limit_waiting(scheduler, job_id, order, last)
    else:
        _retry_if_silent(scheduler, order, last)


def recover_all(scheduler: Scheduler) -> None:
    """One worker at a time does this (test_a_job_that_nobody_watches_outlives_its_worker)."""
    store = scheduler.store
    if store.is_first_to("recover", store.settings.heartbeat_seconds / 5):
        for job_id in store.jobs.unfinished():
            order, last = store.jobs.order(job_id), store.jobs.last(job_id)
            if order is None or last is None:
                store.jobs.forget(job_id)
            elif last.event.state != "done":
                recover(scheduler, job_id, order, last)
    if store.is_first_to("resend", store.settings.heartbeat_seconds):
        for queue in {queue for worker in store.registry.workers() for queue in worker.queues}:
            _resend_first(scheduler, queue)


def _resend_first(scheduler: Scheduler, queue: str) -> None:
    """kombu takes a message from Redis before it notes it as unacknowledged, so a worker can die with the only copy.

    A step whose message is lost soon comes first in its queue (test_a_lost_message_is_sent_again).
    """
    due = scheduler.send_due(queue)
    if (first := scheduler.store.waiting.first(queue)) and first not in due:
        scheduler.send(queue, first, AT_ONCE)


def _retry_if_silent(scheduler: Scheduler, order: Order, last: Latest) -> None:
    """Celery brings back the message of a whole worker that died only after a fixed time, longer than any step.

    test_a_job_whose_worker_is_killed_is_tried_once_more_and_then_reported_lost
    """
    for step in last.event.pending:
        if step.is_started and not scheduler.store.jobs.is_leased(step) and not scheduler.retry(step, order):
            scheduler.end_with_fault(step.job, faults.workers_died(SEARCH_ATTEMPTS, order.is_search), during=step.id)


def _limit_waiting(scheduler: Scheduler, job_id: str, order: Order, last: Latest) -> None:
    """Only a worker that gets a message sees that it has expired, and there may be none.

    A search has more to lose than another job, so it waits longer for one to come back. test_no_job_waits_for_ever,
    test_a_job_whose_workers_have_gone_waits_one_heartbeat_for_them_and_is_then_lost
    """
    store, settings, (version, event) = scheduler.store, scheduler.store.settings, last
    step, age = event.pending[0], store.jobs.age(version)
    is_served = any(step.queue in worker.queues for worker in store.registry.workers())
    if age > settings.queue_seconds:
        fault = faults.search_waited_too_long(settings) if order.is_search else faults.waited_too_long(settings)
        scheduler.end_with_fault(job_id, fault, after=version)
    elif is_served == (event.step == _FOR_A_RETURN):  # the last worker has just gone, or one has come back
        store.jobs.append(job_id, after=version, step=waiting_for(order, step) if is_served else _FOR_A_RETURN)
    elif not is_served and not order.is_search and age > settings.heartbeat_seconds:
        scheduler.end_with_fault(job_id, faults.lost("the worker that it was waiting for has gone"), after=version)


def _begin_if_left_behind(scheduler: Scheduler, job_id: str, order: Order, last: Latest) -> None:
    """A job has no step while it follows an equal one, or if the web process died as it submitted the job.

    test_equal_jobs_of_one_client_take_one_place_and_each_can_be_cancelled_alone,
    test_a_job_whose_web_process_died_before_it_had_a_step_is_begun
    """
    store, leader = scheduler.store, last.event.follows
    if leader and (lead := store.jobs.last(leader)) and lead.event.state != "done" and not lead.event.follows:
        recover(scheduler, leader, order, lead)
    elif leader or store.jobs.age(last.version) > store.settings.heartbeat_seconds:
        try:
            if store.jobs.append(job_id, after=last.version, follows=None):  # of all who see this, only one goes on
                scheduler.begin(job_id, order)
        except QueueFull as full:
            scheduler.end_with_fault(job_id, faults.no_room(str(full)))
