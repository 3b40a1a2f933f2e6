from __future__ import annotations

from compiler.analysis.accesses import is_first_iteration
from compiler.ir.module import Module
from compiler.ir.stmt import Block, If, Init, Stmt, Suite
from compiler.ir.visit import map_each, map_statements
from compiler.passes.base import Context, Invariant, compiler_pass, first_in_loop_functions
from compiler.passes.loops.lower_cross_thread_reduction import NO_REDUCTION_ACROSS_THREADS

NO_INITS = Invariant(
    "no T.init is left",
    first_in_loop_functions(Init),
    "`T.init` runs only in a reduction's first iteration, and nothing has said yet which one that is.",
    "turned it into an `if` on the reduce axes",
)


@compiler_pass("LowerInitBlock", requires=[NO_REDUCTION_ACROSS_THREADS], ensures=[NO_INITS])
def lower_init_block(module: Module, context: Context) -> Module:
    """Say when a reduction starts.

    `T.init` let the schedule move loops about without caring where the accumulator is cleared. Now that the loops are
    settled it becomes what it always meant: a test that every reduce axis is at its start.
    """
    return module.map_bodies(lambda function: map_statements(function.body, _lower))


def _lower(block: Stmt) -> Stmt:
    if not isinstance(block, Block):
        return block
    first = is_first_iteration(block)

    def lower(stmt: Stmt) -> Stmt | Suite:
        if not isinstance(stmt, Init):
            return stmt
        return stmt.body if first is None else If(first, stmt.body, origin=stmt.origin)

    body = map_each(block.body, lower)
    return block if body == block.body else block.replace(body=body)
