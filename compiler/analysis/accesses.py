"""Every load and store of a function, with its subscripts in terms of loop variables and what surrounds it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import TypeAlias, TypeVar

from compiler.analysis.algebra import simplify
from compiler.analysis.facts import Facts, Interval
from compiler.analysis.polynomial import Polynomial
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir import stmt as s
from compiler.ir.dtype import INT64
from compiler.ir.expr import Buffer, Expr, Var
from compiler.ir.module import LoopFunction
from compiler.ir.node import Node
from compiler.ir.signature import storage_roots
from compiler.ir.visit import children, map_children, own_expressions, used_vars, walk

_LARGEST_INLINED_LET = 200  # nodes; a chain of lets can double in size at each link


@dataclass(frozen=True, slots=True, eq=False)
class Position:
    """A point in a function. Block axes and integer lets are replaced by their values throughout."""

    facts: Facts
    path: tuple[s.Stmt, ...] = ()  # the statements around it, outermost first
    guards: tuple[Expr, ...] = ()  # all hold here
    values: dict[Var, Expr] = field(default_factory=dict)
    windows: dict[Buffer, s.Window] = field(default_factory=dict)

    @property
    def loops(self) -> list[s.For]:
        return [stmt for stmt in self.path if isinstance(stmt, s.For)]

    def resolve(self, expr: Expr) -> Expr:
        if type(expr) is Var:
            return self.values.get(expr, expr)
        if type(expr) is e.IntConst or not self.values:
            return expr
        return map_children(expr, self.resolve)

    def axis_loops(self, block: s.Block, *, reducing: bool) -> list[s.For]:
        """For the block that stands here: the loops that its reduce axes, or its other axes, depend on."""
        used = used_vars(tuple(self.resolve(axis.value) for axis in block.axes if (axis.kind == "reduce") == reducing))
        return [loop for loop in self.loops if loop.var in used]

    def under(self, condition: Expr | None, holds: bool = True) -> Position:
        if condition is None:
            return self
        guard = self.resolve(condition) if holds else build.logical_not(self.resolve(condition))
        guards = (*self.guards, *build.conjuncts(guard))
        return Position(self.facts.assuming(guard), self.path, guards, self.values, self.windows)


@dataclass(frozen=True, eq=False)
class Access:
    node: e.Load | s.Store | s.Atomic | e.Pointer  # an atomic update is a read of its element, and then a write
    buffer: Buffer  # the one that owns the memory, behind any views and windows
    indices: tuple[Expr, ...]  # into `buffer`; one flat index if any view reshapes it; none for a pointer
    place: Position  # its path ends in the statement that makes the access

    @property
    def writes(self) -> bool:
        return not isinstance(self.node, e.Load)

    @cached_property
    def subscripts(self) -> list[Polynomial]:
        return [self.place.facts.value(index) for index in self.indices]

    @cached_property
    def ranges(self) -> list[Interval]:
        return list(map(self.place.facts.range_of, self.subscripts))

    def is_apart_from(self, other: Access) -> bool:
        """Whether the ranges of the subscripts are enough to show that they never touch one element."""
        return any(a.high < b.low or b.high < a.low for a, b in zip(self.ranges, other.ranges, strict=False))

    @cached_property
    def simplified(self) -> Access:
        """The same access, without the quotients and remainders that the loops' bounds make idle."""
        facts = self.place.facts.distrusting()
        indices = tuple(simplify(index, facts) if _divides(index) else index for index in self.indices)
        return self if indices == self.indices else replace(self, indices=indices)

    def is_inside(self, stmt: s.Stmt) -> bool:
        return stmt in self.place.path


Key = TypeVar("Key")
AccessesBy: TypeAlias = defaultdict[Key, list[Access]]


@lru_cache(maxsize=4096)
def _divides(index: Node) -> bool:
    return isinstance(index, (e.FloorDiv, e.FloorMod)) or any(map(_divides, children(index)))


def collect_accesses(function: LoopFunction) -> list[Access]:
    """In the order in which one iteration makes them."""
    return PlaceFinder(Facts.of(function, trusting=True)).accesses(function.body)


def collect_places(function: LoopFunction, facts: Facts | None = None) -> tuple[list[Access], dict[s.Stmt, Position]]:
    """The accesses, and the place of every statement. `facts` are the function's own trusting ones, if at hand."""
    finder = PlaceFinder(facts or Facts.of(function, trusting=True))
    return finder.accesses(function.body), finder.places(function.body)


def places_in(function: LoopFunction) -> dict[s.Stmt, Position]:
    return PlaceFinder(Facts.of(function, trusting=True)).places(function.body)


def by_buffer(accesses: Iterable[Access]) -> AccessesBy[Buffer]:
    found: AccessesBy[Buffer] = defaultdict(list)
    for access in accesses:
        found[access.buffer].append(access)
    return found


def by_statement(accesses: Iterable[Access]) -> AccessesBy[s.Stmt]:
    """The accesses inside each statement, at any depth."""
    found: AccessesBy[s.Stmt] = defaultdict(list)
    for access in accesses:
        for stmt in access.place.path:
            found[stmt].append(access)
    return found


class PlaceFinder:
    """Finds the places and the accesses in one version of a body after another.

    It remembers what it found in each top-level statement, so only those that have changed are looked at again.
    """

    def __init__(self, facts: Facts) -> None:
        self._start = Position(facts)
        self._parts: dict[s.Stmt, _Part] = {}

    def places(self, body: s.Suite) -> dict[s.Stmt, Position]:
        found: dict[s.Stmt, Position] = {}
        for part in self._parts_of(body):
            found |= part.places
        return found

    def accesses(self, body: s.Suite) -> list[Access]:
        parts = self._parts_of(body)
        found = [access for part in parts for access in part.accesses]
        owners = storage_roots(aliases := tuple(alias for part in parts for alias in part.aliases))
        if not owners:
            return found
        reshaped = {owners[alias.buffer] for alias in aliases if isinstance(alias, s.View)}
        return [
            replace(access, buffer=owner, indices=(flat_index(access.buffer, access.indices),))
            if (owner := owners.get(access.buffer, access.buffer)) in reshaped
            and not isinstance(access.node, e.Pointer)
            else replace(access, buffer=owner)
            for access in found
        ]

    def _parts_of(self, body: s.Suite) -> list[_Part]:
        parts, position = [], self._start
        for stmt in body:
            if (part := self._parts.get(stmt)) is None or part.before is not position:
                part = self._parts[stmt] = _Part(stmt, position)
            parts.append(part)
            position = part.after
        return parts


def flat_index(buffer: Buffer, indices: tuple[Expr, ...]) -> Expr:
    """The row-major position. It is computed in 64 bits unless the buffer is known to be small."""
    if len(indices) == 1:
        return indices[0]
    count = build.product(buffer.shape, buffer.origin)
    wide = not isinstance(count, e.IntConst) or any(each.dtype.bits == 64 for each in (count, *indices))
    dtype = INT64 if wide else count.dtype
    position = build.const(0, dtype, buffer.origin)
    for size, index in zip(buffer.shape, indices, strict=True):
        row = build.mul(position, build.cast(size, dtype))
        if isinstance(index, e.Ramp):
            return build.ramp(
                build.add(row, build.cast(index.base, dtype)), build.cast(index.stride, dtype), index.dtype.lanes
            )
        position = build.add(row, build.cast(index, dtype.with_lanes(index.dtype.lanes)))
    return position


def through_window(window: s.Window, indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """The indices into a window's base that name the same element."""
    dropped = len(window.starts) - len(indices)
    return (*window.starts[:dropped], *map(shifted, indices, window.starts[dropped:]))


def shifted(index: Expr, offset: Expr) -> Expr:
    if isinstance(index, e.Ramp):
        return build.ramp(build.add(offset, index.base), index.stride, index.dtype.lanes)
    return build.add(offset, index)


def is_first_iteration(block: s.Block) -> Expr | None:
    """The condition under which a block's `T.init` runs."""
    return build.conjunction(build.equal(axis.var, axis.start) for axis in block.axes if axis.kind == "reduce")


@lru_cache(maxsize=1 << 14)
def _touches_memory(node: Node) -> bool:
    return isinstance(node, (e.Load, e.Pointer)) or any(map(_touches_memory, children(node)))


class _Part:
    """One top-level statement. Its accesses take longer to find than its places, so they wait until they are wanted."""

    def __init__(self, stmt: s.Stmt, before: Position) -> None:
        self.places: dict[s.Stmt, Position] = {}
        self._in_order: list[Position] = []  # one statement may stand in several places
        self.aliases: list[s.View | s.Window] = []
        self.before, self.after = before, self._place((stmt,), before)

    @cached_property
    def accesses(self) -> list[Access]:
        found: list[Access] = []
        for place in self._in_order:
            stmt = place.path[-1]
            for expr in filter(_touches_memory, own_expressions(stmt)):
                _add_reads(expr, place, found)
            if isinstance(stmt, (s.Store, s.Atomic)):
                found.append(_access(stmt, stmt.indices, place))
        return found

    def _place(self, suite: s.Suite, outer: Position) -> Position:
        """Returns the position after the suite."""
        for stmt in suite:
            place = Position(outer.facts, (*outer.path, stmt), outer.guards, outer.values, outer.windows)
            self.places[stmt] = place
            self._in_order.append(place)
            match stmt:
                case s.For(_, start, stop, body):
                    if place.values:
                        stmt = stmt.replace(start=place.resolve(start), stop=place.resolve(stop))
                    facts = place.facts.with_loop(stmt)
                    self._place(body, Position(facts, place.path, place.guards, place.values, place.windows))
                case s.Block(_, axes, predicate, body):
                    inner, values = place.under(predicate), {axis.var: place.resolve(axis.value) for axis in axes}
                    self._place(
                        body, Position(inner.facts, inner.path, inner.guards, place.values | values, place.windows)
                    )
                case s.Let(var, value) if var.dtype.is_integer or var.dtype.kind == "bool":
                    value = outer.resolve(value)
                    if _touches_memory(value) or any(islice(walk(value), _LARGEST_INLINED_LET, None)):
                        outer = replace(outer, facts=outer.facts.with_let(var, value))
                    else:
                        outer = replace(outer, values={**outer.values, var: value})
                case s.If(condition, body, orelse):
                    self._place(body, place.under(condition))
                    if orelse:
                        self._place(orelse, place.under(condition, False))
                case s.While(condition, body):
                    self._place(body, place.under(condition))
                case s.Init(body) if isinstance(block := outer.path[-1], s.Block):
                    self._place(body, place.under(is_first_iteration(block)))
                case s.DeviceRegion(body):
                    self._place(body, place)
                case s.View():
                    self.aliases.append(stmt)
                case s.Window(buffer):
                    self.aliases.append(stmt)
                    outer = replace(outer, windows={**outer.windows, buffer: stmt})
        return outer


def _add_reads(node: Node, place: Position, found: list[Access]) -> None:
    match node:
        case e.Select(condition, when_true, when_false):
            _add_reads(condition, place, found)
            _add_reads(when_true, place.under(condition), found)
            _add_reads(when_false, place.under(condition, False), found)
        case e.And(left, right) | e.Or(left, right) if _touches_memory(right):
            _add_reads(left, place, found)
            _add_reads(right, place.under(left, isinstance(node, e.And)), found)
        case _:
            for child in filter(_touches_memory, children(node)):
                _add_reads(child, place, found)
            if isinstance(node, (e.Load, e.Pointer)):
                found.append(_access(node, node.indices if isinstance(node, e.Load) else (), place))


def _access(node: e.Load | s.Store | s.Atomic | e.Pointer, indices: tuple[Expr, ...], place: Position) -> Access:
    buffer = node.buffer
    while (window := place.windows.get(buffer)) and not isinstance(node, e.Pointer):
        buffer, indices = window.base, through_window(window, indices)
    indices = tuple(map(place.resolve, indices))
    if indices and isinstance(ramp := indices[-1], e.Ramp):  # its lanes are one more loop
        lane = Var("lane", dtype=ramp.base.dtype, origin=node.origin)
        zero, count = (build.const(bound, lane.dtype, node.origin) for bound in (0, ramp.dtype.lanes))
        lanes = s.For(lane, zero, count, (), origin=node.origin)
        place = replace(place, facts=place.facts.with_loop(lanes), path=(*place.path[:-1], lanes, place.path[-1]))
        indices = (*indices[:-1], build.add(ramp.base, build.mul(lane, ramp.stride)))
    return Access(node, buffer, indices, place)
