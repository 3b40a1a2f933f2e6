"""Running bundles on the host and on a real OpenCL device."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

from compiler.common.side import Side
from compiler.execute import execute
from compiler.ir import build
from compiler.ir.expr import ShiftLeft
from compiler.ir.stmt import Allocate, Assert
from compiler.job.choose import choose_device
from compiler.job.machine import Host
from compiler.results.report import Report, Timings
from compiler.runtime import events, timing
from compiler.runtime.devices import list_devices
from compiler.runtime.host import processor_name, this_host
from compiler.runtime.launch import SiteUse
from compiler.runtime.opencl import MAX_PENDING_LAUNCHES
from compiler.runtime.timing import TimedCall, is_too_slow_to_repeat
from tests.support.host_programs import (
    HERE,
    buffer,
    bundle_of,
    failure,
    launch,
    line,
    load,
    loop,
    outputs,
    packed,
    run,
    store,
    var,
)

# One source for most tests, so that a driver with a cache builds it once.
KERNELS = """
__kernel void add(__global int* data, int amount) { data[get_global_id(0)] += amount; }
__kernel void copy(__global int* to, __global int* from) { to[get_global_id(0)] = from[get_global_id(0)]; }
__kernel void place(__global int* data) {
  int flat = (get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0);
  data[flat] = get_group_id(0) + 10 * get_group_id(1) + 100 * get_group_id(2);
}
__kernel void scalars(uchar flag, char tiny, __global long* data, ushort small, long large, float part) {
  data[0] = flag; data[1] = tiny; data[2] = small; data[3] = large; data[4] = part * 4;
}
__kernel __attribute__((reqd_work_group_size(2, 1, 1))) void in_pairs(__global int* data) { data[0] = 1; }
"""
ROOT = Path(__file__).parents[3]
DATA = buffer("data", [4], "int32")
ZEROS = {"data": np.zeros(4, np.int32)}


@pytest.fixture(scope="module")
def device():
    return choose_device(list_devices(), None)


def on_device(params, *body):
    return packed(params, body, device=Side.DEVICE)


def increment():
    return packed([DATA], [loop(4, lambda i: [store(DATA, i, build.add(load(DATA, i), 1))])])


def test_a_run_fills_the_report(device):
    scratch, steps = buffer("scratch", [4], "int32"), []
    module = on_device(
        [DATA],
        Allocate(scratch, origin=HERE),
        launch("copy", [scratch, DATA], [2], [2], at=4),
        loop(3, lambda i: [launch("add", [scratch, i], [2], [2], at=6)]),
        launch("copy", [DATA, scratch], [2], [2], at=7),
    )
    values, wanted = {"data": np.int32([1, 2, 3, 4])}, {"data": np.int32([4, 5, 6, 7])}
    bundle = bundle_of(module, values, opencl=KERNELS, expected=wanted, repeat=5, device=device.id)
    execution = execute(bundle, Report(timings=Timings(compile_ms=12)), steps.append)
    report, timings = execution.report, execution.report.timings

    assert (report.status, report.check.verdict, steps) == ("ok", "matches", ["build", "run", "time"])
    assert execution.outputs["data"].tolist() == [4, 5, 6, 7]
    assert bundle.values["data"].tolist() == [1, 2, 3, 4]
    assert (report.device.name, report.device.kind) == (device.name, device.kind)
    assert [(row.name, row.launches, row.lines, row.groups, row.group_size, row.count) for row in timings.kernels] == [
        ("copy", 1, [4], [2], [2], 5),
        ("add", 3, [6], [2], [2], 5),
        ("copy", 1, [7], [2], [2], 5),
    ]
    assert [(row.direction, row.bytes) for row in timings.copies] == [("to-device", 16), ("to-host", 16)]
    assert timings.compile_ms == 12
    assert timings.build_ms == timings.llvm_build_ms + timings.driver_build_ms > timings.llvm_build_ms > 0
    assert 0 < timings.run_ms == timings.run.ms <= timings.run.median_ms


def test_a_difference_from_the_reference_is_wrong():
    report = run(increment(), ZEROS, expected={"data": np.int32([1, 1, 1, 2])}).report
    assert (report.status, report.check.verdict, report.diagnostics[0].code) == ("wrong", "differs", "wrong-result")


def test_every_timed_call_sees_fresh_inputs():
    untouched = Assert(build.equal(load(DATA, 0), 0), "data was not restored", origin=HERE)
    execution = run(packed([DATA], [untouched, store(DATA, 0, 5)]), ZEROS, repeat=7)
    assert (execution.report.status, execution.report.timings.run.count) == ("ok", 7)
    assert execution.outputs["data"].tolist() == [5, 0, 0, 0]


def test_repeating_stops_when_the_budget_is_spent():
    assert len(timing.repeat_calls(lambda: timing.TimedCall(1.0, {}), 100, budget_seconds=0)) == 1


def test_statistics():
    samples = timing.summarize([5, 1, 3, 2, 40], warmup_ms=90)
    assert (samples.ms, samples.median_ms, samples.spread_ms, samples.warmup_ms, samples.count) == (1, 3, 3, 90, 5)


def test_inputs_may_have_any_layout_and_byte_order():
    backwards = np.arange(8, dtype=">i4")[::-2]
    assert outputs(increment(), {"data": backwards})["data"].tolist() == [8, 6, 4, 2]


def test_scalars_reach_a_kernel_as_their_c_types():
    given = {"flag": True, "tiny": np.int8(-3), "small": np.uint16(65535), "large": -(2**40), "part": np.float16(2.75)}
    flag, tiny, small, large, part = (var(name, np.asarray(value).dtype.name) for name, value in given.items())
    data = buffer("data", [5], "int64")
    arguments = [flag, tiny, data, small, large, part]
    module = on_device(arguments, launch("scalars", arguments, [1], [1]))
    found = outputs(module, {**given, "data": np.zeros(5, np.int64)}, opencl=KERNELS)
    assert found["data"].tolist() == [1, -3, 65535, -(2**40), 11]


def test_a_grid_of_three_axes():
    data = buffer("data", [4, 6, 2], "int32")
    module = on_device([data], launch("place", [data], [2, 3, 4], [1, 2, 1]))
    z, y, x = np.indices((4, 6, 2))
    found = outputs(module, {"data": np.zeros((4, 6, 2), np.int32)}, opencl=KERNELS)
    np.testing.assert_array_equal(found["data"], x + 10 * (y // 2) + 100 * z)


@pytest.mark.parametrize("count", [0, -5])
def test_empty_launches_and_tensors_and_rank_zero(count):
    size = var("size")
    empty, single, scratch = buffer("empty", [0, 3], "int32"), buffer("single", [], "int32"), buffer("scratch", [size])
    module = on_device(
        [empty, single, size],
        Allocate(scratch, origin=HERE),
        launch("add", [empty, 1], [size], [2]),
        launch("add", [scratch, 1], [size, size], [size, size]),
        launch("add", [single, 5], [1], [1], at=8),
    )
    values = {"empty": np.zeros((0, 3), np.int32), "single": np.int32(2), "size": np.int32(count)}
    execution = run(module, values, opencl=KERNELS)
    assert execution.outputs["empty"].shape == (0, 3)
    assert (execution.outputs["single"].shape, execution.outputs["single"]) == ((), 7)
    assert [row.lines for row in execution.report.timings.kernels] == [[8]]


def test_more_launches_than_are_kept_pending():
    count = MAX_PENDING_LAUNCHES + 10
    module = on_device([DATA], loop(count, lambda i: [launch("add", [DATA, 1], [2], [2])]))
    execution = run(module, ZEROS, opencl=KERNELS, repeat=1)
    assert execution.outputs["data"].tolist() == [count] * 4
    assert execution.report.timings.kernels[0].launches == count


def test_a_group_over_the_devices_limit(device):
    limit = device.profile.max_work_group_size
    module = on_device([DATA], launch("add", [DATA, 1], [1, 1], [limit, 2], at=9))
    diagnostic = failure(module, ZEROS, opencl=KERNELS)
    assert (diagnostic.code, diagnostic.line) == ("work-group-too-large", 9)
    assert f"{2 * limit} work-items" in diagnostic.message
    assert f"allows {limit}" in diagnostic.message


def test_a_group_that_only_the_driver_refuses():
    diagnostic = failure(on_device([DATA], launch("in_pairs", [DATA], [1], [4], at=9)), ZEROS, opencl=KERNELS)
    assert (diagnostic.code, diagnostic.line) == ("work-group-too-large", 9)
    assert "the driver refuses" in diagnostic.message


@pytest.mark.parametrize(
    ("room", "code", "words"),
    [(2, "work-group-too-large", "so many registers"), (4, "device-failed", "bytes of local memory")],
)
def test_a_launch_that_is_out_of_resources(monkeypatch, room, code, words):
    """No driver for a processor gives that answer, so it is put into this one's mouth."""

    def refuse(*arguments):
        raise cl.RuntimeError(cl._cl._ErrorRecord("", cl.status_code.OUT_OF_RESOURCES, ""))

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", refuse)
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *arguments: room)
    diagnostic = failure(on_device([DATA], launch("add", [DATA, 1], [1], [4], at=9)), ZEROS, opencl=KERNELS)
    assert (diagnostic.code, diagnostic.line) == (code, 9) and words in diagnostic.message


def test_the_host_times_a_device_that_has_no_timer(monkeypatch):
    monkeypatch.setattr(cl.Device, "profiling_timer_resolution", 0)
    monkeypatch.setattr(events, "perf_counter_ns", itertools.count(0, 7_000_000).__next__)
    timings = run(on_device([DATA], launch("add", [DATA, 1], [1], [4])), ZEROS, opencl=KERNELS).report.timings
    assert {each.ms for each in (*timings.kernels, *timings.copies)} == {7}


def test_too_many_groups():
    report = run(on_device([DATA], launch("add", [DATA, 1], [2**31], [1], at=9)), ZEROS, opencl=KERNELS).report
    assert (report.status, report.diagnostics[0].code, report.diagnostics[0].line) == ("failed", "limit-exceeded", 9)
    assert "2,147,483,648 work-groups" in report.diagnostics[0].message
    assert (report.check.verdict, report.check.reason) == ("skipped", "The program did not finish.")


def test_too_much_shared_memory(device):
    source = f"""__kernel void hoard(__global int* data) {{
      __local volatile int tile[{device.profile.local_memory_bytes}];
      tile[data[0]] = 1;
      data[1] = tile[data[2]];
    }}"""
    diagnostic = failure(on_device([DATA], launch("hoard", [DATA], [1], [1])), ZEROS, opencl=source)
    assert diagnostic.code == "local-memory-too-large"
    assert f"{4 * device.profile.local_memory_bytes:,} bytes" in diagnostic.message


@pytest.mark.parametrize("memory", [None, "opencl"])
@pytest.mark.parametrize("extent", [2**16, 2**32])  # the second would wrap around to 0 bytes
def test_out_of_memory(memory, extent):
    size = var("size", "int64")
    module = packed([size], [Allocate(buffer("scratch", [size, size]), origin=line(3))], device=memory)
    diagnostic = failure(module, {"size": extent})
    assert (diagnostic.code, diagnostic.line) == ("limit-exceeded", 3)


def test_the_drivers_log_leads_back_to_the_users_lines():
    source = "__kernel void broken(__global int* data) {\n  data[0] = missing;\n  data[1] = exp(data);\n}\n"
    diagnostic = failure(on_device([DATA], launch("broken", [DATA], [1], [1])), ZEROS, opencl=source)
    assert (diagnostic.code, diagnostic.line) == ("driver-build-failed", 102)
    assert [related.line for related in diagnostic.related] == [103]
    assert "missing" in diagnostic.message
    assert "missing" in diagnostic.detail


def test_a_device_that_is_gone():
    assert failure(on_device([DATA]), ZEROS, device="unplugged").code == "no-device"


def test_a_foreign_triple_is_not_run():
    diagnostic = failure(increment(), ZEROS, host=Host(triple="riscv64-linux-gnu"))
    assert diagnostic.code == "foreign-host"
    assert "riscv64-linux-gnu" in diagnostic.message
    assert this_host().triple in diagnostic.message


@pytest.mark.skipif("-xop" not in this_host().features.split(","), reason="needs an x86 processor without XOP")
def test_another_model_runs_only_if_its_code_uses_nothing_that_is_missing():
    triple = this_host().triple.replace("-unknown", "")
    with_xop = Host(triple=triple, cpu="x86-64", features="+xop")
    assert outputs(packed([DATA], [store(DATA, 0, 3)]), ZEROS, host=with_xop)["data"][0] == 3
    lanes = build.ramp(build.index(0, HERE), 1, 4)
    shifted = build.binary(ShiftLeft, 7, load(DATA, lanes))  # XOP has an instruction for this
    assert failure(packed([DATA], [store(DATA, lanes, shifted)]), ZEROS, host=with_xop).code == "foreign-host"


def test_our_own_fault_is_a_diagnostic_too():
    diagnostic = failure(increment(), ZEROS, llvm="not LLVM IR")
    assert diagnostic.code == "internal"
    assert "Traceback" in diagnostic.detail


def in_new_process(script, launcher=(), **environment):
    preamble = "import sys\nfrom tests.support.host_programs import *\ndata = buffer('data', [1], 'int32')\n"
    command = [*launcher, sys.executable, "-c", preamble + script]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | environment, text=True).splitlines()


def test_the_host_alone_loads_no_opencl():
    assert in_new_process(
        "device = run(packed([data], [store(data, 0, 1)]), {'data': np.int32([0])}).report.device\n"
        "print(device.name, device.kind, 'pyopencl' in sys.modules, sep='\\n')"
    ) == [processor_name(), "cpu", "False"]


def test_no_driver_means_no_devices(tmp_path):
    assert in_new_process(
        "from compiler.runtime.devices import list_devices\n"
        "print(list_devices())\n"
        "print(failure(packed([data], [], device=Side.DEVICE), {'data': np.int32([0])}).code)",
        OCL_ICD_VENDORS=str(tmp_path),
    ) == ["[]", "no-device"]


def test_a_simulator_is_called_once(oclgrind_path):
    assert in_new_process(
        "from compiler.runtime.devices import list_devices\n"
        "[device] = list_devices()\n"
        "module = packed([data], [launch('add', [data, 3], [1], [1])], device=Side.DEVICE)\n"
        f"done = run(module, {{'data': np.int32([4])}}, opencl={KERNELS!r}, device=device.id, repeat=10)\n"
        "print(done.report.device.kind, device.profile.kind, done.report.timings.run.count, done.outputs['data'])",
        launcher=[oclgrind_path],
    ) == ["simulator gpu 1 [7]"]


@pytest.mark.parametrize(
    ("kernels_ms", "left_ms", "is_only"),
    [(600, 60_000, False), (14_000, 60_000, True), (600, 20_000, True), (None, 60_000, True)],
)
def test_a_long_first_call_is_repeated_if_the_driver_may_have_spent_it_building(kernels_ms, left_ms, is_only):
    sites = {} if kernels_ms is None else {0: SiteUse(None, 1, kernels_ms)}
    assert is_too_slow_to_repeat(TimedCall(15_000, sites), left_ms) == is_only
