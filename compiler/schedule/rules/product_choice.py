"""Chooses a GPU's tile for a matrix product, and how its two slabs lie in shared memory.

A large tile fetches each element seldom, but leaves a large GPU with too few work-groups. An estimate of the time
weighs the two. It is multiplied for each access to a slab that wastes transactions or has bank conflicts.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from compiler.analysis.warps.costs import bank_passes
from compiler.schedule.rules.gpu_costs import BARRIER, FETCH, GATHER, PARTS, TRAFFIC, kernel_cost
from compiler.schedule.rules.products import Factor, Group, Product
from compiler.schedule.rules.steps import Setting

_GROUPS = ((16, 16), (8, 32), (32, 8), (8, 16), (16, 8), (4, 32), (8, 8), (4, 16), (2, 32))
_TOTALS = ((8, 4), (4, 4), (8, 2), (4, 2), (2, 4), (2, 2), (4, 1), (2, 1), (1, 2), (1, 1))
_DEPTHS = (32, 16, 8)
_VECTOR_BYTES = 16
_MOST_STAGED = 24  # elements that a work-item fetches for one slab. Double buffering keeps them in registers


class TileShape(NamedTuple):
    items_y: int  # work-items down the rows
    items_x: int
    each_y: int  # rows of totals that one work-item keeps
    each_x: int
    depth: int  # steps of the sum in one slab
    parts: int  # work-groups that share one tile's sum

    @property
    def items(self) -> int:
        return self.items_y * self.items_x

    @property
    def extents(self) -> tuple[int, int]:
        return self.items_y * self.each_y, self.items_x * self.each_x


@dataclass(frozen=True)
class Slab:
    factor: Factor  # as it lies once it is packed, if it is
    is_packed: bool  # a constant that is rearranged and padded at compile time
    lanes: int  # elements that a work-item fetches at once
    rows: int
    row_length: int
    padding: int = 0  # unused elements after each row
    flaws: int = 0  # how many of its three accesses waste transactions or have bank conflicts

    @property
    def bytes(self) -> int:
        return self.rows * (self.row_length + self.padding) * self.factor.load.dtype.bytes


@dataclass(frozen=True)
class ProductTile:
    shape: TileShape
    slabs: tuple[Slab, ...]
    is_double_buffered: bool
    estimate: float


def best_product_tile(product: Product, setting: Setting) -> ProductTile | None:
    tiles = islice(product_tiles(product, setting), 200)
    best = next(tiles, None)
    while best and _flaws(best) and (tile := next(tiles, None)):
        best = min(best, tile, key=lambda each: each.estimate * (1 + _flaws(each)))
    return best


def _flaws(tile: ProductTile) -> int:
    return sum(slab.flaws for slab in tile.slabs)


def product_tiles(product: Product, setting: Setting) -> Iterator[ProductTile]:
    """Those that fit the device, the quickest first."""
    sizes = _Sizes(product, setting)
    for estimate, shape in sorted(((sizes.estimate(each), each) for each in sizes.shapes()), key=lambda pair: pair[0]):
        slabs = tuple(sizes.laid_out(shape, side) for side in (0, 1))
        copies = setting.profile.local_memory_bytes // sum(slab.bytes for slab in slabs)
        if copies:
            yield ProductTile(shape, slabs, copies > 1 and sizes.slabs_each(shape) > 1, estimate)


def _filling(slab: Slab, items: int) -> int:
    turns = -(-slab.rows * slab.row_length // (items * slab.lanes))
    return turns * ((FETCH if slab.factor.pitch else GATHER) + TRAFFIC * slab.lanes)


class _Sizes:
    """A `side` is 0 for the left factor and the rows, and 1 for the right factor and the columns."""

    def __init__(self, product: Product, setting: Setting) -> None:
        self.product, self.setting, self.profile, nest = product, setting, setting.profile, product.nest
        self.factors = product.left, product.right
        self.lengths = [nest.points(factor.own) for factor in self.factors]
        self.steps, self.batch = nest.points(product.steps), nest.points(product.batch)
        self.slab = cache(self._slab)

    def shapes(self) -> Iterator[TileShape]:
        most_x, most_y, _ = self.profile.max_work_item_sizes
        for group, totals, depth, parts in product(_GROUPS, _TOTALS, _DEPTHS, PARTS):
            shape = TileShape(*group, *totals, depth, parts)
            fits = shape.items <= self.setting.largest_group and shape.items_x <= most_x and shape.items_y <= most_y
            is_thin = self.steps >= 4 * parts * depth and self.tiles(shape) * parts <= self.profile.compute_units
            if fits and (parts == 1 or is_thin) and sum(shape.extents) * depth <= _MOST_STAGED * shape.items:
                yield shape

    def tiles(self, shape: TileShape) -> int:
        rows, columns = (-(-length // extent) for length, extent in zip(self.lengths, shape.extents, strict=True))
        return self.batch * rows * columns

    def slabs_each(self, shape: TileShape) -> int:
        return -(-self.steps // (shape.depth * shape.parts))

    def estimate(self, shape: TileShape) -> float:
        slabs = [self.slab(side, shape.extents[side], shape.depth, shape.parts, shape.items) for side in (0, 1)]
        fetches = sum(_filling(slab, shape.items) for slab in slabs)
        step = shape.each_y * shape.each_x + 2 + shape.each_y + shape.each_x  # a shared read is worth several FMAs
        copies = self.profile.local_memory_bytes // sum(slab.bytes for slab in slabs)
        stall = 1.2 if copies < 2 else 1.1 if copies < 4 else 1  # with no second buffer, or no room for a second group
        one_warp = self.slabs_each(shape) * (shape.depth * step + fetches + BARRIER) * stall
        results = self.batch * math.prod(self.lengths)
        return kernel_cost(self.profile, one_warp, self.tiles(shape), shape.items, shape.parts, results)

    def _slab(self, side: int, extent: int, depth: int, parts: int, items: int) -> Slab:
        factor, transaction = self.factors[side], self.profile.transaction_bytes
        element = factor.load.dtype.bytes
        pads_own, pads_steps = self._is_ragged(factor.own, extent), self._is_ragged(self.product.steps, depth * parts)
        is_awkward = not factor.pitch or factor.pitch * element % transaction or (side and factor.lies_along_steps)
        is_packed = factor.is_constant and bool(is_awkward or pads_own or pads_steps)
        if is_packed:
            factor = replace(factor, lies_along_steps=False, pitch=-(-self.lengths[side] // extent) * extent)
        rows, row_length = (extent, depth) if factor.lies_along_steps else (depth, extent)
        is_plain = is_packed or not (pads_steps or (pads_own and not factor.lies_along_steps))
        lanes = _VECTOR_BYTES // element if factor.pitch and is_plain and element >= 4 else 1
        while lanes > 1 and ((factor.pitch or 0) % lanes or rows * row_length % (items * lanes)):
            lanes //= 2
        is_wasteful = row_length * element % transaction != 0 and row_length != factor.pitch
        if not factor.pitch and not factor.lies_along_steps:  # a gathered row may begin anywhere, so one is enough
            is_wasteful |= row_length < min(self.profile.warp_size, self.lengths[side])
        return Slab(factor, is_packed, lanes, rows, row_length, flaws=int(is_wasteful))

    def _is_ragged(self, group: Group, tile: int) -> bool:
        nest = self.product.nest
        return nest.points(group) % tile != 0 or not all(nest.divides(axis, nest.size(axis)) for axis in group)

    def laid_out(self, shape: TileShape, side: int) -> Slab:
        """With the widest vectors, and then the least padding, that leave the fewest bank conflicts."""
        slab = self.slab(side, shape.extents[side], shape.depth, shape.parts, shape.items)
        ways = (
            replace(slab, lanes=lanes, padding=padding)
            for lanes in (4, 2, 1)
            for padding in ((0, *range(lanes, 5 * lanes, lanes)) if slab.factor.lies_along_steps else (0,))
            if lanes <= slab.lanes
        )
        best = slab.flaws + 3, slab
        for way in ways:
            if (flaws := slab.flaws + self._conflicts(shape, side, way)) < best[0]:
                best = flaws, way
            if flaws == slab.flaws:
                break
        return replace(best[1], flaws=best[0])

    def _conflicts(self, shape: TileShape, side: int, slab: Slab) -> int:
        """Of the first warp, as it fills the slab and as it reads it."""
        item, pitch = np.arange(min(self.profile.warp_size, shape.items))[None], slab.row_length + slab.padding
        row, column = np.divmod(item * slab.lanes, slab.row_length)
        own = item % shape.items_x * shape.each_x if side else item // shape.items_x * shape.each_y
        read = (own * pitch, 1) if slab.factor.lies_along_steps else (own, shape.each_x if side else 1)
        element = slab.factor.load.dtype.bytes
        costs = (
            bank_passes(elements * element, lanes * element, self.profile.banks)
            for elements, lanes in ((row * pitch + column, slab.lanes), read)
        )
        return sum(int(actual[0] > least[0]) for actual, least in costs)
