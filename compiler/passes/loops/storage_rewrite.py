from __future__ import annotations

from bisect import bisect, insort
from collections import defaultdict
from dataclasses import dataclass

from compiler.analysis.threads import kernels, launch_nest
from compiler.common.side import Side
from compiler.ir import build
from compiler.ir.expr import Buffer, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.stmt import Allocate, For, Suite
from compiler.ir.visit import find, map_statements, mentioned, replace_statements, substitute_all
from compiler.passes.base import Context, compiler_pass
from compiler.passes.loops.flatten_buffer import FLAT_BUFFERS


@dataclass(frozen=True)
class _Tile:
    buffer: Buffer
    size: int
    first: int  # of the kernel's statements that use it
    last: int


@compiler_pass("StorageRewrite", requires=[FLAT_BUFFERS])
def storage_rewrite(module: Module, context: Context) -> Module:
    """Let shared buffers take turns in one piece of memory, where a kernel would not fit otherwise.

    A tile that is no longer needed leaves room for the next. The price is a barrier, since the last reader of the old
    tile must finish before the first writer of the new one starts, and ThreadSync will add it. So a kernel that fits
    in the device's shared memory is left as it is.
    """
    if "ThreadSync" in context.options.disable_pass:
        return module

    def rewrite(function: LoopFunction) -> Suite:
        insides = [launch_nest(kernel)[-1] for kernel in kernels(function.body) if function.memory is Side.DEVICE]
        return replace_statements(function.body, {each: (_take_turns(each, context),) for each in insides})

    return module.map_bodies(rewrite)


def _take_turns(threads: For, context: Context) -> For:
    sizes = {
        stmt.buffer: size
        for stmt in find(threads.body, Allocate)
        if stmt.buffer.scope == "shared" and (size := build.int_value(stmt.buffer.shape[0]))
    }
    if sum(size * buffer.dtype.bytes for buffer, size in sizes.items()) <= context.profile.local_memory_bytes:
        return threads
    users: dict[Var | Buffer, list[int]] = defaultdict(list)
    for position, stmt in enumerate(threads.body):
        for name in mentioned(stmt):
            users[name].append(position)
    queues = _queues([_Tile(each, sizes[each], users[each][0], users[each][-1]) for each in sizes if users[each]])
    if not queues:
        return threads
    pools: dict[Buffer, Buffer] = {}
    for queue in queues:
        largest = max(queue, key=lambda tile: tile.size).buffer
        pool = largest.replace(name="_then_".join(tile.buffer.name for tile in queue[:3]))
        pools |= {tile.buffer: pool for tile in queue}
        context.remark(f"{', '.join(f'`{tile.buffer.name}`' for tile in queue)} take turns in `{pool.name}`.")
    rest = map_statements(
        threads.body, lambda stmt: () if isinstance(stmt, Allocate) and stmt.buffer in pools else stmt
    )
    allocations = (Allocate(pool, origin=pool.origin) for pool in dict.fromkeys(pools.values()))
    return threads.replace(body=(*allocations, *substitute_all(rest, pools)))


def _queues(tiles: list[_Tile]) -> list[list[_Tile]]:
    """Tiles of one type that are never in use together. The largest choose first, so the others cost nothing."""
    queues: list[list[_Tile]] = []
    for tile in sorted(tiles, key=lambda tile: -tile.size):
        queue = next((each for each in queues if _has_room(each, tile)), None)
        if queue is None:
            queues.append([tile])
        else:
            insort(queue, tile, key=lambda each: each.first)
    return [queue for queue in queues if len(queue) > 1]


def _has_room(queue: list[_Tile], tile: _Tile) -> bool:
    """A queue is in the order of use, so only the two tiles that would be its neighbours can be in the way."""
    place = bisect(queue, tile.first, key=lambda each: each.first)
    neighbours = queue[max(place - 1, 0) : place + 1]
    is_apart = all(each.last < tile.first or tile.last < each.first for each in neighbours)
    return is_apart and tile.buffer.dtype is queue[0].buffer.dtype
