"""Operators that work on each element alone, and those that fill a tensor."""

from __future__ import annotations

from typing import Any

from compiler.frontends.graph.broadcasting import broadcast
from compiler.frontends.graph.builder import terms
from compiler.frontends.relay.operators.converter import Relay, converts, hands_on
from compiler.ir.build import int_value
from compiler.ir.dtype import FLOAT32, INT32, INT64, DType
from compiler.ir.graph import Operand
from compiler.ops.operator import REQUIRED

_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp floor isfinite isinf isnan log
    log2 log10 logical_not negative rsqrt sigmoid sign sin sinh sqrt tan tanh trunc nn.relu nn.batch_flatten
    ones_like zeros_like"""
_BINARY = """add subtract multiply divide mod floor_divide floor_mod power maximum minimum equal not_equal less
    less_equal greater greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor left_shift
    right_shift"""


def _binary(name: str, ours: str) -> None:
    converts(name)(lambda relay, x, y: relay.call(ours, *broadcast(relay, x, y)))


for _name in _UNARY.split():
    hands_on(_name, "x")
for _name in ("erf", "exp", "tanh"):
    hands_on(f"fast_{_name}", "x", to=_name)
for _name in _BINARY.split():
    _binary(_name, _name)
_binary("trunc_mod", "mod")
converts("round")(lambda relay, x: relay.call("round", x, ties="away"))
hands_on("cast", "x", to="astype", dtype=REQUIRED)
hands_on("nn.leaky_relu", "x", to="nn.leakyrelu", alpha=0.25)
hands_on("nn.prelu", "x alpha", axis=1)
hands_on("nn.dropout", "x", rate=0.5)
hands_on("zeros", "", shape=REQUIRED, dtype=FLOAT32)
hands_on("ones", "", shape=REQUIRED, dtype=FLOAT32)
hands_on("full", "value", shape=(), dtype=None)


@converts("cast_like")
def cast_like(relay: Relay, x: Operand, like: Operand) -> Operand:
    return relay.call("astype", x, dtype=relay.dtype(like))


@converts("clip")
def clip(relay: Relay, x: Operand, *, a_min: float, a_max: float) -> Operand:
    """The bounds are floats, even for a tensor of integers."""
    if (dtype := relay.dtype(x)).is_integer:
        a_min, a_max = (int(max(dtype.lowest, min(dtype.highest, bound))) for bound in (a_min, a_max))
    return relay.call("clip", x, min=a_min, max=a_max)


@converts("where")
def where(relay: Relay, condition: Operand, x: Operand, y: Operand) -> Operand:
    holds = condition if relay.dtype(condition).is_bool else relay.call("not_equal", condition, 0)
    return relay.call("where", *broadcast(relay, holds, x, y))


@converts("nn.bias_add")
def bias_add(relay: Relay, x: Operand, bias: Operand, *, axis: int = 1) -> Operand:
    return relay.match_cast(relay.call("add", x, relay.along(bias, x, axis)), relay.shape(x))


@converts("full_like")
def full_like(relay: Relay, x: Operand, value: Operand) -> Operand:
    return relay.call("full", value, shape=relay.shape(x), dtype=relay.dtype(x))


@converts("arange")
def arange(
    relay: Relay,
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
    with relay.deciding("`arange` with a bound"):
        start, step = relay.literal(first), relay.literal(stride)
        is_size = relay.dtype(limit).is_integer and relay.is_single(limit)  # it may be a formula
        stop = relay.formula(terms(relay.as_sizes(limit)[0])) if is_size else relay.literal(limit)
    return relay.call("arange", start=start, end=stop, step=step, dtype=dtype)


@converts("one_hot")
def one_hot(
    relay: Relay, indices: Operand, on: Operand, off: Operand, *, depth: int = 1, axis: int = -1, dtype: DType = FLOAT32
) -> Operand:
    values, axis = (relay.cast(each, dtype) for each in (on, off)), relay.axis(indices, axis, added=1)
    return relay.call("one_hot", relay.cast(indices, INT64), *values, depth=depth, axis=axis)


@converts("ndarray_size")
def ndarray_size(relay: Relay, x: Operand, *, dtype: DType = INT32) -> Operand:
    count = int_value(size := relay.product(relay.shape(x)))
    return relay.cast(relay.size_scalar(size), dtype) if count is None else relay.number(count, dtype)
