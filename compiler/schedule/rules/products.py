"""Sees a matrix product in a nest, whatever its subscripts, and rewrites the nest as one.

A convolution multiplies a matrix of weights by a matrix that has a column for each pixel, with that pixel's window in
it. The second matrix is never stored: each element is fetched from the image when a tile needs it. That is an implicit
GEMM.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from compiler.ir import build
from compiler.ir.expr import Expr, IntConst, Load, Var
from compiler.ir.stmt import Axis, Store
from compiler.schedule.axes import transform_block_layout
from compiler.schedule.inline import compute_inline
from compiler.schedule.layout import IndexMap
from compiler.schedule.queries import buffers_of
from compiler.schedule.reindex import reindex_cache_read, reindex_cache_write
from compiler.schedule.rules.nests import Nest, definer, has_plain_subscripts, moves_with, stride
from compiler.schedule.rules.steps import go_by_operand
from compiler.schedule.state import BlockName, Refusal, Schedule

Group = tuple[Axis, ...]  # axes that count as one, the last running fastest


@dataclass(frozen=True)
class Factor:
    """An operand, as a matrix."""

    load: Load
    own: Group  # its axes of the result: the rows for the left factor, and the columns for the right one
    lies_along_steps: bool  # its neighbours in memory are steps of the sum, as in the rows of A in A @ B
    pitch: int | None  # elements from one run of neighbours to the next. None if it has to be gathered
    is_constant: bool


@dataclass(frozen=True)
class Product:
    nest: Nest
    left: Factor
    right: Factor
    steps: Group
    batch: Group  # the other axes of the result. They stay apart


class MovingOperand(NamedTuple):
    load: Load
    own: list[Axis]  # the axes of the result that it moves with while the other operand stays put


def match_operands(nest: Nest) -> tuple[MovingOperand, MovingOperand] | str:
    """Two operands, each with an axis of its own. The second one has the result's last axis."""
    if not nest.reducing or len(nest.spatial) < 2:
        return "a tile needs two spatial axes and a reduce axis, each longer than 1"
    if len(nest.operands) != 2 or len({load.buffer for load in nest.operands}) != 2:
        return "it does not combine one element from each of two buffers"
    moving = [load for load in nest.operands if moves_with(load, nest.spatial[-1])]
    if len(moving) != 1:
        along = nest.loops[nest.spatial[-1]].name
        return f"{'both operands move' if moving else 'neither operand moves'} with `{along}`"
    (right,), (left,) = moving, [load for load in nest.operands if load not in moving]
    rows, columns = (
        [axis for axis in nest.spatial if moves_with(ours, axis) and not moves_with(theirs, axis)]
        for ours, theirs in ((left, right), (right, left))
    )
    if not rows:
        return f"`{left.buffer.name}` has no axis of its own, along which a tile could reuse `{right.buffer.name}`"
    return MovingOperand(left, rows), MovingOperand(right, columns)


def match_product(sch: Schedule, nest: Nest, constants: frozenset[str]) -> Product | str:
    if isinstance(operands := match_operands(nest), str):
        return operands
    left, right = operands
    rows, columns, steps = _fusible(left.own), _fusible(right.own), tuple(nest.reducing)
    batch = tuple(axis for axis in nest.spatial if axis not in rows + columns)

    def factor(load: Load, own: Group) -> Factor:
        across = stride(load, own[-1])
        along_steps = stride(load, steps[-1]) == 1 and (across is None or abs(across) >= nest.size(steps[-1]))
        run, others = (steps, own) if along_steps else (own, steps)
        is_dense = all(stride(load, axis) == nest.points(run[position + 1 :]) for position, axis in enumerate(run))
        is_stored = is_dense and has_plain_subscripts(load, nest) and not definer(sch, load.buffer)
        pitch = stride(load, others[-1]) if is_stored else None
        return Factor(load, own, along_steps, pitch, load.buffer.name in constants and has_plain_subscripts(load, nest))

    return Product(nest, factor(left.load, rows), factor(right.load, columns), steps, batch)


def _fusible(axes: list[Axis]) -> Group:
    """The last ones. Taking a fused index apart again divides by their lengths, which is only cheap for constants."""
    symbolic = [position for position, axis in enumerate(axes) if not isinstance(axis.stop, IntConst)]
    return tuple(axes[min(max(symbolic, default=-1) + 1, len(axes) - 1) :])


def as_matrices(
    sch: Schedule, product: Product, factors: Sequence[Factor], epilogue: BlockName | None
) -> BlockName | None:
    """Gives the block the axes (*batch, row, column, step), with each operand lying as in `factors`.

    What is no such matrix already goes through a copy, for the caller to inline. The block that takes the totals from
    the result's copy is returned, if there is one: it too goes by rows and columns, and does the epilogue's work.
    """
    nest = product.nest
    if len(product.steps) > 1 and not all(isinstance(axis.stop, IntConst) for axis in product.steps):
        raise Refusal("it sums over several axes, and the length of one is symbolic", "")
    batch = [(axis,) for axis in product.batch]
    for factor in factors:
        matrix = [factor.own, product.steps] if factor.lies_along_steps else [product.steps, factor.own]
        groups = [*(each for each in batch if moves_with(factor.load, *each)), *matrix]
        if not _is_laid_out(factor.load, groups):
            reindex_cache_read(sch, nest.name, factor.load.buffer.name, "global", _fusing(nest.block.axes, groups))
    result = [*batch, product.left.own, product.right.own]
    last = epilogue
    if not _is_laid_out(nest.store, result):
        copy = reindex_cache_write(sch, nest.name, 0, "global", _fusing(nest.block.axes, result))
        (totals,) = buffers_of(sch, sch.block(nest.name), writing=True)
        if epilogue:
            compute_inline(sch, copy)
        go_by_operand(sch, last := last or copy, totals)
    if any(len(group) > 1 for group in (*result, product.steps)):
        transform_block_layout(sch, nest.name, _fusing(nest.block.axes, [*result, product.steps]))
    return last


def _is_laid_out(access: Load | Store, groups: Sequence[Group]) -> bool:
    """Whether each group is one subscript, in that order, with nothing before them but axes of length 1."""
    leading = access.buffer.shape[: -len(groups)]
    is_flat = all(len(group) == 1 for group in groups) and all(build.int_value(size) == 1 for size in leading)
    return is_flat and list(access.indices[-len(groups) :]) == [axis.var for (axis,) in groups]


def _fusing(axes: Sequence[Axis], groups: Sequence[Group]) -> IndexMap:
    def number(group: Group, values: Sequence[Var]) -> Expr:
        total: Expr = values[axes.index(group[0])]
        for axis in group[1:]:
            total = build.add(build.mul(total, axis.stop), values[axes.index(axis)])
        return total

    return IndexMap.of(lambda values: [number(group, values) for group in groups], len(axes))
