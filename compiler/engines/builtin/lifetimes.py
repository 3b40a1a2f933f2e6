"""Reads the lifetimes of the host program's temporaries, and their storage, off the IR on both sides of PlanMemory."""

from __future__ import annotations

from compiler.common.side import Side
from compiler.ir.expr import Buffer
from compiler.ir.module import LoopFunction, Module
from compiler.ir.printer.expressions import python_names, show
from compiler.ir.signature import size_vars, storage_roots
from compiler.ir.stmt import Allocate, Assert, CallFunction, If, Let, Stmt, Store, Suite, View, While
from compiler.ir.visit import declared, mentioned, statements, suites
from compiler.ops.sizes import volume
from compiler.passes.plan_memory import as_figure, peak_bytes
from compiler.results.lifetimes import Allocation, Lifetimes, MemoryPlan, Moment, Tenant


def chart_lifetimes(before: Module, after: Module, *, is_off: bool) -> Lifetimes:
    unplanned, planned = before.functions[before.entry], after.functions[after.entry]
    if not isinstance(unplanned, LoopFunction) or not isinstance(planned, LoopFunction) or planned.results is None:
        return Lifetimes(state="no-graph")
    chart = _Chart(unplanned, planned)
    plans = [plan for plan in map(chart.plan, Side) if plan.allocations]
    return Lifetimes(state="off" if is_off else "planned", moments=chart.moments, memories=plans)


class _Chart:
    """Before the pass, each temporary has an allocation. After it, one that shares a block is a view of that block."""

    def __init__(self, unplanned: LoopFunction, planned: LoopFunction) -> None:
        self._unplanned, self._planned = unplanned, planned
        self._owners = storage_roots(unplanned.body)  # a reshape's use is a use of the tensor under it
        self.moments: list[Moment] = []
        self._uses: dict[Buffer, list[int]] = {}
        self._follow(unplanned.body, "")
        self._names = python_names()  # as the printer gives them
        for each in dict.fromkeys((*planned.params, *size_vars(planned))):
            self._names.declare(each)
        self._name(planned.body)

    def plan(self, device: Side) -> MemoryPlan:
        planned, blocks = self._planned, storage_roots(self._planned.body)
        tenants: dict[Buffer, list[Tenant]] = {each: [] for each in _allocated(planned, device)}
        for buffer in _allocated(self._unplanned, device):
            if buffer in self._uses:
                tenants[blocks.get(buffer, buffer)].append(self._tenant(buffer))
        outermost = {stmt.buffer for stmt in planned.body if isinstance(stmt, Allocate)}
        return MemoryPlan(
            device=device,
            allocations=[
                Allocation(
                    name=self._names[each], bytes=self._bytes(each), tenants=living, in_branch=each not in outermost
                )
                for each, living in tenants.items()
            ],
            peak_bytes=as_figure(peak_bytes(planned.body, planned, device), planned),
            peak_bytes_without_reuse=as_figure(peak_bytes(self._unplanned.body, planned, device), planned),
        )

    def _follow(self, suite: Suite, branch: str) -> None:
        for stmt in suite:
            if isinstance(stmt, Allocate | View | Store):  # the host stores only the shapes of outputs
                continue
            used = mentioned(stmt.condition if isinstance(stmt, If | While) else stmt)
            buffers = {self._owners.get(each, each) for each in used if isinstance(each, Buffer)}
            if isinstance(stmt, Assert) and not buffers:
                continue
            for buffer in buffers:
                self._uses.setdefault(buffer, []).append(len(self.moments))
            self.moments.append(Moment(name=_title(stmt), origin=stmt.origin.for_line_map(), branch=branch))
            if isinstance(stmt, If):
                self._follow(stmt.body, "then")
                self._follow(stmt.orelse, "else")
            elif isinstance(stmt, While):
                self._follow(stmt.body, "while")

    def _name(self, suite: Suite) -> None:
        for stmt in suite:
            for each in declared(stmt):
                self._names.declare(each)
            for inner in suites(stmt):
                with self._names.scope():
                    self._name(inner)

    def _tenant(self, buffer: Buffer) -> Tenant:
        return Tenant(
            name=self._names[buffer],
            type=f"{buffer.dtype}[{', '.join(map(show, buffer.shape))}]",
            bytes=self._bytes(buffer),
            first=self._uses[buffer][0],
            last=self._uses[buffer][-1],
            origin=buffer.origin.for_line_map(),
        )

    def _bytes(self, buffer: Buffer) -> int | str:
        return as_figure(volume(buffer.shape) * buffer.dtype.bytes, self._planned)


def _allocated(function: LoopFunction, device: Side) -> list[Buffer]:
    allocations = (stmt.buffer for stmt in statements(function.body) if isinstance(stmt, Allocate))
    return [buffer for buffer in allocations if function.memory_of(buffer) == device]


def _title(stmt: Stmt) -> str:
    match stmt:
        case CallFunction(function):
            return function
        case Let(var):
            return f"read {var.name}"
    return type(stmt).__name__.lower()
