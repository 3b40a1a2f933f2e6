"""Sees a window that slides along the rows of an operand: a convolution or a pooling, with its channels first."""

from __future__ import annotations

from dataclasses import dataclass

from compiler.analysis.polynomial import index_polynomial
from compiler.ir import build
from compiler.ir.expr import Buffer, Call, Expr, IntConst, Load
from compiler.ir.stmt import Axis
from compiler.ir.visit import contains, substitute_all, used_vars
from compiler.schedule.rules.nests import Nest, readers, writer
from compiler.schedule.state import BlockName, Schedule

Slopes = dict[Axis, int]  # how far a subscript moves for a step along each axis that it names


@dataclass(frozen=True, eq=False)
class Operand:
    buffer: Buffer
    slopes: tuple[Slopes, ...]
    first: tuple[int, ...]  # the element at which every axis is 0. It is outside the buffer if that is padded
    padder: BlockName | None = None  # the block that pads it, which is to be inlined


@dataclass(frozen=True)
class SlidingWindow:
    nest: Nest
    operands: tuple[Operand, ...]
    result: Operand
    channel: Axis | None  # these three are the axes of the result that a tile has
    row: Axis | None
    column: Axis
    depth: Axis | None  # the reduce axis that does not slide: the channels of a convolution's image

    @property
    def stride(self) -> int:
        return max(each.slopes[-1].get(self.column, 1) for each in self.operands)


def match_window(sch: Schedule, nest: Nest) -> SlidingWindow | None:
    found = [_operand(sch, nest, load) for load in nest.operands]
    operands = tuple(filter(None, found))
    result = _linear(nest, nest.store.buffer, nest.store.indices)
    if not result or not nest.spatial or len({each.buffer for each in operands}) != len(found):
        return None
    subscripts = [slopes for each in operands for slopes in each.slopes]
    sliding = {
        axis for slopes in subscripts if len(slopes) > 1 or max(slopes.values(), default=1) > 1 for axis in slopes
    }
    *others, column = nest.spatial
    if column not in sliding or not all(column in each.slopes[-1] for each in operands if _moves(each, column)):
        return None
    row = others[-1] if others and others[-1] in sliding else None
    channel = next((axis for axis in reversed(others) if axis not in sliding), None)
    depth = next((axis for axis in nest.reducing if axis not in sliding), None)
    if not all(isinstance(axis.stop, IntConst) for axis in (column, row, channel, *nest.reducing) if axis):
        return None
    return SlidingWindow(nest, operands, result, channel, row, column, depth)


def _moves(operand: Operand, axis: Axis) -> bool:
    return any(axis in slopes for slopes in operand.slopes)


def _operand(sch: Schedule, nest: Nest, load: Load) -> Operand | None:
    """Seen through its padding, if it has any."""
    padder = writer(sch, load.buffer)
    if padder and len(padder.operands) == 1 and not padder.is_reduction and not contains(padder.block, Call):
        (source,), variables = padder.operands, {axis.var for axis in padder.block.axes}
        element = {
            index: value for index, value in zip(padder.store.indices, load.indices, strict=True) if index in variables
        }
        through = _linear(nest, source.buffer, substitute_all(source.indices, element))
        if through and len(readers(sch, load.buffer)) == 1:
            return Operand(through.buffer, through.slopes, through.first, padder.name)
    return _linear(nest, load.buffer, load.indices)


def _linear(nest: Nest, buffer: Buffer, indices: tuple[Expr, ...]) -> Operand | None:
    """None unless each subscript is a sum of positive multiples of axes, and only the first size may be symbolic."""
    found, first = [], []
    for index in indices:
        rest, slopes = index_polynomial(index), Slopes()
        for axis in (each for each in nest.block.axes if each.var in used_vars(index)):
            slope, rest = rest.divide(index_polynomial(axis.var))
            if slope.constant is None or slope.constant < 1:
                return None
            slopes |= {axis: slope.constant} if axis not in nest.units else {}
        if rest.constant is None:
            return None
        found.append(slopes)
        first.append(rest.constant)
    is_static = all(build.int_value(size) is not None for size in buffer.shape[1:])
    return Operand(buffer, tuple(found), tuple(first)) if is_static and indices else None
