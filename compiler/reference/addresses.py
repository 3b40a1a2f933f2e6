"""A quick way to rule races out: run a program's addresses without its arithmetic.

A race needs two work-items to meet at an element that their kernel writes. What they compute on the way matters only
if it decides where they go. So all else is cut away, which for a matmul is its whole inner loop. If work-items do meet,
or if an address depends on data, the program has to be searched as it is.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from compiler.common.arrays import Array
from compiler.common.diagnostic import DiagnosticError
from compiler.ir import build
from compiler.ir import stmt as s
from compiler.ir.expr import Buffer, Load, Pointer, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.signature import parameters, storage_roots, written_parameters
from compiler.ir.visit import (
    Tree,
    contains,
    find,
    map_suites,
    own_expressions,
    statements,
    suites,
    used_vars,
    written_buffers,
)
from compiler.reference.budget import Budget, Endless
from compiler.reference.evaluate import run_evaluation
from compiler.reference.inputs import complete
from compiler.reference.run import Evaluation


class _NeedsData(Exception):
    pass


def work_items_never_meet(
    module: Module, values: Mapping[str, Array], budget: Budget, sizes: Mapping[str, int] | None = None
) -> bool:
    """False if they may. Raises Skipped if time runs out. `sizes` are those that the graph read from these values."""
    if not isinstance(module.functions[module.entry], LoopFunction):
        return False
    try:
        bare = module.map_bodies(
            lambda function: _AddressesOnly(module, function, sizes or {}).suite(function.body, None)
        )
        run_evaluation(Evaluation(bare, budget, find_races=True, ignores_values=True), complete(module, values))
    except (_NeedsData, DiagnosticError, Endless):
        return False
    return True


class _AddressesOnly:
    def __init__(self, module: Module, function: LoopFunction, sizes: Mapping[str, int]) -> None:
        self.module, self.roots = module, storage_roots(function.body)
        self.sizes = sizes if function.results else {}  # only a lowered graph reads them
        self.data: set[Var] = set()  # the variables that hold something that was read

    def suite(self, body: s.Suite, written: set[Buffer] | None) -> s.Suite:
        """`written` is the memory that the enclosing kernel's work-items share and store to. None on the host."""
        return tuple(kept for stmt in body for kept in self.statement(stmt, written))

    def statement(self, stmt: s.Stmt, written: set[Buffer] | None) -> Iterator[s.Stmt]:
        if written is None and isinstance(stmt, s.For) and stmt.thread:
            if _has_one_work_item(stmt):
                return
            written = {root for each in written_buffers(stmt) if (root := self.root(each)).scope != "local"}
        for load in find(own_expressions(stmt), Load):
            if self.root(load.buffer) in (written or ()) and not (isinstance(stmt, s.Atomic) and load is stmt.element):
                self.require_no_data(load.indices)
                yield s.Let(Var("read", dtype=load.dtype, origin=load.origin), load, origin=load.origin)
        match stmt:
            case s.Store(buffer, indices, value):
                if self.root(buffer) in (written or ()):
                    self.require_no_data(indices)
                    yield stmt.replace(value=build.cast(build.const(0, buffer.dtype, stmt.origin), value.dtype))
            case s.Atomic(value=value, var=old):
                self.data.update([old] if old else [])
                if self.root(stmt.buffer) in (written or ()):
                    self.require_no_data(stmt.indices)
                    yield stmt.replace(value=build.const(0, value.dtype, stmt.origin), var=None)
            case s.SubGroupReduce(var):
                self.data.add(var)
            case s.Let(var) if var.name in self.sizes:
                yield stmt.replace(value=build.const(self.sizes[var.name], var.dtype, stmt.origin))
            case s.Let(var, value) if self.reads_data(value):
                self.data.add(var)
            case s.Assert() | s.Copy() | s.CallLibrary():
                pass
            case s.Block() | s.AllReduce() | s.While():
                raise _NeedsData
            case s.For() | s.If():
                cut = map_suites(stmt, lambda inner: self.suite(inner, written))
                if any(map(_has_effect, statements(sum(suites(cut), ())))):
                    self.require_no_data(own_expressions(stmt))
                    yield cut if written is None else _without_repeats(cut)
            case _:
                self.require_no_data(own_expressions(stmt))
                if isinstance(stmt, s.CallFunction | s.LaunchKernel) and (written is not None or self.aliases(stmt)):
                    raise _NeedsData
                yield map_suites(stmt, lambda inner: self.suite(inner, written))

    def aliases(self, call: s.CallFunction | s.LaunchKernel) -> bool:
        """Whether the callee is handed memory that it writes under a second name too."""
        callee = self.module.loop_function(call.function)
        pairs = zip(parameters(callee), call.args, strict=True)
        passed = {param: self.root(arg.buffer) for param, arg in pairs if isinstance(arg, Pointer)}
        return any([*passed.values()].count(passed[each]) > 1 for each in written_parameters(self.module, callee))

    def root(self, buffer: Buffer) -> Buffer:
        return self.roots.get(buffer, buffer)

    def reads_data(self, tree: Tree) -> bool:
        return contains(tree, Load) or not self.data.isdisjoint(used_vars(tree))

    def require_no_data(self, tree: Tree) -> None:
        if self.reads_data(tree):
            raise _NeedsData


def _has_one_work_item(kernel: s.For) -> bool:
    threads = (each for each in statements((kernel,)) if isinstance(each, s.For) and each.thread)
    return all((build.int_value(each.start), build.int_value(each.stop)) == (0, 1) for each in threads)


def _without_repeats(stmt: s.Stmt) -> s.Stmt:
    """Where each iteration goes to the same elements with no barrier between, as in a sum, one shows who meets."""
    if not isinstance(stmt, s.For) or stmt.var in used_vars(stmt.body):
        return stmt
    inside = statements((stmt,))
    if all(
        isinstance(each, s.Let | s.Store | s.If) or (isinstance(each, s.For) and not each.thread) for each in inside
    ):
        return s.If(build.less(stmt.start, stmt.stop), stmt.body, origin=stmt.origin)
    return stmt


def _has_effect(stmt: s.Stmt) -> bool:
    is_read = isinstance(stmt, s.Let) and isinstance(stmt.value, Load)
    return is_read or isinstance(stmt, s.Store | s.Atomic | s.Barrier | s.CallFunction | s.LaunchKernel | s.Return)
