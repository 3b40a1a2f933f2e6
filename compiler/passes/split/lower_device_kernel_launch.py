from __future__ import annotations

from compiler.analysis.threads import is_kernel, launch_nest
from compiler.common.side import Side
from compiler.ir import build
from compiler.ir.expr import Var
from compiler.ir.module import CallingConvention, LoopFunction, Module, Target
from compiler.ir.origin import fault
from compiler.ir.stmt import GROUP_TAGS, ITEM_TAGS, CallFunction, For, LaunchKernel, Stmt
from compiler.ir.visit import map_statements, substitute
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.split.split_host_device import HALVES_SPLIT


def _is_plain_device_function(function: LoopFunction) -> bool:
    return function.target == Target(Side.DEVICE) and function.convention is CallingConvention.DEFAULT


KERNELS_LAUNCHED = Invariant(
    "device functions are kernels, and are launched",
    lambda module: next(filter(_is_plain_device_function, module.loop_functions()), None),
    "This device function still has the ordinary calling convention (0), but the CPU cannot call into a device: the "
    "OpenCL generator takes only kernels (2).",
    "made it a kernel, and turned each call of it into a launch",
    code="calling-convention",
)


@compiler_pass("LowerDeviceKernelLaunch", requires=[HALVES_SPLIT], ensures=[KERNELS_LAUNCHED])
def lower_device_kernel_launch(module: Module, context: Context) -> Module:
    """Turn each call of a device function into a launch.

    The host cannot jump into device code. It asks the driver to queue the kernel, and has to say how many work-groups
    to start and how many work-items each has. Those numbers are copied from the kernel's threads to the call, and the
    function gets the kernel calling convention, `calling_conv` 2.
    """

    def launch(stmt: Stmt) -> Stmt:
        if isinstance(stmt, CallFunction) and _is_plain_device_function(kernel := module.loop_function(stmt.function)):
            return as_launch(stmt, kernel)
        return stmt

    launched = module.map_bodies(lambda function: map_statements(function.body, launch))
    return launched.map_loop_functions(
        lambda each: each.replace(convention=CallingConvention.KERNEL) if _is_plain_device_function(each) else each
    )


def kernel_threads(kernel: LoopFunction) -> list[For]:
    match kernel.body:
        case [For() as outermost] if is_kernel(outermost):
            return launch_nest(outermost)
    message = (
        f"The kernel `{kernel.name}` does not begin by launching its threads, so nothing says how large its grid is."
    )
    raise fault(kernel.origin, "unbound-kernel", message, 'Start its body with `T.launch_thread("threadIdx.x", n)`.')


def as_launch(call: CallFunction | LaunchKernel, kernel: LoopFunction) -> LaunchKernel:
    """The launch over the grid that the kernel's own threads ask for."""
    scalars = {param: arg for param, arg in zip(kernel.params, call.args, strict=True) if isinstance(param, Var)}
    extents = {str(loop.thread): substitute(loop.stop, scalars) for loop in kernel_threads(kernel)}
    rank = max("xyz".index(tag[-1]) for tag in extents) + 1
    one = build.index(1, call.origin)
    groups, items = (tuple(extents.get(tag, one) for tag in tags[:rank]) for tags in (GROUP_TAGS, ITEM_TAGS))
    return LaunchKernel(kernel.name, call.args, groups, items, origin=call.origin)
