from __future__ import annotations

from functools import partial
from itertools import islice

from compiler.analysis.accesses import collect_accesses
from compiler.analysis.dependence import carried_dependences
from compiler.analysis.parallel import why_one_thread, with_overlapping_arguments
from compiler.analysis.threads import item_loops, kernels, launch_nest, map_kernels
from compiler.common.side import Side
from compiler.ir import build
from compiler.ir.expr import Expr, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.stmt import Barrier, For, Let, Stmt, SubGroupQuery, SubGroupReduce, Suite
from compiler.ir.visit import contains, find, map_statements, map_suites
from compiler.ir.warps import work_item_number
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.bind_target import TARGETS_BOUND
from compiler.passes.loops.flatten_buffer import FLAT_BUFFERS
from compiler.passes.loops.inject_virtual_thread import NO_VIRTUAL_THREADS
from compiler.passes.loops.interleave import for_every_thread, interleave
from compiler.passes.loops.unify_thread_binding import THREADS_UNIFIED
from compiler.passes.split.lower_thread_allreduce import NO_ALLREDUCE
from compiler.passes.split.thread_sync import SHARED_ACCESSES_ORDERED

NO_THREADS_ON_HOST = Invariant(
    "code for the CPU launches no threads",
    lambda module: next((k for f in module.loop_functions() if f.memory is Side.HOST for k in kernels(f.body)), None),
    "This loop is bound to a device's threads, but the function runs on the CPU.",
    "turned the threads back into loops",
)


@compiler_pass(
    "SerializeThreads",
    requires=[TARGETS_BOUND, THREADS_UNIFIED, FLAT_BUFFERS, NO_VIRTUAL_THREADS, NO_ALLREDUCE, SHARED_ACCESSES_ORDERED],
    ensures=[NO_THREADS_ON_HOST],
)
def serialize_threads(module: Module, context: Context) -> Module:
    """Run a kernel on the CPU, when the target is `llvm`.

    Work-groups become an outer loop, which the processor's cores share. Work-items cannot simply be an inner one, since
    the first would run past a barrier before the second had started. So the kernel is cut at its barriers and each
    piece gets its own loop; what a work-item keeps across a cut goes in an array. OpenCL drivers for CPUs do the same.

    A loop that the program marks `T.parallel` keeps the mark only if its iterations are proved independent.
    """
    overlapping = with_overlapping_arguments(module)
    return module.map_bodies(lambda function: _serialize_function(function, function.name in overlapping, context))


def _serialize_function(function: LoopFunction, may_overlap: bool, context: Context) -> Suite:
    if function.memory is not Side.HOST:
        return function.body
    marked = [loop for loop in find(function.body, For) if loop.kind == "parallel"]
    accesses = collect_accesses(function) if marked else []
    # By name, since a loop that stands in a kernel gets a new variable.
    races = {each.loop.var.name: each for loop in marked for each in islice(carried_dependences(loop, accesses), 1)}

    def why_serial(loop: For, is_shared: bool) -> str:
        if is_shared:
            return "threads share a loop around it already"
        if loop.var.name in races:
            return races[loop.var.name].describe()
        return "a call may give its function one buffer twice" if may_overlap else why_one_thread(loop)

    def settle(suite: Suite, *, is_shared: bool) -> Suite:
        """`is_shared` says that threads share a loop around it."""
        settled: list[Stmt] = []
        for stmt in suite:
            is_parallel = isinstance(stmt, For) and stmt.kind == "parallel"
            if isinstance(stmt, For) and is_parallel and (why := why_serial(stmt, is_shared)):
                context.remark(f"`{stmt.var.name}` runs on one thread: {why}.", stmt.origin, declined=True)
                stmt, is_parallel = stmt.replace(kind="serial"), False
            settled.append(map_suites(stmt, partial(settle, is_shared=is_shared or is_parallel)))
        return tuple(settled)

    body = map_kernels(function.body, _serialize)
    return settle(map_statements(body, lambda stmt: () if isinstance(stmt, Barrier) else stmt), is_shared=False)


def _in_sub_groups_of_one(stmt: Stmt, items: list[For]) -> Stmt:
    if isinstance(stmt, SubGroupQuery):
        (number, count), origin = work_item_number(items, stmt.origin), stmt.origin
        answers = {"sub_group_id": number, "sub_group_local_id": build.index(0, origin)}
        return Let(stmt.var, answers.get(stmt.name, build.index(count, origin)), origin=origin)
    return Let(stmt.var, stmt.value, origin=stmt.origin) if isinstance(stmt, SubGroupReduce) else stmt


def _serialize(kernel: For) -> Suite:
    nest = launch_nest(kernel)
    items = item_loops(nest)
    body = map_statements(nest[-1].body, lambda stmt: _in_sub_groups_of_one(stmt, items))
    one_group = interleave(items, body, lambda stmt: contains(stmt, Barrier), lambda stmt: None)
    return _for_every_group([loop for loop in nest if loop not in items], one_group)


def _for_every_group(grid: list[For], body: Suite) -> Suite:
    """One loop counts through all the axes of the grid, so that the cores can share them all."""
    if not body or all(build.int_value(loop.stop) == 1 for loop in grid):
        return for_every_thread(grid, body)
    if len(grid) == 1:
        return (grid[0].replace(body=body, kind="parallel", thread=None),)
    origin, sizes = grid[0].origin, [_at_least_zero(loop.stop) for loop in grid]
    count = build.product(sizes, origin)
    group = Var("group", dtype=count.dtype, origin=origin)
    places = []
    for position, loop in enumerate(grid):
        digit = build.floordiv(group, build.product(sizes[position + 1 :], origin))
        digit = build.floormod(digit, sizes[position]) if position else digit
        places.append(Let(loop.var, build.cast(digit, loop.var.dtype), origin=loop.origin))
    return (For(group, build.const(0, count.dtype, origin), count, (*places, *body), "parallel", origin=origin),)


def _at_least_zero(size: Expr) -> Expr:
    return size if (build.int_value(size) or -1) >= 0 else build.maximum(size, 0)
