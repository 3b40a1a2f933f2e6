"""Finds the rules that suit a nest. A plan is a rule with a value for each of its decisions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from compiler.analysis.threads import has_threads
from compiler.ir.expr import Load
from compiler.ir.stmt import Axis
from compiler.schedule.default import bind_to_threads
from compiler.schedule.rules import elementwise, rows, totals
from compiler.schedule.rules.nests import Nest, plain_nests
from compiler.schedule.rules.product_choice import ProductTile, best_product_tile, product_tiles
from compiler.schedule.rules.product_tiles import apply_product_tile
from compiler.schedule.rules.products import Product, match_product
from compiler.schedule.rules.register_tiles import apply_register_tile
from compiler.schedule.rules.shared_tiles import (
    SharedTile,
    apply_shared_tile,
    choose_shared_tile,
    plausible_shared_tiles,
)
from compiler.schedule.rules.steps import LEAST_WORK, Setting, epilogue_of
from compiler.schedule.rules.tile_axes import apply_tile_on_new_axes, join_rows, separate_groups
from compiler.schedule.rules.tile_choice import Tile, best_tile, plausible_tiles
from compiler.schedule.rules.window_choice import WindowTile, best_window_tile, window_tiles
from compiler.schedule.rules.window_tiles import apply_window_tile
from compiler.schedule.rules.windows import SlidingWindow, match_window
from compiler.schedule.state import Refusal, Schedule

# What each rule would have done, to follow "`block` is not ..."
DEEDS = {
    "transpose": "transposed through tiles",
    "vectors": "cut into runs of vectors",
    "padding": "filled and then copied",
    "rows": "computed row by row",
    "register-tile": "computed in register tiles",
    "product": "computed as a matrix product",
    "window": "computed from rows in shared memory",
    "totals": "added up in registers",
    "group-tile": "tiled in shared memory",
}


class Plan(NamedTuple):
    rule: str
    decisions: dict[str, int]
    apply: Callable[[], str]  # and say what was done
    estimate: float = 0.0  # of its cost, if the rule has one


class Mismatch(NamedTuple):
    """A rule that does not suit a nest."""

    rule: str
    reason: str


def usual_plans(sch: Schedule, nest: Nest, setting: Setting) -> Iterator[Plan | Mismatch]:
    """The best first."""
    if not nest.is_reduction:
        if not isinstance(turned := elementwise.match_transpose(nest, setting), str):
            yield _transpose(sch, nest, turned, setting, elementwise.usual_side(setting))
        elif turned:
            yield Mismatch("transpose", turned)
        if setting.is_gpu:
            yield Mismatch("vectors", "on a GPU, neighbouring work-items do what the lanes of a vector would")
        else:
            if elementwise.is_padding(nest):
                yield Plan("padding", {}, partial(elementwise.apply_padding, sch, nest, setting))
            yield _vectors(sch, nest, setting, elementwise.USUAL_CHUNK)
        return
    found = rows.match_rows(sch, nest, setting)
    is_packable = not setting.is_gpu and any(load.buffer.name in setting.constants for load in nest.operands)
    if isinstance(found, str):
        yield Mismatch("rows", found)
    elif is_packable and len(found.nests) <= 2 and len(nest.operands) > 1:
        yield Mismatch("rows", "an operand is constant, and is better packed for register tiles")
    else:
        yield _by_rows(
            sch, found, setting, (rows.usual_items if setting.is_gpu else rows.usual_vectors)(found, setting)
        )
    if setting.is_gpu:
        yield from _gpu_tiles(sch, nest, setting)
        shared = choose_shared_tile(nest, setting)
        yield Mismatch("group-tile", shared) if isinstance(shared, str) else _shared_tile(sch, nest, shared)
        if nest.reducing and nest.spatial:
            yield _totals(sch, nest, totals.usual_sharers(nest, setting), setting)
    else:
        epilogue = epilogue_of(sch, nest, nest.store.buffer)
        tile = best_tile(nest, setting, sch.block(epilogue) if epilogue else None)
        if not isinstance(tile, str) and (axes := separate_groups(nest) or join_rows(nest, tile)):
            yield Plan("register-tile", {}, partial(apply_tile_on_new_axes, sch, nest, axes, setting))
        yield Mismatch("register-tile", tile) if isinstance(tile, str) else _register_tile(sch, nest, tile, setting)


def _gpu_tiles(sch: Schedule, nest: Nest, setting: Setting) -> list[Plan]:
    """A convolution suits both rules. As a product it wastes transactions, and the more so the longer its stride."""
    plans, waste = [], 1
    if (window := match_window(sch, nest)) and (staged := best_window_tile(window, setting)):
        plans.append((staged.estimate, _window_tile(sch, window, staged, setting)))
        waste += window.stride
    product = match_product(sch, nest, setting.constants)
    if not isinstance(product, str) and (chosen := best_product_tile(product, setting)):
        plans.append((chosen.estimate * waste, _product_tile(sch, product, chosen)))
    return [plan for _, plan in sorted(plans, key=lambda pair: pair[0])]


def every_plan(sch: Schedule, setting: Setting, *, only_promising: bool = True) -> Iterator[Plan]:
    """What a search may choose from, for the function's largest nest. None is beyond the device's limits.

    A record may name one that today's estimates do not find promising, since it was measured.
    """
    nest = max(plain_nests(sch), key=lambda each: (each.points(), each.is_reduction), default=None)
    if nest is None or nest.points() < LEAST_WORK or has_threads(sch.original.body):
        return
    groups = [size for size in (8, 16, 32, 64, 128, 256) if size <= setting.largest_group]
    for size in groups if setting.is_gpu else ():
        yield Plan("plain", {"items": size}, partial(_plain, sch, size))
    if not nest.is_reduction:
        sides = (side for side in (4, 8, 16, 32) if not setting.is_gpu or side <= setting.largest_group)
        if not isinstance(turned := elementwise.match_transpose(nest, setting), str):
            yield from (_transpose(sch, nest, turned, setting, side) for side in sides)
        for chunk in () if setting.is_gpu else (512, 4096, 1 << 15, 1 << 18):
            yield _vectors(sch, nest, setting, chunk)
        return
    if not isinstance(found := rows.match_rows(sch, nest, setting), str):
        yield from (_by_rows(sch, found, setting, width) for width in (groups if setting.is_gpu else (1, 2, 4, 8)))
    if setting.is_gpu:
        yield from (_shared_tile(sch, nest, tile) for tile in plausible_shared_tiles(nest, setting))
        if not isinstance(product := match_product(sch, nest, setting.constants), str):
            yield from (_product_tile(sch, product, tile) for tile in islice(product_tiles(product, setting), 64))
        if window := match_window(sch, nest):
            yield from (_window_tile(sch, window, tile, setting) for tile in islice(window_tiles(window, setting), 32))
    elif nest.reducing:
        for tile, cycles in plausible_tiles(nest, setting, only_promising=only_promising):
            yield _register_tile(sch, nest, tile, setting)._replace(estimate=cycles)


def _plain(sch: Schedule, items: int) -> str:
    bind_to_threads(sch, items)
    return f"each independent iteration has a work-item, in groups of {items}."


def _transpose(sch: Schedule, nest: Nest, turned: tuple[Load, Axis], setting: Setting, side: int) -> Plan:
    return Plan("transpose", {"side": side}, partial(elementwise.apply_transpose, sch, nest, *turned, setting, side))


def _vectors(sch: Schedule, nest: Nest, setting: Setting, chunk: int) -> Plan:
    return Plan("vectors", {"chunk": chunk}, partial(elementwise.apply_vectors, sch, nest, setting, chunk))


def _by_rows(sch: Schedule, found: rows.Rows, setting: Setting, width: int) -> Plan:
    if setting.is_gpu:
        return Plan("rows", {"items": width}, partial(rows.apply_rows_on_gpu, sch, found, width))
    return Plan("rows", {"vectors": width}, partial(rows.apply_rows_on_cpu, sch, found, setting, width))


def _totals(sch: Schedule, nest: Nest, sharers: int, setting: Setting) -> Plan:
    apply = partial(_preferring_epilogue, sch, nest, partial(totals.apply_totals, sch, nest, sharers, setting))
    return Plan("totals", {"sharers": sharers}, apply)


def _register_tile(sch: Schedule, nest: Nest, tile: Tile, setting: Setting) -> Plan:
    decisions = {
        "across": nest.block.axes.index(tile.across),
        "lanes": tile.lanes,
        "vectors": tile.vectors,
        "down": nest.block.axes.index(tile.down or tile.across),
        "rows": tile.rows,
        "packed": int(bool(tile.packed)),
        "unrolled": int(tile.unrolls_window),
        "panels_first": int(tile.panels_first),
    }
    return Plan(
        "register-tile",
        decisions,
        partial(_preferring_epilogue, sch, nest, partial(apply_register_tile, sch, nest, tile, setting)),
    )


def _shared_tile(sch: Schedule, nest: Nest, tile: SharedTile) -> Plan:
    decisions = {
        **dict(zip(("items_y", "items_x"), tile.items.values(), strict=True)),
        **dict(zip(("each_y", "each_x", "each_z"), [*tile.each.values(), 1], strict=False)),
        "depth": tile.depth,
        "cached": int(tile.is_cached),
        "unrolled": tile.unrolled_steps,
    }
    return Plan(
        "group-tile", decisions, partial(_preferring_epilogue, sch, nest, partial(apply_shared_tile, sch, nest, tile))
    )


def _product_tile(sch: Schedule, product: Product, tile: ProductTile) -> Plan:
    apply = partial(_preferring_epilogue, sch, product.nest, partial(apply_product_tile, sch, product, tile))
    return Plan("product", tile.shape._asdict(), apply)


def _window_tile(sch: Schedule, window: SlidingWindow, tile: WindowTile, setting: Setting) -> Plan:
    apply = partial(_preferring_epilogue, sch, window.nest, partial(apply_window_tile, sch, window, tile, setting))
    return Plan("window", tile.shape._asdict(), apply)


def _preferring_epilogue(sch: Schedule, nest: Nest, apply: Callable[..., str]) -> str:
    """An epilogue cannot move in if it also needs something that is computed later."""
    try:
        with sch.attempt():
            return apply(with_epilogue=True)
    except Refusal as refusal:
        sch.decline(nest.block, f"what follows `{nest.block.name}` is not computed in its tiles", refusal.reason)
    return apply(with_epilogue=False)
