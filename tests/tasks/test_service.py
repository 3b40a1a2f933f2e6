"""Whole jobs, through real Redis, Celery workers, children and OpenCL."""

import numpy as np
import psutil
import pytest

from compiler.common.arrays import pack_arrays, unpack_arrays
from tasks.client import Jobs
from tasks.queues import celery_app
from tasks.scheduler import Scheduler, new_step
from tasks.settings import Settings
from tasks.store import RedisStore
from tasks.store.events import Event, Order, new_job_id
from tasks.store.shares import Holder
from tests.support.jobs import ENDLESS, MISSPELT, SPIN, WILD_STORE, error_of, finished, sabotaged, submission
from tests.support.processes import Server, is_gone, wait_for
from tests.support.redis_server import running_redis


@pytest.fixture(scope="module")
def jobs(playground):
    return Jobs(playground.redis_url)


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A `lowerlab worker` with short limits, which tests may maltreat."""
    with running_redis() as url:
        limits = {
            "RUN_SECONDS": "4",
            "HEARTBEAT_SECONDS": "3",
            "STORE_MB": "4",
            "COMPILE_WORKERS": "1",
            "REDIS_URL": url,
        }
        environment = {f"LOWERLAB_{name}": value for name, value in limits.items()}
        with Server(tmp_path_factory.mktemp("worker"), "worker", environment=environment) as worker:
            yield worker, url


def queue_sabotaged_job(redis_url, statement):
    """Do what a compile worker does, with a kernel that the compiler would never write."""
    store = RedisStore(redis_url, Settings())
    machine = next(machine for worker in store.registry.workers() for machine in worker.machines if machine.device)
    compilation = sabotaged(machine, statement)
    holder = Holder(job=(job := new_job_id()))
    order = Order(program="", inputs=None, options=submission().options, machine=machine)
    compiling = new_step(job, order, "compile").replace(is_started=True)
    store.jobs.create(job, order, Event(state="running", step="Compiling", pending=[compiling]))
    Scheduler(store, celery_app(redis_url)).finish(
        compiling,
        order,
        [new_step(job, order, "run", store.blobs.put(compilation.bundle.to_bytes(), holder, private="bundle"))],
        report=store.put_report(compilation.report, holder),
        trace=store.blobs.put(compilation.trace.model_dump_json().encode(), holder),
    )
    return job


def wait_for_step(jobs, job, step):
    wait_for(lambda: jobs.view(job).step == step or jobs.view(job).state == "done")
    assert jobs.view(job).step == step, jobs.view(job).report.diagnostics


def assert_a_job_runs(jobs, **options):
    report = finished(jobs, jobs.submit(submission(**options), fresh=True))
    assert report.check.verdict == "matches", report.diagnostics


def job_children(server):
    family = psutil.Process(server.process.pid).children(recursive=True)
    return [process for process in family if not is_gone(process) and "lowerlab-job-" in process.cwd()]


@pytest.mark.parametrize("target", ["opencl", "llvm"])
def test_a_job_runs_on_its_inputs(jobs, target):
    values = np.arange(64, dtype="float32")
    job = jobs.submit(submission(inputs=pack_arrays({"A": values}), target=target))
    report = finished(jobs, job)
    assert (report.status, report.check.verdict, report.target) == ("ok", "matches", target)
    assert bool(report.timings.kernels) == (target == "opencl")
    assert [stage.name for stage in jobs.trace(job).stages] == [summary.name for summary in report.passes]
    np.testing.assert_array_equal(unpack_arrays(jobs.outputs(job))["B"], values * 2)


def test_a_repeat_is_served_from_the_cache_unless_it_is_fresh(jobs):
    repeated = submission(seed=271828)
    first = jobs.submit(repeated)
    report = finished(jobs, first)
    second = jobs.view(jobs.submit(repeated))
    assert not report.cached
    assert (second.state, second.report) == ("done", report.replace(cached=True))
    assert (jobs.outputs(second.id), jobs.trace(second.id)) == (jobs.outputs(first), jobs.trace(first))
    assert not finished(jobs, jobs.submit(repeated, fresh=True)).cached


def test_a_faulty_program_is_refused_with_its_line(jobs):
    report = finished(jobs, jobs.submit(submission(MISSPELT)))
    assert (report.status, error_of(report).code, error_of(report).line) == ("rejected", "undefined-name", 4)


def test_the_passes_show_before_the_reference_ends_and_a_cancelled_job_is_not_cached(jobs):
    for _ in range(2):
        job = jobs.submit(submission(ENDLESS))
        wait_for_step(jobs, job, "Computing the expected outputs")
        assert jobs.view(job).report.sources.opencl and jobs.trace(job).stages
        jobs.cancel(job)
        assert error_of(jobs.view(job).report).code == "cancelled"


def test_a_crashing_kernel_is_explained_and_the_next_job_runs(playground, jobs):
    job = queue_sabotaged_job(playground.redis_url, WILD_STORE)
    report = finished(jobs, job)
    assert (report.status, error_of(report).code) == ("failed", "crashed")
    assert "outside its buffer" in error_of(report).message
    assert len(jobs.trace(job).stages) == len(report.passes) > 1
    assert_a_job_runs(jobs)


def test_a_cpu_device_and_llvm_jobs_take_turns_and_cancelling_frees_them(playground, jobs):
    if jobs.devices()[0].device.kind != "cpu":
        pytest.skip("only a CPU device shares the processor, and a spinning kernel can hang a GPU")
    spinning = queue_sabotaged_job(playground.redis_url, SPIN)
    wait_for_step(jobs, spinning, "Running the program")
    on_device, on_host = (jobs.submit(submission(target=target), fresh=True) for target in ("opencl", "llvm"))
    wait_for_step(jobs, on_host, "Waiting for the processor")
    wait_for(lambda: jobs.devices()[0].queued == 1)
    assert jobs.view(on_host).step == "Waiting for the processor"
    jobs.cancel(on_device)
    jobs.cancel(spinning)
    assert finished(jobs, on_host).check.verdict == "matches"
    assert [error_of(jobs.view(job).report).code for job in (spinning, on_device)] == ["cancelled"] * 2


def test_a_spinning_kernel_reaches_the_time_limit_and_the_next_job_runs(strict):
    jobs = Jobs(strict[1])
    if jobs.devices()[0].device.kind != "cpu":
        pytest.skip("a spinning kernel can hang a GPU")
    error = error_of(finished(jobs, queue_sabotaged_job(strict[1], SPIN)))
    assert error.code == "limit-exceeded"
    assert "run time limit of 4 s" in error.message and "LOWERLAB_RUN_SECONDS" in error.fix
    assert_a_job_runs(jobs, target="llvm")


def test_tensors_too_large_for_the_store_leave_the_passes_on_show(strict):
    jobs = Jobs(strict[1])
    job = jobs.submit(submission(submission().program.decode().replace("64", "500000")))
    report = finished(jobs, job)
    assert (error_of(report).code, "LOWERLAB_STORE_MB" in error_of(report).fix) == ("limit-exceeded", True)
    assert report.sources.opencl and jobs.trace(job).stages


def test_spares_that_died_while_idle_cost_no_job(strict):
    worker, url = strict
    for child in wait_for(lambda: job_children(worker)):
        child.kill()
    assert_a_job_runs(Jobs(url), target="llvm")
