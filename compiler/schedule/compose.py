"""compose_reduction: a block of starting values becomes the `T.init` of the reduction after it."""

from __future__ import annotations

from itertools import pairwise

from compiler.analysis.reduction import match_reduction
from compiler.ir import build
from compiler.ir.equal import same
from compiler.ir.expr import Binary, Expr
from compiler.ir.stmt import Block, For, Init, Store
from compiler.ir.visit import substitute, suites
from compiler.schedule.domains import is_fixed
from compiler.schedule.placing import require_regular
from compiler.schedule.state import BlockName, Refusal, Schedule, primitive


@primitive
def compose_reduction(sch: Schedule, block: BlockName) -> None:
    """The reverse of `decompose_reduction`, which lets the other primitives move the reduction as one block.

    `T.init` runs at the first step, and a reduction of symbolic length may have none. So it is given at least one, and
    a step that is not real folds in the starting value.
    """
    update = sch.block(block)
    start, steps = _parts(sch, update)
    reduction, (store,) = match_reduction(update), update.body
    pairs = zip(start.axes, (axis for axis in update.axes if axis.kind != "reduce"), strict=True)
    (first,) = substitute(start, {ours.var: theirs.var for ours, theirs in pairs}).body
    if not (reduction and isinstance(store, Store) and isinstance(first, Store)) or not (
        first.buffer is store.buffer
        and same((*first.indices, first.value), (*store.indices, *reduction.reducer.identities))
    ):
        reason = f"`{start.name}` does not store the value that leaves the reduction of `{update.name}` unchanged"
        raise Refusal(reason, "Start from 0 for a sum, or 1 for a product.", [(start.origin, "That block.")])
    (combined,), (target,), (term,) = reduction.reducer.results, reduction.targets, reduction.operands
    assert isinstance(combined, Binary)
    may_be_empty = [each for each in steps if not sch.facts.decide(build.less(each.start, each.stop))]
    stops = {loop.var: build.maximum(loop.stop, 1) for loop in may_be_empty}
    if is_real := build.conjunction(build.less(axis.var, axis.stop) for axis in update.axes if axis.value in stops):
        term = build.select(is_real, term, first.value, guards=True)
    whole = update.replace(
        axes=tuple(axis.replace(stop=stops[axis.value]) if axis.value in stops else axis for axis in update.axes),
        body=(Init((first,), origin=start.origin), store.replace(value=build.binary(type(combined), target, term))),
    )
    loops = [loop.replace(stop=stops.get(loop.var, loop.stop)) for loop in steps]
    sch.replace_run((start, steps[0]), build.inside(loops, (whole,)))


def _parts(sch: Schedule, update: Block) -> tuple[Block, list[For]]:
    """The block just before the reduce loops, and those loops."""
    require_regular(sch, update)
    fix, related = "Name the update of a decomposed reduction.", [(update.origin, "The block.")]
    counters = [axis.value for axis in update.axes if axis.kind == "reduce"]
    steps = [loop for loop in sch.place(update).loops if loop.var in counters]
    is_plain = all(build.int_value(loop.start) == 0 and is_fixed(loop.stop, sch.function) for loop in steps)
    is_nest = [loop.body for loop in steps] == [(inner,) for inner in (*steps[1:], update)]
    if not (is_plain and is_nest and len(steps) == len(counters)):
        raise Refusal(f"the reduce axes of `{update.name}` are not plain loops around it alone", fix, related)
    *outer, _ = sch.place(steps[0]).path
    suites_around = suites(outer[-1]) if outer else (sch.function.body,)
    start = next((before for suite in suites_around for before, loop in pairwise(suite) if loop is steps[0]), None)
    if (
        not isinstance(start, Block)
        or any(axis.kind == "reduce" for axis in start.axes)
        or not same(_bindings(start), _bindings(update))
        or any(each.predicate or len(each.body) != 1 for each in (start, update))
    ):
        reason = f"the reduce loops of `{update.name}` do not follow a block that stores its starting values"
        raise Refusal(reason, fix, related)
    return start, steps


def _bindings(block: Block) -> tuple[Expr, ...]:
    return tuple(part for axis in block.axes if axis.kind != "reduce" for part in (axis.value, axis.start, axis.stop))
