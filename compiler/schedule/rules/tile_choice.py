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
from compiler.ir.expr import Load
from compiler.ir.stmt import Axis
from compiler.schedule.rules.nests import Nest, elements, has_plain_subscripts, moves_with, stride
from compiler.schedule.rules.steps import Setting

_LATENCY = 4  # cycles before a total can take its next term
_UNITS = 2  # of arithmetic, and of loads, in each cycle
_LAUNCH = 20_000  # cycles that one more kernel costs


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


def best_tile(nest: Nest, setting: Setting) -> Tile | str:
    if not nest.reducing or not nest.spatial:
        return "a tile needs a spatial axis and a reduce axis, each longer than 1"
    if setting.lanes(nest.store.buffer.dtype) == 1:
        return f"{nest.store.buffer.dtype} gets no vectors on this device"
    costs = _Costs(nest, setting)
    return min(costs.candidates(), key=costs.cycles)


def plausible_tiles(nest: Nest, setting: Setting) -> Iterator[tuple[Tile, float]]:
    """For a search, each with its estimate: also tiles that may not fit the registers, and other loop orders."""
    costs = _Costs(nest, setting, spare_registers=6)
    estimates = {tile: costs.cycles(tile) for tile in costs.candidates()}
    least = min(estimates.values(), default=0)
    for tile, cycles in estimates.items():
        unrollings = (False, True) if _window(nest) <= 7 else (False,)
        for unrolls, panels_first in product(unrollings, (True, False)) if cycles <= 3 * least else ():
            yield replace(tile, unrolls_window=unrolls, panels_first=panels_first), cycles


def _window(nest: Nest) -> float:
    """The length of the innermost reduce loop, if there are others around it."""
    return (build.int_value(nest.reducing[-1].stop) or math.inf) if len(nest.reducing) > 1 else math.inf


class _Costs:
    def __init__(self, nest: Nest, setting: Setting, spare_registers: int = 0) -> None:
        self.registers = setting.registers + spare_registers
        self.unrolls = _window(nest) <= 3
        self.nest, self.setting = nest, setting
        self.moves = {(load, axis): moves_with(load, axis) for load in nest.operands for axis in nest.block.axes}
        self.strides = {(load, axis): stride(load, axis) for load in nest.operands for axis in nest.spatial}
        self.elements = {load: elements(load.buffer) for load in nest.operands}
        self.steps = nest.points(nest.reducing)

    def candidates(self) -> Iterator[Tile]:
        nest, widest = self.nest, self.setting.lanes(self.nest.store.buffer.dtype)
        for across in nest.spatial if widest > 1 else ():
            packable = tuple(load for load in nest.operands if self._can_pack(load, across))
            packings = [(), packable] if packable else [()]
            for lanes in (widest, widest // 2) if widest >= 8 and not nest.divides(across, widest) else (widest,):
                for vectors in range(1, min(-(-nest.size(across) // lanes), 8) + 1):
                    for down, rows in self._heights(across, vectors):
                        yield from (
                            Tile(across, lanes, vectors, down, rows, packed, self.unrolls) for packed in packings
                        )

    def _heights(self, across: Axis, vectors: int) -> Iterator[tuple[Axis | None, int]]:
        """As many rows as leave a register for each column's operand, and one for a row's.

        A window's taps overlap, so LLVM keeps what they share in registers, and needs half of them for that.
        """
        yield None, 1
        room = self.registers // 2 if len(self.nest.reducing) > 1 else self.registers - vectors - 1
        fits = range(2, min(room // vectors, 8) + 1)
        for down in reversed(self.nest.spatial):  # of equals, the later axis stays nearer in memory
            if down is not across:
                yield from ((down, rows) for rows in fits if rows <= self.nest.size(down))

    def _can_pack(self, load: Load, across: Axis) -> bool:
        alone = sum(other.buffer is load.buffer for other in self.nest.operands) == 1
        return alone and self.moves[load, across] and has_plain_subscripts(load, self.nest)

    def cycles(self, tile: Tile) -> float:
        nest, totals = self.nest, tile.vectors * tile.rows
        step = max(_LATENCY, totals / _UNITS, sum(self._loads(load, tile) for load in nest.operands) / _UNITS) + 0.5
        ragged = [axis for axis in nest.spatial if not nest.divides(axis, tile.extent(axis))]
        if tile.down in ragged and len(nest.reducing) > 1:
            step *= 1.1  # the clamped subscripts move with the window, and take registers
        finish = 10 + totals * (2 if tile.across is nest.spatial[-1] else 2 * tile.lanes)
        tiles = math.prod(-(-nest.size(axis) // tile.extent(axis)) for axis in nest.spatial)
        copied = (
            load
            for load in nest.operands
            if load in tile.packed or (tile.across in ragged and self.moves[load, tile.across])
        )
        copying = sum(
            _LAUNCH + self.elements[load] for load in copied if load.buffer.name not in self.setting.constants
        )
        return tiles * (self.steps * step + finish) + copying

    def _loads(self, load: Load, tile: Tile) -> float:
        """For one step of the reduction. A vector that is not in one piece is put together from several loads."""
        rows = tile.rows if tile.down and self.moves[load, tile.down] else 1
        if not self.moves[load, tile.across]:
            return rows
        if load in tile.packed:
            return rows * tile.vectors * 2.5  # a panel comes from the second cache
        is_large = self.steps > 64 and self.elements[load] > 1 << 13 and len(self.nest.reducing) == 1
        in_place = 5 if is_large and tile.rows > 1 else 1.5  # a column of a large matrix falls in few sets of the cache
        return rows * tile.vectors * {1: in_place, 2: 5}.get(self.strides[load, tile.across] or 0, 2 * tile.lanes)
