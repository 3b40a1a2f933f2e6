"""compute_at and reverse_compute_at: a block moves into a loop of its consumer or its producer.

Either way it gets new loops, over just the elements that one iteration of that loop needs or finishes.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from compiler.analysis.accesses import Access
from compiler.analysis.dependence import spelled
from compiler.analysis.polynomial import Polynomial, index_polynomial
from compiler.analysis.reduction import match_reduction
from compiler.ir import build
from compiler.ir.equal import same
from compiler.ir.expr import Buffer, Expr, Load, Var
from compiler.ir.stmt import ITEM_TAGS, VIRTUAL_TAGS, Allocate, Axis, Block, For, Init, Store
from compiler.ir.visit import contains, find, used_vars
from compiler.schedule.domains import is_at_least
from compiler.schedule.legality import axis_loops, innermost_block, own_accesses, temporaries
from compiler.schedule.placing import (
    Placed,
    move,
    over_stretches,
    relaxation_at,
    require_plain_buffers,
    require_regular,
)
from compiler.schedule.regions import Relaxation, Stretch
from compiler.schedule.state import BlockName, Refusal, Schedule, primitive


@primitive
def compute_at(sch: Schedule, block: BlockName, loop: Var, preserve_unit_loops: bool = False, index: int = -1) -> None:
    """Computes a temporary piece by piece, in each iteration of a loop that reads it.

    A piece of a shared buffer is what the whole work-group needs, so that its work-items can fill it together.
    """
    producer, target = sch.block(block), sch.loop(loop)
    require_regular(sch, producer)
    stores = _defining_stores(sch, producer)
    buffers = {store.buffer for store in stores}
    readers = [each for each in sch.accesses if each.buffer in buffers and not each.is_inside(producer)]
    for access in readers:
        if access.writes or not access.is_inside(target):
            what = "also written" if access.writes else f"read outside `{loop.name}`"
            fix = (
                "Move a reduction before `decompose_reduction`, and only a buffer that one block defines."
                if access.writes
                else "Choose a loop around every reader, or move the readers there first."
            )
            raise Refusal(f"`{access.buffer.name}` is {what}", fix, [(access.node.origin, "Here.")])
    if not readers:
        raise Refusal(f"nothing inside `{loop.name}` reads what `{producer.name}` writes", "Name a consumer's loop.")
    placed = for_readers(sch, producer, stores[0], readers, target, keep_units=preserve_unit_loops)
    is_placed = all(buffer.name in sch.refilled for buffer in buffers)
    at_hand = _tiles_at_hand(sch, producer, target) if is_placed else set()
    move(sch, producer, target, placed.nest(), index, recomputed=buffers | at_hand)
    sch.refilled.update(buffer.name for buffer in buffers)


def _tiles_at_hand(sch: Schedule, block: Block, target: For) -> set[Buffer]:
    """The refilled buffers that a block reads, and that it stays under the same fill of if it moves to this loop."""
    tiles = {each.buffer for each in own_accesses(sch, block) if each.buffer.name in sch.refilled}
    left = set(sch.place(block).loops).symmetric_difference(sch.place(target).loops)
    return tiles - {each.buffer for each in sch.accesses if each.writes and any(map(each.is_inside, left))}


def for_readers(
    sch: Schedule, block: Block, store: Store, readers: list[Access], target: For, *, keep_units: bool
) -> Placed:
    """The block, over the elements that the readers need in one iteration of the loop."""
    is_shared = all(each.buffer.scope == "shared" or each.buffer.name in sch.foreseen for each in readers)
    together = [each for each in sch.place(target).loops if is_shared and _is_within_group(sch, each)]
    relaxation = relaxation_at(sch, target, together)
    stretches = {
        subscript: relaxation.of_accesses(readers, position)
        for position, subscript in enumerate(store.indices)
        if isinstance(subscript, Var)
    }
    return over_stretches(sch, block, target, stretches, relaxation.facts, keep_units=keep_units)


def _is_within_group(sch: Schedule, loop: For) -> bool:
    return loop.thread in ITEM_TAGS + VIRTUAL_TAGS or loop.var.name in sch.foreseen


def _defining_stores(sch: Schedule, block: Block) -> list[Store]:
    """The stores of a block that may run again for any one element, and give it the same value."""
    scratch = {stmt.buffer for stmt in find(block, Allocate)}
    own = [access for access in own_accesses(sch, block) if access.buffer not in scratch]
    buffers = {access.buffer for access in own if access.writes}
    require_plain_buffers(sch, buffers)
    stores = [store for store in find(block, Store) if store.buffer in buffers]
    related = [(block.origin, "The block.")]
    for buffer in buffers - temporaries(sch):
        reason = f"`{block.name}` writes the output `{buffer.name}`, all of which has to be computed"
        raise Refusal(reason, "Use `reverse_compute_at` to move a consumer to its producer.", related)
    if not stores or not all(same(store.indices, stores[0].indices) for store in stores):
        raise Refusal(f"`{block.name}` does not store one element", "Leave this block where it is.", related)
    element_axes(block, stores[0])
    is_reduction = contains(block, Init) and match_reduction(block) is not None
    if not is_reduction and any(access.buffer in buffers and not access.writes for access in own):
        reason = (
            f"`{block.name}` builds on what its buffer already holds, so computing an element twice would change it"
        )
        raise Refusal(reason, "Move a reduction while it still has its `T.init`.", related)
    if not is_reduction and any(axis.kind != "spatial" for axis in block.axes):
        raise Refusal(f"`{block.name}` is neither elementwise nor a reduction", "Leave it where it is.", related)
    return stores


def element_axes(block: Block, store: Store) -> list[Axis | None]:
    """For a store whose subscripts are the block's spatial axes, each once: those axes, with None for a constant."""
    spatial: dict[Expr, Axis] = {axis.var: axis for axis in block.axes if axis.kind != "reduce"}
    found = [spatial.pop(index, None) for index in store.indices]
    is_simple = all(axis or build.int_value(at) is not None for axis, at in zip(found, store.indices, strict=True))
    if not is_simple or any(build.int_value(build.sub(axis.stop, axis.start)) != 1 for axis in spatial.values()):
        reason = f"the subscripts of `{store.buffer.name}` in `{block.name}` are not simply the block's own axes"
        raise Refusal(reason, "Write the block with one axis for each subscript.", [(store.origin, "The store.")])
    return found


@primitive
def reverse_compute_at(
    sch: Schedule, block: BlockName, loop: Var, preserve_unit_loops: bool = False, index: int = -1
) -> None:
    """Runs a consumer piece by piece, on the elements that each iteration of its producer's loop has finished."""
    consumer, target = sch.block(block), sch.loop(loop)
    require_regular(sch, consumer)
    reads = {access.buffer: access for access in own_accesses(sch, consumer) if not access.writes}
    writes = [each for each in own_accesses(sch, target) if each.writes and not each.is_inside(consumer)]
    candidates = [write for write in reversed(writes) if write.buffer in reads]
    if not candidates:
        fix = "Name a loop of its producer; to move a producer, use `compute_at`."
        raise Refusal(f"nothing inside `{loop.name}` writes what `{consumer.name}` reads", fix)
    write = max(candidates, key=lambda each: len(used_vars(reads[each.buffer].node)))
    require_plain_buffers(sch, [write.buffer])
    followed = followed_axes(sch, consumer, reads[write.buffer], write, target)
    relaxation = relaxation_at(sch, target)
    stretches: dict[Var, Stretch | None] = {}
    for var, (position, shift) in followed.items():
        stretch = relaxation.of_accesses([write], position)
        stretches[var] = stretch and Stretch(stretch.low - shift, stretch.width)
    placed = over_stretches(sch, consumer, target, stretches, relaxation.facts, keep_units=preserve_unit_loops)
    move(sch, consumer, target, _with_guards_of(write, placed, followed, relaxation).nest(), index)


def followed_axes(
    sch: Schedule, consumer: Block, read: Access, write: Access, target: For
) -> dict[Var, tuple[int, Polynomial]]:
    """The consumer's axes that are subscripts of the read, each with its position and with what is added to it.

    The producer has to visit every element that they name: otherwise a part of the consumer would never run.
    """
    producer = innermost_block(write)
    related = [(write.node.origin, "The write."), (read.node.origin, "The read.")]
    if producer is None or not isinstance(write.node, Store) or not isinstance(read.node, Load):
        raise Refusal(f"`{write.buffer.name}` is not written by a block", "Wrap the store in a block.", related)
    require_regular(sch, producer)
    for loop in axis_loops(sch, producer, reducing=True):
        if loop in sch.place(target).loops and build.int_value(build.extent(loop)) != 1:
            reason = (
                f"every iteration of `{loop.var.name}` adds to `{spelled(write)}`, "
                f"so `{consumer.name}` would read an unfinished value"
            )
            raise Refusal(reason, f"Choose a loop outside `{loop.var.name}`.", related)
    facts, free = sch.place(sch.function.body[0]).facts, {axis.var: axis for axis in consumer.axes}
    followed = {}
    for position, made in enumerate(element_axes(producer, write.node)):
        subscript = index_polynomial(read.node.indices[position])
        used = [axis for axis in consumer.axes if axis.var in subscript.vars()]
        shift = subscript - index_polynomial(used[0].var) if used else subscript
        if shift.constant is None or (used and free.pop(used[0].var, None) is None):
            reason = f"`{consumer.name}` reads `{spelled(read)}`, whose subscripts are not simply its own axes"
            raise Refusal(reason, "Move the producer instead, with `compute_at`.", related)
        first, stop = _range_of(used[0] if used else None, shift)
        made_first, made_stop = _range_of(made, index_polynomial(write.node.indices[position]) if not made else None)
        reaches_end = is_at_least(made_stop, stop) or facts.is_nonnegative(made_stop - stop)
        if not (facts.is_nonnegative(first - made_first) and reaches_end):
            reason = f"`{consumer.name}` also runs where `{producer.name}` does not, so a part of it would be lost"
            raise Refusal(reason, "Move the producer instead, with `compute_at`.", related)
        if used:
            followed[used[0].var] = (position, shift)
    return followed


def _range_of(axis: Axis | None, shift: Polynomial | None) -> tuple[Polynomial, Polynomial]:
    first, stop = (index_polynomial(axis.start), index_polynomial(axis.stop)) if axis else (0, 1)
    offset = Polynomial.of(0) if shift is None else shift
    return offset + first, offset + stop


def _with_guards_of(
    write: Access, placed: Placed, followed: dict[Var, tuple[int, Polynomial]], relaxation: Relaxation
) -> Placed:
    """Where the guard of a split stops the producer short of its stretch, the consumer stops too."""
    facts, block, guards = write.place.facts, placed.block, build.conjuncts(placed.block.predicate)
    producer = innermost_block(write)
    assert producer is not None
    values = {axis.var: axis.value for axis in block.axes}
    for guard in build.conjuncts(producer.predicate):
        spellings = [guard] if used_vars(guard) <= relaxation.fixed else []
        for margin, (var, (position, shift)) in product(facts.as_guards(guard), followed.items()):
            stop = margin + write.subscripts[position] - shift + 1
            if stop.vars() <= relaxation.fixed:
                spellings.append(build.less(values[var], stop.to_expr(var.dtype, guard.origin)))
        known = [facts.as_guards(each) for each in guards]
        if spellings and facts.as_guards(spellings[0]) not in known and _names_a_loop(spellings[0], write):
            guards.append(spellings[0])
    return replace(placed, block=block.replace(predicate=build.conjunction(guards)))


def _names_a_loop(guard: Expr, write: Access) -> bool:
    """A guard on sizes alone says that a reduction is not empty, which is no concern of the consumer's."""
    return not used_vars(guard).isdisjoint(loop.var for loop in write.place.loops)
