from __future__ import annotations

from compiler.ir import build
from compiler.ir.expr import Load
from compiler.ir.module import Module
from compiler.ir.stmt import Block, Let, Stmt, Suite
from compiler.ir.visit import contains, map_statements, substitute_all
from compiler.passes.base import Context, Invariant, compiler_pass, first_in_loop_functions
from compiler.passes.loops.lower_init_block import NO_INITS

NO_BLOCKS = Invariant(
    "no block is left",
    first_in_loop_functions(Block),
    "A block is a handle for schedules; no machine has such a thing.",
    "replaced each block by its body, with the loop variables in place of its axes",
)


@compiler_pass("LowerOpaqueBlock", requires=[NO_INITS], ensures=[NO_BLOCKS])
def lower_opaque_block(module: Module, context: Context) -> Module:
    """Take the scaffolding down.

    Blocks kept the computation apart from the loops around it, so that a schedule could change one without touching the
    other. Scheduling is over. Each axis is replaced by its value and each `T.where` becomes an `if`, which leaves code
    that reads like C.
    """
    return module.map_bodies(lambda function: map_statements(function.body, _lower))


def _lower(stmt: Stmt) -> Stmt | Suite:
    if not isinstance(stmt, Block):
        return stmt
    # A value that is read from memory is read once, before the body can change it.
    lets = [Let(axis.var, axis.value, origin=axis.origin) for axis in stmt.axes if contains(axis.value, Load)]
    values = {axis.var: axis.value for axis in stmt.axes if not contains(axis.value, Load)}
    return build.guarded(stmt.predicate, (*lets, *substitute_all(stmt.body, values)))
