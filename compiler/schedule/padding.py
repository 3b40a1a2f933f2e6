"""pad_einsum: a sum of products runs over whole tiles, on copies of its operands that are padded with zeros."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from compiler.analysis.reduction import match_reduction
from compiler.ir import build
from compiler.ir.equal import key
from compiler.ir.expr import Add, Buffer, Cast, Expr, Load, Mul, Negate, Var
from compiler.ir.node import Node
from compiler.ir.stmt import Axis, Block, For, Init, Store, Suite
from compiler.ir.visit import contains, map_nodes
from compiler.schedule.caching import Index, allocate, pointwise
from compiler.schedule.placing import require_plain_buffers, require_regular, when_it_runs
from compiler.schedule.state import BlockName, Refusal, Schedule, primitive

_LARGEST_TILE = 2**16


@primitive
def pad_einsum(sch: Schedule, block: BlockName, padding: Sequence[int]) -> None:
    """Rounds each axis up to a multiple of its number in `padding`, so that later splits need no guards."""
    old = sch.block(block)
    target, factors, loops = _einsum(sch, old)
    if len(padding) != len(old.axes) or not all(0 < tile <= _LARGEST_TILE for tile in padding):
        reason = f"`padding` needs a number from 1 to {_LARGEST_TILE} for each of the {len(old.axes)} axes"
        raise Refusal(reason, "Use 1 for an axis that stays as it is.")
    axes: dict[Expr, Axis] = {axis.var: axis for axis in old.axes}
    stops = {
        axis: build.mul(build.ceildiv(axis.stop, tile), tile) for axis, tile in zip(old.axes, padding, strict=True)
    }
    grown = {axis.var for axis, stop in stops.items() if key(stop) != key(axis.stop)}
    for axis in old.axes:
        if axis.kind == "reduce" and axis.var in grown and not all(axis.var in load.indices for load in factors):
            reason = f"a factor does not depend on `{axis.var.name}`, and zero times an infinite value is not zero"
            raise Refusal(reason, "Leave this axis unpadded.", [(old.origin, "The block.")])

    padded: dict[Hashable, Buffer] = {}
    before: Suite = ()
    after: Suite = ()
    for load in {key(load): load for load in (*factors, target) if not grown.isdisjoint(load.indices)}.values():
        own = [axes[index] for index in load.indices]
        name, shape = sch.fresh_name(f"{load.buffer.name}_pad"), tuple(stops[axis] for axis in own)
        buffer = padded[key(load)] = Buffer(name, shape, load.dtype, origin=old.origin)
        allocate(sch, buffer)
        if load is target:
            after = _copy_out(buffer, load, own, when_it_runs(sch, old))
        else:
            before += _copy_in(buffer, load, own, grown)

    def redirect(node: Node) -> Node:
        if not isinstance(node, Load | Store):
            return node
        return node.replace(buffer=padded.get(key(build.load(node.buffer, node.indices, node.origin)), node.buffer))

    new_axes = tuple(axis.replace(stop=stops[axis]) for axis in old.axes)
    body: Suite = (old.replace(axes=new_axes, body=map_nodes(old.body, redirect)),)
    for loop in reversed(loops):
        stop = next(axis.stop for axis in new_axes if axis.value is loop.var)
        body = (loop.replace(stop=stop, body=body),)
    sch.replace(loops[0], (*before, *body, *after))


def _einsum(sch: Schedule, block: Block) -> tuple[Load, list[Load], list[For]]:
    """The total, the loads that are multiplied, and the loops."""
    require_regular(sch, block)
    reduction, related = match_reduction(block), [(block.origin, "The block.")]
    is_sum = reduction and contains(block, Init) and [type(each) for each in reduction.reducer.results] == [Add]
    factors = _factors(reduction.operands[0]) if reduction and is_sum else None
    axes = {axis.var for axis in block.axes}
    if (
        not reduction
        or not factors
        or not all(
            axes.issuperset(load.indices) and len(set(load.indices)) == len(load.indices)
            for load in (*factors, *reduction.targets)
        )
        or any(axis.kind != "reduce" and axis.var not in reduction.targets[0].indices for axis in block.axes)
    ):
        reason = f"`{block.name}` is not a sum of products with a `T.init`, subscripted by its own axes"
        raise Refusal(reason, "Split with `None` as a factor instead: it adds a guard.", related)
    require_plain_buffers(sch, [load.buffer for load in (*factors, *reduction.targets)])
    loops = sch.place(block).loops
    is_plain = all(len(loop.body) == 1 and loop.kind == "serial" and build.int_value(loop.start) == 0 for loop in loops)
    if not is_plain or {loop.var for loop in loops} != {axis.value for axis in block.axes}:
        reason = f"the loops of `{block.name}` have been reshaped, or hold other blocks too"
        raise Refusal(reason, "Use `pad_einsum` first.", related)
    return reduction.targets[0], factors, loops


def _factors(operand: Expr) -> list[Load] | None:
    match operand:
        case Load():
            return [operand]
        case Cast(value) | Negate(value):
            return _factors(value)
        case Mul(left, right) if (first := _factors(left)) and (second := _factors(right)):
            return first + second
    return None


def _copy_in(padded: Buffer, load: Load, axes: list[Axis], grown: set[Var]) -> Suite:
    origin = padded.origin

    def store(at: Index) -> Store:
        pairs = zip(at, axes, strict=True)
        inside = build.conjunction(build.less(index, axis.stop) for index, axis in pairs if axis.var in grown)
        assert inside is not None
        return build.store(
            padded, at, build.select(inside, build.load(load.buffer, at, origin), 0, guards=True), origin
        )

    return pointwise(
        padded.name, [(axis.start, size) for axis, size in zip(axes, padded.shape, strict=True)], store, origin
    )


def _copy_out(padded: Buffer, target: Load, axes: list[Axis], guards: list[Expr]) -> Suite:
    origin = padded.origin

    def store(at: Index) -> Store:
        return build.store(target.buffer, at, build.load(padded, at, origin), origin)

    return pointwise(padded.name, [(axis.start, axis.stop) for axis in axes], store, origin, guards)
