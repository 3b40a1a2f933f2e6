"""What the client does by itself. The workers here are only entries in the registry: nobody takes the jobs."""

import subprocess
import sys

import pytest

from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.submission import Submission
from tasks.client import Jobs, ServiceUnavailable, UnknownJob
from tasks.settings import Settings
from tasks.store import Store
from tasks.store.registry import Worker
from tests.support.machines import GPU, HOST
from tests.support.processes import wait_for

SUBMISSION = Submission(b"program", Options(seed=3), b"inputs")


@pytest.fixture
def registry(redis_url):
    registry = Store(redis_url, Settings(heartbeat_seconds=600)).registry
    registry.advertise(Worker(name="compiler", compiler_digest="", machines=[]))
    registry.advertise(Worker(name="runner", compiler_digest="", machines=[Machine(host=HOST, device=GPU)]))
    return registry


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


def test_a_job_whose_workers_have_gone_is_lost(jobs, registry):
    job = jobs.submit(SUBMISSION)
    registry.withdraw("compiler")
    assert codes(jobs.view(job)) == ("done", ["lost"])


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
