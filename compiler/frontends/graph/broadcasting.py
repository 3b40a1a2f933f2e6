"""Broadcasting of a size that may turn out to be 1, such as Relay's `?`. Our operators stretch only a written 1."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

from compiler.frontends.graph.builder import Builder
from compiler.ir import build
from compiler.ir.expr import Expr, Max
from compiler.ir.graph import Operand
from compiler.ops.sizes import same_size, tidy


def broadcast(builder: Builder, *tensors: Operand) -> list[Operand]:
    shape = common_shape(builder, *tensors)
    return [stretched(builder, tensor, shape) for tensor in tensors]


def common_shape(builder: Builder, *tensors: Operand) -> list[Expr]:
    """Along each axis it has a written size other than 1 if there is one, and else the largest."""
    shapes, common = [builder.shape(tensor) for tensor in tensors], []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = [shape[axis] for shape in shapes if -axis <= len(shape)]
        sizes = [size for size in sizes if build.int_value(size) != 1] or sizes
        written = [size for size in sizes if build.int_value(size) is not None]
        common.append(written[0] if written else _largest(sizes))
    return common


def _largest(sizes: Sequence[Expr]) -> Expr:
    """Each candidate is named once, or the formula would grow with every layer."""
    if all(same_size(sizes[0], other) for other in sizes):
        return sizes[0]
    distinct: list[Expr] = []
    for candidate in (each for size in sizes for each in _candidates(size)):
        distinct += [] if any(same_size(candidate, other) for other in distinct) else [candidate]
    return tidy(reduce(build.maximum, distinct))


def _candidates(size: Expr) -> Iterator[Expr]:
    if isinstance(size, Max):
        yield from (*_candidates(size.left), *_candidates(size.right))
    else:
        yield size


def stretched(builder: Builder, tensor: Operand, shape: Sequence[Expr]) -> Operand:
    """The tensor with each symbolic size brought to its size in `shape`. It is checked to be that size, or 1."""
    for axis in range(-min(builder.rank(tensor), len(shape)), 0):
        size, wanted = builder.shape(tensor)[axis], shape[axis]
        if build.int_value(size) is None and not same_size(size, wanted):
            count = tidy(build.select(build.equal(size, 1), build.cast(wanted, size.dtype), size))
            places = builder.match_cast(builder.call("arange", start=count), [wanted])
            tensor = builder.call("take", tensor, places, axis=axis, mode="clip")
    return tensor
