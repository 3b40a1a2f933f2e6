from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

from compiler.analysis.accesses import Position, places_in
from compiler.analysis.threads import has_threads, kernels, launch_nest, map_kernels, with_kernel_body
from compiler.ir import build
from compiler.ir.dtype import INT32
from compiler.ir.equal import key, same
from compiler.ir.expr import Buffer, Expr, IntConst, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import join_origins, unsupported
from compiler.ir.stmt import HARDWARE_TAGS, ITEM_TAGS, Allocate, AllReduce, For, Stmt, Suite
from compiler.ir.visit import declared, find, map_statements, statements, substitute_all, suites, used_vars
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.loops.lower_match_buffer import NO_ALIASES

_LARGEST_GUESS = 2**16  # threads, for a loop whose own length is known only inside the kernel


def _first_stray_thread(module: Module) -> For | None:
    for kernel in (kernel for function in module.loop_functions() for kernel in kernels(function.body)):
        top = {loop.thread: loop for loop in reversed(launch_nest(kernel)) if loop.kind == "launch_thread"}
        for loop in find(kernel, For):
            if (loop is kernel or loop.thread in HARDWARE_TAGS) and (
                top.get(loop.thread) is not loop or loop.thread not in HARDWARE_TAGS
            ):
                return loop
    return None


THREADS_UNIFIED = Invariant(
    "a kernel launches each thread once, at its top",
    _first_stray_thread,
    "This loop is bound to a thread, but a kernel has no such loops: every work-item runs all of it, with one index.",
    "replaced the bound loops by one index for each thread axis, at the top of the kernel",
)


@compiler_pass("UnifyThreadBinding", requires=[NO_ALIASES], ensures=[THREADS_UNIFIED])
def unify_thread_binding(module: Module, context: Context) -> Module:
    """Turn bound loops into the indices of a launch.

    A loop bound to `threadIdx.x` is no longer a loop: the device starts the kernel once for every index. Two loops with
    the same tag are therefore the same work-items, first doing one thing and then another. Each tag becomes one
    variable at the top of the kernel, and the loops' bodies take their places.
    """
    return module.map_bodies(_unify_function)


def _unify_function(function: LoopFunction) -> Suite:
    if not has_threads(function.body):
        return function.body
    is_fixed = all(type(loop.stop) is IntConst for loop in find(function.body, For) if loop.thread)
    places = {} if is_fixed else places_in(function)
    return map_kernels(function.body, lambda kernel: _unify(kernel, places))


def _unify(kernel: For, places: Mapping[Stmt, Position]) -> For:
    inside = {name for stmt in statements(kernel) for name in declared(stmt)}
    bound = [loop for loop in find(kernel, For) if loop.thread in HARDWARE_TAGS]
    tags = sorted({str(loop.thread) for loop in bound}, key=lambda tag: (tag in ITEM_TAGS, -ord(tag[-1])))
    launches = {tag: _launch([loop for loop in bound if loop.thread == tag], inside, places) for tag in tags}
    stops = {loop.var: _stop(loop, inside, places) for loop in bound}

    def dissolve(stmt: Stmt) -> Stmt | Suite:
        if not isinstance(stmt, For) or stmt.thread not in launches:
            return stmt
        launch = launches[stmt.thread]
        index = build.cast(launch.var, stmt.var.dtype)
        body = substitute_all(
            map_statements(stmt.body, lambda inner: _rethread(inner, stmt.var, launch.var)), {stmt.var: index}
        )
        is_whole = same(build.cast(stops[stmt.var], launch.var.dtype), launch.stop)
        return build.guarded(None if is_whole else build.less(index, stmt.stop), body)

    per_group = {buffer: buffer.replace(scope="shared") for buffer in _allocated_around_work_items(kernel)}
    body = substitute_all(map_statements((kernel,), dissolve), per_group)
    if not launches:  # only virtual threads: one work-item runs them
        var = Var("threadIdx_x", dtype=INT32, origin=kernel.origin)
        zero, one = build.index(0, kernel.origin), build.index(1, kernel.origin)
        return For(var, zero, one, body, "launch_thread", "threadIdx.x", origin=kernel.origin)
    return with_kernel_body(list(launches.values()), body)


def _launch(loops: list[For], inside: set[Var | Buffer], places: Mapping[Stmt, Position]) -> For:
    """One launch that is long enough for all the loops with its tag."""
    first, origin = loops[0], join_origins(loop.origin for loop in loops)
    lengths = list({key(length): length for loop in loops for length in [_length(loop, inside, places)]}.values())
    constants = [length for length in lengths if isinstance(length, IntConst)]
    if len(constants) == len(lengths):
        stop: Expr = max(constants, key=lambda length: length.value)
    else:
        stop = reduce(build.maximum, lengths)
    name = first.var.name if first.kind == "launch_thread" else str(first.thread).replace(".", "_")
    var = Var(name, dtype=stop.dtype, origin=origin)
    return For(var, build.const(0, var.dtype, origin), stop, (), "launch_thread", first.thread, origin=origin)


def _stop(loop: For, inside: set[Var | Buffer], places: Mapping[Stmt, Position]) -> Expr:
    return loop.stop if used_vars(loop.stop).isdisjoint(inside) else places[loop].resolve(loop.stop)


def _length(loop: For, inside: set[Var | Buffer], places: Mapping[Stmt, Position]) -> Expr:
    """As the host can compute it before the launch. It may be more than the loop needs."""
    stop = _stop(loop, inside, places)
    if used_vars(stop).isdisjoint(inside):
        return stop
    most = places[loop].facts.interval(stop).high
    if most > _LARGEST_GUESS:
        construct = "a thread whose extent is known only inside the kernel, after the grid is fixed"
        raise unsupported(loop.origin, construct, "Bind a loop of the largest extent, and guard its body with `if`.")
    return build.const(most, stop.dtype, stop.origin)


def _rethread(stmt: Stmt, old: Var, new: Var) -> Stmt:
    """An all-reduce names its threads by their variables, which must not end up inside a cast."""
    if isinstance(stmt, AllReduce) and old in stmt.threads:
        return stmt.replace(threads=tuple(new if thread is old else thread for thread in stmt.threads))
    return stmt


def _allocated_around_work_items(kernel: For) -> list[Buffer]:
    """Global buffers that a group allocates for all its work-items. With the loops gone, only a scope can say so."""
    found: list[Buffer] = []
    for suite in (suite for outer in statements(kernel) for suite in suites(outer)):
        if any(isinstance(stmt, Allocate) for stmt in suite):
            last = max((position for position, stmt in enumerate(suite) if _has_work_items(stmt)), default=0)
            found += (stmt.buffer for stmt in suite[:last] if isinstance(stmt, Allocate))
    return [buffer for buffer in found if buffer.scope == "global"]


def _has_work_items(stmt: Stmt) -> bool:
    return any(loop.thread in ITEM_TAGS for loop in find(stmt, For))
