"""Chooses a GPU's tile for a sliding window, and how its operands and its results lie in shared memory.

No size is rounded up, so a tile divides the result. Only tiles without bank conflicts are offered.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from compiler.analysis.warps.costs import BANK_BYTES, bank_passes
from compiler.ir.stmt import Axis
from compiler.schedule.rules.gpu_costs import BARRIER, FETCH, PARTS, TRAFFIC, kernel_cost
from compiler.schedule.rules.nests import estimate
from compiler.schedule.rules.steps import Setting
from compiler.schedule.rules.windows import Operand, SlidingWindow

_MOST_ITEMS = 256
_MOST_TOTALS = 32  # of one work-item
_MOST_EACH = 8  # of those, along one axis
_MOST_DEPTH = 32
_MOST_PADDING = 7  # rows after a run
_MOST_TRIED = 400  # tiles, of which the banks are looked at
_STALL = 1.2  # nothing is computed while a group fetches


class WindowShape(NamedTuple):
    items_channel: int  # work-items along each axis
    items_row: int
    items_column: int
    each_channel: int  # totals that one work-item keeps
    each_column: int
    depth: int  # channels of the image that are in shared memory at once
    parts: int  # work-groups that share one tile's sum

    @property
    def items(self) -> int:
        return self.items_channel * self.items_row * self.items_column


@dataclass(frozen=True)
class HeldPart:
    """The part of a buffer that a work-group holds. It is made of runs, each of which is contiguous in the buffer."""

    operand: Operand
    shape: tuple[int, ...]
    first_of_run: int  # the outermost dimension that a run goes along
    padding: int = 0  # unused elements after each run

    @property
    def runs(self) -> int:
        return math.prod(self.shape[: self.first_of_run])

    @property
    def run_length(self) -> int:
        return math.prod(self.shape[self.first_of_run :])

    @property
    def bytes(self) -> int:
        return self.runs * (self.run_length + self.padding) * self.operand.buffer.dtype.bytes

    def stride(self, axis: Axis | None) -> int:
        """How many elements apart two neighbours along an axis of the nest lie in shared memory."""
        total, pitch = 0, 1
        for dimension in reversed(range(len(self.shape))):
            total += pitch * self.operand.slopes[dimension].get(axis, 0) if axis else 0
            pitch = pitch * self.shape[dimension] + self.padding * (dimension == self.first_of_run)
        return total


@dataclass(frozen=True)
class WindowTile:
    shape: WindowShape
    operands: tuple[HeldPart, ...]
    result: HeldPart
    estimate: float


def best_window_tile(window: SlidingWindow, setting: Setting) -> WindowTile | None:
    return next(window_tiles(window, setting), None)


def window_tiles(window: SlidingWindow, setting: Setting) -> Iterator[WindowTile]:
    """Those that fit the device, the quickest first."""
    tiles = sorted(_tiles(window, setting), key=lambda each: each.estimate)
    for tile in islice(tiles, _MOST_TRIED):
        padded = (_free_of_conflicts(window, tile.shape, box, setting) for box in (*tile.operands, tile.result))
        boxes = list(filter(None, padded))
        if len(boxes) > len(tile.operands) and sum(box.bytes for box in boxes) <= setting.profile.local_memory_bytes:
            yield replace(tile, operands=tuple(boxes[:-1]), result=boxes[-1])


def _tiles(window: SlidingWindow, setting: Setting) -> Iterator[WindowTile]:
    nest, profile = window.nest, setting.profile
    channels, rows, columns, steps = (
        nest.size(axis) if axis else 1 for axis in (window.channel, window.row, window.column, window.depth)
    )
    results, most_items = nest.points(nest.spatial), min(setting.largest_group, _MOST_ITEMS)
    widths = [pair for pair in _shares(columns) if math.prod(pair) == columns or math.prod(pair) >= _MOST_ITEMS // 4]
    for (items_channel, each_channel), items_row, (items_column, each_column) in product(
        _shares(channels), _divisors(rows, most_items), widths
    ):
        items = items_channel * items_row * items_column
        if items > most_items or items % profile.warp_size or each_channel * each_column > _MOST_TOTALS:
            continue
        count = results // (items * each_channel * each_column)
        for depth in _divisors(steps, _MOST_DEPTH)[-4:]:
            shape = WindowShape(items_channel, items_row, items_column, each_channel, each_column, depth, 1)
            tile = {window.channel: items_channel * each_channel, window.row: items_row, window.depth: depth}
            tile[window.column] = items_column * each_column
            *operands, result = boxes = [_box(window, each, tile) for each in (*window.operands, window.result)]
            if (copies := profile.local_memory_bytes // sum(box.bytes for box in boxes)) == 0:
                continue
            one_slab = _arithmetic(window, shape) + BARRIER + sum(_copying(box, items, setting) for box in operands)
            for parts in PARTS:
                if parts == 1 or (steps % (depth * parts) == 0 and count * parts <= profile.compute_units):
                    one_warp = steps // (depth * parts) * one_slab + BARRIER + _copying(result, items, setting)
                    cost = kernel_cost(profile, one_warp * _STALL ** (1 + (copies < 2)), count, items, parts, results)
                    yield WindowTile(shape._replace(parts=parts), tuple(operands), result, cost)


def _divisors(size: int, most: int) -> list[int]:
    return [each for each in range(1, min(size, most) + 1) if size % each == 0]


def _shares(size: int) -> list[tuple[int, int]]:
    """Work-items along an axis, and totals for each."""
    return [(items, each) for each in _divisors(size, _MOST_EACH) for items in _divisors(size // each, _MOST_ITEMS)]


def _box(window: SlidingWindow, operand: Operand, tile: Mapping[Axis | None, int]) -> HeldPart:
    nest, shape = window.nest, []
    sizes = [estimate(size) for size in operand.buffer.shape]
    for slopes, first, size in zip(operand.slopes, operand.first, sizes, strict=True):
        extents = {axis: tile.get(axis, nest.size(axis) if axis.kind == "reduce" else 1) for axis in slopes}
        span = 1 + sum(slope * (extents[axis] - 1) for axis, slope in slopes.items())
        is_everywhere = all(extent == nest.size(axis) for axis, extent in extents.items())
        shape.append(size if is_everywhere and not 0 <= first <= size - span else span)
    partial = (dimension for dimension in reversed(range(len(shape))) if shape[dimension] != sizes[dimension])
    return HeldPart(operand, tuple(shape), next(partial, 0))


def _arithmetic(window: SlidingWindow, shape: WindowShape) -> float:
    """For one slab. The taps along a row are unrolled, so a work-item reads an element once for all of them."""
    nest, taps = window.nest, [axis for axis in window.nest.reducing if axis is not window.depth]
    unrolled = {window.channel: shape.each_channel, window.column: shape.each_column}
    unrolled |= {axis: nest.size(axis) for axis in taps[-1:]}

    def reads(operand: Operand) -> int:
        elements = 1
        for slopes in operand.slopes:
            span = 1 + sum(slope * (unrolled.get(axis, 1) - 1) for axis, slope in slopes.items())
            elements *= min(span, math.prod(unrolled.get(axis, 1) for axis in slopes))
        return elements * (2 if operand.padder else 1)

    one_row = math.prod(count for axis, count in unrolled.items() if axis) + sum(map(reads, window.operands)) + 2
    return shape.depth * nest.points(taps[:-1]) * one_row


def _copying(box: HeldPart, items: int, setting: Setting) -> int:
    """Each run takes whole warps."""
    warp_size = setting.profile.warp_size
    return -(-box.runs * -(-box.run_length // warp_size) * warp_size // items) * (FETCH + TRAFFIC)


def _free_of_conflicts(window: SlidingWindow, shape: WindowShape, box: HeldPart, setting: Setting) -> HeldPart | None:
    """With the least padding that lets every warp reach its own elements at once. A copy goes along a run, and can."""
    profile, element = setting.profile, box.operand.buffer.dtype.bytes
    channel, row, column = np.indices(shape[:3]).reshape(3, -1, profile.warp_size)
    for rows in range(_MOST_PADDING + 1 if box.runs > 1 else 1):
        padded = replace(box, padding=rows * box.run_length // box.shape[box.first_of_run])
        elements = channel * shape.each_channel * padded.stride(window.channel) + row * padded.stride(window.row)
        elements += column * shape.each_column * padded.stride(window.column)
        addresses = np.concatenate([elements * element + shift for shift in range(0, BANK_BYTES, element)])
        actual, least = bank_passes(addresses, element, profile.banks)
        if (actual == least).all():
            return padded
    return None
