from __future__ import annotations

from compiler.analysis.accesses import Position, places_in
from compiler.analysis.facts import Facts
from compiler.analysis.reduction import Reduction, match_reduction
from compiler.analysis.threads import has_threads
from compiler.ir import build
from compiler.ir.expr import Buffer, Expr, Load, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import diagnostic_at, fault, unsupported
from compiler.ir.printer.expressions import show
from compiler.ir.stmt import GROUP_TAGS, ITEM_TAGS, Allocate, AllReduce, Block, For, Init, Let, Reducer, Stmt, Suite
from compiler.ir.visit import (
    contains,
    find,
    reduces_atomically,
    replace_statement,
    replace_statements,
    substitute,
    substitute_all,
    used_vars,
)
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.loops.interleave import for_every_thread
from compiler.passes.loops.unify_thread_binding import THREADS_UNIFIED
from compiler.schedule.commutative import is_commutative


def _shared_reductions(function: LoopFunction) -> list[Block]:
    """The last comes first."""
    blocks = [block for block in find(function.body, Block) if any(axis.kind == "reduce" for axis in block.axes)]
    blocks = [block for block in blocks if not reduces_atomically(block)]
    if not blocks or not has_threads(function.body):
        return []
    places = places_in(function)
    return [each for each in reversed(blocks) if any(map(_is_shared_out, places[each].axis_loops(each, reducing=True)))]


def _is_shared_out(loop: For) -> bool:
    return loop.thread in ITEM_TAGS or (loop.thread in GROUP_TAGS and build.int_value(loop.stop) != 1)


NO_REDUCTION_ACROSS_THREADS = Invariant(
    "no block reduces across threads",
    lambda module: next((found[0] for found in map(_shared_reductions, module.loop_functions()) if found), None),
    "Many work-items would update this block's result at once, each overwriting the others.",
    "given each work-item a partial result, and combined those with an all-reduce",
    code="data-race",
)


@compiler_pass("LowerCrossThreadReduction", requires=[THREADS_UNIFIED], ensures=[NO_REDUCTION_ACROSS_THREADS])
def lower_cross_thread_reduction(module: Module, context: Context) -> Module:
    """Let the work-items of a group share a reduction.

    When a reduce axis is bound to `threadIdx`, all the work-items would add to one element at once, and most of the
    additions would be lost. So each folds its share into a private partial result. An all-reduce then combines the
    partial results, and one work-item stores the total.
    """

    def lower_all(function: LoopFunction) -> LoopFunction:
        while found := _shared_reductions(function):
            function = function.replace(body=replace_statements(function.body, _lower_some(function, found, context)))
        return function

    return module.map_loop_functions(lower_all)


def _lower_some(function: LoopFunction, found: list[Block], context: Context) -> dict[Stmt, Suite]:
    """What replaces each reduction's own loops. One whose loops overlap another's waits for the next round."""
    places, around = places_in(function), set[Stmt]()
    lowered: dict[Stmt, Suite] = {}
    for block in found:
        place = places[block]
        reducing = place.axis_loops(block, reducing=True)
        anchor = next((loop for loop in reducing if loop.kind != "launch_thread"), block)
        if anchor in around or not lowered.keys().isdisjoint(place.path):
            continue
        lowered[anchor] = _lower(block, anchor, places, context)
        around.update(place.path)
    return lowered


def _lower(block: Block, anchor: Stmt, places: dict[Stmt, Position], context: Context) -> Suite:
    place, origin = places[block], block.origin
    reducing = place.axis_loops(block, reducing=True)
    reduction = _checked_reduction(block, reducing, context)
    # Loops inside the reduction that are not part of it: each of their iterations has a partial result of its own.
    between = [
        stmt for stmt in place.path[place.path.index(anchor) :] if isinstance(stmt, For) and stmt not in reducing
    ]
    shape = tuple(build.extent(loop) for loop in between) or (build.index(1, origin),)
    if not used_vars(shape).isdisjoint(loop.var for loop in place.loops):
        raise unsupported(origin, "a cross-thread reduction around a loop of varying length", "Move that loop outward.")
    slot = [build.sub(loop.var, loop.start) for loop in between] or [build.index(0, origin)]
    partials = [
        build.load(Buffer("partial", shape, target.dtype, "local", origin=origin), slot, origin)
        for target in reduction.targets
    ]

    starts = tuple(
        _assign(each, start).replace(origin=start.origin)
        for each, start in zip(partials, reduction.reducer.identities, strict=True)
    )
    own_share = block.replace(
        axes=tuple(axis.replace(kind="opaque") if axis.kind == "reduce" else axis for axis in block.axes),
        body=_fold(reduction.reducer, partials, reduction.operands),
    )
    inner = place.under(block.predicate)
    finish = _combine(block, reduction, partials, reducing, inner, inner.guards[len(places[anchor].guards) :])
    return (
        *(Allocate(partial.buffer, origin=origin) for partial in partials),
        *for_every_thread(between, starts),
        *replace_statement((anchor,), block, (own_share,)),
        *for_every_thread(between, finish),
    )


def _checked_reduction(block: Block, reducing: list[For], context: Context) -> Reduction:
    for loop in reducing:
        if loop.thread in GROUP_TAGS and build.int_value(loop.stop) != 1:
            raise fault(
                block.origin,
                "data-race",
                f"The reduction in `{block.name}` is spread over {loop.thread}. Work-groups run in any order and "
                "cannot wait for each other, so their updates of one element would overwrite each other.",
                "Bind the reduce loop to threadIdx, or use `rfactor` and finish in a second kernel.",
                [(loop.origin, "The loop that is bound.")],
            )
    reduction = match_reduction(block)
    if reduction is None:
        fix = "Write it as `C[i] = C[i] + x` (or `*`, `T.min`, `T.max`, or an argmax) with constants in `T.init`."
        raise unsupported(block.origin, "a cross-thread reduction whose updates cannot be combined in any order", fix)
    if not reduction.starts_from_identity:
        sharing = build.product([loop.stop for loop in reducing if loop.thread in ITEM_TAGS], block.origin)
        message = (
            f"Each of the {show(sharing)} work-items that share `{block.name}` starts from the value in its `T.init`, "
            f"so that value is counted {show(sharing)} times instead of once."
        )
        fix = "Start from 0 (or 1 for a product), and add the other value afterwards."
        context.note(diagnostic_at(block.origin, "reduction-init", message, fix, severity="warning"))
    if not is_commutative(reduction.reducer):
        message = (
            f"Among equal values, `{block.name}` chooses by the order of its steps. Work-items combine their shares "
            "in another order than a loop would, so a tie may go to another element."
        )
        fix = "Break ties by index: keep the old pair if `best > x or best == x and index < k`."
        context.note(diagnostic_at(block.origin, "reduction-ties", message, fix, severity="warning"))
    return reduction


def _combine(
    block: Block,
    reduction: Reduction,
    partials: list[Load],
    reducing: list[For],
    place: Position,
    guards: tuple[Expr, ...],
) -> Suite:
    """The all-reduce, and the store of its result wherever the block's first iteration would have run."""
    origin, threads = block.origin, tuple(loop.var for loop in reducing if loop.thread in ITEM_TAGS)
    totals = tuple(Var("total", dtype=each.dtype, origin=origin) for each in reduction.targets)
    axes = {axis.var: place.resolve(axis.value) for axis in block.axes}
    targets = [substitute(target, place.values | axes) for target in reduction.targets]
    if contains(block, Init):
        stores: Suite = tuple(map(_assign, targets, totals))
    else:
        stores = _fold(reduction.reducer, targets, totals)
    first = {loop.var: place.resolve(loop.start) for loop in reducing}
    conditions = [substitute(guard, first) for guard in guards]
    if any(target.buffer.scope != "local" for target in targets):
        conditions += [build.equal(thread, 0) for thread in threads]
    needed = build.conjunction(each for each in conditions if not Facts().decide(each))
    return (
        AllReduce(totals, tuple(partials), threads, reduction.reducer, origin=origin),
        *build.guarded(needed, stores),
    )


def _fold(reducer: Reducer, targets: list[Load], operands: tuple[Expr, ...]) -> Suite:
    """With several targets, every new value is computed from the old ones before any is stored."""
    values = substitute_all(
        reducer.results, dict(zip(reducer.left + reducer.right, (*targets, *operands), strict=True))
    )
    if len(targets) == 1:
        return (_assign(targets[0], values[0]),)
    lets = [Let(Var("folded", dtype=value.dtype, origin=value.origin), value, origin=value.origin) for value in values]
    return (*lets, *(_assign(target, let.var) for target, let in zip(targets, lets, strict=True)))


def _assign(target: Load, value: Expr) -> Stmt:
    return build.store(target.buffer, target.indices, value, target.origin)
