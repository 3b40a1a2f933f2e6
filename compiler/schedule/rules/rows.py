"""Reductions along rows, with whatever else is done to each row: softmax, normalisations, matrix-vector products.

All of a row's work goes into one work-group, so the row is read from memory once. On a CPU the lanes of a vector share
each reduction. On a GPU the group's work-items do.
"""

from __future__ import annotations

from dataclasses import dataclass

from compiler.common.counts import counted
from compiler.ir.equal import same
from compiler.ir.expr import IntConst, Scope, Var
from compiler.ir.stmt import Axis
from compiler.ir.visit import used_vars
from compiler.schedule.decompose import decompose_reduction
from compiler.schedule.inline import compute_inline
from compiler.schedule.legality import axis_loops, temporaries
from compiler.schedule.loops import add_unit_loop, split
from compiler.schedule.moving import compute_at
from compiler.schedule.queries import buffers_of, get_loops
from compiler.schedule.rfactor import rfactor
from compiler.schedule.rules.elementwise import vectorize_if_suited
from compiler.schedule.rules.nests import Nest, elements, match_nest, moves_with, nest_of, readers, stride
from compiler.schedule.rules.steps import (
    Setting,
    arrange,
    as_vectors,
    bind_groups,
    fused,
    is_unit,
    length,
    loops_under,
    shift_if_possible,
    spread_over_cores,
)
from compiler.schedule.state import BlockName, Refusal, Schedule
from compiler.schedule.storage import set_buffer_scope
from compiler.schedule.threads import bind, unroll

_SHORTEST_ROW = 16
_MOST_ROWS_AT_ONCE = 8
_LARGEST_ROW_KEPT = 64 * 1024  # bytes


@dataclass(frozen=True)
class Rows:
    """Nests that each work row by row. Only the last one's result is read by anything else."""

    nests: list[Nest]
    rank: int  # how many of the last nest's spatial axes count the rows
    steps: int  # in a row


def match_rows(sch: Schedule, nest: Nest, setting: Setting) -> Rows | str:
    """For a reduction that reads its largest operand once, along its last axis."""
    if not nest.reducing or not nest.operands:
        return "it has no row to reduce"
    largest, steps = max(nest.operands, key=lambda load: elements(load.buffer)), nest.size(nest.reducing[-1])
    if setting.is_gpu and steps < _SHORTEST_ROW and nest.reducing[1:] and stride(largest, nest.reducing[-2]) == steps:
        steps *= nest.size(nest.reducing[-2])  # a small image is one row
    if steps < _SHORTEST_ROW:
        return f"its rows have {counted(steps, 'element')}, fewer than {_SHORTEST_ROW}"
    if stride(largest, nest.reducing[-1]) != 1:
        along = nest.loops[nest.reducing[-1]].name
        return f"`{along}` does not go through neighbouring elements of `{largest.buffer.name}`"
    if not all(moves_with(largest, axis) for axis in nest.spatial):
        return f"several results read each row of `{largest.buffer.name}`"
    if len(nest.reducing) > 1 and any(
        sum(axis.var in used_vars(index) for axis in (*nest.spatial, *nest.reducing)) > 1 for index in largest.indices
    ):
        return f"it reads windows of `{largest.buffer.name}`, not rows"
    body, rank = sch.function.body, len(nest.spatial)
    start = body.index(sch.place(nest.block).path[0])
    run = [nest]
    for stmt in body[start + 1 :]:
        following = match_nest(sch, stmt)
        if following is None or not _goes_by_rows(following, run, nest.spatial):
            break
        run.append(following)
    while not _is_closed(sch, run):
        run.pop()
    return Rows(run, rank, steps)


def _goes_by_rows(nest: Nest, earlier: list[Nest], rows: list[Axis]) -> bool:
    """Whether its leading axes are the rows, and it reads the earlier results of its own row only."""
    own = nest.spatial[: len(rows)]
    if len(own) < len(rows) or not all(same(ours.stop, theirs.stop) for ours, theirs in zip(own, rows, strict=True)):
        return False
    if nest.is_reduction and (len(nest.spatial) > len(rows) or not nest.reducing):
        return False
    reads = [(load, each) for load in nest.operands for each in earlier if load.buffer is each.store.buffer]
    return bool(reads) and all(
        load.indices[producer.store.indices.index(theirs.var)] is ours.var
        for load, producer in reads
        for ours, theirs in zip(own, producer.spatial, strict=False)
    )


def _is_closed(sch: Schedule, run: list[Nest]) -> bool:
    blocks = [nest.block for nest in run]
    return all(
        each.store.buffer in temporaries(sch) and not readers(sch, each.store.buffer, blocks) for each in run[:-1]
    )


def usual_vectors(rows: Rows, setting: Setting) -> int:
    """Several vectors of partial results need not wait for each other, but take longer to add up at the end."""
    steps = rows.steps // setting.lanes(rows.nests[0].store.buffer.dtype)
    return 1 if _rows_at_once(rows, setting) > 2 else 4 if steps >= 64 else 2 if steps >= 16 else 1


def _rows_at_once(rows: Rows, setting: Setting) -> int:
    """A core fetches several streams from memory faster than one. That is of use if each row is read only once."""
    first, *others = rows.nests
    if not rows.rank or any(each.is_reduction or len(each.spatial) > rows.rank for each in others):
        return 1
    last = first.spatial[-1]
    most = min(first.size(last), first.points(first.spatial) // setting.profile.compute_units, _MOST_ROWS_AT_ONCE)
    turns = -(-first.size(last) // max(most, 1))
    return -(-first.size(last) // turns) if isinstance(last.stop, IntConst) else 1


def usual_items(rows: Rows, setting: Setting) -> int:
    wanted = next(items for steps, items in ((4096, 256), (64, 64), (32, 32), (0, 16)) if rows.steps >= steps)
    return min(setting.largest_group, wanted)


def apply_rows_on_cpu(sch: Schedule, rows: Rows, setting: Setting, vectors: int) -> str:
    blocks: list[BlockName] = []
    partial: dict[BlockName, int] = {}  # the lanes of each block of partial results
    for nest in rows.nests:
        lanes = setting.lanes(nest.store.buffer.dtype)
        if nest.reducing and lanes > 1 and (steps := nest.size(nest.reducing[-1])) >= lanes:
            width = lanes * (vectors if steps >= lanes * vectors else 1)
            _, within = split(sch, nest.loops[nest.reducing[-1]], factors=[None, width])
            blocks.append(rfactor(sch, within, factor_axis=-1))
            partial[blocks[-1]] = lanes
        blocks.append(nest.name)
    at_once = _rows_at_once(rows, setting) if vectors == 1 and partial else 1
    row_loops = _gather(sch, blocks, rows.rank, at_once)
    for nest in rows.nests[:-1]:
        row_bytes = nest.points(nest.spatial[rows.rank :]) * nest.store.buffer.dtype.bytes
        is_known = all(nest.divides(axis, nest.size(axis)) for axis in nest.spatial[rows.rank :])
        if is_known and row_bytes <= min(_LARGEST_ROW_KEPT, setting.profile.local_memory_bytes // len(rows.nests)):
            _keep(sch, nest.name, "local" if row_bytes <= 4096 else "shared")
    for block, lanes in partial.items():
        _add_up_in_lanes(sch, block, row_loops[-1], lanes, at_once)
    for nest in rows.nests:
        own = loops_under(sch, nest.name, row_loops[-1])
        if nest.is_reduction and (steps_loops := axis_loops(sch, sch.block(nest.name), reducing=True)):
            decompose_reduction(sch, nest.name, steps_loops[0].var)
        elif own and at_once == 1:
            vectorize_if_suited(sch, nest, own[-1], setting)
    outer = [loop for loop in row_loops if not is_unit(sch, loop)]
    if outer and at_once > 1:
        shift_if_possible(sch, outer[-1], keep_guard=True)
    work = sum(nest.points() for nest in rows.nests) // rows.nests[0].points(rows.nests[0].spatial)
    spread_over_cores(sch, blocks[-1], outer, work * at_once)
    how = "row by row" if at_once == 1 else f"{at_once} rows at a time"
    return f"`{rows.nests[-1].block.name}` is computed {how}, with a partial result in each lane."


def _add_up_in_lanes(sch: Schedule, block: BlockName, under: Var, lanes: int, rows: int) -> None:
    """The loop over the partial results goes innermost, with the one over the rows that are in hand around it."""
    _keep(sch, block, "local")
    within, *others = loops_under(sch, block, under)
    in_hand, steps = (others[:1], others[1:]) if rows > 1 else ([], others)
    arrange(sch, block, [*steps, *in_hand, within])
    start = decompose_reduction(sch, block, steps[0]) if steps else None
    for each in filter(None, (start, block)):
        if in_hand:
            unroll(sch, get_loops(sch, each)[-2], explicit=False)
        as_vectors(sch, get_loops(sch, each)[-1], lanes, unrolled=True)


def apply_rows_on_gpu(sch: Schedule, rows: Rows, items: int) -> str:
    nests = []
    for nest in rows.nests[:-1]:
        if len(nest.spatial) > rows.rank:
            compute_inline(sch, nest.name)  # arithmetic is cheaper than a row's worth of shared memory
        else:
            nests.append(nest)
    nests.append(rows.nests[-1])
    row_loops = _gather(sch, [nest.name for nest in nests], rows.rank)
    for nest in nests[:-1]:
        _keep(sch, nest.name, "local")
    for nest in nests:
        if own := loops_under(sch, nest.name, row_loops[-1]):
            if length(sch, own[-1]) < _SHORTEST_ROW:
                own = [*own[:-2], fused(sch, own[-2:])]
            turns, item = split(sch, own[-1], factors=[None, items])  # neighbouring work-items read neighbours
            arrange(sch, nest.name, [item, *own[:-1], turns])
            bind(sch, item, "threadIdx.x")
    bind_groups(sch, [fused(sch, row_loops)])
    return f"`{nests[-1].block.name}` has a work-group for each row, whose {items} work-items share the reductions."


def _gather(sch: Schedule, blocks: list[BlockName], rank: int, at_once: int = 1) -> list[Var]:
    """Moves every block under the last one's loops over the rows, taken so many at once, and returns those loops."""
    last = nest_of(sch, blocks[-1])
    if last is None:
        raise Refusal("the last block of the row is no plain nest", "Schedule it by hand.")
    row_loops = last.loops_of([*last.spatial[:rank], *(axis for axis in last.units if axis.kind != "reduce")])
    everything = get_loops(sch, blocks[-1])
    row_loops.sort(key=everything.index)
    if at_once > 1:
        position = row_loops.index(last.loops[last.spatial[rank - 1]])
        row_loops[position], _ = split(sch, row_loops[position], factors=[None, at_once])
        everything = get_loops(sch, blocks[-1])
    arrange(sch, blocks[-1], [*row_loops, *(loop for loop in everything if loop not in row_loops)])
    row_loops = row_loops or [add_unit_loop(sch, everything[0] if everything else blocks[-1])]
    for block in reversed(blocks[:-1]):
        compute_at(sch, block, row_loops[-1])
    return row_loops


def _keep(sch: Schedule, block: BlockName, scope: Scope) -> None:
    (buffer,) = buffers_of(sch, sch.block(block), writing=True)
    set_buffer_scope(sch, buffer, scope)
