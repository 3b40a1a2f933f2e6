"""Operators whose results' sizes depend on data."""

from __future__ import annotations

from compiler.frontends.graph import selections
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir.dtype import INT64
from compiler.ir.graph import Operand


@converts("NonZero")
def nonzero(node: OnnxNode, x: Operand) -> Operand:
    return selections.nonzero(node, x)


@converts("Compress")
def compress(node: OnnxNode, x: Operand, condition: Operand, *, axis: int | None = None) -> Operand:
    """What a short condition does not reach is left out, and so is the part of a long one that overhangs."""
    x, axis = (selections.flattened(node, x), 0) if axis is None else (x, node.axis(x, axis))
    places = selections.places_of(node, node.slice(condition, 0, 0, node.size(x, axis)))
    return node.call("take", x, places, axis=axis)


@converts("Unique")
def unique(node: OnnxNode, x: Operand, *, axis: int | None = None, sorted: int = 1) -> tuple[Operand, ...]:
    x, axis = (selections.flattened(node, x), 0) if axis is None else (x, axis)
    return selections.unique(node, x, axis, is_sorted=bool(sorted))


@converts("NonMaxSuppression")
def non_max_suppression(
    node: OnnxNode,
    boxes: Operand,
    scores: Operand,
    most: Operand | None = None,
    overlap: Operand | None = None,
    lowest: Operand | None = None,
    *,
    center_point_box: int = 0,
) -> Operand:
    """A box is any two opposite corners, or else its centre and its extents."""
    if node.rank(boxes) != 3 or node.rank(scores) != 3:
        raise node.invalid("It needs boxes of shape (images, n, 4), and scores of shape (images, classes, n).")
    images, _, count = node.shape(scores)
    boxes = node.match_cast(boxes, node.sizes([images, count, 4]))
    one, other = node.slice(boxes, 2, 0, 2), node.slice(boxes, 2, 2, 4)
    if center_point_box:
        half = node.call("multiply", other, 0.5)
        corners = [node.call("subtract", one, half), node.call("add", one, half)]
    else:
        corners = [node.call("minimum", one, other), node.call("maximum", one, other)]
    return selections.unsuppressed(
        node,
        node.join(corners, 2),
        scores,
        node.number(0, node.dtype(boxes)) if overlap is None else node.reshape(overlap, ()),
        lowest and node.reshape(lowest, ()),
        node.number(0, INT64) if most is None else node.reshape(most, ()),
    )
