"""What a rule needs to know of a loop nest: its axes, and how each access moves along them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from compiler.analysis.polynomial import index_polynomial
from compiler.analysis.reduction import match_reduction
from compiler.analysis.threads import has_threads
from compiler.ir import build
from compiler.ir.equal import key
from compiler.ir.expr import Buffer, Expr, IntConst, Load, Var
from compiler.ir.sizes import evaluate_size
from compiler.ir.stmt import Axis, Block, For, Init, Let, Stmt, Store
from compiler.ir.visit import contains, find, used_vars
from compiler.schedule.state import BlockName, Refusal, Schedule

ASSUMED_SIZE = 48  # of a symbolic size, for the sake of estimates. It has many divisors, so it favours no tile.


def estimate(size: Expr) -> int:
    return max(evaluate_size(size, dict.fromkeys(used_vars(size), ASSUMED_SIZE)) or 0, 0)


@dataclass(frozen=True, eq=False)
class Nest:
    """Plain loops around one block, which has one axis for each and stores the element that its spatial axes name."""

    block: Block
    loops: dict[Axis, Var]
    store: Store

    @property
    def name(self) -> BlockName:
        return BlockName(self.block.name)

    @cached_property
    def spatial(self) -> list[Axis]:
        """Those longer than 1, in the order of the result's subscripts."""
        by_var: dict[Expr, Axis] = {axis.var: axis for axis in self.block.axes}
        return [by_var[index] for index in self.store.indices if index in by_var and self.size(by_var[index]) > 1]

    @cached_property
    def reducing(self) -> list[Axis]:
        return [axis for axis in self.block.axes if axis.kind == "reduce" and self.size(axis) > 1]

    @cached_property
    def units(self) -> list[Axis]:
        return [axis for axis in self.block.axes if axis not in self.spatial and axis not in self.reducing]

    @cached_property
    def operands(self) -> list[Load]:
        loads = (load for load in find(self.block.body, Load) if load.buffer is not self.store.buffer)
        return list({key(load): load for load in loads}.values())

    @property
    def is_reduction(self) -> bool:
        return contains(self.block, Init)

    def size(self, axis: Axis) -> int:
        return self._sizes[axis]

    def points(self, axes: Iterable[Axis] | None = None) -> int:
        return math.prod(map(self.size, self.block.axes if axes is None else axes))

    def divides(self, axis: Axis, tile: int) -> bool:
        return tile == 1 or (isinstance(axis.stop, IntConst) and axis.stop.value % tile == 0)

    def loops_of(self, axes: Iterable[Axis]) -> list[Var]:
        return [self.loops[axis] for axis in axes]

    @cached_property
    def _sizes(self) -> dict[Axis, int]:
        return {axis: estimate(axis.stop) for axis in self.block.axes}


def match_nest(sch: Schedule, stmt: Stmt) -> Nest | None:
    return nest if isinstance(nest := read_nest(sch, stmt), Nest) else None


def read_nest(sch: Schedule, stmt: Stmt) -> Nest | str:
    """The nest, or why the statement is none. Every rule's test answers in this way."""
    nest = _as_nest(stmt)
    if isinstance(nest, Nest) and nest.block.name in sch.irregular:
        return f"`{nest.block.name}` does not run once at each point of its axes"
    return nest


@lru_cache(maxsize=64)
def _as_nest(stmt: Stmt) -> Nest | str:
    loops: dict[Expr, Var] = {}
    while isinstance(stmt, For) and stmt.kind == "serial" and len(stmt.body) == 1 and build.int_value(stmt.start) == 0:
        loops[stmt.var], stmt = stmt.var, stmt.body[0]
    if not isinstance(stmt, Block):
        return "a rule needs plain loops from 0 around one `T.block`, whose axes say what is spatial and what reduces"
    if stmt.predicate:
        return f"`{stmt.name}` has a `T.where`"
    stores = [each for each in stmt.body if isinstance(each, Store)]
    if len(stores) != 1 or not all(isinstance(each, Init | Let | Store) for each in stmt.body):
        return f"the body of `{stmt.name}` is not one plain store"
    if {axis.value for axis in stmt.axes} != loops.keys() or any(
        build.int_value(each.start) != 0 for each in stmt.axes
    ):
        return f"the axes of `{stmt.name}` are not simply its loops"
    kept = {axis.var for axis in stmt.axes if axis.kind == "spatial" and build.int_value(axis.stop) != 1}
    named = [index for index in stores[0].indices if index in kept]
    others = [axis for axis in stmt.axes if axis.kind != "spatial"]
    if len(named) != len(kept) or set(named) != kept or any(axis.kind != "reduce" for axis in others):
        return f"`{stmt.name}` does not store the element that its spatial axes name"
    if bool(others) != contains(stmt, Init) or (others and match_reduction(stmt) is None):
        return f"`{stmt.name}` is not a reduction of a known form, with a `T.init`"
    if any(expr.dtype.lanes > 1 for expr in find(stmt, Expr)):
        return f"`{stmt.name}` works on vectors already"
    return Nest(stmt, {axis: loops[axis.value] for axis in stmt.axes}, stores[0])


def nest_of(sch: Schedule, block: BlockName) -> Nest | None:
    return match_nest(sch, sch.place(sch.block(block)).path[0])


def required_nest(sch: Schedule, block: BlockName) -> Nest:
    """For a block that a rule's own steps have just made or changed."""
    if isinstance(nest := read_nest(sch, sch.place(sch.block(block)).path[0]), str):
        raise Refusal(nest, "Schedule it by hand.")
    return nest


def plain_nests(sch: Schedule) -> list[Nest]:
    return [nest for stmt in sch.function.body if (nest := match_nest(sch, stmt))]


@lru_cache(maxsize=256)
def moves_with(access: Load | Store, axis: Axis) -> bool:
    return axis.var in used_vars(access.indices)


@lru_cache(maxsize=256)  # a rule asks again for each tile that it weighs
def stride(access: Load | Store, axis: Axis) -> int | None:
    """How many elements the access moves for each step along the axis. None if that varies, or is not known."""
    total = 0
    for position, index in enumerate(access.indices):
        if axis.var in used_vars(index):
            slope, rest = index_polynomial(index).divide(index_polynomial(axis.var))
            row = build.int_value(build.product(access.buffer.shape[position + 1 :], access.origin))
            if slope.constant is None or axis.var in rest.vars() or row is None:
                return None
            total += slope.constant * row
    return total


def has_plain_subscripts(load: Load, nest: Nest) -> bool:
    axes = {axis.var for axis in nest.block.axes}
    named = [index for index in load.indices if not isinstance(index, IntConst)]
    return axes.issuperset(named) and len(set(named)) == len(named)


def elements(buffer: Buffer) -> int:
    return math.prod(map(estimate, buffer.shape))


def readers(sch: Schedule, buffer: Buffer, but: Sequence[Block] = ()) -> list[Stmt]:
    """The top-level statements that read a buffer."""
    reads = (each for each in sch.accesses if each.buffer is buffer and not each.writes)
    return list(dict.fromkeys(each.place.path[0] for each in reads if not any(map(each.is_inside, but))))


def writer(sch: Schedule, buffer: Buffer) -> Nest | None:
    return next((nest for nest in plain_nests(sch) if nest.store.buffer is buffer), None)


def definer(sch: Schedule, buffer: Buffer) -> Block | None:
    """The block that computes a buffer element by element, if it is alone in its loops and has no threads yet."""
    root = next((each.place.path[0] for each in sch.accesses if each.buffer is buffer and each.writes), None)
    blocks = list(find(root, Block)) if root and not has_threads(root) and not contains(root, Init) else []
    return blocks[0] if len(blocks) == 1 else None


def only_operand(block: Block) -> Load | None:
    loads = list({key(load): load for load in find(block.body, Load)}.values())
    return loads[0] if len(loads) == 1 else None
