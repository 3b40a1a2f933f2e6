"""The benchmark's workloads, as ONNX models.

Every model is float32 with static shapes and one output. Weights are initializers
drawn from a generator seeded by the workload's name, so a model is the same whichever
others are written with it. Feed standard normal inputs.

Both operands of `add` and of the `matmul` workloads are inputs, as is the matrix of
`matvec`; in the other workloads the weights are constants that a compiler may repack.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
IR_VERSION = 8


class Graph:
    """Builds one model. Methods take and return the names of tensors."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.inputs: list[onnx.ValueInfoProto] = []
        self.constants: list[TensorProto] = []
        self.nodes: list[onnx.NodeProto] = []

    def input(self, name: str, *shape: int) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def constant(self, value: np.ndarray) -> str:
        name = f"const{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name

    def normal(self, *shape: int, std: float = 0.1, mean: float = 0.0) -> str:
        return self.constant(self.rng.normal(mean, std, shape).astype(np.float32))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name=name, **attributes))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(np.array(shape, np.int64)))

    def dense(self, x: str, n_in: int, n_out: int) -> str:
        product = self.op("MatMul", x, self.normal(n_in, n_out, std=n_in**-0.5))
        return self.op("Add", product, self.normal(n_out))

    def conv(
        self,
        x: str,
        c_in: int,
        c_out: int,
        size: int,
        *,
        stride: int = 1,
        pad: int = 0,
        groups: int = 1,
        bias: bool = False,
    ) -> str:
        fan_in = c_in // groups * size * size
        operands = [x, self.normal(c_out, c_in // groups, size, size, std=fan_in**-0.5)]
        if bias:
            operands.append(self.normal(c_out))
        return self.op(
            "Conv",
            *operands,
            kernel_shape=[size, size],
            strides=[stride, stride],
            pads=[pad] * 4,
            group=groups,
        )

    def max_pool(self, x: str, size: int, stride: int, pad: int = 0) -> str:
        return self.op("MaxPool", x, kernel_shape=[size, size], strides=[stride, stride], pads=[pad] * 4)

    def batch_norm(self, x: str, channels: int) -> str:
        scale, shift = self.normal(channels, mean=1.0), self.normal(channels)
        mean = self.normal(channels)
        variance = self.constant(self.rng.uniform(0.5, 1.5, channels).astype(np.float32))
        return self.op("BatchNormalization", x, scale, shift, mean, variance)

    def layer_norm(self, x: str, width: int) -> str:
        scale, shift = self.normal(width, mean=1.0), self.normal(width)
        return self.op("LayerNormalization", x, scale, shift, axis=-1, epsilon=1e-5)

    def model(self, output: str) -> onnx.ModelProto:
        result = helper.make_empty_tensor_value_info(output)
        graph = helper.make_graph(self.nodes, self.name, self.inputs, [result], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
        onnx.checker.check_model(model)
        return model


def add(g: Graph) -> str:
    return g.op("Add", g.input("a", 1 << 22), g.input("b", 1 << 22))


def matmul(g: Graph, n: int) -> str:
    return g.op("MatMul", g.input("a", n, n), g.input("b", n, n))


def matvec(g: Graph) -> str:
    return g.op("MatMul", g.input("a", 4096, 4096), g.input("x", 4096, 1))


def dense_relu(g: Graph) -> str:
    return g.op("Relu", g.dense(g.input("x", 128, 1024), 1024, 1024))


def conv3x3(g: Graph) -> str:
    return g.conv(g.input("x", 1, 64, 56, 56), 64, 64, 3, pad=1)


def depthwise3x3(g: Graph) -> str:
    return g.conv(g.input("x", 1, 128, 56, 56), 128, 128, 3, pad=1, groups=128)


def softmax(g: Graph) -> str:
    return g.op("Softmax", g.input("x", 1024, 1024), axis=-1)


def layernorm(g: Graph) -> str:
    return g.layer_norm(g.input("x", 1024, 768), 768)


def transpose(g: Graph) -> str:
    return g.op("Transpose", g.input("x", 2048, 2048), perm=[1, 0])


def mlp(g: Graph) -> str:
    hidden = g.op("Relu", g.dense(g.input("x", 32, 784), 784, 256))
    return g.dense(hidden, 256, 10)


def lenet(g: Graph) -> str:
    """LeNet-5 with ReLU and max pooling, on a batch of 32 images."""
    x = g.input("x", 32, 1, 28, 28)
    x = g.max_pool(g.op("Relu", g.conv(x, 1, 6, 5, pad=2, bias=True)), 2, 2)
    x = g.max_pool(g.op("Relu", g.conv(x, 6, 16, 5, bias=True)), 2, 2)
    x = g.op("Relu", g.dense(g.op("Flatten", x), 400, 120))
    x = g.op("Relu", g.dense(x, 120, 84))
    return g.dense(x, 84, 10)


def transformer(g: Graph) -> str:
    """One post-norm encoder block: four heads and a ReLU feed-forward layer."""
    seq, width, heads, hidden = 128, 256, 4, 1024
    head_width = width // heads
    x = g.input("x", 1, seq, width)

    def project(*perm: int) -> str:
        split = g.reshape(g.dense(x, width, width), 1, seq, heads, head_width)
        return g.op("Transpose", split, perm=perm)

    query, key, value = project(0, 2, 1, 3), project(0, 2, 3, 1), project(0, 2, 1, 3)
    scale = g.constant(np.array(1 / math.sqrt(head_width), np.float32))
    weights = g.op("Softmax", g.op("Mul", g.op("MatMul", query, key), scale), axis=-1)
    mixed = g.op("Transpose", g.op("MatMul", weights, value), perm=[0, 2, 1, 3])
    attended = g.dense(g.reshape(mixed, 1, seq, width), width, width)
    y = g.layer_norm(g.op("Add", x, attended), width)
    fed = g.dense(g.op("Relu", g.dense(y, width, hidden)), hidden, width)
    return g.layer_norm(g.op("Add", y, fed), width)


def resnet18(g: Graph) -> str:
    """ResNet-18 with its batch normalisations left unfolded."""

    def conv_norm(x: str, c_in: int, c_out: int, size: int, stride: int) -> str:
        return g.batch_norm(g.conv(x, c_in, c_out, size, stride=stride, pad=size // 2), c_out)

    def block(x: str, c_in: int, c_out: int) -> str:
        stride = 1 if c_in == c_out else 2
        y = conv_norm(g.op("Relu", conv_norm(x, c_in, c_out, 3, stride)), c_out, c_out, 3, 1)
        shortcut = x if c_in == c_out else conv_norm(x, c_in, c_out, 1, stride)
        return g.op("Relu", g.op("Add", y, shortcut))

    x = g.op("Relu", conv_norm(g.input("x", 1, 3, 224, 224), 3, 64, 7, 2))
    x = g.max_pool(x, 3, 2, pad=1)
    for c_in, c_out in [(64, 64), (64, 128), (128, 256), (256, 512)]:
        x = block(block(x, c_in, c_out), c_out, c_out)
    return g.dense(g.op("Flatten", g.op("GlobalAveragePool", x)), 512, 1000)


WORKLOADS: dict[str, Callable[[Graph], str]] = {
    "add": add,
    "matmul512": partial(matmul, n=512),
    "matmul1024": partial(matmul, n=1024),
    "matvec": matvec,
    "dense_relu": dense_relu,
    "conv3x3": conv3x3,
    "depthwise3x3": depthwise3x3,
    "softmax": softmax,
    "layernorm": layernorm,
    "transpose": transpose,
    "mlp": mlp,
    "lenet": lenet,
    "transformer": transformer,
    "resnet18": resnet18,
}


def build(name: str) -> onnx.ModelProto:
    graph = Graph(name)
    return graph.model(WORKLOADS[name](graph))
