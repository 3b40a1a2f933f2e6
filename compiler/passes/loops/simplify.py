from __future__ import annotations

from compiler.analysis.algebra import EXPRESSION_RULES, join_digits
from compiler.analysis.facts import Facts
from compiler.analysis.rewrite import rule
from compiler.ir import build
from compiler.ir.equal import same
from compiler.ir.expr import Buffer, IntConst, Load
from compiler.ir.module import Module
from compiler.ir.stmt import For, If, Stmt, Suite
from compiler.ir.visit import contains, mentioned, substitute_all, suites, used_vars
from compiler.passes.base import Context, compiler_pass
from compiler.passes.loops.guards import is_collective
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS


@compiler_pass("Simplify", requires=[NO_BLOCKS])
def simplify(module: Module, context: Context) -> Module:
    """Remove the arithmetic and the guards that the loop bounds make unnecessary.

    Splitting a loop and flattening a buffer leave expressions such as `(i * 4 + j) // 4`. Every work-item would pay for
    that division, yet `j` stays below 4, so the answer is always `i`. A guard goes only when it is proved always true.
    A float variable is never touched: `x * 0.0` is not zero when `x` is infinite.
    """
    module = context.rewrite(module, [join_digits, drop_trivial_loop])  # while a fused loop's digits are whole
    return context.rewrite(module, [*EXPRESSION_RULES, take_known_branch, drop_trivial_loop, merge_guards, hoist_guard])


@rule(If)
def take_known_branch(stmt: If, facts: Facts) -> Suite | None:
    """An `if` on a constant is the branch that it takes, and one with nothing in it is nothing."""
    if isinstance(stmt.condition, IntConst):
        return stmt.body if stmt.condition.value else stmt.orelse
    return None if stmt.body or stmt.orelse else ()


@rule(For)
def drop_trivial_loop(loop: For, facts: Facts) -> Suite | None:
    """A loop of one iteration is its body, and a loop of none is nothing."""
    count = (facts.value(loop.stop) - facts.value(loop.start)).constant
    if loop.thread:
        return None
    if not loop.body or (count is not None and count <= 0):
        return ()
    return substitute_all(loop.body, {loop.var: loop.start}) if count == 1 and not contains(loop.start, Load) else None


@rule(For, If)
def merge_guards(stmt: For | If, facts: Facts) -> Stmt | None:
    """Two neighbouring `if`s on the same indices are one."""
    runs: list[list[Stmt]] = []
    for each in stmt.body:
        if runs and _can_merge(runs[-1][-1], each):
            runs[-1].append(each)
        else:
            runs.append([each])
    return None if len(runs) == len(stmt.body) else stmt.replace(body=tuple(map(_merged, runs)))


def _can_merge(first: Stmt, second: Stmt) -> bool:
    if isinstance(first, If) and isinstance(second, If) and same(first.condition, second.condition):
        return _is_movable(first) and _is_movable(second)
    return False


def _merged(run: list[Stmt]) -> Stmt:
    return run[0] if len(run) == 1 else run[0].replace(body=tuple(stmt for guard in run for stmt in suites(guard)[0]))


@rule(For)
def hoist_guard(loop: For, facts: Facts) -> Suite | None:
    """A test that is the same in every iteration is made once, outside the loop."""
    match loop.body:
        case [If(condition, body) as guard] if not loop.thread and _is_movable(guard):
            parts = build.conjuncts(condition)
            if outer := build.conjunction(part for part in parts if loop.var not in used_vars(part)):
                inner = build.conjunction(part for part in parts if loop.var in used_vars(part))
                return (guard.replace(condition=outer, body=(loop.replace(body=build.guarded(inner, body)),)),)
    return None


def _is_movable(guard: If) -> bool:
    """A guard over shared memory stays narrow, so that barriers can go between the statements that it covers."""
    if guard.orelse or contains(guard.condition, Load) or is_collective(guard):
        return False
    return not any(isinstance(name, Buffer) and name.scope == "shared" for name in mentioned(guard))
