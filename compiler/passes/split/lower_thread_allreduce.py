from __future__ import annotations

import math

from compiler.analysis.threads import item_loops, launch_nest, map_kernels
from compiler.ir import build
from compiler.ir.dtype import INT32
from compiler.ir.expr import Buffer, Expr, ShiftRight, Var
from compiler.ir.module import Module
from compiler.ir.origin import unsupported
from compiler.ir.stmt import Allocate, AllReduce, Barrier, For, Let, Stmt, Suite
from compiler.ir.visit import contains, map_statements, substitute_all
from compiler.passes.base import Context, Invariant, compiler_pass, first_in_loop_functions
from compiler.passes.loops.guards import sink_guards
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS
from compiler.passes.loops.unify_thread_binding import THREADS_UNIFIED
from compiler.passes.split.verify_barriers import work_item_variance

NO_ALLREDUCE = Invariant(
    "no all-reduce is left",
    first_in_loop_functions(AllReduce),
    "OpenCL 1.2 has no instruction that combines values across a work-group.",
    "built one out of shared memory and barriers",
)


@compiler_pass("LowerThreadAllreduce", requires=[THREADS_UNIFIED, NO_BLOCKS], ensures=[NO_ALLREDUCE])
def lower_thread_allreduce(module: Module, context: Context) -> Module:
    """Build each all-reduce out of shared memory and barriers.

    Every work-item puts its value in a shared array. Then the array is folded in half again and again, the lower half
    taking in the upper, with a barrier after each round: 256 values take 8 rounds. If the count is not a power of two,
    the first round simply has fewer pairs.
    """
    return module.map_bodies(lambda function: map_kernels(function.body, _lower_kernel))


def _lower_kernel(kernel: For) -> Suite:
    if not contains(kernel, AllReduce):
        return (kernel,)
    items = item_loops(launch_nest(kernel))
    body = sink_guards((kernel,), work_item_variance(kernel), lambda guard: contains(guard, AllReduce))
    return map_statements(body, lambda stmt: _tree(stmt, items) if isinstance(stmt, AllReduce) else stmt)


def _tree(stmt: AllReduce, items: list[For]) -> Suite:
    origin, reducer = stmt.origin, stmt.reducer
    rank, count = _position([loop for loop in items if loop.var in stmt.threads], stmt)
    row, rows = _position([loop for loop in items if loop.var not in stmt.threads], stmt)
    first = build.mul(row, count)
    own = build.add(first, rank)
    shape = (build.index(rows * count, origin),)
    arrays = [Buffer("scratch", shape, var.dtype, "shared", origin=origin) for var in stmt.results]

    def stores(values: tuple[Expr, ...]) -> Suite:
        return tuple(build.store(array, [own], value, origin) for array, value in zip(arrays, values, strict=True))

    done: list[Stmt] = [
        *(Allocate(array, origin=origin) for array in arrays),
        *stores(stmt.values),
        Barrier(origin=origin),
    ]
    if rounds := max(count - 1, 0).bit_length():
        turn, half = (Var(name, dtype=INT32, origin=origin) for name in ("round", "stride"))
        pair = [build.load(array, [index], origin) for index in (own, build.add(own, half)) for array in arrays]
        values = substitute_all(reducer.results, dict(zip(reducer.left + reducer.right, pair, strict=True)))
        lets = [Let(Var("folded", dtype=value.dtype, origin=origin), value, origin=origin) for value in values]
        fold = stores(values) if len(values) == 1 else (*lets, *stores(tuple(let.var for let in lets)))
        is_ragged = count != 1 << rounds
        has_pair = [build.less(rank, half), build.less(build.add(rank, half), count) if is_ragged else None]
        body = (
            Let(half, build.binary(ShiftRight, 1 << rounds - 1, turn), origin=origin),
            *build.guarded(build.conjunction(has_pair), fold),
            Barrier(origin=origin),
        )
        done.append(For(turn, build.index(0, origin), build.index(rounds, origin), body, origin=origin))
    totals = zip(stmt.results, arrays, strict=True)
    return (*done, *(Let(var, build.load(array, [first], origin), origin=origin) for var, array in totals))


def _position(loops: list[For], stmt: AllReduce) -> tuple[Expr, int]:
    """A work-item's place among those that these threads make, and how many they make."""
    position: Expr = build.index(0, stmt.origin)
    sizes = []
    for loop in loops:
        if (size := build.int_value(loop.stop)) is None:
            fix = "Split the loop, and bind the part of constant length."
            raise unsupported(loop.origin, "a cross-thread reduction in a work-group of symbolic size", fix)
        sizes.append(size)
        if size != 1:
            position = build.add(build.mul(position, size), build.cast(loop.var, INT32))
    return position, math.prod(sizes)
