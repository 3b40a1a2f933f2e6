"""Activations that have a fused operator here, or an inexact function body. Others, such as Elu, use their bodies."""

from __future__ import annotations

from compiler.frontends.graph.axes import positions
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir import build
from compiler.ir.dtype import FLOAT16, FLOAT64
from compiler.ir.graph import Operand

_LARGEST_FLOAT16 = 65504


@converts("LeakyRelu")
def leaky_relu(node: OnnxNode, x: Operand, *, alpha: float) -> Operand:
    return node.call("nn.leakyrelu", x, alpha=alpha)


@converts("PRelu", since=7)
def prelu(node: OnnxNode, x: Operand, slope: Operand) -> Operand:
    return node.call("where", node.call("less", x, 0), node.call("multiply", x, slope), x)


@converts("Celu")
def celu(node: OnnxNode, x: Operand, *, alpha: float) -> Operand:
    """Its function body divides every element by `alpha`, and so overflows where the result is just `x`."""
    wide = node.widened(x)
    below = node.call("multiply", node.call("expm1", node.call("divide", wide, alpha)), alpha)
    return node.call("where", node.call("greater", x, 0), x, node.cast(below, node.dtype(x)))


@converts("Shrink")
def shrink(node: OnnxNode, x: Operand, *, bias: float, lambd: float) -> Operand:
    """Its function body rounds the attributes to the type of `x`, which may be an integer."""
    dtype = node.dtype(x)
    real = node.widened(x) if dtype.is_float else node.cast(x, FLOAT64)
    exact = x if dtype.is_integer and bias.is_integer() else real
    raised, lowered = (node.cast(node.call(operator, exact, bias), dtype) for operator in ("add", "subtract"))
    otherwise = node.call("where", node.call("greater", real, lambd), lowered, 0)
    return node.call("where", node.call("less", real, -lambd), raised, otherwise)


@converts("Gelu")
def gelu(node: OnnxNode, x: Operand, *, approximate: str) -> Operand:
    node.need_choice("approximate", approximate, ("none", "tanh"))
    return node.call("nn.gelu_tanh" if approximate == "tanh" else "nn.gelu", x)


@converts("Softplus")
def softplus(node: OnnxNode, x: Operand) -> Operand:
    """Beyond the threshold, the result rounds to `x`."""
    return node.call("nn.softplus", x, threshold=40 if node.dtype(x) is FLOAT64 else 20)


@converts("Softmax", "LogSoftmax", since=13)
def softmax(node: OnnxNode, x: Operand, *, axis: int) -> Operand:
    axis = node.axis(x, axis)
    if node.op_type == "LogSoftmax":
        return node.call("nn.log_softmax", x, axis=axis)
    size = build.int_value(node.shape(x)[axis])
    if node.dtype(x) is not FLOAT16 or size is None or size > _LARGEST_FLOAT16:
        return node.call("nn.softmax", x, axis=axis)
    # ONNX's definition rounds after each step, and ours only once. In float16 the difference shows.
    powers = node.call("exp", node.call("subtract", x, node.call("max", x, axis=axis, keepdims=True)))
    return node.call("divide", powers, node.call("sum", powers, axis=axis, keepdims=True))


@converts("Hardmax", since=13)
def hardmax(node: OnnxNode, x: Operand, *, axis: int) -> Operand:
    for size in node.shape(x):
        if node.given_size(size) == 0:  # there is nothing to search, but only at this size
            node.static(size)
            return x
    best = node.call("argmax", x, axis=axis, keepdims=True)
    return node.cast(node.call("equal", positions(node, x, axis), best), node.dtype(x))


@converts("Softmax", "LogSoftmax", "Hardmax", until=13)
def of_rows(node: OnnxNode, x: Operand, *, axis: int) -> Operand:
    """Before opset 13, a row is made of every axis from `axis` on."""
    shape, axis = node.shape(x), node.axis(x, axis)
    rows = node.reshape(x, [*shape[:axis], node.product(shape[axis:])])
    return node.reshape((hardmax if node.op_type == "Hardmax" else softmax)(node, rows, axis=axis), shape)
