"""`lowerlab run` and `lowerlab compile`, as a user calls them."""

import json
import socket

import numpy as np
import pytest

from compiler.results.report import Report
from tests.support.jobs import DOUBLE, ENDLESS, MISSPELT, error_of
from tests.support.processes import lowerlab

VALUES = np.arange(64, dtype="float32")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "double.py").write_text(DOUBLE)
    np.savez("inputs.npz", A=VALUES)
    return tmp_path


@pytest.fixture
def without_opencl(folder):
    (folder / "none").mkdir()
    return {"OCL_ICD_VENDORS": str(folder / "none"), "LOWERLAB_HOME": str(folder / "home"), "LOWERLAB_NO_INSTALL": "1"}


def assert_doubles_the_inputs(*options, environment=None):
    arguments = ("double.py", "--json", "--inputs", "inputs.npz", "--outputs", "out.npz", "--repeat", "3", *options)
    done = lowerlab("run", *arguments, environment=environment)
    report = Report.model_validate_json(done.stdout)
    assert (done.returncode, report.check.verdict, report.timings.run.count) == (0, "matches", 3)
    with np.load("out.npz") as outputs:
        np.testing.assert_array_equal(outputs["B"], VALUES * 2)
    return report


def test_run_here():
    assert assert_doubles_the_inputs().timings.kernels


def test_run_on_a_server_needs_no_local_device(playground, without_opencl):
    assert assert_doubles_the_inputs("--server", playground.url, environment=without_opencl).timings.kernels


def test_llvm_needs_no_opencl(folder, without_opencl):
    assert assert_doubles_the_inputs("--target", "llvm", environment=without_opencl).device.kind == "cpu"
    assert [each.name for each in (folder / "home").iterdir()] == ["cache"]  # nothing was set up


def test_opencl_without_a_device_still_shows_the_kernels(without_opencl):
    done = lowerlab("run", "double.py", "--json", environment=without_opencl)
    report = Report.model_validate_json(done.stdout)
    assert (done.returncode, error_of(report).code, report.profile) == (3, "no-device", "generic-gpu")
    assert "__kernel" in report.sources.opencl
    assert "apt install pocl-opencl-icd" in done.stderr


def test_a_person_sees_the_device_the_kernel_and_the_verdict():
    done = lowerlab("run", "-", input=DOUBLE)
    assert (done.returncode, done.stderr) == (0, "")
    for words in ("Device: ", "float32[64]", "double_kernel", "fastest of 10", "Reference: matches."):
        assert words in done.stdout


def test_a_fault_is_shown_under_its_line(folder):
    (folder / "bad.py").write_text(MISSPELT)
    done = lowerlab("run", "bad.py")
    lines = done.stderr.splitlines()
    assert done.returncode == 1
    assert lines[0].startswith("error[undefined-name]: ")
    assert lines[1:4] == [
        "   --> bad.py:4:16",
        "   4 |         B[i] = Alpha[i] * T.float32(2)",
        "     |                ^^^^^",
    ]
    assert "  fix: " in done.stderr


def test_the_compile_time_limit_keeps_the_passes():
    done = lowerlab("run", "-", "--json", input=ENDLESS, environment={"LOWERLAB_COMPILE_SECONDS": "2"})
    report = Report.model_validate_json(done.stdout)
    assert (done.returncode, error_of(report).code) == (1, "limit-exceeded")
    assert "compile time limit of 2 s" in error_of(report).message
    assert report.passes and report.sources.opencl


def test_a_program_that_never_ends_is_stopped():
    done = lowerlab("run", "-", "--json", "--target", "llvm", input=ENDLESS, environment={"LOWERLAB_RUN_SECONDS": "1"})
    report = Report.model_validate_json(done.stdout)
    assert (done.returncode, report.status, error_of(report).code) == (1, "failed", "limit-exceeded")
    assert "run time limit of 1 s" in error_of(report).message


def test_the_memory_limit():
    program = DOUBLE.replace("64", "60000000")
    done = lowerlab("run", "-", "--json", "--target", "llvm", input=program, environment={"LOWERLAB_MEMORY_MB": "200"})
    error = error_of(Report.model_validate_json(done.stdout))
    assert (done.returncode, error.code) == (1, "limit-exceeded")
    assert "memory limit of 200 MB" in error.message


def test_a_dump_holds_every_stage_and_needs_no_device(folder, without_opencl):
    done = lowerlab("compile", "double.py", "--dump", "a/b", "--json", environment=without_opencl)
    report = json.loads(done.stdout)
    stages = [f"{number:02}-{summary['name']}.py" for number, summary in enumerate(report["passes"])]
    assert (done.returncode, report["profile"]) == (0, "generic-gpu")
    assert sorted(file.name for file in (folder / "a/b").iterdir()) == [*stages, "host.ll", "host.s", "kernels.cl"]
    assert (folder / "a/b/kernels.cl").read_text() == report["sources"]["opencl"]

    again = lowerlab("compile", f"a/b/{stages[-1]}", environment=without_opencl)
    assert again.returncode == 0 and "__kernel" in again.stdout


def test_a_schedule_is_read_from_its_file(folder):
    (folder / "schedule.py").write_text("\nsch.get_block(\n")
    done = lowerlab("compile", "double.py", "--schedule", "schedule.py")
    assert done.returncode == 1 and "--> schedule.py:2" in done.stderr


def test_the_users_modules_do_not_stand_in_for_ours(folder):
    for name in ("tasks.py", "compiler.py"):
        (folder / name).write_text("raise SystemExit('the wrong module')")
    done = lowerlab("compile", "double.py", "--json", environment={"PYTHONSAFEPATH": "1"})  # as the installed script
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.py"], "absent.py"),
        (["double.py", "--dim", "n"], "NAME=NUMBER"),
        (["double.py", "--repeat", "0"], "--repeat"),
        (["double.py", "--outputs", "absent/out.npz"], "no folder"),
        (["double.py", "--server", "127.0.0.1"], "whole URL"),
        (["double.py", "--device", "abacus"], "No device matches `abacus`"),
    ],
)
def test_wrong_usage(arguments, words):
    done = lowerlab("run", *arguments)
    assert done.returncode == 2
    assert words in done.stderr and "Traceback" not in done.stderr


def test_a_server_that_is_not_listening():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        done = lowerlab("run", "double.py", "--server", f"http://127.0.0.1:{reserved.getsockname()[1]}")
    assert (done.returncode, done.stdout) == (3, "")
    assert "Is `lowerlab serve` running" in done.stderr
