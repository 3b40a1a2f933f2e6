"""For a GPU: a convolution or a pooling, from rows of the image that a work-group holds in shared memory.

A window's taps are shifted and may be strided, so fetching each of them would waste transactions. Here the group
fetches whole rows once, just as they lie, and tests for padding as it reads them. Its totals leave the same way.
"""

from __future__ import annotations

import math

from compiler.ir.expr import Var
from compiler.ir.stmt import Axis
from compiler.schedule.alignment import align_loop
from compiler.schedule.caching import cache_read, cache_write
from compiler.schedule.decompose import decompose_reduction
from compiler.schedule.inline import compute_inline
from compiler.schedule.loops import add_unit_loop, split
from compiler.schedule.moving import compute_at, reverse_compute_at
from compiler.schedule.queries import buffers_of, get_loops
from compiler.schedule.rfactor import rfactor
from compiler.schedule.rules.steps import (
    Setting,
    accumulate_locally,
    arrange,
    bind_groups,
    epilogue_of,
    fused,
    is_unit,
    length,
    loops_under,
)
from compiler.schedule.rules.totals import spread_totals
from compiler.schedule.rules.window_choice import HeldPart, WindowTile
from compiler.schedule.rules.windows import SlidingWindow
from compiler.schedule.state import BlockName, Schedule
from compiler.schedule.storage import set_buffer_scope, storage_align
from compiler.schedule.threads import bind, keep_rolled, unroll

_MOST_UNROLLED_TAPS = 11
_TURNS_AT_ONCE = 4  # of a copy. A compiler that unrolls them all keeps every address in a register, and spills


def apply_window_tile(
    sch: Schedule, window: SlidingWindow, tile: WindowTile, setting: Setting, *, with_epilogue: bool
) -> str:
    nest, shape, name = window.nest, tile.shape, window.nest.name
    epilogue = epilogue_of(sch, nest, nest.store.buffer) if with_epilogue else None
    for padder in filter(None, (each.padder for each in window.operands)):
        compute_inline(sch, padder)
    copies = [cache_read(sch, name, each.buffer.name, "shared", [name]) for each in window.operands]
    loops = dict(nest.loops)
    groups: list[Var] = []
    if window.depth and shape.parts > 1:
        last = accumulate_locally(sch, nest, epilogue, None)
        part, loops[window.depth] = split(sch, loops[window.depth], factors=[shape.parts, None])
        partial_sums = rfactor(sch, part, factor_axis=0)
        spread_totals(sch, name, last, shape.items)
        name, groups, epilogue = partial_sums, [part], None
    if epilogue:
        set_buffer_scope(sch, nest.store.buffer, "shared")
    way_out = epilogue or cache_write(sch, name, 0, "shared")
    handing_over = cache_write(sch, name, 0, "local")

    factors: dict[Axis | None, list[int]] = {
        window.channel: [shape.items_channel, shape.each_channel],
        window.row: [shape.items_row],
        window.column: [shape.items_column, shape.each_column],
    }
    items: list[Var] = []
    own: list[Var] = []
    for axis in (*(each for each in nest.units if each.kind != "reduce"), *nest.spatial):
        inner = [loops[axis]] if axis not in factors else _split_into(sch, loops[axis], factors[axis])
        if len(inner) > len(factors.get(axis, ())):
            groups.append(inner.pop(0))
        items, own = items + inner[:1], own + inner[1:]
    groups = groups or [add_unit_loop(sch, get_loops(sch, name)[0])]
    slabs = split(sch, loops[window.depth], factors=[None, shape.depth]) if window.depth else []
    taps = [loops[axis] for axis in nest.reducing if axis is not window.depth]
    idle = [loops[axis] for axis in nest.units if axis.kind == "reduce"]
    arrange(sch, name, [*groups, *items, *slabs, *idle, *taps, *own])
    reverse_compute_at(sch, handing_over, items[-1])
    reverse_compute_at(sch, way_out, groups[-1])
    item = fused(sch, items)
    bind(sch, item, "threadIdx.x")

    filled_at = slabs[0] if slabs else groups[-1]
    for copy, box in zip(copies, tile.operands, strict=True):
        compute_at(sch, copy, filled_at)
        _pad_runs(sch, copy, box)
        _copy_together(sch, copy, filled_at, box.operand.buffer.name, box, shape.items, setting)
    _pad_runs(sch, handing_over, tile.result)
    (result,) = buffers_of(sch, sch.block(way_out), writing=True)
    _copy_together(sch, way_out, groups[-1], result.name, tile.result, shape.items, setting)

    steps = [*slabs, *idle, *taps]
    start = decompose_reduction(sch, name, steps[0])
    unrolled = taps[-1:] if taps and length(sch, taps[-1]) <= _MOST_UNROLLED_TAPS else []
    for loop in (each for each in steps if each not in unrolled and not is_unit(sch, each)):
        keep_rolled(sch, loop)
    for loop in (*loops_under(sch, start, item), *unrolled, *own, *loops_under(sch, handing_over, item)):
        if not is_unit(sch, loop):
            unroll(sch, loop, explicit=False)
    bind_groups(sch, [fused(sch, groups)])
    sizes = " x ".join(str(size) for size in tile.result.shape if size > 1)
    sharing = f" The tiles are few, so {shape.parts} work-groups share each sum." * (shape.parts > 1)
    return f"`{nest.block.name}` is computed in tiles of {sizes}, from rows of its operands in shared memory.{sharing}"


def _split_into(sch: Schedule, loop: Var, factors: list[int]) -> list[Var]:
    """With no outer loop if the tile has it all. The rows that such a tile needs then end where the image does."""
    return split(sch, loop, factors=factors if math.prod(factors) == length(sch, loop) else [None, *factors])


def _pad_runs(sch: Schedule, writer: BlockName, box: HeldPart) -> None:
    if box.padding:
        axis = box.first_of_run - 1 - len(box.shape)
        storage_align(sch, writer, 0, axis=axis, factor=box.run_length + box.padding, offset=0)


def _copy_together(
    sch: Schedule, copy: BlockName, outer: Var, buffer: str, box: HeldPart, items: int, setting: Setting
) -> None:
    """Each warp takes an aligned piece of one run of `buffer`."""
    profile, loops = setting.profile, loops_under(sch, copy, outer) or [add_unit_loop(sch, copy)]
    apart = min(sum(size > 1 for size in box.shape[: box.first_of_run]), len(loops) - 1)
    run = fused(sch, loops[apart:])
    elements = max(profile.transaction_bytes // box.operand.buffer.dtype.bytes, 1)
    align_loop(sch, run, buffer, elements, multiple=profile.warp_size if apart else 1)
    turn, item = split(sch, fused(sch, [*loops[:apart], run]), factors=[None, items])
    bind(sch, item, "threadIdx.x")
    if length(sch, turn) > _TURNS_AT_ONCE:
        keep_rolled(sch, split(sch, turn, factors=[None, _TURNS_AT_ONCE])[0])
