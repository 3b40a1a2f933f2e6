"""ONNX Runtime on the processor, with its default optimisations and threads. Its outputs are the standard."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.contenders.base import Contender
from benchmarks.model_tasks import Call
from compiler.common.arrays import Array


class OnnxRuntime(Contender):
    def __init__(self, device: str | None) -> None:
        """It uses no OpenCL device."""

    def describe(self) -> str:
        return f"ONNX Runtime {onnxruntime.__version__} on the processor"

    def load(self, model: Path, inputs: dict[str, Array]) -> None:
        self._session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        [result] = self._session.get_outputs()
        self._inputs, self._output = inputs, np.zeros_like(self._session.run(None, inputs)[0])
        self._binding = self._session.io_binding()  # so that a call neither allocates nor copies them
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        self._binding.bind_ortvalue_output(result.name, onnxruntime.OrtValue.ortvalue_from_numpy(self._output))

    def call(self) -> None:
        self._session.run_with_iobinding(self._binding)

    def output(self) -> Array:
        return self._output

    def as_function(self, model: Path) -> Call:
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        names = [each.name for each in session.get_inputs()]
        return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))
