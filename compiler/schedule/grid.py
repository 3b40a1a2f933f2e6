"""A kernel as the device runs it: every work-item runs all of it, with one index for each tag."""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce

from compiler.analysis.accesses import Access, collect_accesses
from compiler.analysis.algebra import simplify
from compiler.analysis.dependence import may_differ
from compiler.analysis.polynomial import index_polynomial
from compiler.ir import build
from compiler.ir.equal import key
from compiler.ir.expr import Var
from compiler.ir.stmt import HARDWARE_TAGS, For, Stmt, Suite
from compiler.ir.visit import declared, find, map_statements, replace_statement, statements, substitute_all
from compiler.schedule.legality import own_accesses
from compiler.schedule.state import Schedule


class KernelGrid:
    def __init__(self, sch: Schedule, kernel: For) -> None:
        self.accesses = own_accesses(sch, kernel)
        bound = [loop for loop in find(kernel, For) if loop.thread in HARDWARE_TAGS]
        self.launches: dict[str, For] = {}
        for tag in dict.fromkeys(str(loop.thread) for loop in bound):
            own = [loop for loop in bound if loop.thread == tag]
            stop = reduce(build.maximum, {key(loop.stop): loop.stop for loop in own}.values())
            stop = simplify(stop, sch.place(kernel).facts)
            var = Var(own[0].var.name, dtype=stop.dtype, origin=kernel.origin)
            self.launches[tag] = own[0].replace(var=var, start=build.const(0, var.dtype, var.origin), stop=stop)

        body = build.inside([*reversed(self.launches.values())], map_statements((kernel,), self._dissolve))
        function = sch.function.replace(body=replace_statement(sch.function.body, kernel, body))
        dissolved = zip(sch.accesses, collect_accesses(function), strict=True)
        self._as_run = {old: new for old, new in dissolved if old.is_inside(kernel)}
        self._varying = {name for stmt in statements(body) for name in declared(stmt) if isinstance(name, Var)}
        self._written = {access.buffer for access in self.accesses if access.writes}

    def _dissolve(self, stmt: Stmt) -> Stmt | Suite:
        if not isinstance(stmt, For) or stmt.thread not in self.launches:
            return stmt
        index = build.cast(self.launches[stmt.thread].var, stmt.var.dtype)
        guard = None if self.spans_launch(stmt) else build.less(index, stmt.stop)
        return build.guarded(guard, substitute_all(stmt.body, {stmt.var: index}))

    def spans_launch(self, loop: For) -> bool:
        """Whether every work-item along its tag takes part."""
        launch = self.launches[str(loop.thread)]
        return index_polynomial(loop.stop) == index_polynomial(launch.stop)

    def meet_across(
        self, a: Access, b: Access, tag: str, same_tags: Collection[str] = (), same_loops: Collection[For] = ()
    ) -> bool:
        """Whether work-items that differ along the tag, and agree in those given, may touch one element with these."""
        fixed = {loop.var for loop in (*same_loops, *(self.launches[each] for each in same_tags))}
        asked = [self.launches[tag].var]
        return may_differ(self._as_run[a], self._as_run[b], asked, self._varying - fixed, self._written)


def loops_with(access: Access, tag: str) -> list[For]:
    return [loop for loop in access.place.loops if loop.thread == tag]
