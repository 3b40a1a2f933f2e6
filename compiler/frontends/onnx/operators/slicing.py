"""Slice, Split and Gather."""

from __future__ import annotations

from collections.abc import Sequence

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.common.counts import counted
from compiler.frontends.graph.movement import cut
from compiler.frontends.onnx.computed_sizes import sizes_of, slice_bound
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir import build
from compiler.ir.dtype import INT32
from compiler.ir.expr import Expr
from compiler.ir.graph import Operand
from compiler.ops.sizes import as_size, larger, quotient


@converts("Slice", until=10)
def slice_by_attributes(
    node: OnnxNode, x: Operand, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None
) -> Operand:
    return node.call("strided_slice", x, axes=range(len(starts)) if axes is None else axes, begin=starts, end=ends)


@converts("Slice", since=10)
def slice_(
    node: OnnxNode,
    x: Operand,
    starts: Operand,
    ends: Operand,
    axes: Operand | None = None,
    steps: Operand | None = None,
) -> Operand:
    count = node.static(node.product(node.shape(starts)))
    along = range(count) if axes is None else node.ints(axes)
    strides = [1] * count if steps is None else node.ints(steps)

    def bounds(given: Operand) -> list[Expr]:
        if min(strides, default=1) < 0 or node.static(node.product(node.shape(given))) != len(along):
            return list(node.as_sizes(given))
        return sizes_of(node, given, lambda at, bound: slice_bound(node, bound, node.shape(x)[node.axis(x, along[at])]))

    begin = bounds(starts)
    for position, (axis, start, stride) in enumerate(zip(along, begin, strides, strict=False)):
        if stride < 0:
            begin[position] = _backward_start(node, start, node.shape(x)[node.axis(x, axis)])
    strides = [min(max(stride, -INT32.highest), INT32.highest) for stride in strides]  # no axis is longer
    strided = strides if any(stride != 1 for stride in strides) else None
    return node.call("strided_slice", x, axes=along, begin=begin, end=bounds(ends), strides=strided)


def _backward_start(node: OnnxNode, start: Expr, size: Expr) -> Expr:
    """From before the first element, Python's backward slice is empty, but ONNX's starts at that element."""
    number, origin = build.int_value(start), node.origin
    if number is None:
        return as_size(larger(polynomial(start), -polynomial(size), origin), origin)
    if number >= -1:
        return start
    return as_size(larger(polynomial(size) + max(number, INT32.lowest), Polynomial.of(0), origin), origin)


@converts("Split", since=2)
def split(
    node: OnnxNode,
    x: Operand,
    listed: Operand | None = None,
    *,
    axis: int,
    split: Sequence[int] = (),
    num_outputs: int | None = None,
) -> list[Operand]:
    """Without lengths the parts are equal, though since opset 18 the last may be short."""
    axis, count = node.axis(x, axis), len(node.outputs)
    lengths = node.sizes(split) if listed is None else sizes_of(node, listed)
    if (parts := len(lengths) or num_outputs or count) != count:
        raise node.invalid(f"It cuts {counted(parts, 'part')}, but has {counted(count, 'output')}.")
    if lengths:
        return cut(node, x, axis, lengths)
    whole, origin = polynomial(node.shape(x)[axis]), node.origin
    if node.opset < 18 and (whole.constant or 0) % count:
        raise node.invalid(f"An axis of size {whole.constant} has no {count} equal parts.", "Give their lengths.")
    part = quotient(whole + count - 1, count, origin)
    return cut(node, x, axis, [*[node.formula(part)] * (count - 1), node.formula(whole - part * (count - 1))])


@converts("Gather")
def gather(node: OnnxNode, x: Operand, indices: Operand, *, axis: int) -> Operand:
    """A negative index counts from the end. One that is still outside the axis is reported by the reference."""
    axis, known = node.axis(x, axis), node.if_constant(indices)
    if known is None or (known < 0).any():
        size = node.cast(node.size_scalar(node.shape(x)[axis]), node.dtype(indices))
        indices = node.call("where", node.call("less", indices, 0), node.call("add", indices, size), indices)
    return node.call("take", x, indices, axis=axis)
