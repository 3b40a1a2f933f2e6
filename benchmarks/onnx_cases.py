"""The node tests of the installed `onnx` package whose inputs and outputs are all plain tensors."""

from __future__ import annotations

import json
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from compiler.common.arrays import Array, pack_arrays, unpack_arrays
from compiler.frontends.onnx.tensors import ELEMENT_TYPES

LEAST_ATOL = 1e-5


class Case(NamedTuple):
    name: str
    operator: str
    rtol: float
    atol: float

    @property
    def model(self) -> bytes:
        return (_folder() / f"{self.name}.onnx").read_bytes()

    def arrays(self, side: str) -> dict[str, Array]:
        """The "inputs" or the "outputs", in the model's order."""
        return unpack_arrays((_folder() / f"{self.name}.{side}.npz").read_bytes())


def load_cases() -> list[Case]:
    """The package generates its tests, which is slow, so they are kept in a temporary folder."""
    if not _folder().exists():
        with tempfile.TemporaryDirectory() as scratch:
            made = Path(scratch, "cases")
            _generate(made)
            if not _folder().exists():
                made.rename(_folder())
    return [Case(*row) for row in json.loads((_folder() / "index.json").read_text())]


def _folder() -> Path:
    return Path(tempfile.gettempdir(), f"lowerlab-onnx-{onnx.__version__}-cases")


def _generate(folder: Path) -> None:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests: list[Any] = collect_testcases(None)  # type: ignore[arg-type]
    folder.mkdir()
    operators = {test.name: test.model.graph.node[-1].op_type for test in tests}
    cases = []
    for test in tests:
        graph = test.model.graph
        if all(each.type.tensor_type.elem_type in ELEMENT_TYPES for each in (*graph.input, *graph.output)):
            (folder / f"{test.name}.onnx").write_bytes(test.model.SerializeToString())
            for side, declared, values in zip(("inputs", "outputs"), (graph.input, graph.output), test.data_sets[0]):  # noqa: B905
                arrays = {each.name: _array(value) for each, value in zip(declared, values, strict=True)}
                (folder / f"{test.name}.{side}.npz").write_bytes(pack_arrays(arrays))
            operator = operators.get(test.name.partition("_expanded")[0], operators[test.name])
            cases.append(Case(test.name, operator, test.rtol, max(test.atol, LEAST_ATOL)))
    (folder / "index.json").write_text(json.dumps(sorted(cases)))


def _array(value: Any) -> Array:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
