from __future__ import annotations

from compiler.analysis.accesses import Access, by_buffer, by_statement, collect_accesses
from compiler.analysis.dependence import may_differ
from compiler.analysis.threads import Variance, item_loops, kernels, launch_nest, map_kernels
from compiler.ir import build
from compiler.ir.expr import Buffer, Load
from compiler.ir.module import LoopFunction, Module
from compiler.ir.node import Node
from compiler.ir.stmt import Allocate, Barrier, For, Stmt, Store, Suite
from compiler.ir.visit import find, map_each, map_nodes, map_suites, substitute_all, variables_in
from compiler.ir.warps import warp_memory_width, work_item_number
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.loops.lower_match_buffer import NO_ALIASES
from compiler.passes.loops.unify_thread_binding import THREADS_UNIFIED


def _of_warps(function: LoopFunction) -> list[Stmt]:
    allocations = [stmt for stmt in find(function.body, Allocate) if stmt.buffer.scope == "warp"]
    return [*allocations, *(stmt for stmt in find(function.body, Barrier) if stmt.scope == "warp")]


NO_WARPS = Invariant(
    "no memory or barrier belongs to a warp",
    lambda module: next((stmt for function in module.loop_functions() for stmt in _of_warps(function)), None),
    "OpenCL has memory and barriers for a work-group, and none for a warp.",
    "used those of the work-group instead",
)


@compiler_pass("LowerWarpMemory", requires=[NO_ALIASES, THREADS_UNIFIED], ensures=[NO_WARPS])
def lower_warp_memory(module: Module, context: Context) -> Module:
    """Give each warp's memory a part of its work-group's.

    TVM keeps a `warp` buffer in registers and reads it with shuffles, which needs a device whose work-items run in
    step. OpenCL promises none. So the buffer becomes a shared one, with a first axis that tells the warps apart unless
    they keep to different elements anyway. A warp's barrier becomes the group's where the whole group reaches it.
    Elsewhere it is dropped, and ThreadSync puts in what the accesses need.
    """
    return module.map_bodies(_lower_function)


def _lower_function(function: LoopFunction) -> Suite:
    if not (found := _of_warps(function)):
        return function.body
    uses, launched = by_buffer(collect_accesses(function)), set(kernels(function.body))
    warp_buffers = [stmt.buffer for stmt in found if isinstance(stmt, Allocate)]
    body = _as_shared(function.body, {each: _most_copies(each, uses[each], launched) for each in warp_buffers})
    body = map_kernels(body, lambda kernel: _widen_barriers((kernel,), _variance(kernel), is_everyone=True))
    return _widen_barriers(body, Variance((), set()), is_everyone=True)


def _variance(kernel: For) -> Variance:
    return Variance((kernel,), {loop.var for loop in item_loops(launch_nest(kernel))})


def _width(buffer: Buffer, items: list[For]) -> int:
    row = next((build.int_value(loop.stop) for loop in items if loop.thread == "threadIdx.x"), 1)
    return warp_memory_width(buffer, row)


def _most_copies(buffer: Buffer, uses: list[Access], launched: set[For]) -> int:
    users = [(stmt, own) for stmt, own in by_statement(uses).items() if isinstance(stmt, For) and stmt in launched]
    return max((_copies_needed(buffer, kernel, own) for kernel, own in users), default=1)


def _copies_needed(buffer: Buffer, kernel: For, uses: list[Access]) -> int:
    items = item_loops(launch_nest(kernel))
    width, (_, count) = _width(buffer, items), work_item_number(items, buffer.origin)
    across = [loop.var for loop in items if loop.thread != "threadIdx.x" or build.int_value(loop.stop) != width]
    varying = variables_in(launch_nest(kernel)[-1].body) | {loop.var for loop in items}
    written = {load.buffer for use in uses for load in find(use.indices, Load)}
    may_meet = any(may_differ(write, use, across, varying, written) for write in uses if write.writes for use in uses)
    return count // width if may_meet else 1


def _as_shared(body: Suite, copies: dict[Buffer, int]) -> Suite:
    new = {
        old: old.replace(scope="shared", shape=(build.index(count, old.origin), *old.shape) if count > 1 else old.shape)
        for old, count in copies.items()
    }

    def move(suite: Suite, items: list[For]) -> Suite:
        def with_warp(node: Node) -> Node:
            if not isinstance(node, Load | Store) or copies.get(old := node.buffer, 1) == 1:
                return node
            warp = build.floordiv(work_item_number(items, node.origin)[0], _width(old, items))
            return node.replace(buffer=new[old], indices=(build.floormod(warp, copies[old]), *node.indices))

        return map_nodes(suite, with_warp)

    body = map_kernels(body, lambda kernel: move((kernel,), item_loops(launch_nest(kernel))))
    return substitute_all(move(body, []), new)


def _widen_barriers(suite: Suite, variance: Variance, *, is_everyone: bool) -> Suite:
    def widen(stmt: Stmt) -> Stmt | Suite:
        if isinstance(stmt, Barrier) and stmt.scope == "warp":
            return stmt.replace(scope="shared") if is_everyone else ()
        is_uniform = is_everyone and not variance.diverges(stmt)
        return map_suites(stmt, lambda inner: _widen_barriers(inner, variance, is_everyone=is_uniform))

    return map_each(suite, widen)
