"""lowerlab, taken through the steps of a job and timed as a report's `run_ms` is."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path

import compiler.frontends.onnx.model  # noqa: F401  (a job would import it while it is timed)
from benchmarks.contenders.base import Contender, peak_resident_bytes
from benchmarks.model_tasks import Call
from compiler.common.arrays import Array, pack_arrays
from compiler.compile import Compilation, compile_request
from compiler.job.choose import choose_device, needs_device
from compiler.job.machine import Machine
from compiler.job.options import Options
from compiler.job.requests import request_for
from compiler.job.submission import Submission
from compiler.reference.compare import judge
from compiler.runtime.devices import list_devices, open_device
from compiler.runtime.host import processor_name, this_host
from compiler.runtime.jit import JitEntry
from compiler.runtime.loaded import LoadedProgram
from lowerlab.loading import load


class Ours(Contender):
    options = Options()

    def __init__(self, device: str | None) -> None:
        self._device = choose_device(list_devices(), device)
        self._machine = Machine(host=this_host(), device=self._device)
        self._held = ExitStack()
        open_device(self._device.id)

    def describe(self) -> str:
        return f"lowerlab {version('lowerlab')}"

    def describe_hardware(self) -> str:
        device = self._device
        return f"{processor_name()}. OpenCL device: {device.name} ({device.kind}), driver {device.driver}"

    def load(self, model: Path, inputs: dict[str, Array]) -> None:
        self._held.close()
        compilation = self._compile(model, inputs)
        assert compilation.bundle
        self._bundle, self._reference_ms = compilation.bundle, compilation.report.timings.reference_ms
        program, queue = self._bundle.program, open_device(self._device.id) if needs_device(self.options) else None
        entry = self._held.enter_context(closing(JitEntry(program)))
        if queue:
            queue.build(program.opencl, program.opencl_origins)
        self._loaded = self._held.enter_context(closing(LoadedProgram(self._bundle, entry, queue)))

    def call(self) -> None:
        self._loaded.call()

    def timed_call(self) -> float:
        return self._loaded.call_afresh().ms

    def output(self) -> Array:
        return self._loaded.read_outputs()["0"]

    def as_function(self, model: Path) -> Call:
        return load(model, device=self._device.id, target=self.options.target)

    def checked_first_result(self, model: Path, inputs: dict[str, Array]) -> tuple[float, float, Array]:
        """The seconds with the reference check, the same less the time that the check took, and the output."""
        seconds, output = self.first_result(model, inputs)
        start = time.perf_counter()
        judge({"0": output}, self._bundle.expected, self._bundle.slack)
        return seconds + time.perf_counter() - start, seconds - self._reference_ms / 1000, output

    def print_passes(self, model: Path) -> tuple[float, int]:
        """The seconds from a model's file to its sources and the text after every pass, and how many passes."""
        start = time.perf_counter()
        trace = self._compile(model).trace
        texts = [trace.text(stage) for stage in range(len(trace.stages))]
        return time.perf_counter() - start, len(texts)

    def compile_cost(self, model: Path) -> tuple[float, int]:
        """The seconds that compiling takes, and the bytes by which it raises the peak of resident memory."""
        before = peak_resident_bytes()
        seconds, _ = self.print_passes(model)
        return seconds, peak_resident_bytes() - before

    def _compile(self, model: Path, inputs: dict[str, Array] | None = None) -> Compilation:
        submission = Submission(model.read_bytes(), self.options, pack_arrays(inputs) if inputs else None)
        compilation = compile_request(request_for(submission, to_run=inputs is not None), self._machine)
        if compilation.report.status != "ok":
            raise RuntimeError(compilation.report.diagnostics[0].message)
        return compilation


class OursForGpus(Ours):
    options = Options(profile="generic-gpu")


class OursOnLlvm(Ours):
    options = Options(target="llvm")
