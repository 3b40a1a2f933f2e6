"""Primitives that reshape a loop nest: split, fuse, reorder and add_unit_loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from compiler.analysis.dependence import carried_dependences
from compiler.analysis.facts import Facts
from compiler.common.counts import counted
from compiler.ir import build
from compiler.ir.dtype import INT32, INT64, DType
from compiler.ir.expr import Expr, IntConst, Load, Var
from compiler.ir.origin import Origin, join_origins
from compiler.ir.stmt import Block, For, Stmt, Suite
from compiler.ir.visit import contains, substitute_all
from compiler.schedule.legality import (
    forbidden_by,
    is_reduction_step,
    require_fixed_bounds,
    require_unbound,
    true_dependences,
)
from compiler.schedule.state import BlockName, Refusal, Schedule, primitive


@primitive
def split(sch: Schedule, loop: Var, factors: Sequence[int | None], disable_predication: bool = False) -> list[Var]:
    """One loop becomes several, outermost first. The order of the iterations stays, so this is always safe."""
    old = sch.loop(loop)
    require_unbound(old)
    require_fixed_bounds(old, [])
    given = [factor for factor in factors if factor is not None]
    if not factors or len(factors) - len(given) > 1 or not all(0 < factor <= INT32.highest for factor in given):
        raise Refusal("the factors must be positive numbers, with at most one `None`", "Write `factors=[None, 32]`.")
    facts, covered = _facts_for_bounds(sch, [old]), math.prod(given)
    dtype = _counting_type(loop.dtype, facts.interval(build.extent(old)).high + covered)
    extent = build.sub(build.cast(old.stop, dtype), build.cast(old.start, dtype))
    if None not in factors and facts.interval(extent).high > covered:
        raise Refusal(
            f"the factors cover only {counted(covered, 'iteration')} of `{loop.name}`", "Make one of them `None`."
        )
    extents = [build.ceildiv(extent, covered) if n is None else build.const(n, dtype, old.origin) for n in factors]
    parts = [Var(sch.fresh_name(f"{loop.name}_{n}", old), dtype=dtype, origin=old.origin) for n in range(len(factors))]
    position: Expr = parts[0]
    for part, size in zip(parts[1:], extents[1:], strict=True):
        position = build.add(build.mul(position, size), part)
    body = substitute_all(old.body, {loop: build.cast(build.add(position, build.cast(old.start, dtype)), loop.dtype)})
    if facts.value(reduce(build.mul, extents)) != facts.value(extent):
        if disable_predication:
            reason = f"the factors may overshoot `{loop.name}`, and `disable_predication` forbids the guard for that"
            raise Refusal(reason, "Leave `disable_predication` out, or use factors that divide the loop's length.")
        body = add_guard(body, build.less(position, extent))
    sch.replace(old, nest(parts, extents, body, old.origin))
    return parts


@primitive
def fuse(sch: Schedule, *loops: Var) -> Var:
    """Loops that stand directly inside each other become one. The order of the iterations stays."""
    olds = [sch.loop(loop) for loop in loops]
    if not olds:
        raise Refusal("there is no loop to fuse", "Name the loops, outermost first.")
    _require_perfect_nest(olds)
    for old in olds:
        require_unbound(old)
        require_fixed_bounds(old, olds)
    facts, origin = _facts_for_bounds(sch, olds), join_origins(old.origin for old in olds)
    extents = [_trip_count(old, facts) for old in olds]
    most = math.prod(facts.interval(extent).high for extent in extents)
    dtype = _counting_type(INT64 if any(loop.dtype is INT64 for loop in loops) else INT32, most)
    extents = [build.cast(extent, dtype) for extent in extents]
    names = [loop.name for loop in loops]
    fused = Var(sch.fresh_name("_".join([*names, "fused"]), olds[0]), dtype=dtype, origin=origin)
    sch.fused_from[fused.name] = [*names, *(part for name in names for part in sch.fused_from.get(name, ()))]
    values: dict[Var, Expr] = {}
    rest: Expr = fused
    for old, extent in reversed(list(zip(olds, extents, strict=True))):
        divisor = extent if build.int_value(extent) != 0 else 1  # an empty nest never divides
        digit = rest if old is olds[0] else build.floormod(rest, divisor)
        values[old.var] = build.add(build.cast(digit, old.var.dtype), old.start)
        rest = build.floordiv(rest, divisor)
    sch.replace(olds[0], nest([fused], [reduce(build.mul, extents)], substitute_all(olds[-1].body, values), origin))
    return fused


@primitive
def reorder(sch: Schedule, *loops: Var) -> None:
    """Puts the loops in this order, in the places that they held. Loops between them stay where they are."""
    if len(set(loops)) < len(loops) or not loops:
        raise Refusal("each loop must be named once", "List the loops in their new order, outermost first.")
    wanted = [sch.loop(loop) for loop in loops]
    path = [stmt for stmt in max(map(sch.path, wanted), key=len) if isinstance(stmt, For)]
    if not all(loop in path for loop in wanted):
        raise Refusal("the loops are not inside each other", "Reorder the loops of one nest.")
    old = path[min(map(path.index, wanted)) :]
    _require_perfect_nest(old)
    upcoming = iter(wanted)
    new = [next(upcoming) if loop in wanted else loop for loop in old]
    while old and old[0] is new[0]:
        old, new = old[1:], new[1:]
    if old:
        for position, loop in enumerate(new):
            require_fixed_bounds(loop, new[position:])
        _require_same_order_of_dependences(sch, old, new)
        sch.replace(old[0], build.inside(new, old[-1].body))


@primitive
def add_unit_loop(sch: Schedule, block_or_loop: BlockName | Var | Suite) -> Var:
    """Wraps a block, a loop or a run of statements in a loop of one iteration, which can then be bound to a thread."""
    target = block_or_loop
    run = target if isinstance(target, tuple) else (sch.loop(target) if isinstance(target, Var) else sch.block(target),)
    unit = Var(sch.fresh_name("u"), dtype=INT32, origin=run[0].origin)
    sch.replace_run(run, nest([unit], [build.index(1, unit.origin)], run, unit.origin))
    return unit


def nest(loops: Sequence[Var], extents: Sequence[Expr], body: Suite, origin: Origin) -> Suite:
    for var, extent in reversed(list(zip(loops, extents, strict=True))):
        body = (For(var, build.const(0, var.dtype, origin), build.cast(extent, var.dtype), body, origin=origin),)
    return body


def add_guard(body: Suite, condition: Expr) -> Suite:
    """Joins the predicate of each block, so that the loops in between stay free to be reshaped."""

    def can_sink(stmt: Stmt) -> bool:
        if isinstance(stmt, For):
            return not contains((stmt.start, stmt.stop), Load) and all(map(can_sink, stmt.body))
        return isinstance(stmt, Block)

    def sink(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block):
            return stmt.replace(predicate=build.conjunction([condition, stmt.predicate]))
        assert isinstance(stmt, For)
        return stmt.replace(body=tuple(map(sink, stmt.body)))

    return tuple(map(sink, body)) if all(map(can_sink, body)) else build.guarded(condition, body)


def _facts_for_bounds(sch: Schedule, loops: list[For]) -> Facts:
    """What holds around the first loop. Constant bounds need none of it."""
    is_constant = all(type(bound) is IntConst for loop in loops for bound in (loop.start, loop.stop))
    return sch.facts if is_constant else sch.place(loops[0]).facts


def _counting_type(dtype: DType, most: int) -> DType:
    return dtype if dtype.holds(most) else INT64


def _trip_count(loop: For, facts: Facts) -> Expr:
    extent = build.extent(loop)
    if (known := build.int_value(extent)) is not None:
        return build.const(max(known, 0), extent.dtype, extent.origin)
    return extent if facts.interval(extent).low >= 0 else build.maximum(extent, 0)


def _require_perfect_nest(loops: list[For]) -> None:
    for outer, inner in pairwise(loops):
        if outer.body != (inner,):
            raise Refusal(
                f"`{inner.var.name}` is not the whole body of `{outer.var.name}`",
                "Name loops that stand directly inside each other, and reshape them before moving blocks in between.",
                [(outer.origin, "The outer loop.")],
            )


def _require_same_order_of_dependences(sch: Schedule, old: list[For], new: list[For]) -> None:
    """Two accesses to one element keep their order if the loops in which they can differ keep theirs."""
    for position, inner in enumerate(old):
        passed = [outer for outer in old[:position] if new.index(inner) < new.index(outer)]
        if passed and (pairs := {(each.write, each.other): each for each in true_dependences(sch, inner, old[0])}):
            for outer in passed:
                # A temporary that is private to `outer` counts too: its iterations would now take turns with it.
                for first in carried_dependences(outer, sch.accesses, within=old[0]):
                    second = pairs.get((first.write, first.other))
                    if second and not (is_reduction_step(sch, first) and is_reduction_step(sch, second)):
                        consequence = f"moving `{inner.var.name}` outside it could reverse the two"
                        raise forbidden_by(first, consequence, f"Keep `{outer.var.name}` outside `{inner.var.name}`.")
