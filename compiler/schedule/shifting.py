"""shift_last_tile: a tile that would hang over the end moves back, and overlaps the one before it."""

from __future__ import annotations

from typing import NamedTuple

from compiler.analysis.accesses import Access
from compiler.analysis.dependence import may_differ
from compiler.analysis.polynomial import Polynomial, index_polynomial
from compiler.ir import build
from compiler.ir.equal import same
from compiler.ir.expr import Buffer, Expr, LessEqual, Load, Pointer, Var
from compiler.ir.stmt import Axis, Block, For, Stmt
from compiler.ir.visit import (
    contains,
    declared,
    find,
    map_statements,
    statements,
    used_vars,
    written_buffers,
)
from compiler.schedule.legality import innermost_block, is_private, own_accesses, temporaries
from compiler.schedule.placing import require_plain_buffers
from compiler.schedule.state import Refusal, Schedule, primitive

_FIX = "Name the outer loop of a `split` that left a guard, over an axis that is at least one tile long."


class _Tiling(NamedTuple):
    """A block runs where `tile * width + offset < length`."""

    guard: Expr
    axis: Axis  # the one that moves with the tiles
    offset: Polynomial
    width: int
    length: int


@primitive
def shift_last_tile(sch: Schedule, loop: Var, keep_guard: bool = False) -> None:
    """Every tile becomes whole, so what is computed inside one needs no guard and can stay in vectors.

    The places where the last two tiles overlap are computed twice. They are stored twice too, if that does no
    harm. Otherwise, or with `keep_guard`, a guard skips them. A loop that threads are to share needs that guard.
    """
    target = sch.loop(loop)
    tilings = {block: _tiling(sch, block, target) for block in find(target, Block)}
    if not _holds_only_blocks(target) or len({(each.width, each.length) for each in tilings.values()}) != 1:
        raise Refusal(f"`{loop.name}` does not hold just plain blocks, all cut into the same tiles", _FIX)
    written = written_buffers(target)
    for buffer in written:
        _require_own_elements(sch, buffer, target, tilings)
    scratch = {buffer for buffer in written & temporaries(sch) if is_private(sch, buffer, target)}
    may_repeat = not keep_guard and target.kind == "serial" and _stores_alike(sch, target, written - scratch)

    def shifted(block: Stmt) -> Stmt:
        if not isinstance(block, Block):
            return block
        guard, axis, offset, width, length = tilings[block]
        first = build.mul(loop, width)
        start = index_polynomial(build.minimum(first, length - width))
        value = index_polynomial(axis.value) - index_polynomial(first) + start
        guards = [each for each in build.conjuncts(block.predicate) if each is not guard]
        if not may_repeat and not written_buffers(block) <= scratch:
            guards.append(build.binary(LessEqual, first, (start + offset).to_expr(loop.dtype, guard.origin)))
        moved = axis.replace(value=value.to_expr(axis.var.dtype, axis.origin))
        axes = tuple(moved if each is axis else each for each in block.axes)
        return block.replace(axes=axes, predicate=build.conjunction(guards))

    sch.replace(target, map_statements((target,), shifted))
    sch.irregular.update(block.name for block in tilings)
    sch.refilled.update(buffer.name for buffer in scratch)


def _holds_only_blocks(target: For) -> bool:
    """In loops whose bounds are the same for every tile, and with no buffers of their own."""
    for stmt in statements(target.body):
        bounds = (stmt.start, stmt.stop) if isinstance(stmt, For) else ()
        if target.var in used_vars(bounds) or contains(bounds, Load):
            return False
        if any(isinstance(name, Buffer) for name in declared(stmt)):
            return False
    return all(isinstance(stmt, For | Block) for loop in find(target, For) for stmt in loop.body)


def _stores_alike(sch: Schedule, target: For, results: set[Buffer]) -> bool:
    """Whether nothing that the loop reads can have changed by the second time.

    A caller may work in place, by giving one tensor for a result and for an operand that could be of its shape.
    """
    own = temporaries(sch)
    for read in (access for access in own_accesses(sch, target) if not access.writes):
        block = innermost_block(read)
        for result in results:
            is_same_size = index_polynomial(_count(read.buffer)) == index_polynomial(_count(result))
            is_direct = block is not None and result in written_buffers(block)
            fits = is_same_size and (is_direct or same(read.buffer.shape, result.shape))
            if read.buffer is result or (fits and own.isdisjoint((read.buffer, result))):
                return False
    return True


def _count(buffer: Buffer) -> Expr:
    return build.product(buffer.shape, buffer.origin)


def _tiling(sch: Schedule, block: Block, target: For) -> _Tiling:
    refusal = Refusal(f"`{block.name}` is not cut into tiles by `{target.var.name}`", _FIX, [(block.origin, "Here.")])
    loops, facts = sch.place(block).loops, sch.facts
    guards = [each for each in build.conjuncts(block.predicate) if target.var in used_vars(each)]
    axes = [axis for axis in block.axes if target.var in used_vars(axis.value)]
    margin = facts.margin(guards[0]) if len(guards) == 1 else None
    if margin is None or len(axes) != 1 or axes[0].kind != "spatial":
        raise refusal
    position, length = -margin + margin.offset, margin.offset + 1
    slope, offset = position.divide(index_polynomial(target.var))
    width, inner = slope.constant, loops[loops.index(target) + 1 :]
    others = [each for each in (*block.axes, *build.conjuncts(block.predicate)) if each not in (*axes, *guards)]
    elsewhere = used_vars((*others, *block.body)) | (index_polynomial(axes[0].value) - position).vars()
    if (
        not width
        or not 0 < width <= length
        or (build.int_value(target.start), build.int_value(target.stop)) != (0, -(-length // width))
        or not _counts_through(offset, width, inner)
        or not elsewhere.isdisjoint(position.vars())
    ):
        raise refusal
    return _Tiling(guards[0], axes[0], offset, width, length)


def _counts_through(offset: Polynomial, width: int, loops: list[For]) -> bool:
    """Whether the loops' variables are its digits, the outermost first, so that it takes each value below `width`."""
    number, count = Polynomial.of(0), 1
    for loop in (each for each in loops if each.var in offset.vars()):
        if build.int_value(loop.start) != 0 or not (extent := build.int_value(loop.stop)):
            return False
        number, count = number * extent + index_polynomial(loop.var), count * extent
    return (number, count) == (offset, width)


def _require_own_elements(sch: Schedule, buffer: Buffer, target: For, tilings: dict[Block, _Tiling]) -> None:
    """Each place along the axis has to keep to elements of its own. Then a tile is right wherever it starts."""
    require_plain_buffers(sch, [buffer])
    uses = [(each, tiling) for block, tiling in tilings.items() for each in own_accesses(sch, block)]
    uses = [(each, tiling) for each, tiling in uses if each.buffer is buffer]
    if set.intersection(*(_subscripts_of_axis(*use) for use in uses)):
        return
    (access, tiling), *others = uses
    inner = {loop.var for loop in find(target, For)}
    if others or may_differ(access, access, {target.var, *tiling.offset.vars()}, inner, {buffer}):
        reason = f"the places along `{target.var.name}` share elements of `{buffer.name}`"
        raise Refusal(reason, "Leave the guard as it is.", [(buffer.origin, "The buffer.")])


def _subscripts_of_axis(access: Access, tiling: _Tiling) -> set[tuple[int, Polynomial]]:
    """The positions at which the tiled axis is a subscript, each with where that axis has the tile begin."""
    assert not isinstance(access.node, Pointer)
    start = index_polynomial(tiling.axis.value) - tiling.offset
    return {(position, start) for position, index in enumerate(access.node.indices) if index is tiling.axis.var}
