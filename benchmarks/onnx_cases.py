"""The node tests of the installed `onnx` package whose inputs and outputs are all tensors of types that we have."""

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
    is_narrow: bool  # an input or an output is of a type that NumPy lacks, such as bfloat16

    @property
    def model(self) -> bytes:
        return (_folder() / f"{self.name}.onnx").read_bytes()

    def arrays(self, side: str) -> dict[str, Array]:
        """The "inputs" or the "outputs", in the model's order."""
        return unpack_arrays((_folder() / f"{self.name}.{side}.npz").read_bytes())


def load_cases(*, narrow: bool = False) -> list[Case]:
    """Those of plain types, or else those of narrow ones.

    The package generates its tests, which is slow, so they are kept in a temporary folder.
    """
    if not _folder().exists():
        with tempfile.TemporaryDirectory() as scratch:
            made = Path(scratch, "cases")
            _generate(made)
            if not _folder().exists():
                made.rename(_folder())
    cases = (Case(*row) for row in json.loads((_folder() / "index.json").read_text()))
    return [case for case in cases if case.is_narrow == narrow]


def _folder() -> Path:
    return Path(tempfile.gettempdir(), f"lowerlab-onnx-{onnx.__version__}-node-tests")


def _generate(folder: Path) -> None:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests: list[Any] = collect_testcases(None)  # type: ignore[arg-type]
    folder.mkdir()
    operators = {test.name: test.model.graph.node[-1].op_type for test in tests}
    cases = []
    for test in tests:
        graph = test.model.graph
        codes = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
        if codes <= ELEMENT_TYPES.keys():
            (folder / f"{test.name}.onnx").write_bytes(test.model.SerializeToString())
            for side, declared, values in zip(("inputs", "outputs"), (graph.input, graph.output), test.data_sets[0]):  # noqa: B905
                arrays = {each.name: _array(value) for each, value in zip(declared, values, strict=True)}
                (folder / f"{test.name}.{side}.npz").write_bytes(pack_arrays(arrays))
            operator = operators.get(test.name.partition("_expanded")[0], operators[test.name])
            is_narrow = any(ELEMENT_TYPES[code].is_emulated for code in codes)
            cases.append(Case(test.name, operator, test.rtol, max(test.atol, LEAST_ATOL), is_narrow))
    (folder / "index.json").write_text(json.dumps(sorted(cases)))


def _array(value: Any) -> Array:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
