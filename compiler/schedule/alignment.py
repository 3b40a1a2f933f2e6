"""align_loop: a loop starts a few idle iterations early, so that it meets memory at an aligned address."""

from __future__ import annotations

import math

from compiler.analysis.accesses import Access
from compiler.analysis.algebra import simplify
from compiler.analysis.facts import Facts
from compiler.analysis.polynomial import Polynomial, index_polynomial
from compiler.ir import build
from compiler.ir.dtype import INT32, INT64, DType
from compiler.ir.expr import LARGEST_ALIGNMENT, LessEqual, Var
from compiler.ir.stmt import For
from compiler.ir.visit import declared, statements, substitute, substitute_all
from compiler.schedule.legality import require_fixed_bounds, require_unbound
from compiler.schedule.loops import add_guard, nest
from compiler.schedule.state import Refusal, Schedule, primitive


@primitive
def align_loop(sch: Schedule, loop: Var, buffer: str, elements: int, multiple: int = 1) -> None:
    """Iteration 0 then falls on an element of the buffer whose position is a multiple of `elements`.

    Warps that share out the loop no longer straddle memory's transactions. Idle iterations at the end make its length a
    multiple of `multiple`. Those that do something are the same ones in the same order, so this is always safe.
    """
    old = sch.loop(loop)
    require_unbound(old)
    if (length := build.int_value(build.extent(old))) is None or not 0 < length < INT32.highest // 2:
        raise Refusal(f"the length of `{loop.name}` is not a positive constant", "Split it, and use the inner part.")
    require_fixed_bounds(old, [])
    if loop.dtype not in (INT32, INT64):  # it would wrap round
        raise Refusal(f"`{loop.name}` counts in {loop.dtype}", "Give the loop a bound of type int32.")
    if not (0 < elements <= LARGEST_ALIGNMENT and 0 < multiple <= LARGEST_ALIGNMENT):
        raise Refusal(f"`elements` and `multiple` must be from 1 to {LARGEST_ALIGNMENT}", "Write 8 for 8 elements.")
    access = next((each for each in sch.accesses if each.buffer.name == buffer and each.is_inside(old)), None)
    if access is None:
        raise Refusal(f"nothing inside `{loop.name}` uses `{buffer}`", "Name the buffer that the loop goes along.")
    position = _first_position(access, old, sch.place(old).facts)
    position = Polynomial.total((monomial, factor % elements) for monomial, factor in position.terms.items())
    step = math.gcd(elements, *(position - position.offset).terms.values())
    most_early = elements - step + position.offset % step
    longer = -(-(length + most_early) // multiple) * multiple
    early = build.cast(build.floormod(position.to_expr(_type_for(position), old.origin), elements), loop.dtype)
    value = build.add(build.sub(loop, early), old.start)
    body = substitute_all(old.body, {loop: value})
    if longer > length:
        body = add_guard(body, build.less(value, old.stop))
    if most_early:
        body = add_guard(body, build.binary(LessEqual, old.start, value))
    sch.replace(old, nest([loop], [build.const(longer, loop.dtype, old.origin)], body, old.origin))


def _type_for(position: Polynomial) -> DType:
    return INT64 if any(var.dtype is INT64 for var in position.vars()) else INT32


def _first_position(access: Access, loop: For, facts: Facts) -> Polynomial:
    """Of the element that the access starts at, counted from the buffer's first."""
    loops = access.place.loops
    position = Polynomial.of(0)
    for index, size in zip(access.indices, access.buffer.shape, strict=False):
        for inner in reversed(loops[loops.index(loop) :]):
            index = substitute(index, {inner.var: inner.start})
        position = position * index_polynomial(size) + index_polynomial(simplify(index, facts))
    own = {name for stmt in statements(loop) for name in declared(stmt)}
    if any(atom.has_load or not own.isdisjoint(atom.vars) for atom in position.atoms()):
        raise Refusal(f"where `{loop.var.name}` starts in `{access.buffer.name}` depends on data", "Leave it as it is.")
    return position
