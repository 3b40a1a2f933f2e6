"""Reductions, and the normalizations that are built on them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from compiler.frontends.builder import Builder
from compiler.frontends.relay.operators.converter import (
    along,
    axis_of,
    bad_attribute,
    converts,
    in_type,
    static_size,
    widened,
)
from compiler.ir.dtype import BOOL, INT32, UINT8
from compiler.ir.graph import Operand
from compiler.ops.attributes import Ints


def _axes(builder: Builder, x: Operand, axis: Ints | None, exclude: bool) -> list[int]:
    rank = builder.rank(x)
    if not axis:
        return list(range(rank))
    listed = {axis_of(builder, each, rank) for each in axis}
    return [each for each in range(rank) if (each in listed) != exclude]


def _reduction(name: str, ours: str) -> None:
    @converts(name)
    def reduce(
        builder: Builder, x: Operand, *, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False
    ) -> Operand:
        if not (axes := _axes(builder, x, axis, exclude)):
            return x
        if name == ours:
            return builder.call(ours, x, axis=axes, keepdims=keepdims)
        counted = builder.call(ours, builder.call("astype", x, dtype=UINT8), axis=axes, keepdims=keepdims)
        return builder.call("astype", counted, dtype=BOOL)


def _search(name: str) -> None:
    @converts(name)
    def search(
        builder: Builder,
        x: Operand,
        *,
        axis: Ints | None = None,
        keepdims: bool = False,
        exclude: bool = False,
        select_last_index: bool = False,
    ) -> Operand:
        """Over several axes, the result counts through them as if they were one."""
        axes, shape = _axes(builder, x, axis, exclude), builder.shape(x)
        kept = [each for each in range(len(shape)) if each not in axes]
        if len(axes) != 1:
            merged = [*(shape[each] for each in kept), builder.product([shape[each] for each in axes])]
            x = builder.call("reshape", builder.call("permute_dims", x, axes=kept + axes), shape=merged)
        searched = axes[0] if len(axes) == 1 else len(kept)
        found = builder.call(name, builder.call("flip", x, axis=searched) if select_last_index else x, axis=searched)
        if select_last_index:
            found = builder.call("subtract", static_size(builder, x, searched) - 1, found)
        found = builder.call("astype", found, dtype=INT32)
        return builder.call("expand_dims", found, axis=axes) if keepdims else found


for _name in ("sum", "prod", "max", "min", "mean"):
    _reduction(_name, _name)
_reduction("any", "max")
_reduction("all", "min")
_search("argmax")
_search("argmin")


@converts("variance")
def variance(
    builder: Builder,
    x: Operand,
    mean: Operand,
    *,
    axis: Ints | None = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
) -> Operand:
    axes = _axes(builder, x, axis, exclude)
    squares = builder.call("square", builder.call("subtract", widened(builder, x), widened(builder, mean)))
    spread = builder.call("sum" if unbiased else "mean", squares, axis=axes, keepdims=keepdims)
    if unbiased:
        spread = builder.call("divide", spread, math.prod(static_size(builder, x, each) for each in axes) - 1)
    return in_type(builder, spread, builder.dtype(x))


@converts("nn.softmax", "nn.fast_softmax")
def softmax(builder: Builder, x: Operand, *, axis: int = -1) -> Operand:
    return builder.call("nn.softmax", x, axis=axis)


@converts("nn.log_softmax")
def log_softmax(builder: Builder, x: Operand, *, axis: int = -1) -> Operand:
    return builder.call("nn.log_softmax", x, axis=axis)


@converts("nn.batch_norm")
def batch_norm(
    builder: Builder,
    x: Operand,
    gamma: Operand,
    beta: Operand,
    mean: Operand,
    variance: Operand,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Operand:
    inputs = (x, gamma, beta, mean, variance)
    return builder.call("nn.batch_norm", *inputs, axis=axis, epsilon=epsilon, center=center, scale=scale)


@converts("nn.layer_norm")
def layer_norm(
    builder: Builder,
    x: Operand,
    gamma: Operand,
    beta: Operand,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Operand:
    return builder.call("nn.layer_norm", x, gamma, beta, axes=axis, epsilon=epsilon, center=center, scale=scale)


def _standardized(builder: Builder, x: Operand, axes: Sequence[int], epsilon: float) -> Operand:
    centered = builder.call("subtract", x, builder.call("mean", x, axis=axes, keepdims=True))
    spread = builder.call("mean", builder.call("square", centered), axis=axes, keepdims=True)
    return builder.call("divide", centered, builder.call("sqrt", builder.call("add", spread, epsilon)))


def _scaled(builder: Builder, x: Operand, gamma: Operand | None, beta: Operand | None, axis: int) -> Operand:
    for operator, vector in (("multiply", gamma), ("add", beta)):
        x = builder.call(operator, x, along(builder, widened(builder, vector), axis, builder.rank(x))) if vector else x
    return x


@converts("nn.instance_norm")
def instance_norm(
    builder: Builder,
    x: Operand,
    gamma: Operand,
    beta: Operand,
    *,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Operand:
    normal = _standardized(builder, widened(builder, x), _axes(builder, x, (0, axis), exclude=True), epsilon)
    scaled = _scaled(builder, normal, gamma if scale else None, beta if center else None, axis)
    return in_type(builder, scaled, builder.dtype(x))


@converts("nn.group_norm")
def group_norm(
    builder: Builder,
    x: Operand,
    gamma: Operand,
    beta: Operand,
    *,
    num_groups: int,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Operand:
    """A group spans its channels and every axis after them. Those before, however many, are kept apart."""
    shape, axis = builder.shape(x), axis_of(builder, axis, builder.rank(x))
    channels = static_size(builder, x, axis)
    if num_groups < 1 or channels % num_groups:
        raise bad_attribute(builder, f"{channels} channels do not make {num_groups} groups.", "Use a divisor of them.")
    groups = builder.call("reshape", x, shape=[*shape[:axis], num_groups, channels // num_groups, *shape[axis + 1 :]])
    normal = _standardized(builder, widened(builder, groups), range(axis + 1, len(shape) + 1), epsilon)
    whole = builder.call("reshape", normal, shape=shape)
    scaled = _scaled(builder, whole, gamma if scale else None, beta if center else None, axis)
    return in_type(builder, scaled, builder.dtype(x))


@converts("nn.l2_normalize")
def l2_normalize(builder: Builder, x: Operand, *, eps: float, axis: Ints | None = None) -> Operand:
    wide = widened(builder, x)
    total = builder.call("sum", builder.call("square", wide), axis=axis or None, keepdims=True)
    length = builder.call("sqrt", builder.call("maximum", total, eps))
    return in_type(builder, builder.call("divide", wide, length), builder.dtype(x))


@converts("nn.lrn")
def local_response_norm(
    builder: Builder,
    x: Operand,
    *,
    size: int = 5,
    axis: int = 1,
    bias: float = 2.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
) -> Operand:
    """The mean of the squares over neighbouring channels is a pooling, with the channels as its one spatial axis."""
    shape, axis = builder.shape(x), axis_of(builder, axis, builder.rank(x))
    before, after = (builder.product(part) for part in (shape[:axis], shape[axis + 1 :]))
    wide = widened(builder, x)
    squares = builder.call("reshape", builder.call("square", wide), shape=(before, shape[axis], after))
    padding = (size // 2, (size - 1) // 2)
    mean = builder.call("nn.avg_pool1d", squares, pool_size=size, padding=padding, count_include_pad=True, layout="NWC")
    base = builder.call("add", builder.call("multiply", builder.call("reshape", mean, shape=shape), alpha), bias)
    return in_type(builder, builder.call("divide", wide, builder.call("power", base, beta)), builder.dtype(x))
