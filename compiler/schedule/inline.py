"""compute_inline: a temporary's definition takes the place of each read of it."""

from __future__ import annotations

from dataclasses import dataclass

from compiler.analysis.accesses import Access
from compiler.ir import build
from compiler.ir.expr import Expr, IntConst, Load, Var
from compiler.ir.node import Node
from compiler.ir.signature import size_vars
from compiler.ir.stmt import Allocate, Block, Let, Store, View, Window
from compiler.ir.visit import find, map_nodes, statements, substitute, used_vars
from compiler.schedule.legality import temporaries
from compiler.schedule.placing import without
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
            f"`{block.name}` is a reduction, or has more than one store", "Use `compute_at` instead.", related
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

    def inline(node: Node) -> Node:
        return definition.at(node.indices) if isinstance(node, Load) and node.buffer is buffer else node

    body = without(
        sch.function.body,
        lambda stmt: stmt is definition.block or (isinstance(stmt, Allocate) and stmt.buffer is buffer),
    )
    sch.function = sch.function.replace(body=map_nodes(body, inline))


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
