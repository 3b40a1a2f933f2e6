"""compute_inline and reverse_compute_inline: a temporary's definition takes the place of each read of it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from compiler.analysis.accesses import Access
from compiler.analysis.polynomial import Polynomial, index_polynomial
from compiler.ir import build
from compiler.ir.equal import key
from compiler.ir.expr import Expr, IntConst, Load, Var
from compiler.ir.node import Node
from compiler.ir.origin import join_origins
from compiler.ir.signature import size_vars
from compiler.ir.stmt import Allocate, Block, Let, Stmt, Store, View, Window
from compiler.ir.visit import find, map_nodes, statements, substitute, used_vars
from compiler.schedule.legality import innermost_block, own_accesses, temporaries
from compiler.schedule.moving import followed_axes, reverse_compute_at
from compiler.schedule.placing import size_guards, without
from compiler.schedule.state import BlockName, Refusal, Schedule, primitive


@dataclass(frozen=True)
class Definition:
    """A block that says `buffer[axes] = value`, each element from its own indices alone."""

    block: Block
    store: Store
    value: Expr

    def at(self, indices: tuple[Expr, ...]) -> Expr:
        pairs = zip(self.store.indices, indices, strict=True)
        return substitute(
            self.value, {axis: build.cast(index, axis.dtype) for axis, index in pairs if isinstance(axis, Var)}
        )


def match_definition(sch: Schedule, block: Block) -> Definition:
    *lets, store = block.body or (None,)
    related = [(block.origin, "The block.")]
    if not isinstance(store, Store) or not all(isinstance(let, Let) for let in lets):
        raise Refusal(
            f"`{block.name}` is a reduction, or has more than one store",
            "Use `compute_at` or `reverse_compute_at`.",
            related,
        )
    value = store.value
    for let in reversed(lets):
        assert isinstance(let, Let)
        value = substitute(value, {let.var: let.value})
    named = [index for index in store.indices if not isinstance(index, IntConst)]
    axes = {axis.var for axis in block.axes}
    value = substitute(
        value,
        {axis.var: axis.value for axis in block.axes if axis.var not in named and isinstance(axis.value, IntConst)},
    )
    outside = {*sch.function.params, *size_vars(sch.function)}
    if len(set(named)) < len(named) or not axes.issuperset(named) or not used_vars(value) <= {*named, *outside}:
        reason = f"the subscripts of `{store.buffer.name}` in `{block.name}` are not simply the block's own axes"
        raise Refusal(reason, "Use `compute_at` instead.", related)
    return Definition(block, store, value)


@primitive
def compute_inline(sch: Schedule, block: BlockName) -> None:
    """Removes a block and its buffer, and computes each element where it is read."""
    definition = match_definition(sch, sch.block(block))
    buffer, related = definition.store.buffer, [(definition.store.origin, "The store.")]
    if buffer not in temporaries(sch):
        raise Refusal(f"`{buffer.name}` is an output, so it has to be stored", "Try `reverse_compute_inline`.", related)
    uses = [access for access in sch.accesses if access.buffer is buffer and access.node is not definition.store]
    aliased = any(isinstance(stmt, View | Window) and stmt.base is buffer for stmt in statements(sch.function.body))
    if aliased or not all(isinstance(use.node, Load) and use.node.dtype.lanes == 1 for use in uses):
        reason = f"`{buffer.name}` is also written elsewhere, or read through a view or as a vector"
        raise Refusal(reason, "Inline only a buffer that one block defines.", related)
    _require_unchanged_operands(sch, definition, uses)

    inlined: list[Node] = []  # into the statement that is being rebuilt

    def inline(node: Node) -> Node:
        if isinstance(node, Load) and node.buffer is buffer:
            inlined.append(node)
            return definition.at(node.indices)
        if inlined and isinstance(node, Stmt):
            inlined.clear()
            return node.replace(origin=join_origins([node.origin, definition.store.origin]))
        return node

    body = without(
        sch.function.body,
        lambda stmt: stmt is definition.block or (isinstance(stmt, Allocate) and stmt.buffer is buffer),
    )
    sch.function = sch.function.replace(body=map_nodes(body, inline))


@primitive
def reverse_compute_inline(sch: Schedule, block: BlockName) -> None:
    """Removes an elementwise block and the temporary that it reads: the producer stores the final value itself."""
    consumer = match_definition(sch, sch.block(block))
    write, read = _only_producer(sch, consumer.block)
    producer = match_definition(sch, innermost_block(write) or consumer.block)
    loop = write.place.loops[-1]
    followed = followed_axes(sch, consumer.block, read, write, loop)
    related = [(write.node.origin, "The write."), (read.node.origin, "The read.")]
    values: dict[Expr, Expr] = {}
    for axis in consumer.block.axes:
        if axis.var in followed:
            position, shift = followed[axis.var]
            made = build.cast(producer.store.indices[position], axis.var.dtype)
            values[axis.var] = build.sub(made, shift.offset)
        elif build.int_value(build.sub(axis.stop, axis.start)) == 1:
            values[axis.var] = axis.start
        else:
            reason = f"`{consumer.block.name}` uses each element of `{write.buffer.name}` many times"
            raise Refusal(reason, "Use `compute_inline` on the producer, or `reverse_compute_at`.", related)

    reverse_compute_at(sch, block, loop.var, index=-2)  # it checks all that the consumer passes on its way
    moved, body = sch.block(block), sch.loop(loop.var).body
    if (producer.block, moved) not in pairwise(body):
        reason = f"`{moved.name}` needs something that is computed after `{producer.block.name}`"
        raise Refusal(reason, "Use `reverse_compute_at` instead.", related)

    def inline(node: Node) -> Node:
        return producer.value if isinstance(node, Load) and node.buffer is write.buffer else node

    (store,) = map_nodes((substitute(consumer.store.replace(value=consumer.value), values),), inline)
    store = store.replace(origin=join_origins([store.origin, producer.store.origin]))
    guards = [*build.conjuncts(producer.block.predicate), *size_guards(sch, moved)]
    if _ranges(moved) != _ranges(producer.block):
        guards += build.conjuncts(moved.predicate)
        sch.irregular.add(producer.block.name)
    sch.replace_run(
        (producer.block, moved), (producer.block.replace(predicate=build.conjunction(guards), body=(store,)),)
    )
    body = without(sch.function.body, lambda stmt: isinstance(stmt, Allocate) and stmt.buffer is write.buffer)
    sch.function = sch.function.replace(body=body)


def _ranges(block: Block) -> Counter[Polynomial]:
    """One block that lies within another and has the same lengths has the same points."""
    lengths = (index_polynomial(axis.stop) - index_polynomial(axis.start) for axis in block.axes)
    return Counter(length for length in lengths if length != 1)


def _only_producer(sch: Schedule, consumer: Block) -> tuple[Access, Access]:
    """The one store to the one temporary that the block reads, and its read of that."""
    allocated, related = temporaries(sch), [(consumer.origin, "The block.")]
    reads = [each for each in own_accesses(sch, consumer) if not each.writes and each.buffer in allocated]
    if not reads or not all(key(read.node) == key(reads[0].node) for read in reads):
        reason = f"`{consumer.name}` does not read exactly one element of one temporary"
        raise Refusal(reason, "Use `compute_inline` on its producers instead.", related)
    others = [each for each in sch.accesses if each.buffer is reads[0].buffer and each not in reads]
    if others and others[0].writes and (producer := innermost_block(others[0])):
        match_definition(sch, producer)
        if len(others) == 1 and others[0].place.loops:
            return others[0], reads[0]
    reason = f"`{reads[0].buffer.name}` is not written by one block in a loop and read by `{consumer.name}` alone"
    raise Refusal(reason, "Use `compute_inline` on its producer instead.", related)


def _require_unchanged_operands(sch: Schedule, definition: Definition, uses: list[Access]) -> None:
    """What the definition reads must not be written between its old place and its new ones."""
    own = [access for access in sch.accesses if access.is_inside(definition.block)]
    operands = {access.buffer for access in own if not access.writes}
    if any(access.node.buffer is not access.buffer for access in own) or definition.store.buffer in operands:
        reason = f"`{definition.block.name}` reads a view, or its own earlier results"
        raise Refusal(reason, "Leave this block where it is.", [(definition.store.origin, "The store.")])
    span = {access.place.path[0] for access in own + uses}
    positions = [position for position, stmt in enumerate(sch.function.body) if stmt in span]
    between = sch.function.body[positions[0] : positions[-1] + 1]
    for access in sch.accesses:
        if access.writes and access.buffer in operands and access.place.path[0] in between:
            reason = (
                f"`{definition.block.name}` reads `{access.buffer.name}`, which may change before the result is used"
            )
            raise Refusal(reason, "Leave this block where it is.", [(access.node.origin, "It changes here.")])
    for stmt in find(between, Allocate):
        if stmt.buffer in operands:
            reason = f"`{definition.block.name}` reads `{stmt.buffer.name}`, which exists only inside its own loops"
            raise Refusal(reason, "Leave this block where it is.", [(stmt.origin, "The allocation.")])
