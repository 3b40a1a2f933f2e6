"""A layer whose weights the passes transpose and pack, so that later stages name constants that the model lacks."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_random = np.random.default_rng(1)
X, WEIGHT, BIAS = (_random.normal(size=shape).astype("float32") for shape in [(8, 96), (80, 96), (80,)])
WEIGHTS = {"weight": WEIGHT, "bias": BIAS}
ANSWER = X @ WEIGHT.T + 2 * BIAS


def dense():
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["input.1", "weight", "bias"], ["y"], transB=1, beta=2.0)],
        "dense",
        [helper.make_tensor_value_info("input.1", TensorProto.FLOAT, X.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ANSWER.shape)],
        [numpy_helper.from_array(array, name) for name, array in WEIGHTS.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
