"""What the client does by itself. The workers here are only entries in the registry: nobody takes the jobs."""

import subprocess
import sys

import pytest

from compiler.job.options import Options
from compiler.job.submission import Submission
from tasks.client import Jobs, QueueFull, ServiceUnavailable, UnknownJob
from tasks.queues import COMPILE_QUEUE
from tests.support.machines import GPU
from tests.support.processes import wait_for
from tests.support.stand_in_workers import StandInWorkers

SUBMISSION = Submission(b"program", Options(seed=3), b"inputs")


@pytest.fixture
def registry(redis_url):
    return StandInWorkers(redis_url).registry


@pytest.fixture
def jobs(redis_url, registry):
    return Jobs(redis_url)


def codes(view):
    return view.state, [diagnostic.code for diagnostic in view.report.diagnostics]


def test_a_queued_job_keeps_its_submission_and_has_nothing_else(jobs):
    job = jobs.submit(SUBMISSION)
    assert (jobs.view(job).state, jobs.view(job).report) == ("queued", None)
    assert (jobs.submission(job), jobs.trace(job), jobs.outputs(job)) == (SUBMISSION, None, None)
    assert [status.device for status in jobs.devices()] == [GPU]


def test_cancelling_ends_a_queued_job_once(jobs):
    job = jobs.submit(SUBMISSION)
    queued = jobs.view(job)
    jobs.cancel(job)
    ended = jobs.view(job)
    jobs.cancel(job)
    assert (codes(ended), ended.report.status) == (("done", ["cancelled"]), "failed")
    assert queued.version != ended.version == jobs.view(job).version


@pytest.mark.parametrize(("options", "hint"), [(Options(device="abacus"), GPU.id), (Options(target="llvm"), "worker")])
def test_a_machine_that_nobody_offers_ends_the_job(jobs, options, hint):
    view = jobs.view(jobs.submit(Submission(b"", options)))
    assert codes(view) == ("done", ["no-device"])
    assert hint in view.report.diagnostics[0].fix


def test_a_job_whose_workers_have_gone_waits_one_heartbeat_for_them_and_is_then_lost(redis_url, registry, monkeypatch):
    monkeypatch.setenv("LOWERLAB_HEARTBEAT_SECONDS", "1")
    jobs = Jobs(redis_url)
    job = jobs.submit(SUBMISSION)
    registry.withdraw("compiler")
    assert jobs.view(job).step == "Waiting for a worker to come back"
    wait_for(lambda: jobs.view(job).report)
    assert codes(jobs.view(job)) == ("done", ["lost"])


def numbered(number):
    return Submission(b"program %d" % number)


def test_a_full_queue_refuses_a_job_and_names_its_limit(redis_url, registry, monkeypatch):
    monkeypatch.setenv("LOWERLAB_CLIENT_JOBS", "2")
    monkeypatch.setenv("LOWERLAB_QUEUE_LENGTH", "3")
    jobs = Jobs(redis_url)
    own = [jobs.submit(numbered(number), client="a") for number in range(2)]
    with pytest.raises(QueueFull, match=r"2 unfinished jobs.*LOWERLAB_CLIENT_JOBS"):
        jobs.submit(numbered(2), client="a")
    jobs.submit(numbered(3), client="b")
    with pytest.raises(QueueFull, match=r"3 unfinished jobs.*LOWERLAB_QUEUE_LENGTH"):
        jobs.submit(numbered(4), client="c")
    jobs.cancel(own[0])
    assert jobs.view(jobs.submit(numbered(2), client="a")).state == "queued"
    assert jobs.statistics().events == {"submitted": 4, "refused": 2, "cancelled": 1}


def test_equal_jobs_of_one_client_take_one_place_and_each_can_be_cancelled_alone(jobs):
    leader, second, third, fourth = (jobs.submit(SUBMISSION, client="class") for _ in range(4))
    assert jobs.statistics().waiting[COMPILE_QUEUE] == 1
    jobs.cancel(fourth)
    assert [jobs.view(job).place for job in (leader, second, third, fourth)] == [1, 1, 1, None]
    jobs.cancel(leader)
    assert [(jobs.view(job).state, jobs.view(job).place) for job in (second, third)] == [("queued", 1)] * 2
    assert jobs.statistics().waiting[COMPILE_QUEUE] == 1
    assert jobs.view(jobs.submit(SUBMISSION, client="class", fresh=True)).place == 2


def test_no_job_waits_for_ever(redis_url, registry, monkeypatch):
    monkeypatch.setenv("LOWERLAB_QUEUE_SECONDS", "1")
    jobs = Jobs(redis_url)
    job = jobs.submit(SUBMISSION)
    (diagnostic,) = wait_for(lambda: jobs.view(job).report).diagnostics
    assert diagnostic.code == "limit-exceeded" and "1 s" in diagnostic.message


@pytest.mark.parametrize(("absent", "words"), [("compiler", "to compile"), ("runner", "to run")])
def test_both_kinds_of_worker_are_needed(jobs, registry, absent, words):
    assert jobs.healthy()
    registry.withdraw(absent)
    assert not jobs.healthy()
    with pytest.raises(ServiceUnavailable, match=words):
        jobs.submit(SUBMISSION)


def test_an_unknown_job(jobs):
    for method in (jobs.view, jobs.submission, jobs.trace, jobs.outputs, jobs.cancel):
        with pytest.raises(UnknownJob):
            method("nothing")


def test_redis_being_down(tmp_path):
    jobs = Jobs(f"unix://{tmp_path}/absent.sock")
    assert not jobs.healthy()
    for call in (lambda: jobs.submit(SUBMISSION), lambda: jobs.view("a"), jobs.devices):
        with pytest.raises(ServiceUnavailable, match="Redis"):
            call()


def test_the_client_loads_no_compiler():
    script = "import sys, tasks.client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "tasks.client" in loaded
    assert not {"llvmlite", "pyopencl", "compiler.ir"} & set(loaded)
