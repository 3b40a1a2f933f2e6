"""Calls from host code to its runtime, through the table of function pointers that the entry is given."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from compiler.codegen.llvm.values import Value
from compiler.codegen.llvm.writer import LlvmLine
from compiler.ir.dtype import HANDLE

RUNTIME = Value(HANDLE, "%runtime")
CONTEXT = Value(HANDLE, "%context")
NULL = Value(HANDLE, "null")


class RuntimeSignature(NamedTuple):
    returns: str
    parameters: str  # after the table itself
    purpose: str


# In the table's order.
SERVICES = {
    "allocate": RuntimeSignature(
        "ptr", "i32 %memory, i64 %bytes, i32 %line", "Host (0) or device (1) memory; null on failure."
    ),
    "free": RuntimeSignature("void", "i32 %memory, ptr %buffer", "Gives back what `allocate` returned."),
    "launch": RuntimeSignature(
        "i32",
        "ptr %context, i32 %site, ptr %kernel, ptr %layout, ptr %slots, "
        "i64 %groups.x, i64 %groups.y, i64 %groups.z, i64 %items.x, i64 %items.y, i64 %items.z",
        "Queues a kernel. `layout` has a letter for each slot: b for a buffer, or a scalar's size.",
    ),
    "fail": RuntimeSignature("void", "ptr %message, i32 %line", "Says why the program is about to stop."),
    "copy": RuntimeSignature(
        "i32",
        "ptr %context, i32 %to.memory, ptr %to, i32 %from.memory, ptr %from, i64 %bytes, ptr %name, i32 %line",
        "Copies between memories, after the kernels that are queued. The host's side is done with when it returns.",
    ),
    "call_library": RuntimeSignature(
        "i32",
        "ptr %context, i32 %site, ptr %routine, ptr %slots",
        "Queues a routine of an external library. The slots hold its buffers, and then its integers.",
    ),
    "parallel_for": RuntimeSignature(
        "void",
        "ptr %task, ptr %captured, i64 %first, i64 %stop",
        "Has threads call task(captured, first, stop) on parts of this range, and waits for them all.",
    ),
}


def runtime_type() -> LlvmLine:
    return LlvmLine(f"%Runtime = type {{ {', '.join('ptr' for _ in SERVICES)} }}", comment=", ".join(SERVICES))


def service_call(name: str, arguments: Sequence[Value]) -> str:
    return f"call {SERVICES[name].returns} @runtime.{name}({', '.join(map(str, (RUNTIME, *arguments)))})"


def service_stubs(used: Collection[str]) -> list[LlvmLine]:
    """For each service, a function that looks it up and calls it. They keep call sites short, and LLVM inlines them."""
    lines = []
    for position, (name, (returns, parameters, purpose)) in enumerate(SERVICES.items()):
        if name not in used:
            continue
        call = f"call {returns} %{name}({RUNTIME}, {parameters})"
        body = [
            f"%{name}.at = getelementptr %Runtime, {RUNTIME}, i32 0, i32 {position}",
            f"%{name} = load ptr, ptr %{name}.at",
            *([call, "ret void"] if returns == "void" else [f"%result = {call}", f"ret {returns} %result"]),
        ]
        lines += [
            LlvmLine(),
            LlvmLine(comment=purpose),
            LlvmLine(
                f"define internal {returns} @runtime.{name}({RUNTIME}, {parameters}) alwaysinline nounwind {{",
                defines=f"runtime.{name}",
            ),
            *(LlvmLine(f"  {code}") for code in body),
            LlvmLine("}"),
        ]
    return lines
