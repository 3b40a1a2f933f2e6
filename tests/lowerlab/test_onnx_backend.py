import numpy as np
import onnx
import pytest

from compiler.common.diagnostic import DiagnosticError
from lowerlab import onnx_backend

MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
    g (float[6] x, int64[2] shape) => (float[?, ?] y, float[6] z) { y = Reshape(x, shape) z = Neg(x) }""")
X = np.arange(6, dtype="float32")


def test_one_prepared_model_follows_the_shapes_of_each_run():
    prepared = onnx_backend.prepare(MODEL, target="llvm")
    np.testing.assert_array_equal(prepared.run([X, np.array([2, 3])])[0], X.reshape(2, 3), strict=True)
    outputs = prepared.run({"x": X, "shape": np.array([3, -1])})
    np.testing.assert_array_equal(outputs["y"], X.reshape(3, 2), strict=True)
    np.testing.assert_array_equal(outputs["z"], -X, strict=True)


def test_a_node_runs_on_opencl():
    (y,) = onnx_backend.run_node(onnx.helper.make_node("Clip", ["x", "", "top"], ["y"]), [X, np.float32(2)])
    assert y.tolist() == [0, 1, 2, 2, 2, 2]


def test_a_missing_input_is_never_made_up():
    with pytest.raises(DiagnosticError, match="takes these inputs: `x`, `shape`"):
        onnx_backend.prepare(MODEL).run({"shape": np.array([2, 3])})


def test_devices():
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA")
