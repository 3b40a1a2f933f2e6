"""The second half of a job: build a bundle for this machine, run it, judge its outputs and time it."""

from __future__ import annotations

import math
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.side import Side
from compiler.job.engines import OUR_ENGINE
from compiler.reference.compare import Judgement, judge
from compiler.results.bundle import BuiltProgram, Bundle
from compiler.results.kernel_edit import on_edited_lines, with_verdict_on_edit
from compiler.results.report import Check, DeviceSummary, EngineSummary, Guilty, Report
from compiler.results.suspect import with_blame
from compiler.runtime import timing
from compiler.runtime.beside_generated import time_beside_generated
from compiler.runtime.host import processor_name
from compiler.runtime.jit import JitEntry
from compiler.runtime.loaded import LoadedProgram
from compiler.runtime.timeline import record_timeline

if TYPE_CHECKING:
    from compiler.runtime.opencl import DeviceQueue

_LACKS_A_TYPE = "not supported by OpenCL implementation"  # from TVM's own `#error`, for halves and doubles
_SECONDS_FOR_A_DISPUTE = 150.0  # where the job has no limit
_SHARE_FOR_A_DISPUTE = 0.8  # of the time that is left; the timed calls come after it


@dataclass(frozen=True)
class Execution:
    report: Report
    outputs: dict[str, Array]


def execute(
    bundle: Bundle,
    report: Report,
    on_step: Callable[[str], None] | None = None,
    *,
    timeline_within: float | None = None,
    before_generated: Callable[[Execution], None] | None = None,
) -> Execution:
    """Completes the compilation's report. This never raises, though a user's program can crash or hang the process.

    A timeline takes further calls, after the timed ones. To ask for one, give the seconds that the whole job may take.
    `before_generated` is given an edit's result before the kernels that it replaces are run, which may crash.
    """
    deadline = None if timeline_within is None else time.perf_counter() + timeline_within
    step, so_far = "", Execution(report, {})
    try:
        for current, learnt in (_steps_on_engine if bundle.program.engine_job else _steps)(bundle, report, deadline):
            if on_step and current != step:
                on_step(current)
            if before_generated and current == "compare":
                before_generated(learnt)
            step, so_far = current, learnt
        return so_far
    except Exception as error:
        stopped = so_far.report.stopped("failed", _as_diagnostic(error, step))
        return Execution(stopped, so_far.outputs)


def _steps(bundle: Bundle, report: Report, deadline: float | None) -> Iterator[tuple[str, Execution]]:
    """Yields the step that it is in, with all that has been learnt so far, so that a failure loses none of it."""
    program = bundle.program
    yield "build", Execution(report, {})
    device = _open_device(program)
    report = report.replace(device=_summary(device))
    yield "build", Execution(report, {})
    start = time.perf_counter()
    with closing(JitEntry(program)) as entry:
        llvm_ms, driver_ms = _ms_since(start), _build_kernels(program, device, report.engine)
        report = _timed(report, build_ms=llvm_ms + driver_ms, llvm_build_ms=llvm_ms, driver_build_ms=driver_ms)
        yield "run", Execution(report, {})
        with closing(LoadedProgram(bundle, entry, device)) as loaded:
            report = report.replace(check=report.check.replace(reason="The program did not finish."))
            yield "run", Execution(report, {})
            first, outputs = loaded.call(), loaded.read_outputs()
            report = _timed(report, copies=loaded.copies).judged(*_judge(outputs, bundle, report, deadline))
            report = with_blame(report, program.suspect)
            yield "time", Execution(report, outputs)
            report = _timed(report, **_time(program, loaded, first, device, deadline))
            yield "time", Execution(report, outputs)
            if program.generated_opencl:
                yield "compare", Execution(with_verdict_on_edit(report), outputs)
                report = _beside_generated(bundle, report, entry, loaded, first, deadline)
                yield "time", Execution(report, outputs)
            if deadline is not None:
                timeline = record_timeline(bundle, loaded, device, report.timings, left_ms=-_ms_since(deadline))
                yield "time", Execution(report := report.replace(timeline=timeline), outputs)
        if device and program.suspect and report.check.guilty and report.check.guilty.kind == "codegen":
            guilty = Guilty(kind="driver", name=device.description.driver)
            if _is_right_unoptimised(bundle, report, entry, device, deadline):
                yield "time", Execution(with_blame(report, program.suspect.replace(guilty=guilty)), outputs)


def _beside_generated(
    bundle: Bundle,
    report: Report,
    entry: JitEntry,
    edited: LoadedProgram,
    first: timing.TimedCall,
    deadline: float | None,
) -> Report:
    """The job's result is the edit's, so nothing that goes wrong with the generated kernels fails it."""

    def check(outputs: dict[str, Array]) -> Check:
        return _judge(outputs, bundle, report, deadline)[0]

    needed_ms = 2 * (report.timings.build_ms + first.ms + 1000 * timing.BUDGET_SECONDS)
    with suppress(DiagnosticError):
        if (deadline is None or -_ms_since(deadline) > needed_ms) and (device := _open_device(bundle.program)):
            timings = time_beside_generated(bundle, entry, edited, first, device, check, report.timings)
            report = report.replace(timings=timings)
    return with_verdict_on_edit(report)


def _steps_on_engine(bundle: Bundle, report: Report, deadline: float | None) -> Iterator[tuple[str, Execution]]:
    """Like `_steps`, for a program that TVM's own runtime runs."""
    from compiler.engines.installed import installed_engine  # only now, since it needs the IR
    from compiler.engines.tvm.running import TvmRun

    assert bundle.program.engine_job
    installed, start = installed_engine(bundle.program.engine_job.engine), time.perf_counter()
    report = report.replace(device=DeviceSummary(name=processor_name(), kind="cpu", driver=f"TVM {installed.version}"))
    yield "build", Execution(report, {})
    with closing(TvmRun(bundle, installed)) as run:
        run.wait_until_built()
        report = _timed(report, build_ms=_ms_since(start))
        yield "run", Execution(report, {})
        outputs, (first, *calls) = run.finish()
    report = with_blame(report.judged(*_judge(outputs, bundle, report, deadline)), bundle.program.suspect)
    samples = timing.summarize(calls or [first], first)
    yield "time", Execution(_timed(report, run_ms=samples.ms, run=samples), outputs)


def _is_right_unoptimised(
    bundle: Bundle, report: Report, entry: JitEntry, device: DeviceQueue, deadline: float | None
) -> bool:
    """A mistake of the code generator's is in the source, and stays. One of the driver's optimiser goes."""
    device.build(bundle.program.opencl, optimises=False)
    with closing(LoadedProgram(bundle, entry, device)) as loaded:
        loaded.call()
        return _judge(loaded.read_outputs(), bundle, report, deadline)[0].verdict != "differs"


def _open_device(program: BuiltProgram) -> DeviceQueue | None:
    if program.memory is Side.HOST:
        return None
    from compiler.runtime.devices import open_device  # only now, so that `--target llvm` never loads OpenCL

    return open_device(program.device)


def _summary(device: DeviceQueue | None) -> DeviceSummary:
    if device is None:
        driver = "LLVM " + ".".join(map(str, llvm.llvm_version_info))
        return DeviceSummary(name=processor_name(), kind="cpu", driver=driver)
    return DeviceSummary(name=device.description.name, kind=device.description.kind, driver=device.description.driver)


def _build_kernels(program: BuiltProgram, device: DeviceQueue | None, engine: EngineSummary) -> float:
    """Returns the milliseconds that the driver took."""
    if device is None or all(site.is_library for site in program.launch_sites):
        return 0.0
    start = time.perf_counter()
    try:
        device.build(program.opencl, program.opencl_origins)
    except DiagnosticError as error:
        if program.generated_opencl and error.diagnostic.code == "driver-build-failed":
            raise DiagnosticError(on_edited_lines(error.diagnostic)) from None
        if engine.name == OUR_ENGINE or error.diagnostic.code != "driver-build-failed":
            raise
        if _LACKS_A_TYPE in error.diagnostic.message:
            fix = "Use float32, another `--device`, or `--target llvm`."
            raise DiagnosticError(error.diagnostic.replace(code="missing-extension", fix=fix)) from None
        message = f"TVM {engine.version} wrote OpenCL C that does not compile. {error.diagnostic.message}"
        fix = "Read that line of the OpenCL C. The driver's whole build log comes with this diagnostic."
        raise DiagnosticError(error.diagnostic.replace(code="engine-error", message=message, fix=fix)) from None
    return _ms_since(start)


def _judge(outputs: dict[str, Array], bundle: Bundle, report: Report, deadline: float | None) -> Judgement:
    judgement = judge(outputs, bundle.expected, bundle.slack, bundle.program.unchecked_reason)
    if judgement[0].verdict != "differs" or bundle.program.original is None:
        return judgement
    from compiler.disputes import settle  # only now, since it needs the IR

    left = deadline - time.perf_counter() if deadline else _SECONDS_FOR_A_DISPUTE
    return settle(outputs, bundle, _SHARE_FOR_A_DISPUTE * left, report.timings.reference_once_ms / 1000)


def _time(
    program: BuiltProgram,
    loaded: LoadedProgram,
    first: timing.TimedCall,
    device: DeviceQueue | None,
    deadline: float | None,
) -> dict[str, Any]:
    is_simulated = device is not None and device.description.kind == "simulator"
    left_ms = math.inf if deadline is None else -_ms_since(deadline)
    is_slow = timing.is_too_slow_to_repeat(first, left_ms) and not program.libraries  # which build in their first call
    calls = [first] if is_simulated or is_slow else timing.repeat_calls(loaded.call_afresh, program.repeat)
    run = timing.summarize([call.ms for call in calls], first.ms)
    return {"run_ms": run.ms, "run": run, "kernels": timing.kernel_timings(program, first, calls)}


def _timed(report: Report, **timings: Any) -> Report:
    return report.replace(timings=report.timings.replace(**timings))


def _as_diagnostic(error: Exception, step: str) -> Diagnostic:
    if isinstance(error, DiagnosticError):
        return error.diagnostic
    if isinstance(error, MemoryError):
        message = "The host ran out of memory while running the program."
        return Diagnostic(code="limit-exceeded", message=message, fix="Use smaller shapes.")
    return Diagnostic(
        code="internal",
        message=f"lowerlab itself failed in the `{step}` step: {type(error).__name__}: {error}",
        fix="This is our bug, not your program's. Please report it, with the program and its options.",
        detail=traceback.format_exc(),
    )


def _ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000
