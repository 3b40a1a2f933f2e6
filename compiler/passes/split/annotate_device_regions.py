from __future__ import annotations

from compiler.analysis.threads import is_kernel, kernels
from compiler.common.side import Side
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import join_origins
from compiler.ir.stmt import Barrier, DeviceRegion, For, Stmt, Suite
from compiler.ir.visit import find, map_each, map_suites, statements
from compiler.passes.base import Context, Invariant, compiler_pass
from compiler.passes.bind_target import TARGETS_BOUND
from compiler.passes.loops.unify_thread_binding import THREADS_UNIFIED


def has_both_halves(function: LoopFunction) -> bool:
    return function.target is not None and function.target.kind is Side.DEVICE and function.target.host is not None


def _first_unmarked(module: Module) -> For | None:
    for function in filter(has_both_halves, module.loop_functions()):
        marked = {region.body for region in find(function.body, DeviceRegion)}
        if unmarked := [kernel for kernel in kernels(function.body) if (kernel,) not in marked]:
            return unmarked[0]
    return None


REGIONS_MARKED = Invariant(
    "every kernel is marked as a device region",
    _first_unmarked,
    "Nothing marks these loops as device code, so they would stay in the host function, which has no threads.",
    "wrapped each kernel in a region with the device's target",
)


@compiler_pass("AnnotateDeviceRegions", requires=[TARGETS_BOUND, THREADS_UNIFIED], ensures=[REGIONS_MARKED])
def annotate_device_regions(module: Module, context: Context) -> Module:
    """Draw the line between host and device.

    Everything under a launched thread is device code, and is wrapped in a region that names the device's target. What
    is left outside, such as allocations and loops around whole kernels, is the host's. Nothing moves yet.
    """
    return module.map_bodies(
        lambda function: map_each(function.body, _mark) if has_both_halves(function) else function.body
    )


def _mark(stmt: Stmt) -> Stmt | Suite:
    if is_kernel(stmt):
        return DeviceRegion((stmt,), origin=join_origins(each.origin for each in statements(stmt)))
    if isinstance(stmt, Barrier):
        return ()  # kernels run one after another anyway
    marked = map_suites(stmt, lambda inner: map_each(inner, _mark))
    return marked.body if isinstance(marked, DeviceRegion) else marked  # a region in the source is drawn afresh
