"""Whether the body of a loop in host code can run on other threads than the program's own."""

from __future__ import annotations

from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.expr import Pointer
from compiler.ir.module import Module
from compiler.ir.signature import storage_roots
from compiler.ir.stmt import Allocate, Atomic, CallFunction, For, If, Let, Store, While
from compiler.ir.visit import find, statements

THREAD_STACK_BYTES = 256 * 1024


def why_one_thread(loop: For) -> str:
    """Empty if it can. The runtime serves one thread, so such a body only computes, in memory that is on its stack."""
    if not INT64.holds(loop.var.dtype.highest):
        return "its counter does not fit in an int64"
    for stmt in statements(loop.body):
        if isinstance(stmt, Atomic):
            return "it has atomic updates, which on the host are plain ones"
        if not isinstance(stmt, Store | Let | For | If | While | Allocate):
            return "it makes a call or a check, which only the program's own thread can"
    buffers = [stmt.buffer for stmt in find(loop.body, Allocate)]
    counts = [build.int_value(build.product(buffer.shape, buffer.origin)) for buffer in buffers]
    size = sum((count or 0) * buffer.dtype.bytes for count, buffer in zip(counts, buffers, strict=True))
    if None in counts or size > THREAD_STACK_BYTES:
        return f"its own buffers are not known to fit in the {THREAD_STACK_BYTES // 1024} KB of a thread's stack"
    return ""


def with_overlapping_arguments(module: Module) -> set[str]:
    """The functions that some call may give one memory twice. Their subscripts do not tell what is independent."""
    callees, pending, found = {}, [], set()
    for function in module.loop_functions():
        calls, roots = list(find(function.body, CallFunction)), storage_roots(function.body)
        callees[function.name] = [call.function for call in calls]
        for call in calls:
            memories = [roots.get(arg.buffer, arg.buffer) for arg in call.args if isinstance(arg, Pointer)]
            pending += [call.function] * (len(set(memories)) < len(memories))
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += callees.get(name, [])
    return found
