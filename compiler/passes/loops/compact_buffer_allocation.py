from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, lru_cache, reduce

from compiler.analysis.accesses import Access, Position, by_buffer, collect_places, shifted
from compiler.analysis.algebra import simplify
from compiler.analysis.facts import Facts, Interval
from compiler.analysis.polynomial import Atom, Polynomial, index_polynomial, is_index_arithmetic
from compiler.analysis.threads import Variance
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.expr import Buffer, Expr, FloorMod, Load, Pointer, Scope
from compiler.ir.module import LoopFunction, Module
from compiler.ir.node import Node
from compiler.ir.printer.expressions import show
from compiler.ir.stmt import ITEM_TAGS, VIRTUAL_TAGS, Allocate, For, Store, Suite
from compiler.ir.visit import contains, find, map_nodes, substitute_all, suites, variables_in
from compiler.passes.base import Context, compiler_pass
from compiler.passes.loops.lower_match_buffer import NO_ALIASES
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS
from compiler.passes.loops.plan_allocation_location import SCOPED_BUFFERS_IN_KERNELS


@compiler_pass("CompactBufferAllocation", requires=[NO_ALIASES, NO_BLOCKS, SCOPED_BUFFERS_IN_KERNELS])
def compact_buffer_allocation(module: Module, context: Context) -> Module:
    """Shrink each shared and local buffer to the part that is used.

    A cache of a matrix is declared with the whole matrix's shape, though a work-group only ever touches one tile of it,
    and a work-item perhaps one element. The whole would not fit. The part of each subscript that stays fixed while the
    buffer lives is its corner; it is subtracted, and the range of what is left is the new size. Rows then get
    the padding that `storage_align` asked for, so that a column does not lie in one bank of memory.
    """
    module = module.map_bodies(lambda function: _compact(function, context))
    return module.map_bodies(lambda function: _align(function, context))


def _compact(function: LoopFunction, context: Context) -> Suite:
    allocations = [stmt for stmt in find(function.body, Allocate) if stmt.buffer.scope != "global"]
    if not allocations:
        return function.body
    accesses, places = collect_places(function)
    of_buffer, moving_variables = by_buffer(accesses), cache(_moving_variables)
    smaller: dict[Buffer, tuple[Buffer, list[Polynomial]]] = {}
    for allocation in allocations:
        old = allocation.buffer
        uses = of_buffer[old]
        if uses and not any(isinstance(use.node, Pointer) for use in uses):
            place = places[allocation]
            moving = moving_variables(place.path[:-1], function, old.scope)
            region = [_axis_region(old, axis, place, uses, moving) for axis in range(len(old.shape))]
            if (shape := tuple(size for _, size in region)) != old.shape:
                smaller[old] = old.replace(shape=shape), [corner for corner, _ in region]
                sizes = [" x ".join(map(show, each)) for each in (old.shape, shape)]
                context.remark(f"`{old.name}` shrinks from {sizes[0]} to {sizes[1]}.")

    def move(node: Node) -> Node:
        if not isinstance(node, Allocate | Load | Store) or node.buffer not in smaller:
            return node
        new, corners = smaller[node.buffer]
        if isinstance(node, Allocate):
            return node.replace(buffer=new)
        return node.replace(buffer=new, indices=tuple(map(_from_corner, node.indices, corners)))

    return map_nodes(function.body, move)


def _axis_region(
    buffer: Buffer, axis: int, place: Position, uses: Sequence[Access], moving: frozenset[object]
) -> tuple[Polynomial, Expr]:
    """The corner and the size along one axis: the whole axis if nothing smaller can be proved."""
    inner = {loop.var for use in uses for loop in use.place.loops if loop not in place.path}

    def moves(atom: Atom) -> bool:
        return atom.has_load or not (atom.vars.isdisjoint(moving) and atom.vars.isdisjoint(inner))

    indices = [use.place.facts.value(simplify(use.indices[axis], use.place.facts)) for use in uses]
    fixed = [index.split(moves)[1].terms for index in indices]
    corner = Polynomial(
        {term: scale for term, scale in fixed[0].items() if all(each.get(term) == scale for each in fixed)}
    )
    reach = reduce(
        Interval.hull, (_known_at(use.place).range_of(index - corner) for use, index in zip(uses, indices, strict=True))
    )
    size, whole = max(reach.high - reach.low + 1, 1), buffer.shape[axis]
    if size >= min(place.facts.interval(whole).high, 2**20):
        return Polynomial.of(0), whole
    return corner + reach.low, build.index(size, whole.origin)


@lru_cache(maxsize=16)
def _known_at(place: Position) -> Facts:
    """A guard only tells of a simplified subscript if it is simplified too."""
    facts, ranges = place.facts, place.facts.distrusting()
    for guard in place.guards:
        if contains(guard, FloorMod):
            facts = facts.assuming(simplify(guard, ranges))
    return facts


def _moving_variables(around: Suite, function: LoopFunction, scope: Scope) -> frozenset[object]:
    """Those that change while a buffer lives there. For a shared buffer, that includes the index of the work-item."""
    moving: frozenset[object] = variables_in(sum(suites(around[-1]), ()) if around else function.body)
    if scope != "shared":
        return moving
    sharers = [stmt for stmt in around if isinstance(stmt, For) and stmt.thread in ITEM_TAGS + VIRTUAL_TAGS]
    return moving | Variance(tuple(sharers[:1]), {loop.var for loop in sharers}).varying


def _from_corner(index: Expr, corner: Polynomial) -> Expr:
    if corner == 0:
        return index
    if index.dtype.lanes == 1 and is_index_arithmetic(index):
        return (index_polynomial(index) - corner).to_expr(index.dtype, index.origin)
    return shifted(index, (-corner).to_expr(INT64, index.origin))


def _align(function: LoopFunction, context: Context) -> Suite:
    aligned = [stmt.buffer for stmt in find(function.body, Allocate) if stmt.buffer.alignments]
    if not aligned:
        return function.body
    passed_on = {pointer.buffer for pointer in find(function.body, Pointer)}
    padded = {old: old.replace(shape=_padded_shape(old, old in passed_on, context), alignments=()) for old in aligned}
    return substitute_all(function.body, padded)


def _padded_shape(buffer: Buffer, is_passed_on: bool, context: Context) -> tuple[Expr, ...]:
    """The stride of an axis grows when the next axis does."""
    shape = list(buffer.shape)
    for axis, factor, offset in sorted(buffer.alignments, reverse=True):
        size, *inner = [*map(build.int_value, shape[axis + 1 :])] or [None]
        wider = None
        if size is not None and None not in inner and not is_passed_on:
            row = math.prod(filter(None, inner))
            wider = next((n for n in range(size, size + factor) if n * row % factor == offset), None)
        if wider is None:
            why = "no padding of the next axis is known to give that stride"
            context.remark(f"Axis {axis} of `{buffer.name}` is not aligned: {why}.")
        elif wider != size:
            shape[axis + 1] = build.const(wider, shape[axis + 1].dtype, buffer.origin)
            context.remark(f"Axis {axis + 1} of `{buffer.name}` is padded from {size} to {wider}.")
    return tuple(shape)
