"""A real OpenCL loader, with drivers beside the sound ones that crash, exit or hang as they are loaded."""

import json
import subprocess
import sys

import pytest

from tasks import roles, survey
from tasks.client import Jobs
from tasks.sandbox.launcher import Launcher
from tasks.settings import Settings
from tests.support.jobs import DOUBLE, error_of, finished, submission
from tests.support.processes import Server, lowerlab, wait_for
from tests.support.programs import compiled
from tests.support.redis_server import running_redis
from tests.support.stand_in_drivers import add_driver
from tests.support.stand_in_drivers import vendors as vendors
from tests.web.support import SPINNING_KERNEL

CRASH = "raise(SIGSEGV)"


def assert_tells_of_the_crash(log):
    assert "a-card.icd, which crashed (Segmentation fault) when it was loaded. no firmware for the card" in log


def run_report(command="run"):
    done = lowerlab(command, "-", "--json", input=DOUBLE)
    return json.loads(done.stdout), done.stderr


def test_each_way_of_failing_is_told_apart_and_hides_nothing(vendors, monkeypatch):
    monkeypatch.setattr(survey, "LOAD_SECONDS", 8)
    with Launcher(roles.RUNNING, Settings()) as launcher:
        before = survey.survey(launcher, {})
        clash = 'if (getenv("CLASH")) abort(); setenv("CLASH", "1", 1)'
        for name, statement in {"a": CRASH, "b": "exit(0)", "c": clash, "d": clash, "z": "sleep(600)"}.items():
            add_driver(vendors, name, statement)
        found = survey.survey(launcher, {})
    assert found.working == before.working != []
    said = {driver.stem: fault.split(" when it was loaded")[0] for driver, fault in found.broken_drivers.items()}
    assert said == {
        "a": "crashed (Segmentation fault)",
        "b": "ended its process",
        "d": "crashed (Aborted)",
        "z": "hung for 8 s",
    }
    assert all("no firmware for the card" in fault for fault in found.broken_drivers.values())
    assert "beside" in found.broken_drivers[vendors / "d.icd"]


def test_devices_lists_the_others_and_shows_the_log(vendors):
    add_driver(vendors, "a-card", CRASH)
    done = lowerlab("devices")
    assert done.returncode == 0 and "self-test  passed" in done.stdout
    assert_tells_of_the_crash(done.stderr)


def test_the_only_driver_crashes_and_its_log_is_shown(vendors):
    for file in vendors.iterdir():
        file.unlink()
    add_driver(vendors, "a-card", CRASH)
    done = lowerlab("devices")
    assert done.returncode == 3
    assert_tells_of_the_crash(done.stderr)


@pytest.mark.parametrize("command", ["run", "compile"])
def test_a_driver_that_breaks_after_set_up_is_found_and_then_remembered(vendors, command):
    add_driver(vendors, "a-card", "")
    device = run_report()[0]["device"]
    add_driver(vendors, "a-card", CRASH)
    report, log = run_report(command)
    assert (report["status"], report["device"]) == ("ok", device)
    assert_tells_of_the_crash(log)
    report, log = run_report()
    assert report["check"]["verdict"] == "matches" and "a-card.icd, which did not load" in log


@pytest.mark.parametrize("command", [["serve", "--bind", "127.0.0.1:0"], ["worker"]], ids=lambda words: words[0])
def test_the_service_runs_jobs_on_the_others(vendors, tmp_path, command):
    add_driver(vendors, "a-card", CRASH)
    with running_redis() as url:
        environment = {"LOWERLAB_REDIS_URL": url} if command == ["worker"] else {}
        with Server(tmp_path / "service", *command, environment=environment) as server:
            jobs = Jobs(url if environment else server.redis_url)
            report = finished(jobs, jobs.submit(submission()))
    assert report.check.verdict == "matches" and report.device
    assert_tells_of_the_crash(server.log)


def test_the_onnx_backend_keeps_its_process(vendors):
    add_driver(vendors, "a-card", CRASH)
    script = """
import numpy, onnx.parser
from lowerlab.onnx_backend import prepare
text = '<ir_version: 10, opset_import: ["" : 21]> main (float[2] x) => (float[2] y) { y = Relu (x) }'
print(prepare(onnx.parser.parse_model(text)).run(numpy.float32([-1, 2]))[0].tolist())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[0.0, 2.0]"
    assert_tells_of_the_crash(done.stderr)


def test_a_driver_that_the_loader_would_pass_over_in_silence_is_explained(vendors):
    add_driver(vendors, "idle", "")
    (vendors / "gone.icd").write_text("libgone.so.1\n")
    report, log = run_report()
    assert report["check"]["verdict"] == "matches"
    assert "gone.icd, which cannot be loaded: libgone.so.1: cannot open shared object file" in log
    assert "idle.icd offers no device" in log


def test_a_device_that_a_job_leaves_broken_is_out_of_service_until_it_passes_its_self_test(vendors, tmp_path):
    wedged = vendors.parent / "wedged"
    add_driver(vendors, "a-card", f'if (!access("{wedged}", F_OK)) abort()')
    with running_redis() as url:
        environment = {"LOWERLAB_REDIS_URL": url, "LOWERLAB_HEARTBEAT_SECONDS": "4", "LOWERLAB_RUN_SECONDS": "300"}
        with Server(tmp_path / "service", "worker", environment=environment) as server:
            jobs = Jobs(url)
            (device,) = [status.device for status in jobs.devices()]
            spinning = jobs.submit(submission(SPINNING_KERNEL))
            wait_for(lambda: jobs.view(spinning).step == "Running the program")
            wedged.touch()
            jobs.cancel(spinning)

            wait_for(lambda: not jobs.devices())
            for named in (None, device.id):
                refusal = error_of(finished(jobs, jobs.submit(submission(device=named))))
                assert refusal.code == "no-device" and f"{device.name} is out of service" in refusal.message
            assert finished(jobs, jobs.submit(submission(target="llvm"))).check.verdict == "matches"
            assert not jobs.devices()

            wedged.unlink()
            wait_for(jobs.devices)
            assert finished(jobs, jobs.submit(submission())).check.verdict == "matches"
    assert "out of service until it passes its self-test again: The driver crashed" in server.log
    assert "is back in service" in server.log


def test_a_device_is_tested_when_only_the_generated_kernels_hang_beside_an_edit(vendors, tmp_path):
    wedged = vendors.parent / "wedged"
    add_driver(vendors, "a-card", f'if (!access("{wedged}", F_OK)) abort()')
    edit = compiled(SPINNING_KERNEL).report.sources.opencl.replace("2000000000", "2")
    with running_redis() as url:
        environment = {"LOWERLAB_REDIS_URL": url, "LOWERLAB_RUN_SECONDS": "15"}
        with Server(tmp_path / "service", "worker", environment=environment):
            jobs = Jobs(url)
            job = jobs.submit(submission(SPINNING_KERNEL, kernels=edit))
            wait_for(lambda: jobs.view(job).step == "Running the program")
            wedged.touch()
            report = finished(jobs, job)
            assert report.status == "ok" and any("Only your edited" in each.message for each in report.diagnostics)
            wait_for(lambda: not jobs.devices())
