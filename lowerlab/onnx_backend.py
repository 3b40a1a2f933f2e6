"""lowerlab as a standard `onnx.backend`: `prepare(model).run(inputs)`. It compiles and runs in this process.

The device "CPU" is the default OpenCL device, whatever its kind; `prepare(model, target="llvm")` uses no OpenCL.
Other keywords are options of the command, such as `disable_pass`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from compiler.common import limits
from compiler.common.arrays import Array, pack_arrays
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.compile import compile_request
from compiler.execute import execute
from compiler.frontends.onnx.support import check_operators
from compiler.job.options import Options
from compiler.job.requests import Run
from compiler.job.submission import Submission
from lowerlab.this_process import this_machine
from tasks.settings import Settings


class PreparedModel(BackendRep):
    """Each run compiles anew, since the inputs may decide shapes, and is checked against the reference."""

    def __init__(self, model: ModelProto, options: Options) -> None:
        check_operators(model)
        stored = {tensor.name for tensor in model.graph.initializer}
        self._program, self._options = model.SerializeToString(), options
        self._inputs = [each.name for each in model.graph.input if each.name not in stored]
        self._outputs = [each.name for each in model.graph.output]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list in the model's order, a dictionary, or one array. A failure is a `DiagnosticError`."""
        limits.enforce(Settings.from_environment())
        submission = Submission(self._program, self._options, pack_arrays(self._by_name(inputs)))
        compilation = compile_request(Run(submission), this_machine(self._options.target, self._options.device))
        if compilation.bundle is None:
            raise DiagnosticError(compilation.report.diagnostics[0])
        execution = execute(compilation.bundle, compilation.report)
        if execution.report.status != "ok":
            raise DiagnosticError(execution.report.diagnostics[0])
        arrays = [execution.outputs[str(position)] for position in range(len(execution.outputs))]
        return namedtupledict("Outputs", self._outputs)(*arrays)

    def _by_name(self, inputs: Any) -> dict[str, Array]:
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            inputs = dict(zip(self._inputs, listed, strict=True)) if len(listed) == len(self._inputs) else {}
        if not inputs.keys() >= set(self._inputs):  # elsewhere a missing input is drawn from the seed
            message = f"The model takes these inputs: {', '.join(f'`{name}`' for name in self._inputs)}."
            raise DiagnosticError(Diagnostic(code="bad-input", message=message, fix="Give one array for each."))
        return {name: np.asarray(value) for name, value in inputs.items()}


class LowerlabBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise ValueError(f'lowerlab has no device "{device}". Use "CPU", which is the default OpenCL device.')
        if any(not each.type.HasField("tensor_type") and each.type.ByteSize() for each in model.graph.output):
            message = "lowerlab's backend does not support outputs that are not plain tensors."
            raise DiagnosticError(Diagnostic(code="unsupported", message=message, fix="Return each tensor alone."))
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}  # a test runner's
        return PreparedModel(model, Options(**{"repeat": 1, **options}))

    @classmethod
    def run_model(cls, model: ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        named = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in named.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        graph = helper.make_graph([node], "node", declared, [ValueInfoProto(name=name) for name in node.output if name])
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", defs.onnx_opset_version()))
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs)


is_compatible = LowerlabBackend.is_compatible
prepare = LowerlabBackend.prepare
run_model = LowerlabBackend.run_model
run_node = LowerlabBackend.run_node
supports_device = LowerlabBackend.supports_device
