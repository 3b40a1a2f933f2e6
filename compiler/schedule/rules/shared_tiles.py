"""For a GPU: a work-group brings slabs of both factors into shared memory, and each work-item keeps a few totals.

Every element that is fetched from global memory then serves a whole row or column of the group's tile.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from compiler.analysis.polynomial import index_polynomial
from compiler.ir.expr import Load, Var
from compiler.ir.stmt import Axis
from compiler.ir.visit import used_vars
from compiler.schedule.caching import cache_read
from compiler.schedule.decompose import decompose_reduction
from compiler.schedule.loops import split
from compiler.schedule.moving import compute_at, reverse_compute_at
from compiler.schedule.queries import get_loops
from compiler.schedule.rules.nests import Nest, moves_with, nest_of
from compiler.schedule.rules.steps import (
    Setting,
    accumulate_locally,
    arrange,
    bind_groups,
    epilogue_of,
    fused,
    length,
    merge_producers,
    pad_to_tiles,
)
from compiler.schedule.state import Schedule
from compiler.schedule.threads import bind, unroll, vectorize

_MOST_STEPS_UNROLLED = 4


@dataclass(frozen=True)
class SharedTile:
    items: dict[Axis, int]  # work-items along each of two axes: threadIdx.y, then threadIdx.x
    each: dict[Axis, int]  # totals that one work-item keeps along an axis
    depth: int  # steps of the first reduce axis in one slab

    def extent(self, axis: Axis) -> int:
        return self.items.get(axis, 1) * self.each.get(axis, 1)


def choose_shared_tile(nest: Nest, setting: Setting) -> SharedTile | None:
    """For a reduction with two large operands, each of which stays put along an axis that the other moves with."""
    if not nest.reducing or len(nest.spatial) < 2 or len({load.buffer for load in nest.operands}) != 2:
        return None
    x_axis = nest.spatial[-1]
    moving = [load for load in nest.operands if moves_with(load, x_axis)]
    if len(nest.operands) != 2 or len(moving) != 1 or setting.largest_group < 64:
        return None
    (columns,), (rows,) = moving, [load for load in nest.operands if load not in moving]
    choices = [axis for axis in nest.spatial if moves_with(rows, axis) and not moves_with(columns, axis)]
    if not choices:
        return None
    y_axis = max(choices, key=nest.size)
    items, each = {}, {}
    for axis in (y_axis, x_axis):
        items[axis], each[axis] = _share(nest, axis, 16 if setting.largest_group >= 256 else 8)
    for axis in nest.spatial[:-1]:  # a convolution's rows of pixels can make up for short ones
        if axis not in items and moves_with(columns, axis) and not moves_with(rows, axis) and each[x_axis] < 4:
            most = 8 // each[x_axis]
            each[axis] = next(count for count in range(most, 0, -1) if nest.divides(axis, count))
            break
    for depth in (16, 8, 4, 2, 1):
        tile = SharedTile(items, each, depth)
        fits = sum(_footprint(nest, load, tile) for load in nest.operands) <= min(
            setting.profile.local_memory_bytes, 1 << 15
        )
        if fits and (nest.divides(nest.reducing[0], depth) or nest.size(nest.reducing[0]) > 4 * depth >= 32):
            return tile
    return None


def _share(nest: Nest, axis: Axis, most_items: int) -> tuple[int, int]:
    """Work-items, and totals for each. Idle lanes are the greater cost, and few totals the lesser."""
    size = nest.size(axis)

    def waste(choice: tuple[int, int]) -> float:
        items, each = choice
        covered = -(-size // (items * each)) * items * each
        return covered / size * (1 + 0.6 / each) * (1 + 2 / items) * (1 if nest.divides(axis, items * each) else 1.2)

    return min(((items, each) for items in range(most_items, 1, -1) for each in (4, 2, 1)), key=waste)


def _footprint(nest: Nest, load: Load, tile: SharedTile) -> float:
    """The bytes of an operand that one slab holds."""
    spans = {axis.var: nest.size(axis) if axis.kind == "reduce" else tile.extent(axis) for axis in nest.block.axes}
    spans[nest.reducing[0].var] = tile.depth
    total = float(load.dtype.bytes)
    for index in load.indices:
        reach, rest = 1, index_polynomial(index)
        for var in used_vars(index) & spans.keys():
            slope, rest = rest.divide(index_polynomial(var))
            if slope.constant is None or (var in rest.vars() and spans[var] > 1):
                return math.inf
            reach += abs(slope.constant) * (spans[var] - 1)
        total *= reach
    return total if all(nest.divides(axis, nest.size(axis)) for axis in nest.reducing[1:]) else math.inf


def apply_shared_tile(sch: Schedule, nest: Nest, tile: SharedTile, *, with_epilogue: bool) -> str:
    epilogue = epilogue_of(sch, nest, nest.store.buffer) if with_epilogue else None
    extents = {axis: tile.depth if axis is nest.reducing[0] else tile.extent(axis) for axis in nest.block.axes}
    _, copy_out = pad_to_tiles(sch, nest, extents)
    slabs = []
    for load in (nest_of(sch, nest.name) or nest).operands:
        slabs.append(cache_read(sch, nest.name, load.buffer.name, "shared"))
        merge_producers(sch, load.buffer)  # padding is done on the way in, and needs no kernel of its own
    finish = accumulate_locally(sch, nest, epilogue, copy_out)

    groups, items, own = [], dict.fromkeys(tile.items, nest.loops[nest.spatial[0]]), []
    for axis in (*(each for each in nest.units if each.kind != "reduce"), *nest.spatial):
        factors = [
            *([tile.items[axis]] if axis in tile.items else []),
            *([tile.each[axis]] if axis in tile.each else []),
        ]
        outer, *parts = split(sch, nest.loops[axis], factors=[None, *factors]) if factors else [nest.loops[axis]]
        groups.append(outer)
        if axis in tile.items:
            items[axis] = parts.pop(0)
        own += parts
    slab, within = split(sch, nest.loops[nest.reducing[0]], factors=[None, tile.depth])
    others = [nest.loops[axis] for axis in nest.block.axes if axis.kind == "reduce" and axis is not nest.reducing[0]]
    arrange(sch, nest.name, [*groups, *items.values(), slab, within, *others, *own])
    item_y, item_x = items.values()
    reverse_compute_at(sch, finish, item_x)
    _bind_items(sch, item_y, item_x)
    for copy in slabs:
        compute_at(sch, copy, slab)
        loops = get_loops(sch, copy)
        if filling := loops[loops.index(slab) + 1 :]:
            _bind_items(sch, *split(sch, fused(sch, filling), factors=[None, *tile.items.values()])[1:])
    start = decompose_reduction(sch, nest.name, slab)
    for loop in _short_steps(sch, [within, *others]):
        unroll(sch, loop, explicit=False)
    for *rows, columns in (get_loops(sch, start)[-len(own) :], own):
        for loop in rows:
            unroll(sch, loop, explicit=False)
        if length(sch, columns) > 1:
            vectorize(sch, columns)
    bind_groups(sch, [fused(sch, groups)])
    sizes = " x ".join(str(tile.extent(axis)) for axis in nest.spatial if axis in tile.each)
    return f"`{nest.block.name}` is computed in tiles of {sizes}, from slabs of its operands in shared memory."


def _short_steps(sch: Schedule, steps: list[Var]) -> list[Var]:
    """The innermost steps of the reduction, as many as are worth unrolling."""
    while math.prod(length(sch, loop) for loop in steps) > _MOST_STEPS_UNROLLED:
        steps = steps[1:]
    return steps


def _bind_items(sch: Schedule, along_y: Var, along_x: Var) -> None:
    bind(sch, along_y, "threadIdx.y")
    bind(sch, along_x, "threadIdx.x")
