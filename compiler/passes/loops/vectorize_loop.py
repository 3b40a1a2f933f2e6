from __future__ import annotations

from collections.abc import Hashable

from compiler.analysis.accesses import by_statement, collect_places
from compiler.analysis.dependence import carried_dependences
from compiler.analysis.facts import Facts
from compiler.analysis.failing import may_fail
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.equal import key
from compiler.ir.expr import Expr, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.node import Node
from compiler.ir.stmt import For, If, Let, Stmt, Store, Suite
from compiler.ir.visit import (
    children,
    contains,
    find,
    map_children,
    map_each,
    map_nodes,
    map_suites,
    own_expressions,
    substitute,
    substitute_all,
    used_vars,
    walk,
)
from compiler.passes.base import Context, compiler_pass
from compiler.passes.loops.flatten_buffer import FLAT_BUFFERS
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS


class _StaysSerial(Exception):
    pass


@compiler_pass("VectorizeLoop", requires=[NO_BLOCKS, FLAT_BUFFERS])
def vectorize_loop(module: Module, context: Context) -> Module:
    """Run the iterations of each `T.vectorized` loop as the lanes of vectors.

    `A[i * 4 + v]` for four values of `v` becomes the single load `A[i * 4:i * 4 + 4]`, and the arithmetic on it becomes
    vector arithmetic. A guard applies lane by lane, so a guarded loop gets two versions: vectors where every lane
    passes, and the plain loop for the ragged end. If that end calls a function such as `exp`, it stays a vector whose
    loads and stores go lane by lane. A load under `T.if_then_else`, or through a clamp, gets two versions too.
    """
    return module.map_bodies(lambda function: _vectorize_function(function, context))


def _vectorize_function(function: LoopFunction, context: Context) -> Suite:
    if not any(loop.kind == "vectorized" for loop in find(function.body, For)):
        return function.body
    accesses, places = collect_places(function)
    inside = by_statement(accesses)

    def visit(stmt: Stmt) -> Stmt | Suite:
        if isinstance(stmt, For) and stmt.kind == "vectorized":
            try:
                if dependence := next(carried_dependences(stmt, inside[stmt]), None):
                    raise _StaysSerial(dependence.describe())
                facts = places[stmt].facts.distrusting().with_loop(stmt)
                return _vectorize(stmt, facts, context.language.vector_widths)
            except _StaysSerial as why:
                context.remark(f"`{stmt.var.name}` stays a plain loop: {why}.")
                stmt = stmt.replace(kind="serial")
        return map_suites(stmt, lambda inner: map_each(inner, visit))

    return map_each(function.body, visit)


def _vectorize(loop: For, facts: Facts, widths: tuple[int, ...]) -> Suite:
    lanes = build.int_value(build.extent(loop))
    if lanes not in widths or lanes is None:
        raise _StaysSerial(f"vectors have {', '.join(map(str, widths[:-1]))} or {widths[-1]} lanes")
    if any(isinstance(node, Expr) and node.dtype.lanes > 1 for node in walk(loop)):
        raise _StaysSerial("it has vectors in it already")
    vectors = _Vectors(loop, lanes, facts)
    match loop.body:
        case [If(condition, body, ()) as guard] if loop.var in used_vars(condition):
            every_lane = build.conjunction(_in_worst_lane(part, loop, facts) for part in build.conjuncts(condition))
            ragged = _masked(guard, vectors) or substitute_all((loop.replace(kind="serial"),), {}, fresh=True)
            return (guard.replace(condition=every_lane, body=vectors.suite(body), orelse=ragged),)
        case [Store() as store]:
            every_lane, plain = _away_from_edges(store, loop, facts)
            if every_lane:
                return (If(every_lane, vectors.suite((plain,)), vectors.suite((store,)), origin=store.origin),)
    return vectors.suite(loop.body)


def _masked(guard: If, vectors: _Vectors) -> Suite:
    """A ragged end that calls a function still computes a whole vector. Only its loads and stores go lane by lane."""
    store, loop = guard.body[0], vectors.loop
    if len(guard.body) > 1 or not isinstance(store, Store) or not contains(store.value, e.Call):
        return ()
    if not all(load.dtype.is_float and not contains(load.indices, e.Load) for load in find(store, e.Load)):
        return ()  # zeros stand in for what is not loaded, and an integer one might become a divisor
    (value,) = map_nodes(
        (store.value,),
        lambda node: build.select(guard.condition, node, 0, guards=True) if isinstance(node, e.Load) else node,
    )
    wide = Var("lanes", dtype=value.dtype.with_lanes(vectors.lanes), origin=store.origin)
    stores: list[Stmt] = []
    for lane in range(vectors.lanes):
        one = store.replace(value=e.Lane(wide, lane, dtype=value.dtype, origin=store.origin))
        stores.append(substitute(guard.replace(body=(one,)), {loop.var: build.add(loop.start, lane)}))
    return (Let(wide, vectors.expr(value), origin=store.origin), *stores)


def _away_from_edges(store: Store, loop: For, facts: Facts) -> tuple[Expr | None, Store]:
    """When every lane passes the store's guards and stays below its clamps, and the store as it is then."""
    conditions: dict[Hashable, Expr] = {}

    def plain(node: Node) -> Node:
        if (edge := _as_edge(node, loop)) is None:
            return node
        try:
            parts = [_in_worst_lane(part, loop, facts) for part in build.conjuncts(edge[0])]
        except _StaysSerial:
            return node
        conditions.update({key(part): part for part in parts})
        return edge[1]

    (simpler,) = map_nodes((store,), plain)
    return build.conjunction(conditions.values()), simpler


def _as_edge(node: Node, loop: For) -> tuple[Expr, Expr] | None:
    """For a guard around a load, or a clamp: a test that can be made ahead of all else, and the value if it passes."""
    match node:
        case e.Select(test, inside, outside, True) if contains(inside, e.Load) and not contains(outside, e.Load):
            return None if may_fail(test) else (test, inside)
        case e.Min(inside, limit) if node.dtype.is_integer and loop.var in used_vars(inside):
            return None if may_fail(node) else (build.binary(e.LessEqual, inside, limit), inside)
    return None


def _in_worst_lane(condition: Expr, loop: For, facts: Facts) -> Expr:
    """A condition that rises or falls with the lane holds in every lane if it holds in the first and the last."""
    if loop.var not in used_vars(condition):
        return condition
    if (margin := facts.margin(condition)) is not None and not contains(condition, e.Load):
        slope, rest = margin.divide(facts.value(loop.var))
        if slope.constant and loop.var not in rest.vars():
            return substitute(condition, {loop.var: loop.start if slope.constant > 0 else build.sub(loop.stop, 1)})
    raise _StaysSerial("its guard could differ from lane to lane in any way")


def _naming_loads(store: Store) -> Suite:
    """A load that only some lanes make has to go lane by lane, unless the store makes the same one in any case."""
    always_made = _certain_loads(store.value)
    certain = {key(load): load for load in always_made}
    uncertain = {key(load) for load in find(store.value, e.Load) if load not in always_made}
    lets = {
        same_load: Let(Var("element", dtype=load.dtype, origin=load.origin), load, origin=store.origin)
        for same_load, load in certain.items()
        if same_load in uncertain
    }
    if not lets:
        return (store,)
    named = map_nodes((store,), lambda node: lets[key(node)].var if key(node) in lets else node)
    return (*lets.values(), *named)


def _certain_loads(node: Node) -> list[e.Load]:
    parts = children(node)[:1] if isinstance(node, e.Select | e.And | e.Or) else children(node)
    return [node] if isinstance(node, e.Load) else [load for part in parts for load in _certain_loads(part)]


class _Vectors:
    def __init__(self, loop: For, lanes: int, facts: Facts) -> None:
        self.loop, self.lanes, self.facts = loop, lanes, facts
        self.widened: dict[Var, Expr] = {loop.var: build.ramp(loop.start, 1, lanes)}

    def varies(self, *exprs: Expr) -> bool:
        return not used_vars(exprs).isdisjoint(self.widened)

    def suite(self, suite: Suite) -> Suite:
        done: list[Stmt] = []
        while suite:
            stmt, suite = suite[0], suite[1:]
            if isinstance(stmt, Let) and stmt.var.dtype.is_integer and not contains(stmt.value, e.Load):
                suite = substitute_all(suite, {stmt.var: stmt.value})  # so that subscripts are seen to be contiguous
            else:
                done += map(self.statement, _naming_loads(stmt) if isinstance(stmt, Store) else (stmt,))
        return tuple(done)

    def statement(self, stmt: Stmt) -> Stmt:
        match stmt:
            case Store(_, (index,), value) if self.varies(index):
                return stmt.replace(indices=(self.expr(index),), value=self.expr(value))
            case Let(var, value) if self.varies(value):
                self.widened[var] = wide = var.replace(dtype=var.dtype.with_lanes(self.lanes))
                return stmt.replace(var=wide, value=self.expr(value))
            case Let():
                return stmt
            case For() | If() if used_vars(own_expressions(stmt)).isdisjoint(self.widened):
                is_marked = isinstance(stmt, For) and stmt.kind == "vectorized"
                return map_suites(stmt.replace(kind="serial") if is_marked else stmt, self.suite)
        raise _StaysSerial("its lanes could take different paths")

    def expr(self, expr: Expr) -> Expr:
        if not self.varies(expr):
            return build.broadcast(expr, self.lanes)
        if isinstance(expr, Var):
            return self.widened[expr]
        if expr.dtype.is_integer:
            stride, base = self.facts.polynomial(expr).divide(self.facts.value(self.loop.var))
            if (stride.vars() | base.vars()).isdisjoint(self.widened):
                first = (base + stride * self.facts.value(self.loop.start)).to_expr(expr.dtype, expr.origin)
                return build.ramp(first, stride.to_expr(expr.dtype, expr.origin), self.lanes)
        return map_children(expr, self.expr).replace(dtype=expr.dtype.with_lanes(self.lanes))
