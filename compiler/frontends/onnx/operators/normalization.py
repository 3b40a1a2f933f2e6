"""Normalizations. Ours keep their statistics in float32 or wider, which is all that a `stash_type` asks for."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import TensorProto

from compiler.frontends.graph.norms import group_norm, local_response_norm, norm_inputs, normalized
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.dtype import FLOAT32, FLOAT64
from compiler.ir.graph import Operand, items


def _stashed(node: OnnxNode, x: Operand, stash_type: int) -> Operand:
    return node.cast(x, FLOAT64) if stash_type == TensorProto.DOUBLE else x


@converts("BatchNormalization", since=7)
def batch_normalization(
    node: OnnxNode,
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    spatial: int = 1,
) -> tuple[Operand, ...]:
    """ONNX's `momentum` is the share of the old statistics, and ours is that of the new."""
    if not training_mode and any(node.outputs[1:]):
        raise node.unsupported("with statistics as outputs, but no `training_mode`", "Export it for inference.")
    data, *weights = norm_inputs(node, x, (), scale, bias, mean, variance)
    is_per_element = not spatial or node.rank(x) == 1
    if is_per_element:
        data = node.call("nn.batch_flatten", data)
        weights = [node.call("flatten", weight) for weight in weights]
    training = {"training": True, "momentum": 1 - momentum} if training_mode else {}
    results = node.call("nn.batch_norm", data, *weights, axis=1, epsilon=epsilon, **training)
    result, *statistics = items(results)
    result = node.cast(node.reshape(result, node.shape(x)), node.dtype(x))
    return result, *(node.cast(each, node.dtype(mean)) for each in statistics if training_mode)


@converts("LayerNormalization")
def layer_normalization(
    node: OnnxNode,
    x: Operand,
    scale: Operand,
    bias: Operand | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> tuple[Operand, ...]:
    axes, data = range(node.axis(x, axis), node.rank(x)), _stashed(node, x, stash_type)
    result = node.cast(normalized(node, "nn.layer_norm", data, [scale, bias], axes, epsilon), node.dtype(x))
    if not any(node.outputs[1:]):
        return (result,)
    if stash_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise node.unsupported("with statistics narrower than float32", "Leave `stash_type` out.")
    data = data if stash_type == TensorProto.DOUBLE else node.cast(x, FLOAT32)
    mean, variance = (node.call(name, data, axis=axes, keepdims=True) for name in ("mean", "variance"))
    return result, mean, node.call("rsqrt", node.call("add", variance, epsilon))


@converts("RMSNormalization")
def rms_normalization(
    node: OnnxNode, x: Operand, scale: Operand, *, axis: int, epsilon: float, stash_type: int
) -> Operand:
    axes = range(node.axis(x, axis), node.rank(x))
    result = normalized(node, "nn.rms_norm", _stashed(node, x, stash_type), [scale], axes, epsilon)
    return node.cast(result, node.dtype(scale))


@converts("GroupNormalization", since=18)
def group_normalization(
    node: OnnxNode, x: Operand, scale: Operand, bias: Operand, *, num_groups: int, epsilon: float, stash_type: int = 1
) -> Operand:
    """Before opset 21, the weights have one value for each group."""
    weights = [scale, bias]
    if node.opset < 21 and num_groups > 0:
        weights = [node.call("repeat", each, repeats=node.static_size(x, 1) // num_groups) for each in weights]
    return node.cast(group_norm(node, _stashed(node, x, stash_type), weights, num_groups, epsilon), node.dtype(x))


@converts("InstanceNormalization", since=6)
def instance_normalization(node: OnnxNode, x: Operand, scale: Operand, bias: Operand, *, epsilon: float) -> Operand:
    return group_norm(node, x, [scale, bias], node.static_size(x, 1), epsilon)


@converts("MeanVarianceNormalization")
def standardize(node: OnnxNode, x: Operand, *, axes: Sequence[int], epsilon: float = 1e-9) -> Operand:
    """The function bodies before opset 29 suit only float32, and lose the variance of values far from 0."""
    data = node.widened(x)
    mean, deviation = (node.call(name, data, axis=axes or None, keepdims=True) for name in ("mean", "std"))
    result = node.call("divide", node.call("subtract", data, mean), node.call("add", deviation, epsilon))
    return node.cast(result, node.dtype(x))


@converts("LRN")
def lrn(node: OnnxNode, x: Operand, *, size: int, alpha: float, beta: float, bias: float) -> Operand:
    return local_response_norm(node, x, 1, ((size - 1) // 2, size // 2), alpha=alpha, beta=beta, bias=bias)


@converts("LpNormalization")
def lp_normalization(node: OnnxNode, x: Operand, *, axis: int, p: int) -> Operand:
    """Dividing by the largest element first keeps the sum from overflowing. A row of zeros stays as it is."""
    if p not in (1, 2):
        raise node.invalid(f"`p` cannot be {p}.", "Use 1 or 2.")

    def divided(rows: Operand, divisor: Operand) -> Operand:
        return node.call("divide", rows, node.call("where", node.call("equal", divisor, 0), 1, divisor))

    data = node.widened(x)
    scaled = divided(data, node.call("max", node.call("abs", data), axis=axis, keepdims=True))
    total = node.call("sum", node.call("abs" if p == 1 else "square", scaled), axis=axis, keepdims=True)
    return node.cast(divided(scaled, total if p == 1 else node.call("sqrt", total)), node.dtype(x))
