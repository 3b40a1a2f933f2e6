from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable

from compiler.analysis.algebra import is_integer, size
from compiler.analysis.threads import has_threads, launch_nest, map_kernels, with_kernel_body
from compiler.ir import expr as e
from compiler.ir.equal import key
from compiler.ir.expr import Expr, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.node import Node
from compiler.ir.stmt import For, Let, Stmt, Suite
from compiler.ir.visit import children, contains, map_children, map_own_expressions, own_expressions, suites, used_vars
from compiler.passes.base import Context, compiler_pass
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS
from compiler.passes.loops.unify_thread_binding import THREADS_UNIFIED

Position = tuple[int, ...]  # a statement's place in its suite, then which of its suites, then a place in that, ...
_DIVISIONS: dict[type[Expr], str] = {e.Div: "quot", e.FloorDiv: "quot", e.Mod: "rem", e.FloorMod: "rem"}


@compiler_pass("CommonSubexprElim", requires=[NO_BLOCKS, THREADS_UNIFIED])
def eliminate_common_subexpressions(module: Module, context: Context) -> Module:
    """Compute each repeated index once.

    Replacing block axes by their values copied the same divisions into every subscript. Each integer expression that
    appears more than once gets a name, just before its first use. Loads are left alone, since memory may change between
    two of them.
    """
    return module.map_bodies(_eliminate_in_function)


def _eliminate_in_function(function: LoopFunction) -> Suite:
    def in_kernel(kernel: For) -> For:
        nest = launch_nest(kernel)
        return with_kernel_body(nest, _Eliminator(nest[-1].body, {loop.var for loop in nest}).result)

    return (
        map_kernels(function.body, in_kernel)
        if has_threads(function.body)
        else _Eliminator(function.body, set()).result
    )


class _Eliminator:
    def __init__(self, body: Suite, threads: set[Var]) -> None:
        self.threads = threads
        self.counts: Counter[Hashable] = Counter()
        self.homes: dict[Hashable, Position] = {}  # the statement before which each would be named
        self.examples: dict[Hashable, Expr] = {}
        self.names: dict[Hashable, Var] = {}
        self.survey(body, ())
        self.due: dict[Position, list[Expr]] = defaultdict(list)
        for identity, expr in sorted(self.examples.items(), key=lambda item: size(item[1])):
            if self.counts[identity] > 1:
                self.due[self.homes[identity]].append(expr)
        self.result = self.rewrite(body, ()) if self.due else body

    def survey(self, suite: Suite, outer: Position) -> None:
        for number, stmt in enumerate(suite):
            for expr in own_expressions(stmt):
                self.count(expr, (*outer, number), is_new=True)
            for which, inner in enumerate(suites(stmt)):
                self.survey(inner, (*outer, number, which))

    def count(self, node: Node, position: Position, *, is_new: bool) -> None:
        """The parts of a repeated expression count once, since it will be computed once."""
        if isinstance(node, e.Binary) and _is_worth_naming(node):
            identity = key(node)
            self.counts[identity] += is_new
            self.homes[identity] = _common_home(self.homes.get(identity, position), position)
            is_new = self.examples.setdefault(identity, node) is node and self.counts[identity] == 1 and is_new
        for child in children(node):
            self.count(child, position, is_new=is_new)

    def rewrite(self, suite: Suite, outer: Position) -> Suite:
        done: list[Stmt] = []
        for number, stmt in enumerate(suite):
            for expr in self.due.get((*outer, number), ()):
                name = _DIVISIONS.get(type(expr)) or ("item" if used_vars(expr) == self.threads else "index")
                var = Var(name, dtype=expr.dtype, origin=expr.origin)
                done.append(Let(var, map_children(expr, self.use_names), origin=stmt.origin))
                self.names[key(expr)] = var
            new = map_own_expressions(stmt, self.use_names)
            inner = {
                field: self.rewrite(each, (*outer, number, which))
                for which, (field, each) in enumerate(zip(("body", "orelse"), suites(stmt), strict=False))
            }
            done.append(new.replace(**inner) if inner else new)
        return tuple(done)

    def use_names(self, expr: Expr) -> Expr:
        named = self.names.get(key(expr)) if isinstance(expr, e.Binary) else None
        return named or map_children(expr, self.use_names)


def _is_worth_naming(expr: Expr) -> bool:
    return is_integer(expr) and size(expr) >= (3 if type(expr) in _DIVISIONS else 5) and not contains(expr, e.Load)


def _common_home(first: Position, second: Position) -> Position:
    """The earlier one's statement in the innermost suite that holds both."""
    depth = 0
    while depth + 2 < min(len(first), len(second)) and first[depth : depth + 2] == second[depth : depth + 2]:
        depth += 2
    return first[: depth + 1]
