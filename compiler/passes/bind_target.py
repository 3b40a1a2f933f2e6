from __future__ import annotations

from compiler.ir.module import CallingConvention, LoopFunction, Module, Target
from compiler.passes.base import Context, Invariant, compiler_pass

TARGETS_BOUND = Invariant(
    "every function has a target",
    lambda module: next((function for function in module.loop_functions() if function.target is None), None),
    "This function has no target, so nothing says whether it becomes host code or a kernel.",
    "written the target and its host on each function",
)


@compiler_pass("BindTarget", ensures=[TARGETS_BOUND])
def bind_target(module: Module, context: Context) -> Module:
    """Say where each function will run.

    A target for a device is always a pair. Kernels run on the device, but a device cannot start itself: a program on
    the CPU, the host, has to allocate its memory and launch each kernel. Until SplitHostDevice, one function holds both
    halves, so it carries both targets.
    """
    return module.map_loop_functions(lambda function: _bind(function, function.name == module.entry, context))


def _bind(function: LoopFunction, is_entry: bool, context: Context) -> LoopFunction:
    own, convention = function.target, function.convention
    if is_mistargeted(function) or function.device or (convention is CallingConvention.KERNEL and not is_entry):
        return function if own else function.replace(target=Target("llvm" if function.device else "opencl"))
    on_host = function.is_host or (own is not None and own.kind == "llvm")
    if on_host and context.target.kind == "opencl":
        context.remark(f"`{function.name}` asks for the CPU in its own attributes, so it runs there.")
    if convention is CallingConvention.KERNEL:
        context.remark(f"`{function.name}` is a lone kernel. It is given a host function that launches it.")
    if function.params or convention is CallingConvention.KERNEL:
        convention = CallingConvention.DEFAULT
    target = Target("llvm") if on_host else context.target
    return (
        function
        if (target, convention) == (own, function.convention)
        else function.replace(target=target, convention=convention)
    )


def is_mistargeted(function: LoopFunction) -> bool:
    """Whether its own attributes contradict each other. They are left for VerifyTargets to explain."""
    target = function.target
    if target is None:
        return False
    if target.kind == "llvm":
        return target.host == "opencl" or function.convention is CallingConvention.KERNEL
    needs_host = function.convention is CallingConvention.PACKED and target.host is None
    return target.host == "opencl" or function.is_host or needs_host
