"""Questions that a schedule asks about its function. They change nothing, and leave no step in the trace."""

from __future__ import annotations

from collections.abc import Iterator

from compiler.ir.expr import Buffer, Var
from compiler.ir.stmt import Allocate, Block, For, Init, Suite
from compiler.ir.visit import find, statements, suites
from compiler.schedule.legality import own_accesses, temporaries
from compiler.schedule.state import BlockName, Refusal, Schedule

ROOT = BlockName("root")


def get_loops(sch: Schedule, block: BlockName) -> list[Var]:
    """The loops around a block. The root has none, so it gives those inside it, in the order written."""
    if block == ROOT:
        return [loop.var for loop in find(sch.function.body, For)]
    loops: list[Var] = []
    for stmt in sch.path(sch.block(block))[:-1]:
        loops = [] if isinstance(stmt, Block) else [*loops, stmt.var] if isinstance(stmt, For) else loops
    return loops


def get_child_blocks(sch: Schedule, block_or_loop: BlockName | Var) -> list[BlockName]:
    parent = block_or_loop
    holder = sch.loop(parent) if isinstance(parent, Var) else sch.function if parent == ROOT else sch.block(parent)
    return list(_outermost_blocks(holder.body))


def _outermost_blocks(suite: Suite) -> Iterator[BlockName]:
    for stmt in suite:
        if isinstance(stmt, Block):
            yield BlockName(stmt.name)
        else:
            for inner in suites(stmt):
                yield from _outermost_blocks(inner)


def get_producers(sch: Schedule, block: BlockName) -> list[BlockName]:
    """The blocks before this one that write what it reads or writes."""
    own = sch.block(block)
    used = {access.buffer for access in own_accesses(sch, own)}
    blocks = _siblings(sch, own)
    return _touching(sch, blocks[: blocks.index(own)], used, writing=True)


def get_consumers(sch: Schedule, block: BlockName) -> list[BlockName]:
    """The blocks after this one that read what it writes."""
    own = sch.block(block)
    blocks = _siblings(sch, own)
    written = set(buffers_of(sch, own, writing=True))
    return _touching(sch, blocks[blocks.index(own) + 1 :], written, writing=False)


def get_output_blocks(sch: Schedule, scope_block: BlockName) -> list[BlockName]:
    """The blocks that write a parameter."""
    outputs = {access.buffer for access in sch.accesses} - temporaries(sch)
    children = [sch.block(child) for child in get_child_blocks(sch, scope_block)]
    return [BlockName(child.name) for child in children if outputs.intersection(buffers_of(sch, child, writing=True))]


def _siblings(sch: Schedule, block: Block) -> list[Block]:
    """The children of the block around this one, or of the root."""
    parents = [BlockName(stmt.name) for stmt in sch.place(block).path[:-1] if isinstance(stmt, Block)]
    return [sch.block(child) for child in get_child_blocks(sch, parents[-1] if parents else ROOT)]


def _touching(sch: Schedule, blocks: list[Block], buffers: set[Buffer], *, writing: bool) -> list[BlockName]:
    uses = [each for each in sch.accesses if each.buffer in buffers and each.writes == writing]
    return [BlockName(block.name) for block in blocks if any(use.is_inside(block) for use in uses)]


def buffers_of(sch: Schedule, block: Block, *, writing: bool) -> list[Buffer]:
    """As TVM infers `T.reads` and `T.writes`: in order of use, and without the read of a total that `T.init` starts."""
    own = own_accesses(sch, block)
    hidden = {stmt.buffer for stmt in statements(block) if isinstance(stmt, Allocate)}
    if not writing:
        hidden |= {each.buffer for each in own if each.writes and any(isinstance(s, Init) for s in each.place.path)}
    return list(dict.fromkeys(each.buffer for each in own if each.writes == writing and each.buffer not in hidden))


def buffer_of(sch: Schedule, block: Block, which: int | str, *, writing: bool) -> Buffer:
    """By its number or its name."""
    buffers = buffers_of(sch, block, writing=writing)
    for number, buffer in enumerate(buffers):
        if which in (number, buffer.name):
            return buffer
    listed = ", ".join(f"{number} is `{buffer.name}`" for number, buffer in enumerate(buffers)) or "there is none"
    verb = "writes" if writing else "reads"
    raise Refusal(f"`{block.name}` {verb} no buffer {which!r}", f"Of the buffers that it {verb}, {listed}.")
