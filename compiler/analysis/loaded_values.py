"""Which subscripts are computed from data.

A subscript of counters and sizes that overflowed would be out of range anyway, so code may compute it as if it could
not. One that is computed from data may wrap around on purpose.
"""

from __future__ import annotations

from compiler.ir.expr import Expr, Load, Var
from compiler.ir.stmt import Suite
from compiler.ir.visit import contains, declared, own_expressions, statements, used_vars


class LoadedValues:
    def __init__(self, body: Suite = ()) -> None:
        self._vars: set[Var] = set()
        for stmt in statements(body):
            names = [name for name in declared(stmt) if isinstance(name, Var)]
            if names and any(self.feed(part) for part in own_expressions(stmt) if isinstance(part, Expr)):
                self._vars.update(names)

    def feed(self, expr: Expr) -> bool:
        return contains(expr, Load) or (bool(self._vars) and not self._vars.isdisjoint(used_vars(expr)))
