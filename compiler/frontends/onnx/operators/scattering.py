"""Operators that read or write elements at places that the data gives."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from compiler.frontends.graph.axes import along, positions
from compiler.frontends.graph.movement import scattered
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir import build
from compiler.ir.dtype import INT64, UINT64
from compiler.ir.graph import Operand
from compiler.ops.loops import replaced, working_type


@converts("GatherElements")
def gather_elements(node: OnnxNode, data: Operand, indices: Operand, *, axis: int) -> Operand:
    return node.call("gather_elements", data, indices, axis=axis)


@converts("GatherND")
def gather_nd(node: OnnxNode, data: Operand, indices: Operand, *, batch_dims: int = 0) -> Operand:
    return node.call("gather_nd", data, indices, batch_dims=batch_dims)


@converts("Scatter", "ScatterElements")
def scatter_elements(
    node: OnnxNode, data: Operand, indices: Operand, updates: Operand, *, axis: int, reduction: str = "none"
) -> Operand:
    return _scatter(node, "elements", data, indices, updates, reduction, axis=axis)


@converts("ScatterND")
def scatter_nd(
    node: OnnxNode, data: Operand, indices: Operand, updates: Operand, *, reduction: str = "none"
) -> Operand:
    return _scatter(node, "nd", data, indices, updates, reduction)


def _scatter(
    node: OnnxNode, form: str, data: Operand, indices: Operand, updates: Operand, reduction: str, **where: int
) -> Operand:
    def scatter(onto: Operand, values: Operand, how: str) -> Operand:
        return scattered(node, f"scatter_{form}", onto, indices, values, reduction=how, **where)

    def gather(source: Operand) -> Operand:
        return node.call(f"gather_{form}", source, indices, **where)

    if reduction == "mean":
        return _mean(node, data, updates, partial(scatter, how="add"), gather)
    return scatter(data, updates, "update" if reduction == "none" else reduction)


def _mean(
    node: OnnxNode,
    data: Operand,
    updates: Operand,
    add: Callable[[Operand, Operand], Operand],
    gather: Callable[[Operand], Operand],
) -> Operand:
    """Of each element and its updates. Integers are divided before they are added up, so that no total overflows."""
    dtype = node.dtype(data)
    wide = working_type(dtype) if dtype.is_float else UINT64 if dtype is UINT64 else INT64
    data, updates = node.cast(data, wide), node.cast(updates, wide)
    counts = add(node.call("ones_like", data), node.call("ones_like", updates))
    if dtype.is_float:
        return node.cast(node.call("divide", add(data, updates), counts), dtype)
    shares = gather(counts)
    whole, rest = (
        add(node.call(name, data, counts), node.call(name, updates, shares)) for name in ("floor_divide", "floor_mod")
    )
    return node.cast(node.call("add", whole, node.call("floor_divide", rest, counts)), dtype)


@converts("TensorScatter")
def tensor_scatter(
    node: OnnxNode, cache: Operand, update: Operand, write_indices: Operand | None = None, *, axis: int, mode: str
) -> Operand:
    """Each place of the cache works out which step of the update lands on it, so all can be written at once."""
    axis = node.axis(cache, axis)
    if axis == 0 or mode not in ("linear", "circular") or node.rank(update) != node.rank(cache):
        raise node.invalid("`TensorScatter` needs tensors of one rank, an axis after the first, and a known mode.")
    length = node.shape(update)[axis]
    if build.int_value(length) == 0:
        return cache
    step = positions(node, cache, axis)
    if write_indices is not None:
        step = node.call("subtract", step, along(node, write_indices, 0, node.rank(cache)))
    if mode == "circular":
        step = node.call("floor_mod", step, node.static_size(cache, axis))
    nearest = node.call("clip", step, min=0, max=build.sub(length, 1))
    steps = node.call("broadcast_to", nearest, shape=replaced(node.shape(update), axis, node.shape(cache)[axis]))
    written = node.call("gather_elements", update, steps, axis=axis)
    return node.call("where", node.call("equal", step, nearest), written, cache)


@converts("ReverseSequence")
def reverse_sequence(node: OnnxNode, x: Operand, lengths: Operand, *, batch_axis: int, time_axis: int) -> Operand:
    if {batch_axis, time_axis} != {0, 1} or node.rank(x) < 2:
        raise node.invalid("The batch and the time of `ReverseSequence` must be the first two axes.")
    time = positions(node, x, time_axis)
    lengths = along(node, node.call("clip", lengths, min=0, max=node.shape(x)[time_axis]), batch_axis, node.rank(x))
    mirrored = node.call("subtract", node.call("subtract", lengths, 1), time)
    source = node.call("where", node.call("less", time, lengths), mirrored, time)
    return node.call("gather_elements", x, node.call("broadcast_to", source, shape=node.shape(x)), axis=time_axis)
