from __future__ import annotations

from compiler.analysis.threads import kernels
from compiler.common.diagnostic import DiagnosticError
from compiler.common.side import Side
from compiler.ir.expr import Buffer, Pointer
from compiler.ir.module import CallingConvention, LoopFunction, Module
from compiler.ir.origin import NOWHERE, fault, unsupported
from compiler.ir.signature import parameters
from compiler.ir.stmt import Assert, CallFunction, CallLibrary, Copy, LaunchKernel
from compiler.ir.target import DEVICE_KINDS, hosts_named
from compiler.ir.visit import statements
from compiler.passes.base import Context, compiler_pass
from compiler.passes.bind_target import TARGETS_BOUND

_WHY_NO_DEVICE_HOST = (
    "The host is the ordinary program on the CPU that checks the arguments, allocates device memory and launches the "
    "kernels. {} can only express kernels: it has no `main`, and a kernel cannot launch itself."
)


@compiler_pass("VerifyTargets", requires=[TARGETS_BOUND], verifies=True)
def verify_targets(module: Module, context: Context) -> Module:
    """Check that each function's target, calling convention and callers fit together.

    There are three calling conventions. An ordinary function (0) is called as in C. A packed function (1) is a host
    function that takes self-describing arguments. A kernel (2) is never called, only launched over a grid. Host code
    sent to a device's code generator, or a kernel called like a function, is caught here, where we still know why.
    """
    if context.target.host is Side.DEVICE:
        raise _device_as_host(context)
    for function in module.loop_functions():
        _check_own_attributes(function, context)
        _check_kernels(function)
        for stmt in statements(function.body):
            if isinstance(stmt, CallFunction | LaunchKernel):
                _check_call(function, stmt, module.loop_function(stmt.function))
    return module


def _device_as_host(context: Context) -> DiagnosticError:
    """The host may also be named inside the target, as in `opencl -host=opencl`."""
    options, kind = context.options, context.target.kind.value
    host = next(each for each in hosts_named(options.target, options.host) if each in DEVICE_KINDS)
    ours = context.language.platform, context.language.name
    what, language = ours if host == Side.DEVICE else ("a GPU", "A GPU's language")
    message = f"The host target is `{host}`, but a host cannot be {what}. {_WHY_NO_DEVICE_HOST.format(language)}"
    is_in_target = len(hosts_named(options.target, options.host)) > 1
    fix = (
        f"Use `--host llvm`, and {'a plain' if is_in_target else 'keep'} `--target {kind}`. "
        'In TVM, write `tvm.target.Target("opencl", host="llvm")`.'
    )
    changes = {"host": "llvm"} | ({"target": kind} if is_in_target else {})
    return fault(NOWHERE, "host-target-is-device", message, fix, fix_options=changes)


def _check_own_attributes(function: LoopFunction, context: Context) -> None:
    name, target, origin = function.name, function.target, function.origin
    platform, language = context.language.platform, context.language.name
    assert target is not None
    if target.host is Side.DEVICE:
        message = f"The target of `{name}` names {platform} as its host. {_WHY_NO_DEVICE_HOST.format(language)}"
        raise fault(origin, "host-target-is-device", message, 'Write `T.target("opencl", host="llvm")`.')
    why_host = "is marked `is_host_func`" if function.is_host else "returns a scalar"
    no_way_back = "The host needs what it computes, and a kernel can hand nothing back except through device memory."
    if (function.is_host or function.returns) and target.kind is Side.DEVICE:
        message = f"`{name}` {why_host}, but its target is the device. {no_way_back}"
        fix = 'Remove its "target" attribute, or make it `T.target("llvm")`.'
        raise fault(origin, "host-function-on-device", message, fix)
    if function.returns and (kernel := next(iter(kernels(function.body)), None)):
        message = f"`{name}` {why_host}, but this loop is bound to the device's threads. {no_way_back}"
        fix = "Remove the thread binding: a host function is never scheduled for a device."
        raise fault(kernel.origin, "host-function-on-device", message, fix, [(origin, f"`{name}` is defined here.")])
    if function.convention is CallingConvention.PACKED and target.kind is Side.DEVICE and target.host is None:
        raise fault(
            origin,
            "calling-convention",
            f"`{name}` has `calling_conv` 1, which makes it a packed host function, but its target is {platform} with "
            f"no host. The {platform} generator takes only kernels, which have `calling_conv` 2.",
            'Give the target a host, `T.target("opencl", host="llvm")`, so that the kernel is split off from it.',
        )
    if function.convention is CallingConvention.KERNEL and target.kind is Side.HOST:
        raise fault(
            origin,
            "calling-convention",
            f"`{name}` has `calling_conv` 2, which makes it a kernel, but its target is the CPU, which launches none.",
            'Give it `T.target("opencl")`, or remove "calling_conv".',
        )
    if context.target.kind is Side.HOST and target.kind is Side.DEVICE:
        message = f"`{name}` has already been lowered for {platform}, but the target asked for is `llvm`."
        fix = "Use `--target opencl`, or start from the program as it was before BindTarget."
        raise fault(origin, "device-conflict", message, fix, fix_options={"target": "opencl"})


def _check_kernels(function: LoopFunction) -> None:
    for stmt in statements(tuple(kernels(function.body))):
        if isinstance(stmt, Assert) and function.memory is Side.DEVICE:
            fix = "Move it above the loops, where the host checks it, or remove it."
            raise unsupported(stmt.origin, "`assert` inside a kernel, which has no way to stop with a message", fix)
        if isinstance(stmt, CallFunction | CallLibrary | LaunchKernel | Copy):
            raise unsupported(stmt.origin, "calling a function from inside a kernel", "Write its body out in place.")


def _check_call(caller: LoopFunction, call: CallFunction | LaunchKernel, callee: LoopFunction) -> None:
    related = [(callee.origin, f"`{callee.name}` is defined here.")]
    wanted = CallingConvention.KERNEL if isinstance(call, LaunchKernel) else CallingConvention.DEFAULT
    is_packed = isinstance(call, CallFunction) and call.call_type != "unpacked"  # its callee is too, or will be
    if callee.convention is not wanted and not (is_packed and callee.convention is CallingConvention.PACKED):
        verb = "launched, which needs" if isinstance(call, LaunchKernel) else "called like a C function, which needs"
        raise fault(
            call.origin,
            "calling-convention",
            f"`{callee.name}` is {verb} `calling_conv` {wanted.value}, but it has {callee.convention.value}.",
            "Launch kernels (2) with `T.launch_kernel`, and call ordinary functions (0) by name.",
            related,
        )
    places = {Side.DEVICE: "device memory", Side.HOST: "the host's memory"}
    for param, arg in zip(parameters(callee), call.args, strict=True):
        if isinstance(param, Buffer) and isinstance(arg, Pointer) and arg.buffer.scope == "global":
            there, wanted_in = caller.memory_of(arg.buffer), callee.memory_of(param)
            if there != wanted_in:
                raise fault(
                    call.origin,
                    "device-conflict",
                    f"`{arg.buffer.name}` is in {places[there]}, but `{callee.name}` works on {places[wanted_in]}. "
                    "Neither side can follow the other's pointers.",
                    'Give both functions the same target, by removing "target" and "is_host_func" from their '
                    "attributes, or move the data with `T.copy`.",
                    related,
                )
