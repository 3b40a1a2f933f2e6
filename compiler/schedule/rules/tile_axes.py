"""For a CPU: gives a reduction the axes that suit a register tile, before the tile is chosen.

The groups of a grouped convolution get an axis of their own, so that no tile lies across two of them. The rows and the
columns of a small image become one axis of pixels, so that only its very last tile is ragged.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from compiler.ir import build
from compiler.ir.expr import Expr, FloorDiv, IntConst
from compiler.ir.visit import find, substitute_all
from compiler.schedule.axes import transform_block_layout
from compiler.schedule.inline import compute_inline
from compiler.schedule.layout import IndexMap
from compiler.schedule.queries import buffers_of
from compiler.schedule.reindex import reindex_cache_read, reindex_cache_write
from compiler.schedule.rules.nests import Nest, has_plain_subscripts, moves_with, required_nest
from compiler.schedule.rules.register_tiles import tile_into
from compiler.schedule.rules.steps import Setting, epilogue_of, go_by_operand
from compiler.schedule.rules.tile_choice import Tile, best_tile
from compiler.schedule.state import Refusal, Schedule

NewAxes = dict[Expr, tuple[Expr, ...]]  # for an axis's variable, the subscripts that take its place

_LEAST_USE = 0.95  # of the rows of tiles, the share that should be real
_FEWEST_TOTALS = 8  # that keep the arithmetic units busy


def separate_groups(nest: Nest) -> NewAxes:
    """For an axis that some operand follows only from one group of its values to the next."""
    for quotient in find(tuple(nest.operands), FloorDiv):
        axis = next((each for each in nest.spatial if each.var is quotient.left), None)
        if axis and 1 < (size := build.int_value(quotient.right) or 0) < nest.size(axis) and nest.divides(axis, size):
            return {axis.var: (build.floordiv(axis.var, size), build.floormod(axis.var, size))}
    return {}


def join_rows(nest: Nest, tile: Tile) -> NewAxes:
    """If the axis down the tile is too short for it, and the one before can be counted in with it."""
    if tile.down is None or tile.down is nest.spatial[0] or tile.across is not nest.spatial[-1]:
        return {}
    outer, inner, size = nest.spatial[nest.spatial.index(tile.down) - 1], tile.down, nest.size(tile.down)
    is_wasteful = size < _LEAST_USE * (size + -size % tile.rows) or tile.rows * tile.vectors < _FEWEST_TOTALS
    is_shared = all(
        moves_with(load, outer) == moves_with(load, inner) != moves_with(load, tile.across) for load in nest.operands
    )
    if not (is_wasteful and is_shared and all(isinstance(axis.stop, IntConst) for axis in (outer, inner))):
        return {}
    return {outer.var: (), inner.var: (build.add(build.mul(outer.var, size), inner.var),)}


def apply_tile_on_new_axes(sch: Schedule, nest: Nest, axes: NewAxes, setting: Setting) -> str:
    """The result goes through a copy that has the new axes, and so does an operand that may be packed along one."""
    variables = [axis.var for axis in nest.block.axes]

    def with_new_axes(subscripts: Sequence[Expr]) -> IndexMap:
        new = tuple(part for at in subscripts for part in axes.get(at, (at,)))
        return IndexMap.of(lambda given: substitute_all(new, dict(zip(variables, given, strict=True))), len(variables))

    for load in nest.operands:
        if has_plain_subscripts(load, nest) and any(len(axes.get(at, ())) > 1 for at in load.indices):
            copy = reindex_cache_read(sch, nest.name, load.buffer.name, "global", with_new_axes(load.indices))
            if load.buffer.name in setting.constants:
                setting = replace(setting, constants=setting.constants | {copy.name})
    epilogue = epilogue_of(sch, nest, nest.store.buffer)
    copy = reindex_cache_write(sch, nest.name, 0, "global", with_new_axes(nest.store.indices))
    (totals,) = buffers_of(sch, sch.block(nest.name), writing=True)
    if epilogue:
        compute_inline(sch, copy)
    go_by_operand(sch, last := epilogue or copy, totals)
    transform_block_layout(sch, nest.name, with_new_axes(variables))
    nest = required_nest(sch, nest.name)
    if isinstance(tile := best_tile(nest, setting, sch.block(last)), str):
        raise Refusal(tile, "")
    return tile_into(sch, nest, tile, last, setting)
