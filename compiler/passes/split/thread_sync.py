from __future__ import annotations

from compiler.analysis.accesses import Access, AccessesBy, by_statement, collect_accesses
from compiler.analysis.atomics import atomic_of
from compiler.analysis.dependence import may_differ
from compiler.analysis.threads import item_loops, launch_nest, map_kernels
from compiler.ir import build
from compiler.ir.expr import Buffer, Load, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import fault
from compiler.ir.stmt import Allocate, Barrier, For, If, Stmt, Suite, While
from compiler.ir.visit import contains, declared, find, map_suites, statements, variables_in
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.loops.guards import sink_guards
from compiler.passes.loops.inject_virtual_thread import NO_VIRTUAL_THREADS
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS
from compiler.passes.loops.plan_allocation_location import SCOPED_BUFFERS_IN_KERNELS
from compiler.passes.loops.unify_thread_binding import THREADS_UNIFIED
from compiler.passes.split.lower_thread_allreduce import NO_ALLREDUCE
from compiler.passes.split.verify_barriers import describe, first_divergent_barrier, work_item_variance

# Accesses since the last barrier, each with the outermost loop that may have gone round since it, if there is one.
Pending = list[tuple[Access, Stmt | None]]


def _first_missing_barrier(module: Module) -> Barrier | None:
    for function in module.loop_functions():
        present = set(find(function.body, Barrier))
        if missing := [barrier for barrier in find(_with_barriers(function), Barrier) if barrier not in present]:
            return missing[0]
    return None


SHARED_ACCESSES_ORDERED = Invariant(
    "a barrier stands between conflicting accesses to shared memory",
    _first_missing_barrier,
    "This line uses shared memory that another work-item may still be writing or reading, with no barrier in between.",
    "put a barrier there",
    code="data-race",
    only_if_turned_off=True,
)


@compiler_pass(
    "ThreadSync",
    requires=[THREADS_UNIFIED, NO_BLOCKS, SCOPED_BUFFERS_IN_KERNELS, NO_VIRTUAL_THREADS, NO_ALLREDUCE],
    ensures=[SHARED_ACCESSES_ORDERED],
)
def thread_sync(module: Module, context: Context) -> Module:
    """Put barriers where work-items hand data to each other.

    Until now the work-items of a group were imagined to move in step. Real ones do not: one may read a shared tile
    before its neighbour has filled it, or refill it while the neighbour is still reading. A barrier goes between any
    two such accesses, which for a tile in a loop means two. Every work-item has to reach a barrier, so it is placed
    outside any guard.
    """
    return module.map_bodies(_synchronise)


def _synchronise(function: LoopFunction) -> Suite:
    body = _with_barriers(function)
    if body == function.body:
        return body
    body = map_kernels(body, _outside_guards)
    if found := first_divergent_barrier(function.replace(body=body)):
        barrier, control = found
        raise fault(
            barrier.origin,
            "divergent-barrier",
            f"The work-items need a barrier here to share memory, but not all would reach it: {describe(control)}.",
            "Give every work-item the same number of iterations, and guard the work inside the loop instead.",
            [(control.origin, "The work-items part ways here.")],
        )
    return body


def _outside_guards(kernel: For) -> Suite:
    return sink_guards((kernel,), work_item_variance(kernel), lambda guard: contains(guard, Barrier))


def _with_barriers(function: LoopFunction) -> Suite:
    if all(stmt.buffer.scope != "shared" for stmt in find(function.body, Allocate)):
        return function.body
    shared = by_statement(access for access in collect_accesses(function) if access.buffer.scope == "shared")
    return map_kernels(function.body, lambda kernel: _BarrierPlanner(kernel, shared).kernel)


class _BarrierPlanner:
    """Goes through a kernel in order, remembering the shared accesses since the last barrier."""

    def __init__(self, kernel: For, shared: AccessesBy[Stmt]) -> None:
        nest = launch_nest(kernel)
        self.threads = [loop.var for loop in item_loops(nest)]
        self.shared = shared
        self.differing = {*self.threads, *(var for var in work_item_variance(kernel).varying if isinstance(var, Var))}
        self.varying: dict[Stmt, frozenset[Var]] = {}  # between two accesses, by the innermost statement around both
        self.before: set[Stmt] = set()  # the statements that get a barrier in front of them
        self.at_end: set[Stmt] = set()  # the `while` loops that get one before their condition is read again
        self.visit(nest[-1].body, [])
        self.kernel = self.insert((kernel,))

    def visit(self, suite: Suite, pending: Pending) -> Pending:
        for stmt in suite:
            if isinstance(stmt, Barrier) or stmt in self.before:
                pending = []
            # A barrier is better placed before a loop or a guard than inside it, unless there is one inside anyway.
            deep = not contains(stmt, Barrier) and not any(each in self.before for each in statements(stmt))
            own = [each for each in self.shared[stmt] if each.place.path[-1] is stmt]
            if self.conflicts(pending, self.shared[stmt] if deep else own):
                self.before.add(stmt)
                pending = []
            pending = [*pending, *((each, None) for each in own)]
            if isinstance(stmt, If):
                pending = self.visit(stmt.body, pending) + self.visit(stmt.orelse, pending)
            elif isinstance(stmt, For | While):
                pending = self.visit_loop(stmt, own, pending)
            pending = list(dict.fromkeys(pending))
        return pending

    def visit_loop(self, loop: For | While, own: list[Access], pending: Pending) -> Pending:
        after = self.visit(loop.body, pending)
        if not self.shared[loop] and not contains(loop, Barrier):
            return after
        if isinstance(loop, While) and self.conflicts([(access, loop) for access, _ in after], own):
            self.at_end.add(loop)
            after = []
        again: Pending = [(access, loop) for access, _ in after if access.is_inside(loop)]
        after = self.visit(loop.body, [*again, *((access, loop) for access in own if isinstance(loop, While))]) + after
        may_be_skipped = isinstance(loop, While) or (build.int_value(build.extent(loop)) or 0) < 1
        return [*((access, around or loop) for access, around in after), *(pending if may_be_skipped else [])]

    def conflicts(self, pending: Pending, upcoming: list[Access]) -> bool:
        return any(self.conflict(earlier, later, loop) for earlier, loop in pending for later in upcoming)

    def conflict(self, earlier: Access, later: Access, repeated: Stmt | None) -> bool:
        if earlier.buffer is not later.buffer or not (earlier.writes or later.writes) or earlier is later:
            return False
        if earlier.is_apart_from(later) or (atomic_of(earlier) and atomic_of(later)):
            return False
        common = [stmt for stmt, other in zip(earlier.place.path, later.place.path, strict=False) if stmt is other]
        if repeated is not None and repeated in common:
            common = common[: common.index(repeated)]
        if (around := later.place.path[len(common) - 1]) not in self.varying:
            self.varying[around] = variables_in(around).difference(declared(around)) | self.differing
        return may_differ(earlier, later, self.threads, self.varying[around], _loaded(earlier, later))

    def insert(self, suite: Suite) -> Suite:
        done: list[Stmt] = []
        for stmt in suite:
            new = map_suites(stmt, self.insert)
            if stmt in self.at_end and isinstance(new, While):
                new = new.replace(body=(*new.body, Barrier(origin=stmt.origin)))
            done += (Barrier(origin=stmt.origin), new) if stmt in self.before else (new,)
        return tuple(done)


def _loaded(*accesses: Access) -> set[Buffer]:
    """A subscript that is read from memory may differ between two work-items however it is written."""
    return {load.buffer for access in accesses for load in find(access.indices, Load)}
