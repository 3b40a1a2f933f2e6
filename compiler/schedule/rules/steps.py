"""Short runs of primitives that several rules share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.expr import Buffer, Expr, Var
from compiler.ir.stmt import Axis
from compiler.ir.visit import substitute_all, used_vars
from compiler.job.machine import Profile
from compiler.schedule import inverse
from compiler.schedule.axes import transform_block_layout
from compiler.schedule.caching import cache_write
from compiler.schedule.inline import compute_inline
from compiler.schedule.layout import IndexMap
from compiler.schedule.legality import temporaries
from compiler.schedule.loops import add_unit_loop, fuse, reorder, split
from compiler.schedule.padding import pad_einsum
from compiler.schedule.queries import get_loops
from compiler.schedule.rules.nests import (
    Nest,
    definer,
    estimate,
    has_plain_subscripts,
    match_nest,
    only_operand,
    readers,
    required_nest,
)
from compiler.schedule.shifting import shift_last_tile
from compiler.schedule.state import BlockName, Refusal, Schedule
from compiler.schedule.storage import set_buffer_scope
from compiler.schedule.threads import bind, unroll, vectorize

LEAST_WORK = 1 << 14  # points of a nest. Below this a launch costs more than the loops, and the plain schedule will do.
FEWEST_LANES = 4  # that are worth a vector
_LEAST_WORK_OF_A_GROUP = 2048
_FEWEST_GROUPS = 16
_FEW = 4  # iterations, which a loop of symbolic length is taken to have at least


@dataclass(frozen=True)
class Setting:
    """All that a rule may know besides the loops."""

    profile: Profile
    constants: frozenset[str] = frozenset()  # the parameters that are constant at every call, so packing them is free
    is_host: bool = False  # the function becomes LLVM code, where a loop can run without being in a kernel

    def lanes(self, dtype: DType) -> int:
        """How many elements of this type a vector register holds. 1 for a type that gets no vectors."""
        return min(max(self.profile.vector_width * 32 // dtype.bits, 1), 16) if dtype.bits >= 32 else 1

    def least_work(self, nest: Nest) -> int:
        """The points that it needs to be worth a rule. A symbolic size may turn out large, which costs a CPU most."""
        is_symbolic = any(used_vars(axis.stop) for axis in nest.block.axes)
        return LEAST_WORK // 8 if is_symbolic and not self.is_gpu else LEAST_WORK

    @property
    def is_gpu(self) -> bool:
        return self.profile.kind == "gpu"

    @property
    def registers(self) -> int:
        """Of the processors whose vectors are this wide, x86 has 16 with AVX2 and SSE, and 32 with AVX-512."""
        return 32 if self.profile.vector_width >= 16 else 16

    @property
    def largest_group(self) -> int:
        return min(self.profile.max_work_group_size, self.profile.max_work_item_sizes[0])


def length(sch: Schedule, loop: Var) -> int:
    return estimate(build.extent(sch.loop(loop)))


def sure_groups(sch: Schedule, loops: Sequence[Var]) -> int:
    """How many work-groups these loops can be counted on to give."""
    return math.prod(build.int_value(build.extent(sch.loop(loop))) or _FEW for loop in loops)


def loops_under(sch: Schedule, block: BlockName, outer: Var) -> list[Var]:
    loops = get_loops(sch, block)
    return loops[loops.index(outer) + 1 :]


def arrange(sch: Schedule, block: BlockName, loops: Sequence[Var]) -> None:
    """Reorders, unless the loops are in that order already."""
    if [loop for loop in get_loops(sch, block) if loop in loops] != list(loops):
        reorder(sch, *loops)


def is_unit(sch: Schedule, loop: Var) -> bool:
    return inverse.is_unit(sch.loop(loop))


def units_last(sch: Schedule, block: BlockName, loops: Sequence[Var]) -> list[Var]:
    """Moves the loops of length 1 inside the others, and returns those others: at least one."""
    ordered = sorted(loops, key=lambda loop: is_unit(sch, loop))
    arrange(sch, block, ordered)
    return [loop for loop in ordered if not is_unit(sch, loop)] or ordered[:1]


def fused(sch: Schedule, loops: Sequence[Var]) -> Var:
    return fuse(sch, *loops) if len(loops) > 1 else loops[0]


def bind_groups(sch: Schedule, loops: Sequence[Var]) -> Var:
    """Binds adjacent loops to the three axes of the grid, and returns the innermost. x is the one that runs fastest."""
    loops = [fused(sch, loops[:-2]), *loops[-2:]] if len(loops) > 3 else loops
    for loop, axis in zip(reversed(loops), "xyz", strict=False):
        bind(sch, loop, f"blockIdx.{axis}")
    return loops[-1]


def bind_items(sch: Schedule, along_y: Var, along_x: Var) -> None:
    bind(sch, along_y, "threadIdx.y")
    bind(sch, along_x, "threadIdx.x")


def spread_over_cores(sch: Schedule, block: BlockName, outer: Sequence[Var], work_each: int) -> None:
    """On a CPU a work-group is a task for one core. It gets one work-item, and enough iterations to be worth it."""
    if not outer:
        bind(sch, add_unit_loop(sch, get_loops(sch, block)[0]), "blockIdx.x")
        return
    lengths = [length(sch, loop) for loop in outer]
    chosen, groups = [], 1
    for position, loop in enumerate(outer):
        work = work_each * math.prod(lengths[position + 1 :])
        if work >= _LEAST_WORK_OF_A_GROUP or groups * lengths[position] <= 16 * _FEWEST_GROUPS >= groups * 16:
            chosen.append(loop)
            groups *= sure_groups(sch, [loop])
            continue
        if groups < _FEWEST_GROUPS and sch.block(block).name in sch.irregular:
            chosen.append(loop)  # split, a loop of shifted tiles would hide that each has its own totals
        elif groups < _FEWEST_GROUPS:
            wanted = -(-_LEAST_WORK_OF_A_GROUP // max(work, 1))
            factor = next((n for n in range(wanted, 2 * wanted) if lengths[position] % n == 0), wanted)
            chosen.append(split(sch, loop, factors=[None, factor])[0])
        break
    bind_groups(sch, chosen)


def shift_and_spread(sch: Schedule, block: BlockName, outer: Sequence[Var], ragged: Sequence[Var], work: int) -> None:
    """A guard costs a small tile much. So if there are groups enough, the innermost loop stays whole in each of them.

    A large tile is better alone in its kernel: from a loop, LLVM would lift constants into the registers that it needs.
    """
    groups = sure_groups(sch, outer[:-1])
    is_kept = groups >= 2 * _FEWEST_GROUPS and outer[-1] in ragged and work < _LEAST_WORK_OF_A_GROUP // 2
    shared = outer[:-1] if is_kept else outer
    for tiles in ragged:
        shift_if_possible(sch, tiles, keep_guard=tiles in shared)
    spread_over_cores(sch, block, shared, work * (length(sch, outer[-1]) if is_kept else 1))


def short_steps(sch: Schedule, steps: list[Var], most: int) -> list[Var]:
    """The innermost steps of a reduction, as many as are worth unrolling."""
    while math.prod(length(sch, loop) for loop in steps) > most:
        steps = steps[1:]
    return steps


def as_vectors(sch: Schedule, loop: Var, lanes: int, *, unrolled: bool = False) -> None:
    if length(sch, loop) != lanes or build.int_value(build.extent(sch.loop(loop))) is None:
        outer, loop = split(sch, loop, factors=[None, lanes])
        if unrolled:
            unroll(sch, outer, explicit=False)
    vectorize(sch, loop)


def shift_if_possible(sch: Schedule, tiles: Var, *, keep_guard: bool = False) -> None:
    """Otherwise there is no ragged tile, or it keeps its guard."""
    with suppress(Refusal):
        shift_last_tile(sch, tiles, keep_guard=keep_guard)


def pad_to_tiles(sch: Schedule, nest: Nest, extents: Mapping[Axis, int]) -> tuple[list[Nest], Nest | None]:
    """Rounds the axes up, so that the inner loop needs no guard. Returns the nests that copy in and out."""
    padding = [1 if nest.divides(axis, extents[axis]) else extents[axis] for axis in nest.block.axes]
    if max(padding) == 1:
        return [], None
    before = set(sch.function.body)
    pad_einsum(sch, nest.name, padding)
    new = [each for stmt in sch.function.body if stmt not in before and (each := match_nest(sch, stmt))]
    position = [each.name for each in new].index(nest.name)
    return new[:position], next(iter(new[position + 1 :]), None)


def merge_producers(sch: Schedule, source: Buffer) -> None:
    """A temporary that is only copied is better computed straight into the copy."""
    if (producer := definer(sch, source)) and len(readers(sch, source)) == 1:
        with suppress(Refusal):
            compute_inline(sch, BlockName(producer.name))
            if operand := only_operand(producer):
                merge_producers(sch, operand.buffer)


def epilogue_of(sch: Schedule, nest: Nest, result: Buffer) -> BlockName | None:
    """The one nest that reads a reduction's result, if it takes the elements one for one."""
    found = readers(sch, result, [sch.block(nest.name)])
    consumer = match_nest(sch, found[0]) if len(found) == 1 and result in temporaries(sch) else None
    if consumer is None or consumer.is_reduction or consumer.points() != nest.points(nest.spatial):
        return None
    reads = [load for load in consumer.operands if load.buffer is result]
    return consumer.name if len(reads) == 1 and has_plain_subscripts(reads[0], consumer) else None


def go_by_operand(sch: Schedule, block: BlockName, operand: Buffer) -> None:
    """Gives an elementwise block an axis for each subscript of a buffer that it reads."""
    nest = required_nest(sch, block)
    (load,), axes = [each for each in nest.operands if each.buffer is operand], [axis.var for axis in nest.block.axes]

    def subscripts(values: Sequence[Var]) -> Sequence[Expr]:
        return substitute_all(load.indices, dict(zip(axes, values, strict=True)))

    transform_block_layout(sch, block, IndexMap.of(subscripts, len(axes)))


def accumulate_locally(sch: Schedule, nest: Nest, epilogue: BlockName | None, copy_out: Nest | None) -> BlockName:
    """Has the reduction add up in a local buffer, and returns the block that takes the totals from there."""
    if epilogue is None and copy_out is None:
        return cache_write(sch, nest.name, 0, "local")
    if epilogue and copy_out:
        compute_inline(sch, copy_out.name)
    set_buffer_scope(sch, copy_out.operands[0].buffer if copy_out else nest.store.buffer, "local")
    last = epilogue or (copy_out.name if copy_out else None)
    assert last is not None
    return last
