"""Chooses a CPU's register tile for a reduction, by an estimate of the cycles that each would take.

One spatial axis goes across the lanes of vectors, and another down the rows of the tile. An operand that does not move
with the rows is loaded once for all of them, and likewise for the lanes. That sharing is all that a tile is for.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from compiler.ir import build
from compiler.ir.expr import Add, Expr, FloatConst, Load
from compiler.ir.stmt import Axis, Block
from compiler.ir.visit import find
from compiler.schedule.rules.nests import Nest, elements, has_plain_subscripts, moves_with, stride
from compiler.schedule.rules.steps import FEWEST_LANES, Setting

LONGEST_WINDOW = 7  # a longer innermost loop is not worth unrolling
_LATENCY = 4  # cycles before a total can take its next term
_UNITS = 2  # of arithmetic, and of loads, in each cycle
_LAUNCH, _PARALLEL_LOOP = 75_000, 6_000  # cycles that one more kernel costs, on a device and in host code
_LINE, _LONGEST_RUN, _FIRST_CACHE, _SECOND_CACHE = 64, 4096, 24 * 1024, 128 * 1024  # bytes, with room for other data
_FROM_SECOND_CACHE = 2.5  # cycles for a line


@dataclass(frozen=True)
class Tile:
    across: Axis
    lanes: int
    vectors: int
    down: Axis | None
    rows: int
    packed: tuple[Load, ...]  # operands that are first rearranged into panels, one tile wide
    unrolls_window: bool  # the innermost reduce loop
    panels_first: bool = True  # neighbouring work-groups share a panel, so it stays in the cache

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    def extent(self, axis: Axis) -> int:
        return self.width if axis is self.across else self.rows if axis is self.down else 1


def is_shifted(nest: Nest, tile: Tile, axis: Axis) -> bool:
    """Whether a ragged last tile moves back along this axis. A panel is laid out for tiles that stay in place."""
    extent = tile.extent(axis)
    is_long = (build.int_value(axis.stop) or 0) > extent
    return is_long and not nest.divides(axis, extent) and not (axis is tile.across and tile.packed)


def best_tile(nest: Nest, setting: Setting, epilogue: Block | None) -> Tile | str:
    if not nest.reducing or not nest.spatial:
        return "a tile needs a spatial axis and a reduce axis, each longer than 1"
    if setting.lanes(nest.store.buffer.dtype) == 1:
        return f"{nest.store.buffer.dtype} gets no vectors on this device"
    costs = _Costs(nest, setting, epilogue)
    tile = min(costs.candidates(), key=costs.cycles)
    return replace(tile, panels_first=costs.prefers_panels_first(tile))


def plausible_tiles(nest: Nest, setting: Setting, *, only_promising: bool) -> Iterator[tuple[Tile, float]]:
    """For a search, each with its estimate: also tiles that may not fit the registers, and other loop orders."""
    costs = _Costs(nest, setting, None, spare_registers=6)
    estimates = {tile: costs.cycles(tile) for tile in costs.candidates()}
    least = min(estimates.values(), default=0)
    for tile, cycles in estimates.items():
        for unrolls, panels_first in product((False, True), (True, False)):
            if not only_promising or (cycles <= 3 * least and (not unrolls or _window(nest) <= LONGEST_WINDOW)):
                yield replace(tile, unrolls_window=unrolls, panels_first=panels_first), cycles


def step_order(nest: Nest) -> list[Axis]:
    """The reduce axes, outermost first. The last goes through neighbours in memory, as an NHWC image's channels do."""
    image = nest.operands[:1]

    def rank(axis: Axis) -> int:
        return 0 if axis in nest.units else 2 if any(stride(load, axis) == 1 for load in image) else 1

    return sorted((axis for axis in nest.block.axes if axis.kind == "reduce"), key=rank)


def _window(nest: Nest) -> float:
    """The length of the innermost reduce loop, if there are others around it."""
    return (build.int_value(step_order(nest)[-1].stop) or math.inf) if len(nest.reducing) > 1 else math.inf


class _Costs:
    def __init__(self, nest: Nest, setting: Setting, epilogue: Block | None, spare_registers: int = 0) -> None:
        self.registers = setting.registers + spare_registers
        self.nest, self.setting = nest, setting
        self.moves = {(load, axis): moves_with(load, axis) for load in nest.operands for axis in nest.block.axes}
        self.strides = {(load, axis): stride(load, axis) for load in nest.operands for axis in nest.block.axes}
        self.elements = {load: elements(load.buffer) for load in nest.operands}
        self.batch = [axis for axis in nest.spatial if all(self.moves[load, axis] for load in nest.operands)]
        self.steps = nest.points(nest.reducing)
        values = [each for each in find(epilogue.body, Expr) if each.dtype.is_float] if epilogue else []
        self.afterwards = 3 + len(values) / 2  # operations on each total
        self.constants = len({each.value for each in values if isinstance(each, FloatConst)})
        self.operations = 1 if isinstance(nest.store.value, Add) else 3  # a maximum has to look out for NaN

    def candidates(self) -> Iterator[Tile]:
        nest, widest = self.nest, self.setting.lanes(self.nest.store.buffer.dtype)
        for across in nest.spatial if widest > 1 else ():
            packable = tuple(load for load in nest.operands if self._can_pack(load, across))
            packings = [(), packable] if packable else [()]
            narrower = [] if nest.divides(across, widest) else [n for n in (8, 4) if n < widest]
            for lanes in (widest, *narrower):
                for vectors in range(1, min(-(-nest.size(across) // lanes), 8) + 1):
                    for down, rows in self._heights(across, vectors):
                        # A window's taps overlap. Unrolled, they keep what they share in registers, and need half.
                        unrolls = _window(nest) <= 3 and rows * vectors <= self.setting.registers // 2
                        yield from (Tile(across, lanes, vectors, down, rows, packed, unrolls) for packed in packings)

        if widest > 1 and len(nest.spatial) == 1:
            # With no rows to share a load, memory sets the pace. It is fastest in long runs, so the totals go in the
            # first cache instead of in registers.
            (across,), cores = nest.spatial, self.setting.profile.compute_units
            tiles = -(-nest.size(across) * nest.store.buffer.dtype.bytes // (_LONGEST_RUN * cores)) * cores
            if (vectors := -(-nest.size(across) // (tiles * widest))) > self.registers:
                yield Tile(across, widest, vectors, None, 1, (), unrolls_window=False)

    def prefers_panels_first(self, tile: Tile) -> bool:
        """If all the panels stay in the cache anyway, it is better to write the result row by row."""
        columns = [load for load in self.nest.operands if self.moves[load, tile.across]]
        size = sum(self.elements[load] * load.dtype.bytes for load in columns) // self.nest.points(self.batch)
        return size > _SECOND_CACHE or self.batch == self.nest.spatial or tile.across is not self.nest.spatial[-1]

    def _heights(self, across: Axis, vectors: int) -> Iterator[tuple[Axis | None, int]]:
        """As many rows as leave a register for each column's operand, and one for a row's."""
        yield None, 1
        fits = range(2, min((self.registers - vectors - 1) // vectors, 8) + 1)
        for down in reversed(self.nest.spatial):  # of equals, the later axis stays nearer in memory
            if down is not across:
                yield from ((down, rows) for rows in fits if rows <= self.nest.size(down))

    def _can_pack(self, load: Load, across: Axis) -> bool:
        alone = sum(other.buffer is load.buffer for other in self.nest.operands) == 1
        return alone and self.moves[load, across] and has_plain_subscripts(load, self.nest)

    def cycles(self, tile: Tile) -> float:
        """Those of all the cores together, the idle ones included."""
        nest, totals, cores = self.nest, tile.vectors * tile.rows, self.setting.profile.compute_units
        arithmetic = max(_LATENCY, totals * self.operations / _UNITS)
        loads = sum(self._loads(load, tile) for load in nest.operands) / _UNITS + totals * (totals > self.registers)
        fetches = sum(self._fetches(load, tile) for load in nest.operands)
        slowest = max(arithmetic, loads, fetches)
        step = slowest + 0.1 * (arithmetic + loads + fetches - slowest) + 0.25  # they never overlap perfectly
        if tile.down and tile.down is not [axis for axis in nest.spatial if axis is not tile.across][-1]:
            step *= 1.15  # its rows lie far apart
        if any(tile.extent(axis) > 1 and build.int_value(axis.stop) is None for axis in nest.spatial):
            step *= 1.4  # a symbolic size may turn out to fill little of a tile, as a batch of one does
        if tile.down and totals + tile.vectors + 1 + self.constants > self.setting.registers:
            step *= 1.25  # LLVM may keep the epilogue's constants in registers, and a total in memory
        finish = 20 + totals * self.afterwards * self._pieces(tile) / _UNITS
        tiles = math.prod(-(-nest.size(axis) // tile.extent(axis)) for axis in nest.spatial)
        launch = _PARALLEL_LOOP if self.setting.is_host else _LAUNCH
        packing = sum(
            launch * cores + self.elements[load] * (0.5 if self.strides[load, tile.across] == 1 else 1.5)
            for load in tile.packed
            if load.buffer.name not in self.setting.constants
        )
        return -(-tiles // cores) * cores * (self.steps * step + finish) + packing

    def _pieces(self, tile: Tile) -> float:
        """How many stores a vector of totals takes. Lanes that lie across the result's rows have to be taken apart."""
        if tile.across is self.nest.spatial[-1]:
            return 1
        in_vectors = tile.rows // FEWEST_LANES if tile.down is self.nest.spatial[-1] else 0
        return tile.lanes * (tile.rows - in_vectors * (FEWEST_LANES - 2)) / tile.rows

    def _rows(self, load: Load, tile: Tile) -> int:
        return tile.rows if tile.down and self.moves[load, tile.down] else 1

    def _loads(self, load: Load, tile: Tile) -> float:
        """For one step of the reduction. A vector that is not in one piece is put together from several loads."""
        rows, gathered = self._rows(load, tile), 2 * tile.lanes
        if not self.moves[load, tile.across]:
            return rows
        if load in tile.packed:
            return rows * tile.vectors
        each = {1: 1.5, 2: 5}.get(self.strides[load, tile.across] or 0, gathered)  # half of them straddle two lines
        is_clamped = not self.nest.divides(tile.across, tile.width) and not is_shifted(self.nest, tile, tile.across)
        return rows * (tile.vectors * each + gathered * is_clamped)

    def _fetches(self, load: Load, tile: Tile) -> float:
        """The cycles for which a step waits on lines that are not in the first cache."""
        size, across = load.dtype.bytes, self.strides[load, tile.across]
        in_use = self.elements[load] // (1 if tile.across in self.batch else self.nest.points(self.batch))
        if not self.moves[load, tile.across] or in_use * size <= _FIRST_CACHE:
            return 0
        lines = self._rows(load, tile) * tile.width * size / _LINE
        if load in tile.packed:
            return lines * _FROM_SECOND_CACHE
        jumps = [self.strides[load, axis] for axis in self.nest.reducing]
        near = math.prod(
            self.nest.size(axis) for axis, jump in zip(self.nest.reducing, jumps, strict=True) if jump in (0, 1)
        )
        is_streamed = self.elements[load] >= self.nest.points()  # then it takes some lines to start fetching ahead
        lines = min(lines * (across or _LINE), tile.width * tile.rows) + self._rows(load, tile) * (1 + 3 * is_streamed)
        # A column whose step is a large power of two falls in few sets of a cache.
        is_crowded = self.steps > 64 and any(jump and jump * size % 1024 == 0 for jump in jumps)
        return lines * _FROM_SECOND_CACHE * (3 if is_crowded else 1.4) / near
