"""The recorded call of real programs, and the alignment of two clocks."""

import numpy as np
import pytest

from compiler.common.side import Side
from compiler.execute import execute
from compiler.results.report import Report
from compiler.runtime import timeline as recording
from compiler.runtime.clocks import ClockReading, align
from compiler.runtime.opencl import DeviceQueue
from compiler.runtime.recorder import MAX_STEPS
from examples import EXAMPLES
from tests.support.host_programs import buffer, bundle_of, launch, loop, packed
from tests.support.mixed import MIXED
from tests.support.programs import compiled, function

TWICE = """
@R.function
def main(x: R.Tensor((8, 8), "float32")):
    a = R.matmul(x, x)
    b = R.matmul(a, x)
    c = R.matmul(b, x)
    return c
"""

CALLS_IN_A_LOOP = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def twice(x: T.int32) -> T.int32:
        T.ret(x * 2)

    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        for i in range(4):
            doubled: T.int32 = Module.twice(i)
            A[i] = doubled
"""


def recorded(text, seconds=600, **options):
    compilation = compiled(text, prepare=True, **options)
    report = execute(compilation.bundle, compilation.report, timeline_within=seconds).report
    assert (report.status, report.check.verdict) == ("ok", "matches"), report.diagnostics
    assert_consistent(report.timeline)
    return report


def steps(report, *kinds):
    return [step for step in report.timeline.steps if step.kind in kinds]


def assert_consistent(timeline):
    """What holds of any run, however fast or slow each part of it was."""
    slack = 1e-5 + (0 if timeline.clocks_agree else timeline.clock_error_ms)
    starts = [step.start_ms for step in timeline.steps]
    assert starts == sorted(starts)
    bounds = {"inputs": (-np.inf, 0), "call": (0, timeline.call_ms), "outputs": (timeline.call_ms, np.inf)}
    enclosing, queue_free_ms = [], -np.inf
    for step in timeline.steps:
        assert bounds[step.phase][0] <= step.start_ms <= step.end_ms <= bounds[step.phase][1]
        enclosing = [each for each in enclosing if each.end_ms > step.start_ms]
        assert all(each.kind in ("entry", "function") and step.end_ms <= each.end_ms for each in enclosing)
        enclosing.append(step)
        if command := step.command:
            assert max(step.start_ms, queue_free_ms) - slack <= command.start_ms <= command.end_ms
            assert command.end_ms <= (step.end_ms if step.kind == "copy" else timeline.call_ms) + slack
            queue_free_ms = command.end_ms


@pytest.mark.parametrize("call_type", ["unpacked", "packed"])
def test_a_program_on_both_sides(call_type):
    report = recorded(MIXED, call_type=call_type, dim={"n": 3})
    assert [(step.phase, step.command.kind, step.name) for step in report.timeline.steps if step.command] == [
        ("inputs", "to-device", "x"),
        ("inputs", "to-device", "const"),
        ("call", "kernel", "fused_exp_tanh_multiply_kernel"),
        ("call", "to-host", "c"),
        ("call", "to-device", "d"),
        ("call", "kernel", "add_kernel"),  # and not the other branch's
        ("outputs", "to-host", "y"),
    ]
    assert [step.name for step in steps(report, "enqueue")] == [kernel.name for kernel in report.timings.kernels]
    assert [(step.name, step.bytes) for step in steps(report, "copy") if step.phase == "call"] == [
        (copy.name, copy.bytes) for copy in report.timings.copies if copy.in_run
    ]
    functions = {step.name: step for step in steps(report, "function")}
    assert list(functions) == ["fused_exp_tanh_multiply", "sin", "compute_symbolic_expr", "add"]
    assert (functions["sin"].function, functions["sin"].origin[0]) == ("host.sin", 12)
    assert all(f"i32 @{step.function}(" in report.sources.llvm for step in report.timeline.steps)
    assert len(steps(report, "allocate")) == len(steps(report, "free")) == 3
    assert "inttoptr" not in report.sources.llvm


def test_calls_that_share_a_kernel_keep_their_own_lines():
    origins = [set(step.command.origin) & {4, 5, 6} for step in steps(recorded(TWICE), "enqueue")]
    assert origins == [{4}, {5}, {6}]


def test_the_host_alone():
    report = recorded(TWICE, target="llvm")
    assert [step.origin[0] for step in steps(report, "function")] == [4, 5, 6]
    assert not steps(report, "enqueue", "copy", "wait")

    loops = function('A: T.Buffer((4,), "int32")', "for i in range(4):\n    A[i] = A[i] + i")
    [step] = recorded(loops, target="llvm").timeline.steps
    assert (step.kind, step.name, 4 in step.origin) == ("entry", "main", True)


def test_a_bar_is_as_long_as_the_kernel_timings_say(monkeypatch):
    """The runtime reads the same events for itself, with no recorder and no alignment."""
    read, take = [], DeviceQueue.take_site_uses
    monkeypatch.setattr(DeviceQueue, "take_site_uses", lambda queue: read.append(take(queue)) or read[-1])
    monkeypatch.setattr(recording, "MOST_CALLS", 1)
    report = recorded(TWICE)
    total_ms = sum(step.command.end_ms - step.command.start_ms for step in steps(report, "enqueue"))
    assert total_ms == pytest.approx(sum(use.ms for use in read[-1].values()))
    assert (len(read), report.timings.run.count, report.timeline.calls) == (3, 1, 1)  # warm-up, timed, recorded


def test_a_long_loop_is_cut_and_counted():
    data, count = buffer("data", [4], "int32"), MAX_STEPS["call"] + 25
    module = packed([data], [loop(count, lambda i: [launch("add", [data], [2], [2])])], device=Side.DEVICE)
    source = "__kernel void add(__global int* data) { data[get_global_id(0)] += 1; }"
    bundle = bundle_of(module, {"data": np.zeros(4, np.int32)}, opencl=source, repeat=1)
    report = execute(bundle, Report(), timeline_within=600).report
    assert_consistent(report.timeline)
    assert (len(steps(report, "enqueue")), report.timeline.omitted) == (MAX_STEPS["call"], {"call": 25})
    assert [step.kind for step in report.timeline.steps[-2:]] == ["wait", "copy"]
    assert report.timings.kernels[0].launches == count


def test_a_job_with_no_time_to_spare_goes_without():
    timeline = recorded(TWICE, seconds=0, target="llvm").timeline
    assert (timeline.steps, "time limit" in timeline.reason) == ([], True)


def test_calls_in_a_loop_are_not_probed():
    timeline = recorded(CALLS_IN_A_LOOP, target="llvm").timeline
    assert (timeline.functions_timed, [step.kind for step in timeline.steps]) == (False, ["entry"])


@pytest.mark.long
def test_a_library_call():
    [example] = [each for each in EXAMPLES if each.settings.get("offload")]
    report = recorded(example.source, offload="clblast")
    calls = [step.name for step in steps(report, "enqueue") if step.command.kind == "library"]
    assert calls and calls == [kernel.name for kernel in report.timings.kernels if not kernel.groups]


def test_clocks_are_aligned_within_what_every_clock_reading_allows():
    assert align([ClockReading(1000, 10, 50), ClockReading(1100, 130, 190)]) == (-960, 10, True)
    assert align([ClockReading(1000, 10, 20), ClockReading(1100, 130, 190)]) == (-975, 5, False)
