"""A script's target decides where the command runs it, although the machine is chosen before the script is read."""

import pytest

import lowerlab as api
from compiler.results.report import Report
from compiler.runtime.host import processor_name
from tests.support.jobs import DOUBLE
from tests.support.processes import lowerlab

ON_LLVM = f'{DOUBLE}\ntarget = "llvm"\n'


@pytest.fixture
def script(tmp_path):
    (tmp_path / "script.py").write_bytes(ON_LLVM.encode("utf-16"))
    return str(tmp_path / "script.py")


def assert_ran_on_the_host(done):
    report = Report.model_validate_json(done.stdout)
    assert (done.returncode, report.target, report.check.verdict) == (0, "llvm", "matches")
    assert (report.device.name, report.device.driver[:4]) == (processor_name(), "LLVM")


def test_a_script_for_llvm_needs_no_opencl(script, tmp_path):
    none = {"OCL_ICD_VENDORS": str(tmp_path), "LOWERLAB_HOME": str(tmp_path / "home"), "LOWERLAB_NO_INSTALL": "1"}
    assert_ran_on_the_host(lowerlab("run", script, "--json", environment=none))


def test_a_script_for_llvm_runs_on_the_host_beside_a_device(script, playground):
    assert_ran_on_the_host(lowerlab("run", script, "--json"))
    assert_ran_on_the_host(lowerlab("run", script, "--json", "--server", playground.url))
    assert Report.model_validate_json(lowerlab("compile", script, "--json").stdout).device is None


def test_even_a_default_that_is_given_comes_before_the_script(script):
    assert Report.model_validate_json(lowerlab("compile", script, "--json", "--target", "opencl").stdout).sources.opencl


def test_the_python_api_and_shrink_read_utf16(tmp_path):
    program, schedule = tmp_path / "program.py", tmp_path / "schedule.py"
    program.write_bytes(f'```\n{DOUBLE}\ntarget_host = "opencl"\n```'.encode("utf-16"))
    schedule.write_bytes("# größe\nwrong()".encode("utf-16"))
    assert api.compile(program, host="llvm").report.status == "ok"
    error = api.compile(program, host="llvm", schedule=schedule).report.diagnostics[0]
    assert (error.pane, error.line) == ("schedule", 2)
    assert "target_host = " in lowerlab("shrink", str(program), "--seconds", "5").stdout
