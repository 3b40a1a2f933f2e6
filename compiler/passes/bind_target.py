from __future__ import annotations

from typing import Any

from compiler.common.side import Side
from compiler.ir import graph as g
from compiler.ir.module import CallingConvention, LoopFunction, Module, Target
from compiler.ir.stmt import CallFunction
from compiler.ir.visit import map_statements
from compiler.ops.rewrite import NewFunctions, map_bodies, map_graph_functions, reachable
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.placement.reading import runs_on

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
    halves, so it carries both targets. A function that a graph calls on tensors in the host's memory is bound to the
    host alone, and one that is called on both sides is made twice.
    """
    module, on_host = _split_by_device(module) if context.target.kind is Side.DEVICE else (module, set())

    def bind(function: LoopFunction) -> LoopFunction:
        if function.name in on_host and function.target is None:
            return function.replace(target=Target(Side.HOST))
        return _bind(function, function.name == module.entry, context)

    return module.map_loop_functions(bind)


def _split_by_device(module: Module) -> tuple[Module, set[str]]:
    """The module with no function called on both sides, and the functions that PlanDevices has put on the host."""
    calls = {each: each.value.function for each in g.module_bindings(module) if isinstance(each.value, g.CallLoops)}
    hosted = {each for each in calls if runs_on(each) is Side.HOST}
    on_device = reachable(module, {callee for each, callee in calls.items() if each not in hosted})
    on_host = reachable(module, {calls[each] for each in hosted})
    new = NewFunctions(module)
    twins = {name: new.name(f"{name}_host") for name in module.functions if name in on_host and name in on_device}

    def to_twin(call: Any) -> Any:
        is_shared = isinstance(call, CallFunction | g.CallLoops) and call.function in twins
        return call.replace(function=twins[call.function]) if is_shared else call

    def redirected(body: g.Body) -> list[g.Binding]:
        return [each.replace(value=to_twin(each.value)) if each in hosted else each for each in body.bindings]

    new.functions += [module.functions[name].replace(name=twin) for name, twin in twins.items()]
    on_host = {twins.get(name, name) for name in on_host}
    module = map_graph_functions(new.added_to(module), lambda function: map_bodies(function, redirected))
    module = module.map_bodies(lambda each: map_statements(each.body, to_twin) if each.name in on_host else each.body)
    return module, on_host


def _bind(function: LoopFunction, is_entry: bool, context: Context) -> LoopFunction:
    own, convention = function.target, function.convention
    if is_mistargeted(function) or function.device or (convention is CallingConvention.KERNEL and not is_entry):
        return function if own else function.replace(target=Target(Side.HOST if function.device else Side.DEVICE))
    on_host = function.is_host or function.returns is not None or (own is not None and own.kind is Side.HOST)
    if on_host and context.target.kind is Side.DEVICE:
        context.remark(f"`{function.name}` is a host function, so it runs on the CPU.")
    if convention is CallingConvention.KERNEL:
        context.remark(f"`{function.name}` is a lone kernel. It is given a host function that launches it.")
    if function.params or convention is CallingConvention.KERNEL:
        convention = CallingConvention.DEFAULT
    target = Target(Side.HOST) if on_host else context.target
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
    if target.kind is Side.HOST:
        return target.host is Side.DEVICE or function.convention is CallingConvention.KERNEL
    needs_host = function.convention is CallingConvention.PACKED and target.host is None
    return target.host is Side.DEVICE or function.is_host or function.returns is not None or needs_host
