"""The second half of a job: build a bundle for this machine, run it, judge its outputs and time it."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

from compiler.common.arrays import Array
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.reference.compare import Judgement, judge
from compiler.results.bundle import Bundle
from compiler.results.report import DeviceSummary, Report
from compiler.runtime import timing
from compiler.runtime.host import processor_name
from compiler.runtime.jit import JitEntry
from compiler.runtime.loaded import LoadedProgram
from compiler.runtime.timeline import record_timeline

if TYPE_CHECKING:
    from compiler.runtime.opencl import DeviceQueue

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
) -> Execution:
    """Completes the compilation's report. This never raises, though a user's program can crash or hang the process.

    A timeline takes further calls, after the timed ones. To ask for one, give the seconds that the whole job may take.
    """
    deadline = None if timeline_within is None else time.perf_counter() + timeline_within
    job = _Job(bundle, report, on_step or (lambda step: None), deadline)
    try:
        job.run()
    except DiagnosticError as error:
        job.stop(error.diagnostic)
    except MemoryError:
        message = "The host ran out of memory while running the program."
        job.stop(Diagnostic(code="limit-exceeded", message=message, fix="Use smaller shapes."))
    except Exception as error:
        job.stop(
            Diagnostic(
                code="internal",
                message=f"lowerlab itself failed in the `{job.step}` step: {type(error).__name__}: {error}",
                fix="This is our bug, not your program's. Please report it, with the program and its options.",
                detail=traceback.format_exc(),
            )
        )
    return Execution(job.report, job.outputs)


class _Job:
    """The report is brought up to date after every step, so that a failure leaves what was learnt before it."""

    def __init__(self, bundle: Bundle, report: Report, on_step: Callable[[str], None], deadline: float | None) -> None:
        self.bundle = bundle
        self.program = bundle.program
        self.report = report
        self.outputs: dict[str, Array] = {}
        self.step = "build"
        self._on_step = on_step
        self._deadline = deadline
        self._called = False

    def run(self) -> None:
        self._begin("build")
        device = self._open_device()
        start = time.perf_counter()
        with closing(JitEntry(self.program)) as entry:
            self._build_kernels(device, llvm_ms=_ms_since(start))
            self._begin("run")
            with closing(LoadedProgram(self.bundle, entry, device)) as loaded:
                first = self._run_for_outputs(loaded)
                self._begin("time")
                self._time(loaded, first, simulated=device is not None and device.description.kind == "simulator")
                if self._deadline is not None:
                    left_ms = -_ms_since(self._deadline)
                    recorded = record_timeline(self.bundle, loaded, device, self.report.timings, left_ms)
                    self.report = self.report.replace(timeline=recorded)

    def stop(self, diagnostic: Diagnostic) -> None:
        self.report = self.report.stopped("failed", diagnostic)
        if self._called and self.step == "run":
            self.report = self.report.replace(check=self.report.check.replace(reason="The program did not finish."))

    def _begin(self, step: str) -> None:
        self.step = step
        self._on_step(step)

    def _open_device(self) -> DeviceQueue | None:
        if self.program.memory == "llvm":
            driver = "LLVM " + ".".join(map(str, llvm.llvm_version_info))
            self.report = self.report.replace(device=DeviceSummary(name=processor_name(), kind="cpu", driver=driver))
            return None
        from compiler.runtime.devices import open_device  # only now, so that `--target llvm` never loads OpenCL

        device = open_device(self.program.device)
        found = device.description
        self.report = self.report.replace(device=DeviceSummary(name=found.name, kind=found.kind, driver=found.driver))
        return device

    def _build_kernels(self, device: DeviceQueue | None, llvm_ms: float) -> None:
        driver_ms = 0.0
        if device and not all(site.is_library for site in self.program.launch_sites):
            start = time.perf_counter()
            device.build(self.program.opencl, self.program.opencl_origins)
            driver_ms = _ms_since(start)
        self._record(build_ms=llvm_ms + driver_ms, llvm_build_ms=llvm_ms, driver_build_ms=driver_ms)

    def _run_for_outputs(self, loaded: LoadedProgram) -> timing.TimedCall:
        self._called = True
        first = loaded.call()
        self.outputs = loaded.read_outputs()
        self._record(copies=loaded.copies)
        self.report = self.report.judged(*self._judge())
        return first

    def _judge(self) -> Judgement:
        judgement = judge(self.outputs, self.bundle.expected, self.bundle.slack, self.program.unchecked_reason)
        if judgement[0].verdict != "differs" or self.program.original is None:
            return judgement
        from compiler.reference.disputes import settle  # only now, since it needs the IR

        left = self._deadline - time.perf_counter() if self._deadline else _SECONDS_FOR_A_DISPUTE
        return settle(self.outputs, self.bundle, _SHARE_FOR_A_DISPUTE * left)

    def _time(self, loaded: LoadedProgram, first: timing.TimedCall, *, simulated: bool) -> None:
        has_built = any(site.is_library for site in self.program.launch_sites)  # a library builds in its first call
        if simulated or (first.ms > timing.SLOWEST_REPEATED_MS and not has_built):
            calls = [first]
        else:
            calls = timing.repeat_calls(loaded.call_afresh, self.program.repeat)
        run = timing.summarize([call.ms for call in calls], first.ms)
        self._record(run_ms=run.ms, run=run, kernels=timing.kernel_timings(self.program, first, calls))

    def _record(self, **timings: Any) -> None:
        self.report = self.report.replace(timings=self.report.timings.replace(**timings))


def _ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000
