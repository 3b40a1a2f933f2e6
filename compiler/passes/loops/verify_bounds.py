from __future__ import annotations

from compiler.analysis.accesses import Access, collect_accesses
from compiler.analysis.dependence import spelled
from compiler.analysis.polynomial import Polynomial
from compiler.ir.dtype import INT64
from compiler.ir.expr import Var
from compiler.ir.module import Module
from compiler.ir.origin import fault
from compiler.ir.printer.expressions import show
from compiler.ir.visit import used_vars
from compiler.passes.base import Context, compiler_pass


@compiler_pass("VerifyBounds", verifies=True)
def verify_bounds(module: Module, context: Context) -> Module:
    """Look for subscripts that are certain to leave their buffer.

    Neither OpenCL nor LLVM checks an index. Reading one past the end gives some other buffer's number, and writing
    there destroys it, both in silence. An access with no guard and a linear subscript can be settled from the loop
    bounds alone. The others are checked when the reference runs the program on its inputs.
    """
    for function in module.loop_functions():
        for access in collect_accesses(function):
            if not access.place.guards and access.node.buffer is access.buffer:
                for axis in range(len(access.indices) if len(access.indices) == len(access.buffer.shape) else 0):
                    if not _is_plainly_inside(access, axis) and _surely_runs(access):
                        _check_axis(access, axis)
    return module


def _is_plainly_inside(access: Access, axis: int) -> bool:
    reach = access.ranges[axis]
    return reach.low >= 0 and reach.high < access.place.facts.interval(access.buffer.shape[axis]).low


def _surely_runs(access: Access) -> bool:
    """Whether each loop around it takes all of its values, whatever the others do. Sizes are taken not to be zero."""
    place, counters = access.place, {loop.var for loop in access.place.loops}
    for loop in place.loops:
        start, stop = place.resolve(loop.start), place.resolve(loop.stop)
        length = place.facts.value(stop) - place.facts.value(start)
        if not counters.isdisjoint(used_vars((start, stop))) or any(atom.has_load for atom in length.atoms()):
            return False
        if length.constant is not None and length.constant <= 0:
            return False
    return True


def _check_axis(access: Access, axis: int) -> None:
    facts, index, size = access.place.facts, access.subscripts[axis], access.buffer.shape[axis]
    counters = {loop.var for loop in access.place.loops}
    if any(len(term) > 1 or not isinstance(term[0].expr, Var) for term in index.terms if term):
        return
    least, most = (facts.bound(index, lambda atom: atom.expr in counters, upper=upper) for upper in (False, True))
    if least is not None and (least.constant or 0) < 0:
        _report(access, axis, least)
    if (
        most is not None
        and most.vars() <= facts.value(size).vars()
        and (excess := (most - facts.value(size)).constant) is not None
        and excess >= 0
    ):
        _report(access, axis, most)


def _report(access: Access, axis: int, index: Polynomial) -> None:
    buffer, origin = access.buffer, access.node.origin
    dtype = next((var.dtype for var in index.vars()), INT64)
    raise fault(
        origin,
        "out-of-bounds",
        f"`{spelled(access)}` {'writes' if access.writes else 'reads'} outside `{buffer.name}`: on axis {axis} "
        f"its index reaches {show(index.to_expr(dtype, origin))}, but that axis has size {show(buffer.shape[axis])}.",
        "Shorten the loop, or guard the access with `T.where(...)` in a block, `if`, or `T.if_then_else`. "
        "A block axis's extent is not a guard.",
    )
