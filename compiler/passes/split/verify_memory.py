from __future__ import annotations

from collections.abc import Iterator

from compiler.analysis.threads import has_threads, is_kernel, kernels, launch_nest
from compiler.common.diagnostic import DiagnosticError
from compiler.common.side import Side
from compiler.ir.expr import Load
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import fault
from compiler.ir.stmt import CallFunction, CallLibrary, For, LaunchKernel, Stmt, Store, Suite
from compiler.ir.visit import contains, find, own_expressions, suites, walk
from compiler.passes.base import Context, compiler_pass
from compiler.passes.bind_target import TARGETS_BOUND


@compiler_pass("VerifyMemory", requires=[TARGETS_BOUND], verifies=True)
def verify_memory(module: Module, context: Context) -> Module:
    """Check that only kernels touch device memory.

    Whatever is not inside a thread-bound loop will run on the host. There a buffer is only a handle: the numbers are on
    the device, and following the handle like a pointer would crash or read rubbish. So every load and store has to be
    inside a kernel.
    """
    for function in module.loop_functions():
        if function.memory is Side.DEVICE:
            for access, loop in _host_accesses(function.body, None):
                if function.memory_of(access.buffer) is Side.DEVICE:
                    raise _explain(function, access, loop, context)
            for node in walk(tuple(kernels(function.body))):
                if isinstance(node, Load | Store) and node.buffer.on_host:
                    message = f"`{node.buffer.name}` is in the host's memory, which a kernel cannot reach."
                    raise fault(node.origin, "device-conflict", message, "Bring it to the device with `T.copy`.")
    return module


def _host_accesses(suite: Suite, nest: For | None) -> Iterator[tuple[Load | Store, For | None]]:
    """Each with the outermost loop around it that launches nothing."""
    for stmt in suite:
        if isinstance(stmt, For) and is_kernel(stmt):
            yield from ((load, None) for loop in launch_nest(stmt) for load in find(loop.stop, Load))
            continue
        inner = nest or (stmt if isinstance(stmt, For) and not _launches(stmt) else None)
        if isinstance(stmt, Store):
            yield stmt, inner
        yield from ((load, inner) for load in find(own_expressions(stmt), Load))
        for each in suites(stmt):
            yield from _host_accesses(each, inner)


def _launches(tree: Stmt | Suite) -> bool:
    return has_threads(tree) or any(contains(tree, kind) for kind in (LaunchKernel, CallFunction, CallLibrary))


def _explain(function: LoopFunction, access: Load | Store, loop: For | None, context: Context) -> DiagnosticError:
    name, verb = access.buffer.name, "write" if isinstance(access, Store) else "read"
    if function.results and loop is None and "PlanDevices" in context.options.disable_pass:
        message = (
            f"The host has to read `{name}` to decide what comes next, but it is in device memory. PlanDevices would "
            "have copied it to the host, but is turned off."
        )
        rest = {"disable_pass": [each for each in context.options.disable_pass if each != "PlanDevices"]}
        fields = {"pass_name": "PlanDevices", "fix_options": rest}
        return fault(access.origin, "host-reads-device-memory", message, "Turn PlanDevices back on.", (), **fields)
    if loop is None and _launches(function.body):
        return fault(
            access.origin,
            "host-reads-device-memory",
            f"This line is outside every thread-bound loop, so the host runs it. It would {verb} `{name}`, which is in "
            "device memory, where the host cannot reach.",
            "Move it inside a thread-bound loop. A loop of one iteration will do."
            if isinstance(access, Store)
            else "Move it inside a thread-bound loop, or pass the value as a scalar parameter.",
        )
    still_off = [each for each in context.options.disable_pass if each != "ApplyDefaultSchedule"]
    if len(still_off) < len(context.options.disable_pass):
        why, fix = "ApplyDefaultSchedule would have bound it, but is turned off.", "Turn ApplyDefaultSchedule back on"
        options: dict[str, object] = {"disable_pass": still_off}
    else:
        why, fix = "The default schedule leaves a function alone once it counts as scheduled.", "Use `--target llvm`"
        options = {"target": "llvm"}
    subject = f"The loop `{loop.var.name}`" if loop else "This statement"
    return fault(
        (loop or access).origin,
        "unbound-kernel",
        f"{subject} is bound to no thread, so it would run on the host, yet it has to {verb} `{name}` in device "
        f"memory. {why}",
        f'{fix}, or bind a loop yourself: `for i in T.thread_binding(n, thread="threadIdx.x")`.',
        [(access.origin, f"`{name}` is accessed here.")] if loop else [],
        fix_options=options,
    )
