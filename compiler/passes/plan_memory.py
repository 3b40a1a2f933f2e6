from __future__ import annotations

from dataclasses import dataclass

from compiler.analysis.polynomial import Polynomial
from compiler.common.side import Side
from compiler.ir.expr import Buffer, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import join_origins
from compiler.ir.printer.expressions import show
from compiler.ir.signature import storage_roots
from compiler.ir.stmt import Allocate, If, Let, Stmt, Suite, View, While
from compiler.ir.visit import map_suites, mentioned, suites
from compiler.ops.sizes import as_size, is_never_negative, larger, volume
from compiler.passes.base import Context, compiler_pass
from compiler.results.report import MemoryUse


@compiler_pass("PlanMemory")
def plan_memory(module: Module, context: Context) -> Module:
    """Let tensors that are never needed at the same time share memory.

    A layer's input is dead as soon as the layer has run. Going through the host program in order, each tensor takes
    over a block whose last tenant has had its last reader, and a new block is allocated only when none is free. A
    chain of any length then gets by with two. A view counts as a use of the memory under it, and a block never changes
    its device or its element type.
    """
    entry = module.functions[module.entry]
    if not isinstance(entry, LoopFunction) or entry.results is None:
        return module
    planned = entry.replace(body=_plan(entry.body, entry))
    for device in Side:
        without, peak = (peak_bytes(function.body, function, device) for function in (entry, planned))
        if without != 0:
            use = MemoryUse(
                device=device, peak_bytes=as_figure(peak, entry), peak_bytes_without_reuse=as_figure(without, entry)
            )
            context.memory.append(use)
            with_reuse, before = (
                f"{each:,}" if isinstance(each, int) else f"`{each}`"
                for each in (use.peak_bytes, use.peak_bytes_without_reuse)
            )
            place = context.language.place(device)
            context.remark(
                f"On {place}, temporaries take at most {with_reuse} bytes. Without reuse they take {before}."
            )
    return module.map_bodies(lambda function: planned.body if function is entry else function.body)


@dataclass(eq=False)
class _Block:
    tenants: list[Buffer]
    size: Polynomial
    busy_until: int  # the position of its latest tenant's last use
    unknown: set[Var]  # the sizes that are read only after it is allocated, so that it cannot grow by them


def _plan(suite: Suite, function: LoopFunction) -> Suite:
    """Each branch or loop is planned by itself. Seen from outside, it is one statement."""
    suite = tuple(
        map_suites(stmt, lambda inner: _plan(inner, function)) if isinstance(stmt, If | While) else stmt
        for stmt in suite
    )
    roots = storage_roots(suite)
    last_use: dict[Buffer | Var, int] = {}
    for position, stmt in enumerate(suite):
        last_use |= {roots.get(name, name) if isinstance(name, Buffer) else name: position for name in mentioned(stmt)}
    blocks: list[_Block] = []
    unread = {stmt.var for stmt in suite if isinstance(stmt, Let)}
    for position, stmt in enumerate(suite):
        if isinstance(stmt, Let):
            unread = unread - {stmt.var}
        if isinstance(stmt, Allocate) and stmt.buffer.scope == "global":
            buffer, size = stmt.buffer, volume(stmt.buffer.shape)
            block = _best_fit([each for each in blocks if each.busy_until < position], buffer, size)
            if block is None:
                blocks.append(block := _Block([], size, 0, unread))
            block.tenants.append(buffer)
            block.size, block.busy_until = larger(block.size, size, buffer.origin), last_use.get(buffer, position)
    declarations = {tenant: each for block in blocks for tenant, each in _declarations(block).items()}
    return tuple(
        new
        for stmt in suite
        for new in (declarations.get(stmt.buffer, (stmt,)) if isinstance(stmt, Allocate) else (stmt,))
    )


def _best_fit(free: list[_Block], buffer: Buffer, size: Polynomial) -> _Block | None:
    """The smallest block that is sure to be large enough; failing that, the largest that is sure to be smaller."""
    alike = [
        each for each in free if (each.tenants[0].dtype, each.tenants[0].on_host) == (buffer.dtype, buffer.on_host)
    ]
    alike.sort(key=lambda block: sum(block.size.terms.values()))
    roomy = (block for block in alike if is_never_negative(block.size - size))
    able = (block for block in reversed(alike) if block.unknown.isdisjoint(size.vars()))
    cramped = (block for block in able if is_never_negative(size - block.size))
    return next(roomy, None) or next(cramped, None)


def _declarations(block: _Block) -> dict[Buffer, tuple[Stmt, ...]]:
    if len(block.tenants) == 1:
        return {}
    first, origin = block.tenants[0], join_origins(tenant.origin for tenant in block.tenants)
    memory = first.replace(name="block", shape=(as_size(block.size, origin),), origin=origin)
    views: dict[Buffer, tuple[Stmt, ...]] = {each: (View(each, memory, origin=each.origin),) for each in block.tenants}
    return views | {first: (Allocate(memory, origin=origin), *views[first])}


def peak_bytes(suite: Suite, function: LoopFunction, device: Side) -> Polynomial:
    """What is allocated lives to the end of its suite, and only one branch runs at a time."""
    total = peak = Polynomial.of(0)
    for stmt in suite:
        if isinstance(stmt, Allocate) and function.memory_of(stmt.buffer) == device:
            total += volume(stmt.buffer.shape) * stmt.buffer.dtype.bytes
        for inner in suites(stmt):
            peak = larger(peak, total + peak_bytes(inner, function, device), stmt.origin)
    return larger(peak, total, function.origin)


def as_figure(size: Polynomial, function: LoopFunction) -> int | str:
    return show(as_size(size, function.origin)) if size.constant is None else size.constant
