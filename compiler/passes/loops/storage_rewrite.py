from __future__ import annotations

from dataclasses import dataclass

from compiler.analysis.threads import kernels, launch_nest
from compiler.common.side import Side
from compiler.ir import build
from compiler.ir.expr import Buffer
from compiler.ir.module import LoopFunction, Module
from compiler.ir.stmt import Allocate, For, Suite
from compiler.ir.visit import find, map_statements, mentioned, replace_statement, substitute_all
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
        body = function.body
        for kernel in kernels(function.body):
            if isinstance(kernel, For) and function.memory is Side.DEVICE:
                body = _take_turns(body, launch_nest(kernel)[-1], context)
        return body

    return module.map_bodies(rewrite)


def _take_turns(body: Suite, threads: For, context: Context) -> Suite:
    sizes = {
        stmt.buffer: size
        for stmt in find(threads.body, Allocate)
        if stmt.buffer.scope == "shared" and (size := build.int_value(stmt.buffer.shape[0]))
    }
    if sum(size * buffer.dtype.bytes for buffer, size in sizes.items()) <= context.profile.local_memory_bytes:
        return body
    uses = [mentioned(stmt) for stmt in threads.body]
    users = {buffer: [position for position, used in enumerate(uses) if buffer in used] for buffer in sizes}
    queues = _queues([_Tile(buffer, sizes[buffer], found[0], found[-1]) for buffer, found in users.items() if found])
    if not queues:
        return body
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
    return replace_statement(body, threads, (threads.replace(body=(*allocations, *substitute_all(rest, pools))),))


def _queues(tiles: list[_Tile]) -> list[list[_Tile]]:
    """Tiles of one type that are never in use together. The largest choose first, so the others cost nothing."""
    queues: list[list[_Tile]] = []
    for tile in sorted(tiles, key=lambda tile: -tile.size):
        queue = next((each for each in queues if all(_can_alternate(tile, other) for other in each)), None)
        if queue is None:
            queues.append([tile])
        else:
            queue.append(tile)
    return [sorted(queue, key=lambda tile: tile.first) for queue in queues if len(queue) > 1]


def _can_alternate(one: _Tile, other: _Tile) -> bool:
    return one.buffer.dtype is other.buffer.dtype and (one.last < other.first or other.last < one.first)
