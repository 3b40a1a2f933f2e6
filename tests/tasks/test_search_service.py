"""Searches through a web process, a compile worker and a device worker that share nothing but Redis."""

import contextlib
import json
import subprocess
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from compiler.job.tuning import read_records
from tasks.client import Jobs
from tasks.settings import Settings
from tasks.store import RedisStore
from tasks.store.shares import Holder
from tests.support.jobs import DOUBLE, PRODUCT, error_of, finished, submission
from tests.support.processes import LOWERLAB, Server, is_gone, wait_for
from tests.support.pytorch_archives import FOLDER, assert_as_in_pytorch, inputs_and_outputs
from tests.support.redis_server import running_redis


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running_redis() as url, contextlib.ExitStack() as stack:
        settings = {"REDIS_URL": url, "HEARTBEAT_SECONDS": "4", "COMPILE_WORKERS": "1"}
        environment = {f"LOWERLAB_{name}": value for name, value in settings.items()}

        def start(*arguments):
            return stack.enter_context(Server(tmp_path_factory.mktemp("role"), *arguments, environment=environment))

        yield SimpleNamespace(
            web=start("web", "--bind", "0"),
            compiler=start("worker", "--only", "compile"),
            device=start("worker", "--only", "run"),
            start=start,
            jobs=Jobs(url),
            store=RedisStore(url, Settings()),
        )


def kill(server):
    family = psutil.Process(server.process.pid).children(recursive=True)
    server.process.kill()
    wait_for(lambda: all(map(is_gone, family)))


def spent(jobs, job):
    report = jobs.view(job).report
    return report.tuning.spent if report and report.tuning else 0


def test_a_traced_cnn_is_tuned_through_the_server_though_the_device_worker_is_killed(service, tmp_path):
    inputs, expected = inputs_and_outputs("tunable_cnn")
    np.savez(tmp_path / "inputs.npz", **inputs)
    command = [*LOWERLAB, "tune", FOLDER / "tunable_cnn.pt", "--server", service.web.url, "--trials", "6", "--json"]
    command += ["--records", "cnn.jsonl", "--inputs", "inputs.npz", "--outputs", "outputs.npz"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as tuner:
        try:
            (job,) = wait_for(service.store.jobs.unfinished)
            wait_for(lambda: spent(service.jobs, job))
            kill(service.device)
            wait_for(lambda: service.jobs.view(job).step == "Waiting for a worker to come back")
            before = service.jobs.view(job).report.tuning
            assert before.spent < 6
            service.device = service.start("worker", "--only", "run")
            report = json.loads(tuner.communicate(timeout=200)[0])
        finally:
            tuner.kill()
    assert (tuner.returncode, report["check"]["verdict"]) == (0, "matches"), report["diagnostics"]
    assert_as_in_pytorch(dict(np.load(tmp_path / "outputs.npz")), expected)
    tuning = report["tuning"]
    assert [trial["outcome"] for trial in tuning["trials"]] == ["ok"] * 6
    assert len({str((trial["task"], trial["choice"])) for trial in tuning["trials"]}) == 6
    assert [task["verdict"] != "pending" and bool(task["default_schedule"]) for task in tuning["tasks"]] == [True] * 2
    assert (tmp_path / "cnn.jsonl").read_text() == tuning["records"]
    assert tuning["records"].startswith(before.records)
    wait_for(lambda: not service.store.redis.keys(f"lowerlab:blob:of:{job}:*"))


def test_a_long_search_lets_other_jobs_run_and_keeps_its_trials_when_it_is_cancelled(service):
    jobs = service.jobs
    search = jobs.submit(submission(PRODUCT, trials=2000, profile="generic-gpu"))
    wait_for(lambda: spent(jobs, search))
    assert finished(jobs, jobs.submit(submission())).check.verdict == "matches"
    so_far = spent(jobs, search)
    wait_for(lambda: spent(jobs, search) > so_far)
    jobs.cancel(search)
    report = jobs.view(search).report
    records, warnings = read_records(report.tuning.records)
    assert (error_of(report).code, warnings) == ("cancelled", [])
    assert sum(bool(record.choice) for record in records) == report.tuning.spent > so_far
    wait_for(lambda: not service.store.redis.keys(f"lowerlab:blob:of:{search}:*"))


@pytest.mark.parametrize(
    ("program", "options", "code"),
    [
        (PRODUCT, {"host": "opencl"}, "host-target-is-device"),
        (PRODUCT, {"target": "llvm"}, "nothing-to-tune"),
        (PRODUCT, {"disable_pass": "ApplyTuningRecords"}, "nothing-to-tune"),
        (PRODUCT, {"host": "llvm -mtriple=riscv64-linux-gnu"}, "foreign-host"),
        (PRODUCT, {"device": "abacus"}, "no-device"),
        (DOUBLE, {}, "nothing-to-tune"),
    ],
    ids=["host", "target", "pass", "triple", "device", "small"],
)
def test_a_mistake_is_reported_once_before_any_trial(service, program, options, code):
    report = finished(service.jobs, service.jobs.submit(submission(program, trials=8, **options)))
    assert error_of(report).code == code
    assert report.tuning is None or report.tuning.records == ""


def test_a_search_that_nobody_watches_survives_its_compile_worker(service):
    job = service.jobs.submit(submission(PRODUCT, trials=12))
    storage = service.store.search(Holder("", job))

    def is_planning():
        return any(step.kind == "plan" and step.is_started for step in service.store.jobs.last(job).event.pending)

    wait_for(lambda: storage.records().count("choice") >= 4 and is_planning())
    kill(service.compiler)
    service.compiler = service.start("worker", "--only", "compile")
    wait_for(lambda: service.store.jobs.last(job).event.state == "done")
    report = service.jobs.view(job).report
    assert (report.check.verdict, report.tuning.spent) == ("matches", 12)
