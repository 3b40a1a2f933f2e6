"""The order in which Celery gives steps to workers, and what mends it after a fault."""

import sys

import psutil
import pytest

from compiler.job.options import Options
from compiler.job.submission import Submission
from tasks.client import Jobs
from tasks.progress import ProgressWriter
from tasks.queues import COMPILE_QUEUE
from tasks.recovery import recover_all
from tasks.scheduler import Scheduler, new_step
from tasks.settings import Settings
from tasks.store import RedisStore
from tasks.store.shares import Holder
from tests.support.jobs import ENDLESS, error_of, finished, submission
from tests.support.processes import Server, wait_for
from tests.support.stand_in_workers import StandInWorkers

SEARCH = Submission(b"program", Options(trials=8))


@pytest.fixture
def workers(redis_url):
    return StandInWorkers(redis_url)


@pytest.fixture
def jobs(redis_url, workers):
    return Jobs(redis_url)


def numbered(number):
    return Submission(b"program %d" % number)


def test_clients_take_turns_however_many_jobs_one_has_sent(jobs, workers):
    flood = [jobs.submit(numbered(number), client="flood") for number in range(30)]
    first, second = (jobs.submit(numbered(number), client="quiet") for number in (100, 101))
    other = jobs.submit(numbered(102), client="other")
    places = [jobs.view(job).place for job in (flood[0], first, other, flood[1], second, flood[-1])]
    assert places == [1, 2, 3, 4, 5, 33]

    before = jobs.view(flood[-1])
    assert [workers.start_next().job for _ in range(7)] == [flood[0], first, other, flood[1], second, *flood[2:4]]
    jobs.cancel(flood[4])
    assert (jobs.view(flood[-1]).place, jobs.view(flood[-1]).version != before.version) == (25, True)
    assert jobs.view(late := jobs.submit(numbered(103), client="quiet")).place == 2
    assert [step.job for step in iter(workers.start_next, None)] == [flood[5], late, *flood[6:]]


def test_two_clients_with_many_jobs_alternate_to_the_last(jobs, workers):
    ann, ben = ([jobs.submit(numbered(number), client=name) for number in range(25)] for name in ("ann", "ben"))
    assert [step.job for step in iter(workers.start_next, None)] == [
        job for pair in zip(ann, ben, strict=True) for job in pair
    ]


def test_a_stream_of_newcomers_does_not_starve_a_client_with_many_jobs(jobs, workers):
    """The other client always has one job waiting, which by priorities alone would always go first."""
    many = [jobs.submit(numbered(number), client="class") for number in range(12)]
    jobs.submit(numbered(100), client="steady")
    started = []
    for number in range(101, 125):
        started.append(workers.start_next())
        if started[-1].client == "steady":
            jobs.submit(numbered(number), client="steady")
    assert [step.job for step in started[::2]] == many


def test_searches_however_many_get_one_place_in_each_round(jobs, workers):
    searches = [jobs.submit(SEARCH, client=f"tuner {number}") for number in range(5)]
    ordinary = [jobs.submit(numbered(number), client="ann") for number in range(3)]
    started = [step.job for step in iter(workers.start_next, None)]
    assert (started[1:6:2], [job for job in started if job in searches]) == (ordinary, searches)


def test_the_next_plan_waits_for_the_last_batch(jobs, workers):
    job, plan = jobs.submit(SEARCH), workers.start_next()
    order = workers.store.jobs.order(job)
    workers.scheduler.finish(plan, order, batches := [new_step(job, order, "measure") for _ in range(2)])
    first, second = (workers.start_next(batches[0].queue) for _ in batches)
    workers.scheduler.finish(second, order, [])
    assert workers.start_next() is None
    workers.scheduler.finish(first, order, [])
    assert (workers.start_next().kind, workers.start_next()) == ("plan", None)


def test_a_search_is_lost_when_three_workers_die_in_one_step(redis_url, jobs):
    workers, job = StandInWorkers(redis_url, heartbeat_seconds=1), jobs.submit(SEARCH)
    for attempt in range(3):
        assert workers.start_next().attempt == attempt
        wait_for(lambda: jobs.view(job).place or jobs.view(job).report)
    assert "3 workers in a row died" in error_of(jobs.view(job).report).message


def test_a_search_waits_for_a_worker_to_come_back_but_not_for_ever(redis_url, workers, monkeypatch):
    monkeypatch.setenv("LOWERLAB_QUEUE_SECONDS", "3")
    monkeypatch.setenv("LOWERLAB_HEARTBEAT_SECONDS", "1")
    jobs = Jobs(redis_url)
    job = jobs.submit(SEARCH)
    workers.registry.withdraw("compiler")
    error = error_of(finished(jobs, job))
    assert (error.code, "within 3 s" in error.message) == ("lost", True)


def test_a_worker_that_was_taken_for_dead_cannot_disturb_the_second_attempt(redis_url, jobs):
    workers, job = StandInWorkers(redis_url, heartbeat_seconds=1), jobs.submit(numbered(1))
    step = workers.start_next()
    wait_for(lambda: jobs.view(job).state == "queued")
    stale = ProgressWriter(workers.store, step, Holder("", job), program="")
    stale.step("Running Simplify")
    workers.scheduler.end(job, "ok", during=step.id)
    assert stale.abandoned() and not workers.store.jobs.renew_lease(step)
    assert (jobs.view(job).step, jobs.view(job).place) == ("Interrupted, and waiting to start again", 1)


def test_a_lost_message_is_sent_again(jobs, workers):
    job, other = (jobs.submit(numbered(number), client=f"client {number}") for number in range(2))
    assert workers.receive()
    recover_all(workers.scheduler)
    assert [step.job for step in iter(workers.start_next, None)] == [job, other]


def test_steps_of_later_rounds_leave_no_message(jobs, workers):
    jobs.submit(numbered(0))
    for number in range(1, 20):
        jobs.cancel(jobs.submit(numbered(number)))
    assert len(list(iter(workers.receive, None))) == 1


def test_a_message_too_many_starts_nothing(jobs, workers):
    job = jobs.submit(numbered(1))
    recover_all(workers.scheduler)
    first, second = workers.receive(), workers.receive()
    assert first == second
    assert [bool(workers.scheduler.start(*first, "stand-in", False)) for _ in range(2)] == [True, False]
    assert (jobs.view(job).step, jobs.statistics().events) == ("Starting", {"submitted": 1})


def test_a_job_that_expired_in_its_queue_holds_no_place(jobs, workers):
    expired, first, second = (jobs.submit(numbered(number)) for number in range(3))
    workers.store.jobs.forget(expired)
    assert (workers.start_next().job, jobs.view(second).place) == (first, 1)


def test_a_job_whose_web_process_died_before_it_had_a_step_is_begun(redis_url, jobs, monkeypatch):
    workers = StandInWorkers(redis_url, heartbeat_seconds=1)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Scheduler, "_append", lambda *arguments: sys.exit())
        jobs.submit(numbered(1))
    (job,) = workers.store.jobs.unfinished()
    assert wait_for(lambda: recover_all(workers.scheduler) or workers.start_next()).job == job


def real_worker(tmp_path, redis_url, *arguments, compile_workers=1):
    """Its leases outlast any test, so none is ever found to have run out."""
    settings = {"REDIS_URL": redis_url, "HEARTBEAT_SECONDS": "600", "COMPILE_WORKERS": str(compile_workers)}
    environment = {f"LOWERLAB_{name}": value for name, value in settings.items()}
    return Server(tmp_path, "worker", *arguments, environment=environment)


def test_a_worker_that_starts_later_does_not_run_a_cancelled_job(tmp_path, redis_url, jobs, workers):
    cancelled, wanted = (jobs.submit(numbered(number)) for number in range(2))
    jobs.cancel(cancelled)
    workers.registry.withdraw("compiler")
    with real_worker(tmp_path, redis_url, "--only", "compile"):
        assert finished(jobs, wanted).status == "rejected"
    assert [bool(workers.store.jobs.last(job).event.worker) for job in (cancelled, wanted)] == [False, True]
    assert jobs.statistics().waiting[COMPILE_QUEUE] == 0


def test_celery_brings_back_the_step_of_a_process_that_died_but_only_once(tmp_path, redis_url):
    jobs, store = Jobs(redis_url), RedisStore(redis_url, Settings())

    def is_with_the_reference(attempt):
        is_there = jobs.view(job).step == "Computing the expected outputs"
        return is_there and store.jobs.last(job).event.pending[0].attempt == attempt

    with real_worker(tmp_path, redis_url) as worker:
        job = jobs.submit(submission(ENDLESS, target="llvm"))
        (compiler,) = (each for each in psutil.Process(worker.process.pid).children() if "[]" in each.cmdline()[-1])
        for attempt in (0, 1):
            wait_for(lambda: is_with_the_reference(attempt))  # noqa: B023
            (pool_process,) = compiler.children()
            pool_process.kill()
        assert "and so did the one that tried it again" in error_of(finished(jobs, job)).message
        assert finished(jobs, jobs.submit(submission())).check.verdict == "matches"


def test_dropped_connections_cost_a_step_that_is_at_work_no_attempt(tmp_path, redis_url):
    jobs, store = Jobs(redis_url), RedisStore(redis_url, Settings())
    with real_worker(tmp_path, redis_url, compile_workers=2) as worker:
        job = jobs.submit(submission(ENDLESS, target="llvm"))
        wait_for(lambda: jobs.view(job).step == "Computing the expected outputs")
        store.redis.client_kill_filter(_type="normal")
        wait_for(lambda: "Connection to broker lost" in worker.log)
        assert finished(jobs, jobs.submit(numbered(1))).status == "rejected"
        wait_for(lambda: jobs.view(job).step != "Computing the expected outputs")
        assert "retried" not in jobs.statistics().events
