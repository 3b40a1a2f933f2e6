"""For a CPU: a reduction keeps a tile of totals in vector registers, and its epilogue takes them from there.

This serves matrix products, convolutions, pooling windows and sums down columns alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from compiler.common.counts import counted
from compiler.ir import build
from compiler.ir.expr import Expr, Load, Var
from compiler.ir.stmt import Axis
from compiler.ir.visit import find
from compiler.schedule.decompose import decompose_reduction
from compiler.schedule.inline import compute_inline
from compiler.schedule.layout import IndexMap, transform_layout
from compiler.schedule.legality import temporaries
from compiler.schedule.loops import split
from compiler.schedule.moving import compute_at, reverse_compute_at
from compiler.schedule.queries import buffers_of, get_loops
from compiler.schedule.rules.elementwise import fill_then_copy, is_padding
from compiler.schedule.rules.nests import Nest, definer, elements, moves_with, nest_of, writer
from compiler.schedule.rules.steps import (
    FEWEST_LANES,
    Setting,
    accumulate_locally,
    arrange,
    as_vectors,
    bind_groups,
    epilogue_of,
    length,
    loops_under,
    merge_producers,
    pad_to_tiles,
    shift_and_spread,
    shift_if_possible,
    spread_over_cores,
    sure_groups,
)
from compiler.schedule.rules.tile_choice import LONGEST_WINDOW, Tile, is_shifted, step_order
from compiler.schedule.state import BlockName, Refusal, Schedule
from compiler.schedule.storage import set_buffer_scope
from compiler.schedule.threads import keep_rolled, unroll

_FEW_STEPS = 64
_FEWEST_PLANES = 16
_LARGEST_PLANE = 128 * 1024  # bytes


def _describe(nest: Nest, tile: Tile) -> str:
    rows = f"{counted(tile.rows, 'row')} along `{nest.loops[tile.down].name}` of " if tile.down else ""
    vectors = f"{tile.vectors} vector{'s' * (tile.vectors > 1)} of {tile.lanes} along `{nest.loops[tile.across].name}`"
    return f"`{nest.block.name}` is computed in register tiles: {rows}{vectors}."


def apply_register_tile(sch: Schedule, nest: Nest, tile: Tile, setting: Setting, *, with_epilogue: bool) -> str:
    return tile_into(sch, nest, tile, epilogue_of(sch, nest, nest.store.buffer) if with_epilogue else None, setting)


def tile_into(sch: Schedule, nest: Nest, tile: Tile, epilogue: BlockName | None, setting: Setting) -> str:
    packed = [nest.operands.index(load) for load in tile.packed]
    copy_out = _pad(sch, nest, tile)
    for position in packed:
        _pack(sch, nest.name, position, nest.loops[tile.across], tile.width, setting)
    finish = accumulate_locally(sch, nest, epilogue, copy_out)
    tiles, around = _cut_into_tiles(sch, nest, tile)
    reverse_compute_at(sch, finish, around[-1])
    if tile.across is nest.spatial[-1]:
        is_short = tile.vectors <= setting.registers and nest.points(nest.reducing) <= _FEW_STEPS
        _finish(sch, finish, around[-1], tile, is_unrolled=is_short)
    else:
        _lanes_last(sch, nest, tile.across)
    _sum_in_registers(sch, nest, tile, setting)

    outer = [loop for loop in around if length(sch, loop) > 1]
    ragged = [tiles[axis] for axis in nest.spatial if is_shifted(nest, tile, axis)]
    if _fill_planes(sch, nest, tile, outer, setting):
        for loop in ragged:
            shift_if_possible(sch, loop)
    else:
        shift_and_spread(sch, nest.name, outer, ragged, nest.points(nest.reducing) * tile.rows * tile.vectors)
    if tile.down is nest.spatial[-1] and tile.rows >= FEWEST_LANES:  # a vector takes one total from each row
        as_vectors(sch, get_loops(sch, finish)[-1], FEWEST_LANES)
    return _describe(nest, tile)


def _cut_into_tiles(sch: Schedule, nest: Nest, tile: Tile) -> tuple[dict[Axis, Var], list[Var]]:
    """Puts the steps of the sum around one tile. Returns each axis's loop over the tiles, and all such in order."""
    tiles = dict(nest.loops)
    inner: list[Var] = []
    for axis in filter(None, (tile.across, tile.down)):
        tiles[axis], within = split(sch, tiles[axis], factors=[None, tile.extent(axis)])
        inner.insert(0, within)
    axes = [*_outermost_first(nest, tile), *(axis for axis in nest.units if axis.kind != "reduce")]
    around = sorted((tiles[axis] for axis in axes), key=lambda loop: length(sch, loop) <= 1)
    arrange(sch, nest.name, [*around, *nest.loops_of(step_order(nest)), *inner])
    return tiles, around


def _sum_in_registers(sch: Schedule, nest: Nest, tile: Tile, setting: Setting) -> None:
    """An array can live in registers only if every subscript is a constant once the loops are unrolled."""
    steps = nest.loops_of(step_order(nest))
    for block in (decompose_reduction(sch, nest.name, steps[0]), nest.name):
        loops = get_loops(sch, block)
        if tile.down:
            unroll(sch, loops[-2], explicit=False)
        as_vectors(sch, loops[-1], tile.lanes, unrolled=tile.vectors <= setting.registers)
    if tile.unrolls_window:
        unroll(sch, steps[-1], explicit=False)
    elif tile.rows * tile.vectors > setting.registers // 2 and length(sch, steps[-1]) <= LONGEST_WINDOW:
        keep_rolled(sch, steps[-1])  # unrolled, its taps would keep what they share in registers that the tile needs


def _outermost_first(nest: Nest, tile: Tile) -> list[Axis]:
    """Along a batch's axes no tile shares anything with the next, so those come first.

    A symbolic one leads, so that taking a work-group's number apart divides only by constants.
    """

    def rank(axis: Axis) -> int:
        if tile.extent(axis) == 1 and build.int_value(axis.stop) is None:
            return -1
        if all(moves_with(load, axis) for load in nest.operands):
            return 0
        return 1 if any(moves_with(load, axis) for load in _columns(nest, tile)) == tile.panels_first else 2

    return sorted(nest.spatial, key=rank)


def _fill_planes(sch: Schedule, nest: Nest, tile: Tile, outer: list[Var], setting: Setting) -> bool:
    """Where each plane of the result reads one plane of a padded image, its own work-group pads that plane."""
    planes = list(takewhile(lambda axis: tile.extent(axis) == 1, nest.spatial[:-2]))
    groups = outer[: len(planes)]
    if sure_groups(sch, groups) < _FEWEST_PLANES or set(groups) != set(nest.loops_of(planes)):
        return False
    for load in find(sch.block(nest.name).body, Load):
        image = writer(sch, load.buffer) if all(moves_with(load, axis) for axis in planes) else None
        if image is None or image.is_reduction or load.buffer not in temporaries(sch):
            continue
        plane_bytes = elements(load.buffer) // nest.points(planes) * load.dtype.bytes
        is_known = all(image.divides(axis, image.size(axis)) for axis in image.spatial[-2:])
        if is_known and plane_bytes <= min(_LARGEST_PLANE, setting.profile.local_memory_bytes):
            with suppress(Refusal), sch.attempt():
                compute_at(sch, image.name, groups[-1])
                set_buffer_scope(sch, load.buffer, "shared")
                if is_padding(image):
                    fill_then_copy(sch, image, loops_under(sch, image.name, groups[-1]), setting)
                bind_groups(sch, groups)
                return True
    return False


def _columns(nest: Nest, tile: Tile) -> list[Load]:
    return [load for load in nest.operands if moves_with(load, tile.across)]


def _pad(sch: Schedule, nest: Nest, tile: Tile) -> Nest | None:
    """For the axes whose last tile cannot be shifted. An operand that is read in place repeats its last element.

    One that is packed, or that is computed first anyway, is stored in whole vectors.
    """
    columns = () if nest.divides(tile.across, tile.width) else _columns(nest, tile)
    copied = {load.buffer for load in (*tile.packed, *(each for each in columns if definer(sch, each.buffer)))}
    extents = {axis: 1 if is_shifted(nest, tile, axis) else tile.extent(axis) for axis in nest.block.axes}
    copies, copy_out = pad_to_tiles(sch, nest, extents)
    for copy in copies:
        if copy.operands[0].buffer in copied:
            merge_producers(sch, copy.operands[0].buffer)
        else:
            compute_inline(sch, copy.name)
    return copy_out


def _pack(sch: Schedule, block: BlockName, operand: int, across: Var, width: int, setting: Setting) -> None:
    """Stores an operand in panels: all that one column of tiles reads, in the order that it is read."""
    nest = nest_of(sch, block)
    assert nest is not None
    load, axes = nest.operands[operand], {axis.var: axis for axis in nest.block.axes}
    along = [axes.get(index) if isinstance(index, Var) else None for index in load.indices]
    lanes = next(position for position, axis in enumerate(along) if axis and nest.loops[axis] is across)
    steps = [along.index(axis) for axis in step_order(nest) if axis in along]
    leading = [position for position in range(len(along)) if position not in steps]

    def panels(at: Sequence[Var]) -> list[Expr]:
        tile = [build.floordiv(at[n], width) if n == lanes else at[n] for n in leading]
        return [*tile, *(at[n] for n in steps), build.floormod(at[lanes], width)]

    transform_layout(sch, block, load.buffer.name, IndexMap.of(panels, len(along)))
    panel = next(each.buffer for each in (nest_of(sch, block) or nest).operands[operand : operand + 1])
    copy = next(access for access in sch.accesses if access.buffer is panel and access.writes).place
    filler = BlockName(copy.path[-2].name)  # type: ignore[attr-defined]
    loops = [loop.var for loop in copy.loops]
    if len(loops) == len(along):
        loops[lanes], within = split(sch, loops[lanes], factors=[None, width])
        arrange(sch, filler, [*(loops[n] for n in (*leading, *steps)), within])
        if (lanes_of_copy := setting.lanes(panel.dtype)) > 1 and width % lanes_of_copy == 0:
            as_vectors(sch, within, lanes_of_copy, unrolled=True)
        spread_over_cores(sch, filler, [loops[n] for n in (*leading, *steps)], width)


def _lanes_last(sch: Schedule, nest: Nest, across: Axis) -> None:
    """The totals of one vector have to lie side by side."""
    lanes = nest.store.indices.index(across.var)
    (totals,) = buffers_of(sch, sch.block(nest.name), writing=True)
    order = IndexMap.of(lambda at: [*at[:lanes], *at[lanes + 1 :], at[lanes]], len(totals.shape))
    transform_layout(sch, nest.name, ("write", 0), order)


def _finish(sch: Schedule, block: BlockName, under: Var, tile: Tile, *, is_unrolled: bool) -> None:
    """Unrolled, it takes the totals straight from their registers. That is worth its build time after a short sum."""
    own = loops_under(sch, block, under)
    if own and length(sch, own[-1]) >= tile.lanes:
        as_vectors(sch, own[-1], tile.lanes, unrolled=is_unrolled)
        for loop in own[:-1] if is_unrolled else ():
            unroll(sch, loop, explicit=False)
