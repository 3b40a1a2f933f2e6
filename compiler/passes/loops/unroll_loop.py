from __future__ import annotations

from compiler.ir import build
from compiler.ir.module import Module
from compiler.ir.stmt import For, Stmt, Suite
from compiler.ir.visit import map_statements, statements, substitute_all
from compiler.passes.base import Context, compiler_pass
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS

MAX_UNROLLED_STATEMENTS = 512


@compiler_pass("UnrollLoop", requires=[NO_BLOCKS])
def unroll_loop(module: Module, context: Context) -> Module:
    """Write out the loops that are marked `T.unroll`.

    Each iteration becomes its own copy of the body, with a constant in place of the variable. That saves the counting,
    and it lets a small local array live in registers, since every index into it is now known.
    """

    def unroll(loop: Stmt) -> Stmt | Suite:
        if not isinstance(loop, For) or loop.kind != "unroll":
            return loop
        count = build.int_value(build.extent(loop))
        if count is None or count * len(list(statements(loop.body))) > MAX_UNROLLED_STATEMENTS:
            why = (
                "its length is no constant" if count is None else f"it would pass {MAX_UNROLLED_STATEMENTS} statements"
            )
            context.remark(f"`{loop.var.name}` stays a loop: {why}.")
            return loop.replace(kind="serial")
        copies = (substitute_all(loop.body, {loop.var: build.add(loop.start, n)}, fresh=True) for n in range(count))
        return tuple(stmt for copy in copies for stmt in copy)

    return module.map_bodies(lambda function: map_statements(function.body, unroll))
