"""Operators that work on each element alone, and those that fill a tensor."""

from __future__ import annotations

import math
from typing import Any

from compiler.frontends.builder import Builder
from compiler.frontends.relay.operators.broadcasting import broadcast
from compiler.frontends.relay.operators.converter import along, axis_of, converts, literal, static_size
from compiler.ir.dtype import FLOAT32, INT32, INT64, DType
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints

_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp floor isfinite isinf isnan log
    log2 log10 logical_not negative rsqrt sigmoid sign sin sinh sqrt tan tanh trunc nn.relu nn.batch_flatten
    ones_like zeros_like"""
_BINARY = """add subtract multiply divide mod floor_divide floor_mod power maximum minimum equal not_equal less
    less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor left_shift
    right_shift"""


def _unary(name: str, ours: str) -> None:
    converts(name)(lambda builder, x: builder.call(ours, x))


def _binary(name: str, ours: str) -> None:
    converts(name)(lambda builder, x, y: builder.call(ours, *broadcast(builder, x, y)))


for _name in _UNARY.split():
    _unary(_name, _name)
for _name in ("erf", "exp", "tanh"):
    _unary(f"fast_{_name}", _name)
for _name in _BINARY.split():
    _binary(_name, _name)
_binary("trunc_mod", "mod")
converts("round")(lambda builder, x: builder.call("round", x, ties="away"))


@converts("cast")
def cast(builder: Builder, x: Operand, *, dtype: DType) -> Operand:
    return builder.call("astype", x, dtype=dtype)


@converts("cast_like")
def cast_like(builder: Builder, x: Operand, like: Operand) -> Operand:
    return builder.call("astype", x, dtype=builder.dtype(like))


@converts("clip")
def clip(builder: Builder, x: Operand, *, a_min: float, a_max: float) -> Operand:
    """The bounds are floats, even for a tensor of integers."""
    if (dtype := builder.dtype(x)).is_integer:
        a_min, a_max = (int(max(dtype.lowest, min(dtype.highest, bound))) for bound in (a_min, a_max))
    return builder.call("clip", x, min=a_min, max=a_max)


@converts("where")
def where(builder: Builder, condition: Operand, x: Operand, y: Operand) -> Operand:
    holds = condition if builder.dtype(condition).is_bool else builder.call("not_equal", condition, 0)
    return builder.call("where", *broadcast(builder, holds, x, y))


@converts("nn.leaky_relu")
def leaky_relu(builder: Builder, x: Operand, *, alpha: float = 0.25) -> Operand:
    return builder.call("nn.leakyrelu", x, alpha=alpha)


@converts("nn.prelu")
def prelu(builder: Builder, x: Operand, alpha: Operand, *, axis: int = 1) -> Operand:
    return builder.call("nn.prelu", x, alpha, axis=axis)


@converts("nn.dropout")
def dropout(builder: Builder, x: Operand, *, rate: float = 0.5) -> Operand:
    return builder.call("nn.dropout", x, rate=rate)


@converts("nn.bias_add")
def bias_add(builder: Builder, x: Operand, bias: Operand, *, axis: int = 1) -> Operand:
    shaped = along(builder, bias, axis, builder.rank(x))
    return builder.match_cast(builder.call("add", x, shaped), builder.shape(x))


@converts("zeros")
def zeros(builder: Builder, *, shape: Ints, dtype: DType = FLOAT32) -> Operand:
    return builder.call("zeros", shape=shape, dtype=dtype)


@converts("ones")
def ones(builder: Builder, *, shape: Ints, dtype: DType = FLOAT32) -> Operand:
    return builder.call("ones", shape=shape, dtype=dtype)


@converts("full")
def full(builder: Builder, value: Operand, *, shape: Ints = (), dtype: DType | None = None) -> Operand:
    return builder.call("full", value, shape=shape, dtype=dtype)


@converts("full_like")
def full_like(builder: Builder, x: Operand, value: Operand) -> Operand:
    return builder.call("full", value, shape=builder.shape(x), dtype=builder.dtype(x))


@converts("arange")
def arange(
    builder: Builder,
    first: Operand,
    limit: Operand,
    stride: Operand,
    *,
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DType = FLOAT32,
) -> Operand:
    """The attributes repeat the inputs."""
    start, stop, step = (literal(builder, each) for each in (first, limit, stride))
    return builder.call("arange", start=start, end=stop, step=step, dtype=dtype)


@converts("one_hot")
def one_hot(
    builder: Builder,
    indices: Operand,
    on: Operand,
    off: Operand,
    *,
    depth: int = 1,
    axis: int = -1,
    dtype: DType = FLOAT32,
) -> Operand:
    rank = builder.rank(indices) + 1
    places = along(builder, builder.call("arange", start=0, end=depth, dtype=INT64), axis, rank)
    wanted = builder.call("expand_dims", cast(builder, indices, dtype=INT64), axis=axis_of(builder, axis, rank))
    values = (cast(builder, each, dtype=dtype) for each in (on, off))
    return builder.call("where", builder.call("equal", wanted, places), *values)


@converts("ndarray_size")
def ndarray_size(builder: Builder, x: Operand, *, dtype: DType = INT32) -> Operand:
    return builder.number(math.prod(static_size(builder, x, axis) for axis in range(builder.rank(x))), dtype)
