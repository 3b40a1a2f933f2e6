"""The host program: LLVM IR for every function that is not a kernel, and the assembly that LLVM makes of it."""

from __future__ import annotations

from dataclasses import dataclass

from compiler.codegen.llvm.assembly import assemble
from compiler.codegen.llvm.calls import HostProgram
from compiler.codegen.llvm.functions import FunctionWriter, has_loops
from compiler.codegen.llvm.packed import argument_type
from compiler.codegen.llvm.registry import registry
from compiler.codegen.llvm.runtime_calls import runtime_type, service_stubs
from compiler.codegen.llvm.writer import LlvmLine, LlvmNames, c_identifier
from compiler.ir.module import CallingConvention, LoopFunction, Module
from compiler.ir.origin import fault
from compiler.ir.stmt import CallFunction
from compiler.ir.visit import find
from compiler.job.machine import Host
from compiler.results.bundle import CallSite, LaunchSite
from compiler.results.trace import GeneratedSource, SourceFunction
from compiler.targets.llvm_machine import target_machine


@dataclass(frozen=True)
class HostCode:
    llvm: GeneratedSource
    assembly: GeneratedSource
    entry: str  # the symbol to call
    launch_sites: list[LaunchSite]
    call_sites: list[CallSite]
    entry_has_loops: bool
    symbols: dict[str, str]  # by function name


def generate_host(module: Module, host: Host) -> HostCode:
    entry = module.loop_function(module.entry)
    if entry.convention is not CallingConvention.PACKED:
        raise fault(
            entry.origin,
            "calling-convention",
            f"The runtime calls `{entry.name}` with packed arguments, but it is not a packed function.",
            "Leave MakePackedAPI on: it gives the entry function that convention.",
        )
    hosted = (each for each in module.loop_functions() if each.convention is not CallingConvention.KERNEL)
    helpers = [each for each in hosted if each is not entry]
    calls = (call for function in (entry, *helpers) for call in find(function.body, CallFunction))
    by_name = {call.function for call in calls if call.call_type == "packed"}
    program = HostProgram(module, _symbols(entry, helpers), by_name)
    machine = target_machine(host.triple, host.cpu, host.features)
    lines = [
        LlvmLine(
            comment=f"The host program, for {host.cpu or 'a generic processor'}. Every function returns 0 on success."
        ),
        LlvmLine(f'target datalayout = "{machine.target_data}"'),
        LlvmLine(f'target triple = "{host.triple}"'),
        LlvmLine(),
        runtime_type(),
        argument_type(),
    ]
    lines += [LlvmLine(), *FunctionWriter(entry, program).write()]
    call_sites = [
        CallSite(line=number, symbol=line.calls, origin=line.origin.for_line_map())
        for number, line in enumerate(lines)
        if line.calls
    ]
    for function in helpers:
        lines += [LlvmLine(), *FunctionWriter(function, program).write()]
    lines += registry({name: each for name, each in program.symbols.items() if name in by_name}, program.globals)
    lines += service_stubs(program.services) + program.globals.lines()
    return HostCode(
        _as_source(lines),
        assemble(lines, machine),
        program.symbols[entry.name],
        program.launch_sites,
        call_sites,
        has_loops(entry),
        program.symbols,
    )


def _as_source(lines: list[LlvmLine]) -> GeneratedSource:
    """A comment that stands just above a function belongs to it."""
    functions = [
        SourceFunction(name=line.defines, line=number - bool(lines[number - 1].comment))
        for number, line in enumerate(lines)
        if line.defines
    ]
    return GeneratedSource(
        "".join(f"{line}\n" for line in lines), [line.origin.for_line_map() for line in lines], functions
    )


def _symbols(entry: LoopFunction, helpers: list[LoopFunction]) -> dict[str, str]:
    """Names that cannot be a C library's, whatever the user's functions are called. C can spell the entry's."""
    names = LlvmNames()
    symbols = {helper.name: names.fresh(f"host.{c_identifier(helper.name)}") for helper in helpers}
    return {**symbols, entry.name: f"{c_identifier(entry.name)}_packed"}
