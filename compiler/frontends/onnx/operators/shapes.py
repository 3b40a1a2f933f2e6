"""Operators that reshape, rearrange, join and repeat tensors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from compiler.common.counts import counted
from compiler.frontends.graph.axes import squeezed
from compiler.frontends.onnx.computed_sizes import entries, reshaped_sizes, sizes_of
from compiler.frontends.onnx.converter import OnnxNode, converts
from compiler.ir import build
from compiler.ir.expr import Expr
from compiler.ir.graph import Operand
from compiler.ops.sizes import same_shape, volume


@converts("Identity")
def identity(node: OnnxNode, x: Operand | None = None) -> Operand | None:
    return x


@converts("Reshape", since=5)
def reshape(node: OnnxNode, x: Operand, shape: Operand, *, allowzero: int = 0) -> Operand:
    """A size of 0 copies the input's, and -1 takes what is left. So does a formula that comes to one of them."""
    wanted = entries(node, shape)
    sizes = [each for each in wanted if isinstance(each, Expr)]
    if len(sizes) < len(wanted):
        return node.reshape(x, reshaped_sizes(node, x, wanted, allowzero=bool(allowzero)))
    for axis, size in enumerate(sizes):
        is_kept = same_shape([size], node.shape(x)[axis : axis + 1])
        if node.given_size(size) == -1 or (node.given_size(size) == 0 and not (is_kept or allowzero)):
            node.static(size)  # a formula starts the import again, as a number
        if build.int_value(size) == 0 and not allowzero:
            sizes[axis] = node.shape(x)[node.axis(x, axis)]
    return node.reshape(x, sizes)


@converts("Flatten")
def flatten(node: OnnxNode, x: Operand, *, axis: int) -> Operand:
    shape = node.shape(x)
    axis = axis if axis == len(shape) else node.axis(x, axis)
    return node.reshape(x, [node.product(shape[:axis]), node.product(shape[axis:])])


@converts("Squeeze")
def squeeze(node: OnnxNode, x: Operand, listed: Operand | None = None, *, axes: Sequence[int] = ()) -> Operand:
    """The axes were an attribute until opset 13. Without them, every axis of size 1 goes."""
    axes = axes if listed is None else node.ints(listed)
    if listed is None and not axes:
        axes = [axis for axis in range(node.rank(x)) if node.static_size(x, axis) == 1]
    return squeezed(node, x, axes)


@converts("Unsqueeze")
def unsqueeze(node: OnnxNode, x: Operand, listed: Operand | None = None, *, axes: Sequence[int] = ()) -> Operand:
    axes = axes if listed is None else node.ints(listed)
    return node.call("expand_dims", x, axis=axes) if axes else x


@converts("Transpose")
def transpose(node: OnnxNode, x: Operand, *, perm: Sequence[int] | None = None) -> Operand:
    return node.call("permute_dims", x, axes=perm)


@converts("Concat")
def concat(node: OnnxNode, *tensors: Operand, axis: int) -> Operand:
    """Exporters join empty tensors of any shape to the others, and runtimes pass over them."""
    axis = node.axis(tensors[0], axis)
    parts = [each for each in tensors if volume(node.shape(each)[axis : axis + 1]) != 0] or [tensors[0]]
    return node.join(parts, axis)


@converts("Expand")
def expand(node: OnnxNode, x: Operand, shape: Operand) -> Operand:
    """Broadcasting goes both ways: a 1 in `shape` keeps the tensor's size."""
    one, sizes = build.index(1, node.origin), node.shape(x)

    def settle(position: int, wanted: Operand) -> Operand:
        axis = position - node.static_size(shape, 0) + len(sizes)
        own = node.size_scalar(sizes[axis] if axis >= 0 else one)
        return node.call("where", node.call("equal", wanted, 1), own, wanted)

    pairs = list(zip_longest(reversed(sizes), reversed(sizes_of(node, shape, settle)), fillvalue=one))[::-1]
    return node.broadcast(x, [own if build.int_value(wanted) == 1 else wanted for own, wanted in pairs])


@converts("Tile", since=6)
def tile(node: OnnxNode, x: Operand, repeats: Operand) -> Operand:
    if len(counts := sizes_of(node, repeats)) != node.rank(x):
        raise node.invalid(f"It has {counted(len(counts), 'repeat')} for a tensor of rank {node.rank(x)}.")
    return node.call("tile", x, repeats=counts)
