from __future__ import annotations

from functools import partial

from compiler.analysis.accesses import Access, AccessesBy, by_buffer, by_statement, collect_accesses
from compiler.analysis.lifetimes import is_private_to_iteration
from compiler.analysis.threads import has_threads, is_kernel, kernels
from compiler.ir.expr import Buffer
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import fault
from compiler.ir.stmt import ITEM_TAGS, VIRTUAL_TAGS, Allocate, For, If, Stmt, Suite
from compiler.ir.visit import find, map_suites, mentioned, own_expressions, substitute_all, suites
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS
from compiler.passes.loops.lower_warp_memory import NO_WARPS
from compiler.passes.loops.unify_thread_binding import THREADS_UNIFIED


def first_scoped_buffer_outside_its_kernel(module: Module) -> Buffer | None:
    for function in module.loop_functions():
        for kernel in kernels(function.body):
            own = {stmt.buffer for stmt in find(kernel, Allocate)}
            strays = [name for name in mentioned(kernel) - own if isinstance(name, Buffer) and name.scope != "global"]
            if strays:
                return min(strays, key=lambda buffer: buffer.name)
    return None


SCOPED_BUFFERS_IN_KERNELS = Invariant(
    "shared and local buffers are allocated by the kernel that uses them",
    first_scoped_buffer_outside_its_kernel,
    "This buffer is declared in host code, but shared and local memory exist only inside a running kernel.",
    "moved the allocation into the kernel",
)


@compiler_pass(
    "PlanAndUpdateBufferAllocationLocation",
    requires=[THREADS_UNIFIED, NO_BLOCKS, NO_WARPS],
    ensures=[SCOPED_BUFFERS_IN_KERNELS],
)
def plan_allocation_location(module: Module, context: Context) -> Module:
    """Move each shared and local buffer in to where it is used.

    A schedule declares its tiles at the top of the function, but shared memory belongs to one work-group and local
    memory to one work-item, and neither outlives its kernel. Each allocation sinks into its kernel, and then into every
    loop whose iterations hand nothing on through it. The deeper it gets, the more the next pass can shrink it.
    """
    return module.map_bodies(_plan)


def _plan(function: LoopFunction) -> Suite:
    for param in function.params:
        if isinstance(param, Buffer) and param.scope != "global":
            message = f"The parameter `{param.name}` is in {param.scope} memory, which no caller can fill."
            raise fault(param.origin, "memory-scope", message, "Remove `scope=`, and copy it to a temporary.")
    if all(stmt.buffer.scope == "global" for stmt in find(function.body, Allocate)):
        return function.body
    accesses = collect_accesses(function)
    return _place(function.body, [], by_buffer(accesses), by_statement(accesses))


def _place(suite: Suite, arriving: list[Allocate], of_buffer: AccessesBy[Buffer], inside: AccessesBy[Stmt]) -> Suite:
    own = [stmt for stmt in suite if isinstance(stmt, Allocate) and stmt.buffer.scope != "global"]
    sinking: dict[Stmt, list[Allocate]] = {stmt: [] for stmt in suite}
    staying: set[Allocate] = set()
    for allocation in arriving + own:
        uses = of_buffer[allocation.buffer]
        users = [stmt for stmt in by_statement(uses) if stmt in sinking]
        if users and not any(loop.thread for loop in _loops_around(users[0], uses)) and any(map(has_threads, users)):
            _check_kernels_stand_alone(allocation.buffer, users, uses)
        elif len(users) != 1 or not _can_sink(allocation.buffer, users[0], uses, inside[users[0]]):
            staying.update([allocation] if users else [])
            continue
        for user in users:
            sinking[user].append(allocation)

    placed: list[Stmt] = [allocation for allocation in arriving if allocation in staying]
    entered, leaving = set[Allocate](), set(own) - staying
    for stmt in suite:
        if stmt not in leaving:
            new = map_suites(stmt, partial(_place, arriving=sinking[stmt], of_buffer=of_buffer, inside=inside))
            copies = {each.buffer: each.buffer.replace() for each in sinking[stmt] if each in entered}
            placed += substitute_all((new,), copies)
            entered.update(sinking[stmt])
    return tuple(placed)


def _loops_around(stmt: Stmt, uses: list[Access]) -> list[For]:
    path = next(access.place.path for access in uses if access.is_inside(stmt))
    return [each for each in path[: path.index(stmt)] if isinstance(each, For)]


def _can_sink(buffer: Buffer, user: Stmt, uses: list[Access], inside: list[Access]) -> bool:
    if not suites(user) or buffer in mentioned(own_expressions(user)):
        return False
    if isinstance(user, If):
        return buffer.scope == "local" and not user.orelse
    if not isinstance(user, For):
        return False
    if user.thread:
        return True
    sharers = [loop for loop in _loops_around(user, uses) if loop.thread in ITEM_TAGS + VIRTUAL_TAGS]
    within = sharers[0] if sharers and buffer.scope == "shared" else None
    return all(use.is_inside(user) for use in uses) and is_private_to_iteration(buffer, user, inside, within)


def _check_kernels_stand_alone(buffer: Buffer, users: list[Stmt], uses: list[Access]) -> None:
    """Each kernel gets a copy of its own, so none may count on what another part of the program stored."""
    among, writing = set(users), {stmt for use in uses if use.writes for stmt in use.place.path}
    for use in uses:
        kernel = next(filter(is_kernel, use.place.path), None)
        if not among.isdisjoint(use.place.path) and kernel not in writing:
            owner = "work-group" if buffer.scope == "shared" else "work-item"
            raise fault(
                use.node.origin,
                "memory-scope",
                f"`{buffer.name}` is in {buffer.scope} memory, which belongs to one {owner} and ends with its kernel. "
                + ("This kernel reads it without having written it." if kernel else "The host cannot reach it."),
                "Make it a global buffer, or put the code that fills it under the same thread-bound loops.",
                [(buffer.origin, "It is declared here.")],
            )
