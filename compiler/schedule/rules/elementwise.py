"""Nests with no reduction: vectors along the rows for a CPU, and square tiles for a transpose on any device."""

from __future__ import annotations

from compiler.common.counts import counted
from compiler.ir.expr import Call, Expr, FloatConst, IntConst, Load, Select, Var
from compiler.ir.stmt import Axis, Store
from compiler.ir.visit import contains, find, used_vars
from compiler.schedule.border import decompose_padding
from compiler.schedule.caching import cache_read
from compiler.schedule.default import GROUP_SIZE
from compiler.schedule.loops import split
from compiler.schedule.moving import compute_at
from compiler.schedule.queries import get_loops
from compiler.schedule.rules.nests import Nest, elements, has_plain_subscripts, moves_with, stride
from compiler.schedule.rules.steps import (
    FEWEST_LANES,
    Setting,
    arrange,
    as_vectors,
    bind_groups,
    bind_items,
    fused,
    length,
    shift_and_spread,
    shift_if_possible,
    spread_over_cores,
)
from compiler.schedule.state import BlockName, Schedule
from compiler.schedule.storage import storage_align
from compiler.schedule.threads import unroll, vectorize

USUAL_CHUNK = 4096  # elements of one long row that a core takes at a time
USUAL_SIDE = 16  # of a transposed tile: 16 floats are one cache line
_LARGEST_FILLED = 8192  # elements. They are written twice, so they should stay in the first cache


def vectorize_if_suited(sch: Schedule, nest: Nest, loop: Var, setting: Setting) -> None:
    if why := _against_vectors(nest, length(sch, loop), setting.lanes(nest.store.buffer.dtype)):
        sch.decline(nest.block, f"`{nest.block.name}` is not vectorised", why)
    else:
        _as_whole_vectors(sch, loop, setting.lanes(nest.store.buffer.dtype))


def _as_whole_vectors(sch: Schedule, loop: Var, lanes: int) -> None:
    """A row that is shorter than a vector takes narrower ones."""
    vectors, within = split(sch, loop, factors=[None, lanes if length(sch, loop) >= lanes else FEWEST_LANES])
    vectorize(sch, within)
    shift_if_possible(sch, vectors)


def _against_vectors(nest: Nest, run: int, lanes: int) -> str:
    """Choices and narrow types would be written out lane by lane, and a driver does better with the plain loop."""
    if lanes == 1:
        return f"{nest.store.buffer.dtype} gets no vectors on this device"
    if run < min(lanes, FEWEST_LANES):
        return f"a run of {counted(run, 'neighbouring element')} does not fill a vector"
    if contains(nest.block, Call):
        return ""
    if contains(nest.block, Select):
        return "it chooses between values, which would be written out lane by lane"
    narrow = next((expr.dtype for expr in find(nest.store.value, Expr) if expr.dtype.bits < 32), None)
    return f"it computes with {narrow}, which would be written out lane by lane" if narrow else ""


def apply_vectors(sch: Schedule, nest: Nest, setting: Setting, chunk: int) -> str:
    row = _contiguous_axes(nest)
    outer = nest.loops_of(axis for axis in nest.spatial if axis not in row)
    arrange(sch, nest.name, [*outer, *nest.loops_of(nest.units), *nest.loops_of(row)])
    inner = fused(sch, nest.loops_of(row))
    if nest.points(row) >= 2 * chunk or not outer:
        chunks, inner = split(sch, inner, factors=[None, chunk])
        outer.append(chunks)
        arrange(sch, nest.name, [*outer, *nest.loops_of(nest.units)])
    work = length(sch, inner)
    vectorize_if_suited(sch, nest, inner, setting)
    spread_over_cores(sch, nest.name, outer, work)
    return f"`{nest.block.name}` is cut into long runs of neighbouring elements, one for each work-group."


def _contiguous_axes(nest: Nest) -> list[Axis]:
    """The last axes, for as long as every access treats them as one."""
    accesses: list[Load | Store] = [nest.store, *nest.operands]
    row = nest.spatial[-1:]
    for axis in reversed(nest.spatial[:-1]):
        if contains(nest.block, Select) or not nest.divides(row[0], nest.size(row[0])):
            break
        strides = [(stride(access, axis), stride(access, row[0])) for access in accesses]
        if any(inner is None or outer != inner * nest.size(row[0]) for outer, inner in strides):
            break
        row.insert(0, axis)
    return row


def is_padding(nest: Nest) -> bool:
    """Whether it puts a constant around the elements of an image."""
    match nest.store.value:
        case Select(condition, Load() as load, FloatConst() | IntConst()) if not contains(condition, Load):
            return len(nest.spatial) > 1 and stride(load, nest.spatial[-1]) == 1
    return False


def apply_padding(sch: Schedule, nest: Nest, setting: Setting) -> str:
    rank = 2 if len(nest.spatial) > 2 and nest.points(nest.spatial[-2:]) <= _LARGEST_FILLED else 1
    outer, inner = nest.loops_of(nest.spatial[:-rank]), nest.loops_of(nest.spatial[-rank:])
    arrange(sch, nest.name, [*outer, *nest.loops_of(nest.units), *inner])
    fill_then_copy(sch, nest, inner, setting)
    spread_over_cores(sch, nest.name, outer, nest.points(nest.spatial[-rank:]))
    return f"`{nest.block.name}` stores its constant everywhere, and then copies the inside as vectors."


def fill_then_copy(sch: Schedule, nest: Nest, loops: list[Var], setting: Setting) -> None:
    """Neither half has to ask, lane by lane, whether it is at the border. `loops` are the block's innermost."""
    fill, lanes = decompose_padding(sch, nest.name, loops[0]), setting.lanes(nest.store.buffer.dtype)
    for loop in (fused(sch, get_loops(sch, fill)[-len(loops) :]), loops[-1]):
        if lanes > 1 and length(sch, loop) >= FEWEST_LANES:
            _as_whole_vectors(sch, loop, lanes)


def match_transpose(nest: Nest, setting: Setting) -> tuple[Load, Axis] | str:
    """An operand that lies along another axis than the result does, and that axis. Empty if none comes close."""
    why = ""
    for load in nest.operands:
        along, name = next((axis for axis in nest.spatial[:-1] if stride(load, axis) == 1), None), load.buffer.name
        if along is None or not moves_with(load, nest.spatial[-1]):
            continue
        if sum(other.buffer is load.buffer for other in nest.operands) > 1:
            why = f"`{name}` is read in several ways"
        elif elements(load.buffer) < nest.points() or not has_plain_subscripts(load, nest):
            why = f"`{name}` is not read whole, once, by plain subscripts"
        elif contains(nest.block, Select):
            why = "it chooses between values"
        elif (side := (min if setting.is_gpu else max)(nest.size(along), nest.size(nest.spatial[-1]))) < USUAL_SIDE:
            return f"a side of `{name}` has {counted(side, 'element')}, and a tile needs {USUAL_SIDE}"
        else:
            return load, along
    return why


def usual_side(setting: Setting) -> int:
    """On a GPU, a row of the tile is best as long as there are banks."""
    return min(setting.profile.banks, setting.largest_group) if setting.is_gpu else USUAL_SIDE


def apply_transpose(sch: Schedule, nest: Nest, load: Load, along: Axis, setting: Setting, side: int) -> str:
    """A tile is read along its rows and written along its columns, so both go through memory in whole lines.

    On a GPU each row of the tile gets one element more, so that a column lies in as many banks as a row does.
    """
    sizes = [nest.size(axis) for axis in (along, nest.spatial[-1])]
    height, width = (size if size < 1.5 * side and not setting.is_gpu else side for size in sizes)  # not mostly overlap
    tile = cache_read(sch, nest.name, load.buffer.name, "shared" if setting.is_gpu else "local")
    tiles = dict(nest.loops)
    tiles[along], row = split(sch, nest.loops[along], factors=[None, height])
    tiles[nest.spatial[-1]], column = split(sch, nest.loops[nest.spatial[-1]], factors=[None, width])
    outer = [tiles[axis] for axis in (*nest.units, *nest.spatial)]
    arrange(sch, nest.name, [*outer, row, column])
    compute_at(sch, tile, outer[-1])
    filling = get_loops(sch, tile)[-2:]
    if setting.is_gpu:
        storage_align(sch, tile, 0, axis=load.indices.index(along.var) - 1, factor=side, offset=1)
        at_once = min(setting.largest_group, GROUP_SIZE) // side
        for rows, columns in (filling, (row, column)):
            if at_once < side:
                turns, rows = split(sch, rows, factors=[None, at_once])
                unroll(sch, turns, explicit=False)
            bind_items(sch, rows, columns)
        bind_groups(sch, [fused(sch, outer)])
    else:
        ragged = [tiles[axis] for axis, n in ((along, height), (nest.spatial[-1], width)) if not nest.divides(axis, n)]
        shift_and_spread(sch, nest.name, outer, ragged, height * width)
        lanes = min(setting.lanes(load.dtype), setting.lanes(nest.store.buffer.dtype), side)
        if lanes >= FEWEST_LANES and height * width <= USUAL_SIDE**2 and _is_whole(sch, nest, tile, column):
            # Unrolled, the tile stays in registers. LLVM finds good shuffles for vectors of four, but not of more.
            for rows, columns in (filling, (row, column)):
                unroll(sch, rows, explicit=False)
                as_vectors(sch, columns, FEWEST_LANES, unrolled=True)
        else:
            for loop in (each for each in (filling[1], column) if lanes > 1 and length(sch, each) % lanes == 0):
                as_vectors(sch, loop, lanes)
    return f"`{nest.block.name}` transposes `{load.buffer.name}` through tiles of {height} x {width}."


def _is_whole(sch: Schedule, nest: Nest, fill: BlockName, column: Var) -> bool:
    """Whether a tile is only moved, in whole vectors that no guard cuts."""
    sides = [length(sch, loop) for loop in get_loops(sch, fill)[-2:]]
    guard = sch.block(nest.name).predicate
    is_guarded = sch.block(fill).predicate or (guard and column in used_vars(guard))
    return not (is_guarded or contains(nest.block, Call) or any(side % FEWEST_LANES for side in sides))
