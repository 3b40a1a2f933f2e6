"""For host code: what no rule suits stays a plain nest, and threads share its outermost loop if that is worth it."""

from __future__ import annotations

from compiler.analysis.dependence import carried_dependences
from compiler.analysis.threads import has_threads
from compiler.ir import build
from compiler.ir.stmt import For, Store, Suite
from compiler.ir.visit import suites
from compiler.schedule.rules.nests import estimate
from compiler.schedule.rules.steps import LEAST_WORK
from compiler.schedule.state import Remark, Schedule
from compiler.schedule.threads import parallel


def share_among_threads(sch: Schedule) -> None:
    for nest in sch.function.body:
        if isinstance(nest, For) and nest.kind == "serial" and not has_threads(nest) and _stores((nest,)) >= LEAST_WORK:
            loop = _outermost_long_loop(nest)
            if dependence := next(carried_dependences(loop, sch.accesses), None):
                sch.decline(loop, f"`{loop.var.name}` stays serial", dependence.describe())
            elif loop.kind == "serial":
                parallel(sch, loop.var)
                sch.remarks.append(Remark(f"threads share the iterations of `{loop.var.name}`.", loop.origin))


def _outermost_long_loop(loop: For) -> For:
    match loop.body:
        case [For() as inner] if build.int_value(build.extent(loop)) == 1:
            return _outermost_long_loop(inner)
    return loop


def _stores(suite: Suite) -> int:
    """About how many it makes."""
    total = 0
    for stmt in suite:
        repeats = estimate(build.extent(stmt)) if isinstance(stmt, For) else 1
        total += isinstance(stmt, Store) + repeats * sum(map(_stores, suites(stmt)))
    return total
