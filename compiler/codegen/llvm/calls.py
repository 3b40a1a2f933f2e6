"""The signatures of host functions under the three call types, and the calls that match them."""

from __future__ import annotations

from dataclasses import dataclass, field

from compiler.codegen.llvm import arithmetic, packed
from compiler.codegen.llvm.expressions import Expressions
from compiler.codegen.llvm.registry import find_function
from compiler.codegen.llvm.runtime_calls import CONTEXT, NULL, RUNTIME
from compiler.codegen.llvm.values import Value, constant, in_memory, llvm_type
from compiler.codegen.llvm.writer import Globals
from compiler.ir import expr as ir
from compiler.ir.dtype import HANDLE, INT32
from compiler.ir.module import CallingConvention, LoopFunction, Module
from compiler.ir.origin import Origin, fault
from compiler.ir.stmt import CallFunction
from compiler.results.bundle import LaunchSite
from compiler.targets.host_abi import MemoryKind

RESULT = Value(HANDLE, "%result")


@dataclass
class HostProgram:
    """What the functions of one module have in common."""

    module: Module
    symbols: dict[str, str]  # by function name
    found_by_name: set[str]  # the functions that packed calls name
    globals: Globals = field(default_factory=Globals)
    launch_sites: list[LaunchSite] = field(default_factory=list)
    services: set[str] = field(default_factory=set)  # of the runtime, those that something calls

    def last_parameters(self, function: LoopFunction) -> list[Value]:
        """What follows the arguments. A caller that knows only a name must be able to count on one signature."""
        by_name = function.name in self.found_by_name
        takes_context = by_name or function.context is not None or function.name == self.module.entry
        return [CONTEXT] * takes_context + [RESULT] * (by_name or function.returns is not None)


def context_in(function: LoopFunction, origin: Origin) -> Value:
    """The device context, for a line of the function that needs it."""
    if function.context is None:
        message = f"This line queues work on the device, but `{function.name}` is given no device context to do it in."
        fix = 'Add `"device_context": "opencl"` to its attributes, and `context="opencl"` to each call of it.'
        raise fault(origin, "calling-convention", message, fix)
    return CONTEXT


def call_instruction(
    call: CallFunction, caller: LoopFunction, result: Value, program: HostProgram, expressions: Expressions
) -> str:
    """Writes what prepares the call, and returns the call itself."""
    callee, out = program.module.loop_function(call.function), expressions.out
    _check_agreement(call, callee)
    if call.call_type == "unpacked":
        arguments = list(map(expressions.value, call.args))
    else:
        out.comment(f"describe the arguments of {callee.name}")
        array = packed.write_arguments(out, [_describe(argument, expressions) for argument in call.args])
        arguments = [array, constant(len(call.args), INT32)]
    given = {CONTEXT: context_in(caller, call.origin) if call.context else NULL, RESULT: result}
    arguments = [RUNTIME, *arguments, *(given[each] for each in program.last_parameters(callee))]
    address = find_function(out, callee.name).text if call.call_type == "packed" else f"@{program.symbols[callee.name]}"
    return f"call i32 {address}({', '.join(map(str, arguments))})"


def _check_agreement(call: CallFunction, callee: LoopFunction) -> None:
    wanted = CallingConvention.DEFAULT if call.call_type == "unpacked" else CallingConvention.PACKED
    if callee.convention is not wanted:
        message = (
            f"`{callee.name}` is a {callee.convention.name.lower()} function, but this line's call is {call.call_type}."
        )
        fix = "Call a packed function with `T.call_packed` or `T.call_cpacked`, and a default one as `Module.f(...)`."
        raise fault(call.origin, "calling-convention", message, fix)
    if callee.context and call.context != callee.context:
        message = f"`{callee.name}` needs the device context, but this call does not pass it."
        raise fault(call.origin, "calling-convention", message, f'Add `context="{callee.context}"` to the call.')


def _describe(argument: ir.Expr, expressions: Expressions) -> packed.Description:
    out = expressions.out
    if isinstance(argument, ir.Pointer):
        assert argument.shape is not None, "a packed call's pointers have shapes"
        pointer, memory = expressions.buffers[argument.buffer]
        return packed.Description(pointer, list(map(expressions.wide, argument.shape)), argument.buffer.dtype, memory)
    value = arithmetic.cast(out, expressions.value(argument), in_memory(argument.dtype))
    slot = out.stack_slot("scalar.at", llvm_type(value.dtype))
    out.emit(f"store {value}, {slot}")
    return packed.Description(slot, None, argument.dtype, MemoryKind.HOST)
