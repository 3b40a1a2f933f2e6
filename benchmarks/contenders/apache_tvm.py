"""TVM's ONNX front end and its default pipeline for OpenCL, which schedules with dlight. Nothing is tuned."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

import onnx
import pyopencl as cl
import tvm
import tvm.s_tir.dlight  # the pipeline would import it while it is timed
from tvm.relax.frontend.onnx import from_onnx

from benchmarks.contenders.base import Contender, KernelLaunch
from benchmarks.contenders.device import shared_device
from benchmarks.contenders.tvm_launches import Launches
from compiler.common.arrays import Array

_GROUPS_OF_PASSES = ("sequential", "_pipeline")


class Tvm(Contender):
    def __init__(self, device: str | None) -> None:
        self._queue = cl.CommandQueue(cl.Context([shared_device(device)]))

    def describe(self) -> str:
        return f"TVM {tvm.__version__}"

    def load(self, model: Path, inputs: dict[str, Array]) -> None:
        stages: dict[str, tvm.IRModule] = {}
        self._source = source = _compile(model, stages.__setitem__)
        program = cl.Program(self._queue.context, source).build(["-w"])
        graph, hosts = stages["StaticPlanBlockMemory"]["main"], stages["tirx.SplitHostDevice"]
        self._launches = Launches(self._queue, program, graph, hosts, list(inputs.values()))

    def call(self) -> None:
        self._launches.run()

    def output(self) -> Array:
        return self._launches.read_output()

    def launches(self, model: Path, inputs: dict[str, Array]) -> list[KernelLaunch]:
        self.load(model, inputs)
        return [KernelLaunch(self._source, *each) for each in self._launches.described()]

    def print_passes(self, model: Path) -> tuple[float, int]:
        """The seconds from a model's file to its sources and the text after every pass, and how many passes."""
        start = time.perf_counter()
        texts: list[str] = []
        _compile(model, lambda name, module: texts.append(module.script()))
        return time.perf_counter() - start, len(texts)

    def compile_seconds(self, model: Path) -> float:
        """From a model's file to its sources, with nothing watching the passes."""
        start = time.perf_counter()
        _compile(model, None)
        return time.perf_counter() - start

    def print_default_passes(self, model: Path) -> float:
        """The same seconds for TVM's defaults alone, which are what it runs as lowerlab's engine."""
        start = time.perf_counter()
        module = from_onnx(onnx.load(model))
        module.script()
        with tvm.transform.PassContext(instruments=[_Watcher(lambda name, module: module.script())]):
            tvm.compile(module, tvm.target.Target("opencl", host="llvm"))
        return time.perf_counter() - start


@tvm.instrument.pass_instrument
class _Watcher:
    """Sees the model after each pass, but not the little programs that FoldConstant builds for itself."""

    def __init__(self, after_pass: Callable[[str, tvm.IRModule], None]) -> None:
        self._after_pass = after_pass
        self._is_folding = False

    def run_before_pass(self, module: tvm.IRModule, info: tvm.transform.PassInfo) -> None:
        self._is_folding |= info.name == "FoldConstant"

    def run_after_pass(self, module: tvm.IRModule, info: tvm.transform.PassInfo) -> None:
        self._is_folding &= info.name != "FoldConstant"
        if not self._is_folding and info.name not in _GROUPS_OF_PASSES:
            self._after_pass(info.name, module)


def _compile(model: Path, after_pass: Callable[[str, tvm.IRModule], None] | None) -> str:
    """The OpenCL source."""
    module = from_onnx(onnx.load(model))
    with tvm.transform.PassContext(opt_level=3, instruments=[_Watcher(after_pass)] if after_pass else []):
        module = tvm.relax.transform.DecomposeOpsForInference()(module)  # so that batch norms fold and fuse
        executable = tvm.compile(module, tvm.target.Target("opencl", host="llvm"))
    [host] = executable.mod.imports
    [kernels] = host.imports
    return kernels.inspect_source()
