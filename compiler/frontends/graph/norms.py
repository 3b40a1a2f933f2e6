"""Normalizations. Ours want weights of the data's own type and sizes, which no format insists on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from compiler.frontends.graph.builder import Builder, Size
from compiler.ir.dtype import promote
from compiler.ir.graph import Operand
from compiler.ops.sizes import same_shape

_NEUTRAL = ("ones", "zeros", "zeros", "ones")  # a scale, a shift, a mean and a variance that change nothing


def norm_inputs(builder: Builder, x: Operand, shape: Sequence[Size], *weights: Operand | None) -> list[Operand]:
    """The data and its weights in the widest of their types. A weight that is left out is made, with this shape."""
    dtype = reduce(promote, map(builder.dtype, [x, *filter(None, weights)]))
    pairs = zip([x, *weights], ("", *_NEUTRAL), strict=False)
    return [builder.cast(each, dtype) if each else builder.call(fill, shape=shape, dtype=dtype) for each, fill in pairs]


def normalized(
    builder: Builder, operator: str, x: Operand, weights: Sequence[Operand | None], axes: Sequence[int], epsilon: float
) -> Operand:
    """`nn.layer_norm` or `nn.rms_norm`, in the widest type. Weights that only broadcast are applied afterwards."""
    shape = [builder.shape(x)[axis] for axis in axes]
    are_last = list(axes) == list(range(builder.rank(x) - len(axes), builder.rank(x)))
    if are_last and all(same_shape(builder.shape(each), shape) for each in filter(None, weights)):
        return builder.call(operator, *norm_inputs(builder, x, shape, *weights), axes=axes, epsilon=epsilon)
    data = builder.widened(norm_inputs(builder, x, shape, *weights)[0])
    inputs = norm_inputs(builder, data, shape, *[None] * len(weights))
    x = builder.call(operator, *inputs, axes=axes, epsilon=epsilon)
    for weight, how in zip(weights, ("multiply", "add"), strict=False):
        x = builder.call(how, x, builder.cast(weight, builder.dtype(x))) if weight else x
    return x


def group_norm(
    builder: Builder, x: Operand, weights: Sequence[Operand | None], groups: int, epsilon: float, axis: int = 1
) -> Operand:
    """A group spans its channels and every axis after them. Those before, however many, are kept apart."""
    channels, axis = builder.size(x, axis), builder.axis(x, axis)
    inputs, axes = norm_inputs(builder, x, [channels], *weights), range(axis + 1, builder.rank(x))
    result = builder.call("nn.group_norm", *inputs, num_groups=groups, channel_axis=axis, axes=axes, epsilon=epsilon)
    return builder.cast(result, builder.dtype(x))


def local_response_norm(
    builder: Builder, x: Operand, axis: int, reach: tuple[int, int], *, alpha: float, beta: float, bias: float
) -> Operand:
    """The mean square of the channels in reach, before and after, is an average pool that slides along the channels."""
    shape, axis = builder.shape(x), builder.axis(x, axis)
    before, after = builder.product(shape[:axis]), builder.product(shape[axis + 1 :])
    rows = builder.reshape(builder.widened(x), [before, shape[axis], after])
    window = {"pool_size": sum(reach) + 1, "padding": reach, "count_include_pad": True}
    mean = builder.call("nn.avg_pool1d", builder.call("square", rows), layout="NWC", **window)
    divisor = builder.call("power", builder.call("add", builder.call("multiply", mean, alpha), bias), beta)
    return builder.cast(builder.reshape(builder.call("divide", rows, divisor), shape), builder.dtype(x))
