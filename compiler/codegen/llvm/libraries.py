"""A call of an external library. It goes through the runtime, which has the queue and knows each buffer's size."""

from __future__ import annotations

from typing import TYPE_CHECKING

from compiler.codegen.llvm.calls import context_in
from compiler.codegen.llvm.values import constant
from compiler.codegen.llvm.writer import c_identifier
from compiler.ir.dtype import HANDLE, INT32
from compiler.ir.stmt import CallLibrary
from compiler.libraries.table import routine_of
from compiler.results.bundle import LaunchSite

if TYPE_CHECKING:
    from compiler.codegen.llvm.functions import FunctionWriter


def write_library_call(writer: FunctionWriter, call: CallLibrary) -> None:
    out, sites, name = writer.out, writer.program.launch_sites, routine_of(call).full_name
    out.comment(f"call {name}")
    values = [writer._kernel_argument(argument, name) for argument in call.args]
    slots = out.stack_slot("slots", f"[{len(values)} x i64]")
    for position, value in enumerate(values):
        slot = out.define("slot", HANDLE, f"getelementptr i64, {slots}, i32 {position}") if position else slots
        out.emit(f"store {value}, {slot}")
    routine = out.globals.string(name, f"routine.{c_identifier(name)}")
    service = writer._service(
        "call_library", context_in(writer.function, call.origin), constant(len(sites), INT32), routine, slots
    )
    sites.append(LaunchSite(kernel=name, lines=call.origin.lines, is_library=True))
    writer._test_status(service, f"{call.routine}.queued")
