"""The dependence checks that primitives share, and the refusals that they lead to."""

from __future__ import annotations

from collections.abc import Iterator

from compiler.analysis.accesses import Access
from compiler.analysis.dependence import Dependence, carried_dependences
from compiler.analysis.lifetimes import is_private_to_iteration
from compiler.analysis.reduction import match_reduction
from compiler.ir.expr import Buffer, Load, Var
from compiler.ir.stmt import Allocate, Block, For
from compiler.ir.visit import contains, find, used_vars
from compiler.schedule.state import Refusal, Schedule


def temporaries(sch: Schedule) -> set[Buffer]:
    return {stmt.buffer for stmt in find(sch.function.body, Allocate)}


def true_dependences(sch: Schedule, loop: For, within: For | None = None) -> Iterator[Dependence]:
    """Leaves out those on a temporary of which each iteration could have its own copy."""
    private: dict[Buffer, bool] = {}
    allocated = temporaries(sch)
    for dependence in carried_dependences(loop, sch.accesses, within):
        buffer = dependence.write.buffer
        if buffer not in private:
            around = dependence.write.place.loops
            crossed = around[around.index(within or loop) : around.index(loop) + 1]
            private[buffer] = buffer in allocated and all(
                is_private_to_iteration(buffer, each, sch.accesses) for each in crossed
            )
        if not private[buffer]:
            yield dependence


def innermost_block(access: Access) -> Block | None:
    return next((stmt for stmt in reversed(access.place.path) if isinstance(stmt, Block)), None)


def reduce_loops(sch: Schedule, block: Block) -> set[Var]:
    """The variables that the block's reduce axes depend on."""
    place = sch.place(block)
    return used_vars(tuple(place.resolve(axis.value) for axis in block.axes if axis.kind == "reduce"))


def is_reduction_step(sch: Schedule, dependence: Dependence) -> bool:
    """Whether it only links one step of a reduction to the next. Such steps may come in any order."""
    block = innermost_block(dependence.write)
    return (
        block is not None
        and block is innermost_block(dependence.other)
        and dependence.loop.var in reduce_loops(sch, block)
        and match_reduction(block) is not None
    )


def forbidden_by(dependence: Dependence, consequence: str, fix: str) -> Refusal:
    related = [(dependence.write.node.origin, "The write."), (dependence.other.node.origin, "The other access.")]
    return Refusal(f"{dependence.describe()}, so {consequence}", fix, related)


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
