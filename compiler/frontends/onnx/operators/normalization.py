"""Normalizations. Ours keep their statistics in float32 or wider, which is all that a `stash_type` asks for."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import TensorProto

from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.dtype import FLOAT32, FLOAT64
from compiler.ir.expr import Expr
from compiler.ir.graph import Operand, items
from compiler.ops.sizes import same_shape


def _widest(node: OnnxNode, *tensors: Operand) -> list[Operand]:
    dtype = max(map(node.dtype, tensors), key=lambda each: each.bits)
    return [node.cast(tensor, dtype) for tensor in tensors]


def _stashed(node: OnnxNode, x: Operand, stash_type: int) -> Operand:
    return node.cast(x, FLOAT64) if stash_type == TensorProto.DOUBLE else x


def _channels(node: OnnxNode, x: Operand) -> Expr:
    return node.shape(x)[node.axis(1, node.rank(x))]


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
    data, *weights = _widest(node, x, scale, bias, mean, variance)
    is_per_element = not spatial or node.rank(x) == 1
    if is_per_element:
        data = node.call("nn.batch_flatten", data)
        weights = [node.call("flatten", weight) for weight in weights]
    training = {"training": True, "momentum": 1 - momentum} if training_mode else {}
    results = node.call("nn.batch_norm", data, *weights, axis=1, epsilon=epsilon, **training)
    normalized, *statistics = items(results)
    normalized = node.cast(node.reshape(normalized, node.shape(x)) if is_per_element else normalized, node.dtype(x))
    return normalized, *(node.cast(each, node.dtype(mean)) for each in statistics if training_mode)


def _trailing_norm(
    node: OnnxNode, operator: str, x: Operand, weights: Sequence[Operand | None], axes: range, epsilon: float
) -> Operand:
    """Weights that only broadcast against the normalized axes are applied afterwards."""
    shape = node.shape(x)[axes.start :]
    fit = all(weight is None or same_shape(node.shape(weight), shape) for weight in weights)
    x = x if fit else node.widened(x)
    dtype = node.dtype(x)
    given = [None if weight is None else node.cast(weight, dtype) for weight in weights]
    inner = [
        weight if fit and weight is not None else node.call(neutral, shape=shape, dtype=dtype)
        for weight, neutral in zip(given, ("ones", "zeros"), strict=False)
    ]
    result = node.call(operator, x, *inner, axes=axes, epsilon=epsilon)
    for weight, how in zip(() if fit else given, ("multiply", "add"), strict=False):
        result = result if weight is None else node.call(how, result, weight)
    return result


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
    axes, data = range(node.axis(axis, node.rank(x)), node.rank(x)), _stashed(node, x, stash_type)
    result = node.cast(_trailing_norm(node, "nn.layer_norm", data, [scale, bias], axes, epsilon), node.dtype(x))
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
    axes = range(node.axis(axis, node.rank(x)), node.rank(x))
    data, weight = _widest(node, _stashed(node, x, stash_type), scale)
    return node.cast(_trailing_norm(node, "nn.rms_norm", data, [weight], axes, epsilon), node.dtype(scale))


@converts("GroupNormalization", since=18)
def group_normalization(
    node: OnnxNode, x: Operand, scale: Operand, bias: Operand, *, num_groups: int, epsilon: float, stash_type: int = 1
) -> Operand:
    """Before opset 21, the weights have one value for each group."""
    channels, weights = _channels(node, x), [scale, bias]
    if node.opset < 21 and num_groups > 0:
        each = [num_groups, node.static_size(x, 1) // num_groups]
        columns = (node.reshape(weight, [num_groups, 1]) for weight in weights)
        weights = [node.reshape(node.call("broadcast_to", column, shape=each), [channels]) for column in columns]
    inputs, axes = _widest(node, _stashed(node, x, stash_type), *weights), range(2, node.rank(x))
    result = node.call("nn.group_norm", *inputs, num_groups=num_groups, channel_axis=1, axes=axes, epsilon=epsilon)
    return node.cast(result, node.dtype(x))


@converts("InstanceNormalization", since=6)
def instance_normalization(node: OnnxNode, x: Operand, scale: Operand, bias: Operand, *, epsilon: float) -> Operand:
    groups, axes = node.static_size(x, node.axis(1, node.rank(x))), range(2, node.rank(x))
    return node.call("nn.group_norm", x, scale, bias, num_groups=groups, channel_axis=1, axes=axes, epsilon=epsilon)


@converts("MeanVarianceNormalization")
def standardize(node: OnnxNode, x: Operand, *, axes: Sequence[int], epsilon: float = 1e-9) -> Operand:
    """The function bodies before opset 29 suit only float32, and lose the variance of values far from 0."""
    data = node.widened(x)
    mean, deviation = (node.call(name, data, axis=axes or None, keepdims=True) for name in ("mean", "std"))
    result = node.call("divide", node.call("subtract", data, mean), node.call("add", deviation, epsilon))
    return node.cast(result, node.dtype(x))


@converts("LRN")
def local_response_normalization(
    node: OnnxNode, x: Operand, *, size: int, alpha: float, beta: float, bias: float
) -> Operand:
    """The mean square of neighbouring channels is an average pool that slides along the channels."""
    data, channels = node.widened(x), _channels(node, x)
    rows = node.reshape(data, [node.shape(x)[0], channels, node.builder.product(node.shape(x)[2:])])
    window = {"pool_size": size, "padding": [(size - 1) // 2, size // 2], "count_include_pad": True}
    mean = node.call("nn.avg_pool1d", node.call("square", rows), layout="NWC", **window)
    divisor = node.call("power", node.call("add", node.call("multiply", mean, alpha), bias), beta)
    return node.cast(node.reshape(node.call("divide", rows, divisor), node.shape(x)), node.dtype(x))


@converts("LpNormalization")
def lp_normalization(node: OnnxNode, x: Operand, *, axis: int, p: int) -> Operand:
    """Dividing by the largest element first keeps the sum from overflowing. A row of zeros stays as it is."""
    if p not in (1, 2):
        raise node.invalid(f"`p` cannot be {p}.", "Use 1 or 2.")

    def divided(rows: Operand, divisor: Operand) -> Operand:
        one = node.builder.number(1, node.dtype(rows))
        return node.call("divide", rows, node.call("where", node.call("equal", divisor, 0), one, divisor))

    data = node.widened(x)
    scaled = divided(data, node.call("max", node.call("abs", data), axis=axis, keepdims=True))
    total = node.call("sum", node.call("abs" if p == 1 else "square", scaled), axis=axis, keepdims=True)
    return node.cast(divided(scaled, total if p == 1 else node.call("sqrt", total)), node.dtype(x))
