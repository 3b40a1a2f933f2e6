"""Operators that keep the elements in their order and change only the shape. They need no kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from compiler.common.arrays import Array
from compiler.ir import build
from compiler.ir.expr import Expr
from compiler.ops.attributes import Ints, Sizes
from compiler.ops.checks import axes_of, bad_attribute, need_rank, need_sizes, shape_mismatch, shaped
from compiler.ops.loops import Loops, Tensor
from compiler.ops.operator import Fusion, operator
from compiler.ops.sizes import as_size, flat_index, quotient, same_shape, shape_text, split_index, volume


def _in_shape(loops: Loops, x: Tensor, shape: Sequence[Expr]) -> Tensor:
    if same_shape(x.shape, shape):
        return loops.compute(shape, lambda i: x[i])
    return loops.compute(shape, lambda i: x[split_index(flat_index(i, shape, loops.origin), x.shape, loops.origin)])


@operator("reshape", Fusion.INJECTIVE, is_view=True)
def reshape(loops: Loops, x: Tensor, shape: Sizes) -> Tensor:
    """A size of -1 takes whatever is left, and 0 copies the input's size, unless the input is empty."""
    sizes = list(shape)
    for axis, size in enumerate(shape[: x.rank]):
        if build.int_value(size) == 0 and volume(x.shape) != 0:
            sizes[axis] = x.shape[axis]
    inferred = [axis for axis, size in enumerate(sizes) if build.int_value(size) == -1]
    if inferred:
        others = volume([size for axis, size in enumerate(sizes) if axis != inferred[0]])
        if len(inferred) > 1 or others == 0:
            raise bad_attribute(loops, f"cannot work out the -1 in {shape_text(shape)}", "Write the size out.")
        sizes[inferred[0]] = as_size(quotient(volume(x.shape), others, loops.origin), loops.origin)
    need_sizes(loops, sizes)
    # Where symbolic sizes leave the answer open, the compiled program checks it.
    excess = volume(x.shape) - volume(sizes)
    if excess.constant or (len(excess.terms) == 1 and volume(x.shape).terms.keys() == volume(sizes).terms.keys()):
        problem = f"keeps the number of elements, but {shaped(x)} and the new shape is {shape_text(shape)}"
        raise shape_mismatch(loops, problem, "Choose sizes with the same product; one of them may be -1.")
    return _in_shape(loops, x, sizes)


@reshape.meaning
def _reshape_meaning(x: Array, shape: Ints) -> Array:
    return x.reshape(
        [x.shape[axis] if x.size and size == 0 and axis < x.ndim else size for axis, size in enumerate(shape)]
    )


@operator("flatten", Fusion.INJECTIVE, is_view=True)
def flatten(loops: Loops, x: Tensor) -> Tensor:
    return _in_shape(loops, x, [as_size(volume(x.shape), loops.origin)])


flatten.meaning(np.ravel)


@operator("nn.batch_flatten", Fusion.INJECTIVE, is_view=True)
def batch_flatten(loops: Loops, data: Tensor) -> Tensor:
    need_rank(loops, data, 1, or_more=True)
    return _in_shape(loops, data, [data.shape[0], as_size(volume(data.shape[1:]), loops.origin)])


batch_flatten.meaning(lambda data: data.reshape(len(data), math.prod(data.shape[1:])))


@operator("squeeze", Fusion.INJECTIVE, is_view=True)
def squeeze(loops: Loops, x: Tensor, axis: Ints | None = None) -> Tensor:
    ones = [place for place, size in enumerate(x.shape) if build.int_value(size) == 1]
    if axis is None and any(build.int_value(size) is None for size in x.shape):
        problem = f"cannot tell which sizes are 1, as {shaped(x)}"
        raise shape_mismatch(loops, problem, f"Name the axes to remove: `axis={ones}`.")
    dropped = ones if axis is None else axes_of(loops, axis, x.rank)
    if not set(dropped) <= set(ones):
        raise shape_mismatch(loops, f"removes only axes of size 1, but {shaped(x)}", f"Choose from the axes {ones}.")
    return _in_shape(loops, x, [size for place, size in enumerate(x.shape) if place not in dropped])


squeeze.meaning(np.squeeze)


@operator("expand_dims", Fusion.INJECTIVE, is_view=True)
def expand_dims(loops: Loops, x: Tensor, axis: Ints) -> Tensor:
    shape = list(x.shape)
    for place in sorted(axes_of(loops, axis, x.rank + len(axis))):
        shape.insert(place, loops.size(1))
    return _in_shape(loops, x, shape)


expand_dims.meaning(np.expand_dims)
