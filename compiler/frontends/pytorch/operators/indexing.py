"""Operators that read or write at places which a tensor holds."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from compiler.frontends.graph.builder import terms
from compiler.frontends.graph.movement import in_order, scattered
from compiler.frontends.graph.selections import nonzero
from compiler.frontends.pytorch.operators.arithmetic import add, masked_fill
from compiler.frontends.pytorch.operators.aten import Aten, Tensor, Value
from compiler.frontends.pytorch.operators.converter import Sharing, converts, takes_scalar
from compiler.frontends.pytorch.operators.movement import stack
from compiler.frontends.pytorch.operators.views import movedim
from compiler.ir.dtype import INT64
from compiler.ops.loops import replaced
from compiler.ops.sizes import is_never_negative, volume


@converts("embedding")
def embedding(
    aten: Aten,
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    return aten.call("take", weight, indices, axis=0)


@converts("index_select")
@takes_scalar
def index_select(aten: Aten, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return aten.call("take", x, aten.reshape(index, [aten.product(aten.shape(index))]), axis=dim)


def _with_an_axis(aten: Aten, tensor: Tensor) -> Tensor:
    return aten.reshape(tensor, aten.shape(tensor) or [1])


def _unsure_axes(aten: Aten, x: Tensor, index: Tensor, dim: int) -> list[int]:
    """Those besides `dim` along which the index is not sure to fit in `x`, as their sizes are dynamic."""
    spare = [terms(own) - terms(used) for own, used in zip(aten.shape(x), aten.shape(index), strict=True)]
    others = (axis for axis in range(len(spare)) if axis != aten.axis(x, dim))
    return [axis for axis in others if spare[axis].constant is None and not is_never_negative(spare[axis])]


def _cut_to(aten: Aten, x: Tensor, index: Tensor, axes: Iterable[int]) -> Tensor:
    """The first elements along each axis, as many as the index has."""
    for axis in axes:
        x = aten.slice(x, axis, 0, aten.size(index, axis))
        x = aten.match_cast(x, replaced(aten.shape(x), axis, aten.shape(index)[axis]))
    return x


@converts("gather")
def gather(aten: Aten, x: Tensor, dim: int, index: Tensor) -> Tensor:
    x, places = _with_an_axis(aten, x), _with_an_axis(aten, index)
    x = _cut_to(aten, x, places, _unsure_axes(aten, x, places, dim))
    return aten.reshape(aten.call("gather_elements", x, places, axis=dim), aten.shape(index))


@converts("one_hot")
def one_hot(aten: Aten, x: Tensor, num_classes: int = -1) -> Tensor:
    if num_classes < 0:
        raise aten.refuse("`one_hot` with a count of classes that depends on the data", "Give `num_classes`.")
    return aten.call("one_hot", aten.cast(x, INT64), 1, 0, depth=num_classes)


@converts("scatter")
@takes_scalar
def scatter(aten: Aten, x: Tensor, dim: int, index: Tensor, src: Value, reduce: str = "update") -> Tensor:
    """`src` may be larger than `index`."""
    index, updates = _with_an_axis(aten, index), aten.cast(src, aten.dtype(x))
    if _unsure_axes(aten, x, index, dim):
        fix = "Give the other axes of both the same `Dim` in `dynamic_shapes`."
        raise aten.refuse("`scatter` with an index whose dynamic sizes are not those of the tensor", fix)
    updates = aten.broadcast(_cut_to(aten, updates, index, range(aten.rank(updates))), aten.shape(index))
    return scattered(aten, "scatter_elements", x, index, updates, axis=dim, reduction=reduce.replace("multiply", "mul"))


@converts("scatter_add")
def scatter_add(aten: Aten, x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return scatter(aten, x, dim, index, src, "add")


class _Places:
    """What the tensors in `x[:, rows, columns]` pick, with the indexed axes moved to the front."""

    def __init__(self, aten: Aten, indices: list[Tensor | None]) -> None:
        expanded = [each for index in indices for each in _as_integers(aten, index)]
        self.axes = [axis for axis, index in enumerate(expanded) if index is not None]
        self.front = list(range(len(self.axes)))
        tensors = [aten.cast(index, INT64) for index in expanded if index is not None]
        together = tensors[0]
        for each in tensors[1:]:
            together = add(aten, together, each)  # only for its shape
        self.coordinates = stack(aten, [aten.broadcast(each, aten.shape(together)) for each in tensors], -1)
        self.picked = list(range(aten.rank(together)))
        # As in NumPy, the picks stay where the indexed axes were only if those are neighbours.
        first = self.axes[0] if self.axes[-1] - self.axes[0] < len(self.axes) else 0
        self.in_result = [first + axis for axis in self.picked]

    def read(self, aten: Aten, x: Tensor) -> Tensor:
        picks = aten.call("gather_nd", movedim(aten, x, self.axes, self.front), self.coordinates)
        return movedim(aten, picks, self.picked, self.in_result)


def _as_integers(aten: Aten, index: Tensor | None) -> list[Tensor | None]:
    if index is None or aten.dtype(index).name not in ("bool", "uint8"):
        return [index]
    if (mask := aten.if_constant(index)) is None:
        found = nonzero(aten, index)
        return [aten.pick(found, axis) for axis in range(aten.rank(index))]
    return [aten.constant(places, "places") for places in np.nonzero(mask)]


@converts("index", "_unsafe_index")
def index(aten: Aten, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    return _Places(aten, indices).read(aten, x)


@converts("index_put", "_unsafe_index_put")
def index_put(aten: Aten, x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    (axis, mask), is_single = given[0], volume(aten.shape(values)) == 1
    if len(given) == 1 and aten.dtype(mask).is_bool and is_single and not accumulate:
        trailing = [1] * (aten.rank(x) - axis - aten.rank(mask))
        return masked_fill(aten, x, aten.reshape(mask, [*aten.shape(mask), *trailing]), aten.reshape(values, []))
    places = _Places(aten, indices)
    updates = aten.broadcast(aten.cast(values, aten.dtype(x)), aten.shape(places.read(aten, x)))
    updates, x = movedim(aten, updates, places.in_result, places.picked), movedim(aten, x, places.axes, places.front)
    reduction = "add" if accumulate else "update"
    written = scattered(aten, "scatter_nd", x, places.coordinates, updates, reduction=reduction)
    return movedim(aten, written, places.front, places.axes)


@converts("index_copy")
def index_copy(aten: Aten, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """As a cache of fixed length is written."""
    return index_put(aten, x, [*[None] * aten.axis(x, dim), _with_an_axis(aten, index)], source)


@converts("index_add")
def index_add(aten: Aten, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    added = source if alpha == 1 else aten.call("multiply", source, alpha)
    return index_put(aten, x, [*[None] * aten.axis(x, dim), _with_an_axis(aten, index)], added, accumulate=True)


def _windows(aten: Aten, x: Tensor, axis: int, taps: int, stride: int, dilation: int = 1) -> Tensor:
    """The axis becomes two: the places of a sliding window, and its taps."""
    last_start = terms(aten.size(x, axis)) - (taps - 1) * dilation
    starts = aten.call("arange", start=0, end=aten.formula(last_start), step=stride, dtype=INT64)
    offsets = aten.call("arange", start=0, end=taps * dilation, step=dilation, dtype=INT64)
    return aten.call("take", x, aten.call("add", aten.call("expand_dims", starts, axis=1), offsets), axis=axis)


@converts("unfold", shares=Sharing.SOMETIMES)
def unfold(aten: Aten, x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    axis = aten.axis(x, dimension)
    return movedim(aten, _windows(aten, x, axis, size, step), [axis + 1], [-1])


@converts("im2col")
def image_to_columns(
    aten: Aten, x: Tensor, kernel_size: list[int], dilation: list[int], padding: list[int], stride: list[int]
) -> Tensor:
    outer = aten.rank(x) - 2
    x = aten.call("nn.pad", x, pad_width=[*[0] * (2 * outer), *(width for width in padding for _ in range(2))])
    for axis in (1, 0):
        x = _windows(aten, x, outer + axis, kernel_size[axis], stride[axis], dilation[axis])
    x = in_order(aten, x, "HhWw", "hwHW")
    shape = aten.shape(x)
    return aten.reshape(x, [*shape[:-5], aten.product(shape[-5:-2]), aten.product(shape[-2:])])


@converts("col2im")
def columns_to_image(
    aten: Aten,
    x: Tensor,
    output_size: list[int],
    kernel_size: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Tensor:
    """Each element is added to the pixel from which `im2col` would have taken it."""
    height, width = (size + 2 * margin for size, margin in zip(output_size, padding, strict=True))
    pixels = aten.reshape(aten.call("arange", start=0, end=height * width, dtype=INT64), [1, height, width])
    places = aten.call("flatten", image_to_columns(aten, pixels, kernel_size, dilation, [0, 0], stride))
    outer = [*aten.shape(x)[:-2], *aten.sizes([aten.static_size(x, -2) // math.prod(kernel_size)])]
    blank = aten.call("zeros", shape=aten.sizes([*outer, height * width]), dtype=aten.dtype(x))
    summed = index_add(aten, blank, -1, places, aten.reshape(x, [*outer, *aten.shape(places)]))
    rows = aten.slice(aten.reshape(summed, [*outer, height, width]), -2, padding[0], height - padding[0])
    return aten.slice(rows, -1, padding[1], width - padding[1])
