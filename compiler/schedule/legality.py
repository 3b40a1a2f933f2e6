"""The dependence checks that primitives share, and the refusals that they lead to."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from compiler.analysis.accesses import Access, Position
from compiler.analysis.algebra import simplify
from compiler.analysis.dependence import Dependence, carried_dependences, may_differ
from compiler.analysis.facts import Facts
from compiler.analysis.lifetimes import is_private_to_iteration
from compiler.analysis.polynomial import index_polynomial
from compiler.analysis.reduction import Reduction, match_reduction
from compiler.ir import build
from compiler.ir.dtype import INT32
from compiler.ir.expr import Buffer, Cast, Expr, FloorDiv, FloorMod, Load
from compiler.ir.origin import Origin
from compiler.ir.stmt import Allocate, Block, For, Init, Stmt
from compiler.ir.visit import contains, find, substitute, used_vars
from compiler.schedule.commutative import is_commutative
from compiler.schedule.state import Refusal, Schedule


def temporaries(sch: Schedule) -> set[Buffer]:
    return {stmt.buffer for stmt in find(sch.function.body, Allocate)}


def true_dependences(sch: Schedule, loop: For, within: For | None = None) -> Iterator[Dependence]:
    """Leaves out those on a temporary of which each iteration could have its own copy."""
    private: dict[Buffer, bool] = {}
    allocated = temporaries(sch)
    refilled = {each for each in allocated if each.name in sch.refilled and is_private(sch, each, loop)}
    for dependence in carried_dependences(loop, sch.accesses, within, ignored=refilled):
        buffer = dependence.write.buffer
        if buffer not in private:
            around = dependence.write.place.loops
            crossed = around[around.index(within or loop) : around.index(loop) + 1]
            private[buffer] = buffer in allocated and all(is_private(sch, buffer, each) for each in crossed)
        if not private[buffer]:
            yield dependence


def is_private(sch: Schedule, buffer: Buffer, loop: For) -> bool:
    """Whether no iteration reads a value of this temporary that it has not stored itself."""
    if not all(access.is_inside(loop) for access in sch.uses(buffer)):
        return False
    return buffer.name in sch.refilled or is_private_to_iteration(buffer, loop, sch.accesses)


def innermost_block(access: Access) -> Block | None:
    return next((stmt for stmt in reversed(access.place.path) if isinstance(stmt, Block)), None)


def own_accesses(sch: Schedule, stmt: Stmt) -> list[Access]:
    return [access for access in sch.accesses if stmt in access.place.path]


def axis_loops(sch: Schedule, block: Block, *, reducing: bool) -> list[For]:
    return sch.place(block).axis_loops(block, reducing=reducing)


def init_runs_first(sch: Schedule, block: Block) -> bool:
    """Whether the reduce axes are at their starts when the reduce loops are at theirs, and at no other time."""
    return _init_runs_first(block, sch.place(block), sch.facts)


@lru_cache(maxsize=16)  # a reorder asks again for each dependence
def _init_runs_first(block: Block, place: Position, facts: Facts) -> bool:
    loops = place.axis_loops(block, reducing=True)
    axes = [axis for axis in block.axes if axis.kind == "reduce"]
    values = tuple(place.resolve(axis.value) for axis in axes)
    reducing = {loop.var for loop in loops}
    if (
        not set(loops).isdisjoint(place.axis_loops(block, reducing=False))
        or any(used_vars((loop.start, loop.stop)) & reducing for loop in loops)
        or contains(values, Load)
    ):
        return False
    starts = {loop.var: place.resolve(loop.start) for loop in loops}
    for axis, value in zip(axes, values, strict=True):
        first = simplify(substitute(value, starts), facts)
        if index_polynomial(first) != index_polynomial(place.resolve(axis.start)) and not _is_zero(first, axis.start):
            return False
    point = Buffer("point", (), INT32, origin=block.origin)
    probe = Access(build.load(point, (), block.origin), point, values, place)
    return not may_differ(probe, probe, reducing, reducing, ())


def _is_zero(first: Expr, start: Expr) -> bool:
    """A digit of 0 is 0, whatever the size that it is taken by."""
    while isinstance(first, FloorDiv | FloorMod | Cast):
        first = first.value if isinstance(first, Cast) else first.left
    return build.int_value(first) == build.int_value(start) == 0


def as_unordered_reduction(sch: Schedule, block: Block) -> Reduction | None:
    """The block as a reduction, if its steps may come in any order that keeps the first one first."""
    reduction = match_reduction(block)
    if reduction is None or not is_commutative(reduction.reducer):
        return None
    own = own_accesses(sch, block)
    written, targets = {each.buffer for each in own if each.writes}, {target.buffer for target in reduction.targets}
    if any(access.buffer in written and access.node.buffer not in targets for access in own):
        return None  # an operand is a view of a target
    return reduction if not contains(block, Init) or init_runs_first(sch, block) else None


def is_reduction_step(sch: Schedule, dependence: Dependence) -> bool:
    """Whether it only links one step of a reduction to the next. Such steps may come in any order."""
    block = innermost_block(dependence.write)
    if block is None or block is not innermost_block(dependence.other):
        return False
    reducing = axis_loops(sch, block, reducing=True)
    if dependence.loop not in reducing or as_unordered_reduction(sch, block) is None:
        return False
    if not contains(block, Init):
        return True
    # Two points of the spatial axes that shared an element would each start it afresh, so their order would matter.
    spatial = [loop.var for loop in axis_loops(sch, block, reducing=False)]
    write = dependence.write
    return not may_differ(write, write, spatial, {loop.var for loop in write.place.loops}, {write.buffer})


def both_places(write: Access, other: Access) -> list[tuple[Origin, str]]:
    return [(write.node.origin, "The write."), (other.node.origin, "The other access.")]


def forbidden_by(dependence: Dependence, consequence: str, fix: str) -> Refusal:
    return Refusal(f"{dependence.describe()}, so {consequence}", fix, both_places(dependence.write, dependence.other))


def require_unbound(loop: For) -> None:
    if loop.thread:
        raise Refusal(
            f"`{loop.var.name}` is already bound to {loop.thread}", "Reshape loops first, and bind them last."
        )


def require_fixed_bounds(loop: For, others: list[For]) -> None:
    """For a primitive that evaluates a loop's bounds at another place or time."""
    if crossed := used_vars((loop.start, loop.stop)) & {other.var for other in others}:
        message = f"the bounds of `{loop.var.name}` depend on `{crossed.pop().name}`"
        raise Refusal(
            message, "Loop over the full range, and test the bound with `T.where`.", [(loop.origin, "The loop.")]
        )
    if contains((loop.start, loop.stop), Load):
        message = f"the bounds of `{loop.var.name}` are read from memory"
        raise Refusal(message, "Leave this loop as it is.", [(loop.origin, "The loop.")])
