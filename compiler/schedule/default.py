"""The plain schedule, for what no rule suits: one work-item for each independent iteration, and the rest left serial.

It is always safe, since it is made of checked primitives and falls back on a single work-item when they refuse.
"""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import takewhile

from compiler.analysis.dependence import carried_dependences
from compiler.analysis.polynomial import Polynomial, index_polynomial
from compiler.analysis.threads import has_threads
from compiler.ir import build
from compiler.ir import stmt as s
from compiler.ir.expr import Buffer, Call, Div, Load, Scope, Select, Var
from compiler.ir.visit import contains, declared, find, mentioned, own_expressions, suites, used_vars, walk
from compiler.schedule.decompose import decompose_reduction
from compiler.schedule.inline import Definition, compute_inline, match_definition
from compiler.schedule.inverse import is_unit
from compiler.schedule.legality import axis_loops, innermost_block, own_accesses, temporaries, true_dependences
from compiler.schedule.loops import add_unit_loop, fuse, reorder, split
from compiler.schedule.moving import reverse_compute_at
from compiler.schedule.sections import MOST_NESTS, count_nests, sections
from compiler.schedule.state import BlockName, Refusal, Schedule
from compiler.schedule.storage import set_buffer_scope
from compiler.schedule.threads import bind

GROUP_SIZE = 256
_LARGEST_INLINED = 400  # nodes


def inline_temporaries(sch: Schedule) -> None:
    """Removes a temporary wherever that repeats little work, so that a chain of elementwise steps is one nest."""
    while True:
        before = count_nests(sch.function)
        for _ in sections(sch):
            _inline_in_section(sch)
        if before <= MOST_NESTS or count_nests(sch.function) > before // 2:
            return  # otherwise it is worth trying again, for the temporaries that lay between two sections


def _inline_in_section(sch: Schedule) -> None:
    for handle in _unbound_blocks(sch):
        with suppress(Refusal):  # it is a reduction, or in some other way no plain definition
            definition = match_definition(sch, sch.block(handle))
            if definition.store.buffer in temporaries(sch) and (why := _inline_if_cheap(sch, handle, definition)):
                what = f"`{definition.store.buffer.name}` is stored, and not computed where it is read"
                sch.decline(definition.block, what, why, while_exists=handle.name)


def _inline_if_cheap(sch: Schedule, handle: BlockName, definition: Definition) -> str:
    """Returns why it did not, if it did not."""
    try:
        if not (why := _cost_of_inlining(sch, definition)):
            compute_inline(sch, handle)
    except Refusal as refusal:
        return refusal.reason
    return why


def _cost_of_inlining(sch: Schedule, definition: Definition) -> str:
    """What makes it a bad idea. Empty if nothing does."""
    buffer = definition.store.buffer
    uses = [access for access in sch.accesses if access.buffer is buffer and not access.writes]
    if buffer.scope != "global":
        return f"the program gives it the scope `{buffer.scope}`"
    if buffer.alignments:
        return "the schedule aligns its rows"
    if any(has_threads(use.place.path[0]) for use in uses):
        return "a nest that is bound to threads already reads it"
    nodes = list(walk(definition.value))
    if len(nodes) > _LARGEST_INLINED:
        return f"its formula has more than {_LARGEST_INLINED} parts"
    is_cheap = sum(isinstance(node, Load) for node in nodes) <= 1 and not any(
        isinstance(node, Call | Div | Select) for node in nodes
    )
    if len(uses) != 1:
        return "" if is_cheap and len(nodes) < 20 else f"{len(uses)} places read it, and each would repeat the work"
    if is_cheap:
        return ""
    if (reader := innermost_block(uses[0])) is None:
        return "its reader is in no block, so nothing says how often it reads each element"
    is_spatial = all(axis.kind == "spatial" for axis in reader.axes)
    return "" if is_spatial else f"`{reader.name}` reduces over it, and might compute each element many times"


def attach_epilogues(sch: Schedule) -> None:
    """Moves an elementwise block in after the reduction that it reads, to use each total while it is at hand."""
    for handle in _unbound_blocks(sch):
        block = sch.block(handle)
        try:
            if loop := _epilogue_loop(sch, block):
                reverse_compute_at(sch, handle, loop.var)
        except Refusal as refusal:
            sch.decline(block, f"`{block.name}` does not join the kernel of the reduction before it", refusal.reason)


def _epilogue_loop(sch: Schedule, block: s.Block) -> s.For | None:
    """The innermost spatial loop of the nest just before the block, if the block has one point for each of its own."""
    body, root = sch.function.body, sch.place(block).path[0]
    if any(axis.kind != "spatial" for axis in block.axes) or len(list(find(root, s.Block))) > 1:
        return None
    read = {access.buffer for access in own_accesses(sch, block) if not access.writes}
    earlier = body[: body.index(root)]
    writes = [each for each in sch.accesses if each.writes and each.buffer in read and each.place.path[0] in earlier]
    producer = innermost_block(writes[-1]) if writes else None
    if producer is None or has_threads(nest := writes[-1].place.path[0]):
        return None
    reducing = {loop for each in find(nest, s.Block) for loop in axis_loops(sch, each, reducing=True)}
    spatial = list(takewhile(lambda loop: loop not in reducing, sch.place(producer).loops))
    if not reducing or not spatial:
        return None
    if _iterations(spatial) != _iterations(sch.place(block).loops):
        # A broadcast, as in softmax, has more work-items to offer in a kernel of its own.
        raise Refusal(f"it does not have one point for each total of `{producer.name}`", "Leave it apart.")
    return spatial[-1]


def _iterations(loops: list[s.For]) -> Polynomial:
    return math.prod((index_polynomial(build.extent(loop)) for loop in loops), start=Polynomial.of(1))


def hoist_inits(sch: Schedule, handles: list[BlockName]) -> None:
    """Takes each `T.init` out of its reduce loops, once they are the innermost, so that no step has to test for it."""
    for handle in handles:
        block = sch.block(handle)
        reducing = axis_loops(sch, block, reducing=True) if contains(block, s.Init) else []
        if reducing and reducing == sch.place(block).loops[-len(reducing) :]:
            with suppress(Refusal):
                decompose_reduction(sch, handle, reducing[0].var)


def _unbound_blocks(sch: Schedule) -> list[BlockName]:
    unbound = tuple(stmt for stmt in sch.function.body if not has_threads(stmt))
    return [BlockName(block.name) for block in find(unbound, s.Block)]


def bind_to_threads(sch: Schedule, largest_group: int, *, hand_bound: bool = False) -> None:
    """Makes a kernel of everything that touches memory and is not in one yet."""
    unbound = _unbound_blocks(sch)
    attach_epilogues(sch)
    hoist_inits(sch, unbound)
    while run := _next_run(sch.function.body, hand_bound=hand_bound):
        outermost = run[0].var if len(run) == 1 and isinstance(run[0], s.For) else add_unit_loop(sch, run)
        nest = sch.loop(outermost)
        independent = _independent_loops(sch, nest)
        for chosen in (independent, independent[:1]) if independent else ():
            try:
                with sch.attempt():
                    _spread(sch, outermost, chosen, min(GROUP_SIZE, largest_group))
                break
            except Refusal as refusal:
                names = " and ".join(f"`{loop.name}`" for loop in chosen)
                sch.decline(
                    nest, f"{names} cannot be spread over work-items{' together' * (len(chosen) > 1)}", refusal.reason
                )
        else:
            what = "the statements outside any loop" if is_unit(nest) else f"all of `{outermost.name}`"
            what = next((f"all of `{block.name}`" for block in find(nest, s.Block)), what)
            sch.decline(nest, f"a single work-item runs {what}", "none of its loops can be spread over several")
            unit = outermost if is_unit(sch.loop(outermost)) else add_unit_loop(sch, outermost)
            _choose_scopes(sch, unit, is_parallel=False)
            bind(sch, unit, "threadIdx.x")
    hoist_inits(sch, unbound)  # spreading has moved more reduce loops inward


def _next_run(suite: s.Suite, *, hand_bound: bool) -> s.Suite:
    """The first statements that should become one kernel.

    In a function that its author has bound, only whole nests are taken: a stray access is theirs to explain.
    """
    for position, stmt in enumerate(suite):
        if (isinstance(stmt, s.For) and stmt.thread) or not _touches_memory(stmt):
            continue
        is_wrapper = (
            isinstance(stmt, s.Block)
            and not stmt.axes
            and not contains(own_expressions(stmt), Load)
            and contains(stmt, s.For)
        )
        if (
            has_threads(stmt)
            or any(contains(stmt, kind) for kind in (s.CallFunction, s.CallLibrary, s.LaunchKernel, s.Copy))
            or is_wrapper
            or (isinstance(stmt, s.Init) and contains(stmt, s.Block))
        ):
            if run := next(filter(None, (_next_run(inner, hand_bound=hand_bound) for inner in suites(stmt))), ()):
                return run
        elif isinstance(stmt, s.For | s.Block):
            return (stmt,)
        elif not hand_bound:
            return _loose_run(suite[position:])
    return ()


def _loose_run(suite: s.Suite) -> s.Suite:
    """Statements outside any loop share a kernel, which lasts for as long as a value that they read is in use."""
    end = 0
    live: set[Var | Buffer] = set()
    for position, stmt in enumerate(suite):
        adjoins = position == end and not isinstance(
            stmt, s.For | s.Allocate | s.View | s.Window | s.Assert | s.CallFunction | s.CallLibrary
        )
        if adjoins or not live.isdisjoint(mentioned(stmt)):
            live.update(name for each in suite[end : position + 1] for name in declared(each))
            end = position + 1
    return suite[:end]


def _touches_memory(stmt: s.Stmt) -> bool:
    return contains(stmt, s.Store) or contains(stmt, Load)


def _independent_loops(sch: Schedule, outermost: s.For) -> list[Var]:
    chain = [outermost]
    while len(chain[-1].body) == 1 and isinstance(inner := chain[-1].body[0], s.For):
        chain.append(inner)
    if is_unit(outermost) and len(chain) == 1:
        return []
    if contains(outermost, s.Barrier):
        _stays_serial(sch, outermost, "it holds a barrier, which would mean something else among new work-items")
        return []
    found: list[Var] = []
    for loop in chain:
        bounds = (loop.start, loop.stop)
        if contains(bounds, Load) or not used_vars(bounds).isdisjoint(each.var for each in chain):
            _stays_serial(sch, loop, "its length is not known before the launch")
            return found
        if found and loop.kind in ("vectorized", "unroll"):
            sch.decline(loop, f"`{loop.var.name}` is not bound to threads", f"it is marked `T.{loop.kind}`")
            return found
        if dependence := next(true_dependences(sch, loop, within=outermost), None):
            _stays_serial(sch, loop, dependence.describe())
        else:
            found.append(loop.var)
    _explain_inner_loops(sch, chain[-1])
    return found


def _explain_inner_loops(sch: Schedule, last: s.For) -> None:
    """The chain has ended here. Around a reduce loop that is the doing of `hoist_inits`."""
    for loop in (stmt for stmt in last.body if isinstance(stmt, s.For) and not is_unit(stmt)):
        if total := next((each for each in find(loop, s.Block) if loop in axis_loops(sch, each, reducing=True)), None):
            names = " and ".join(dict.fromkeys(f"`{store.buffer.name}`" for store in find(total, s.Store)))
            _stays_serial(sch, loop, f"it reduces into {names}, so each step needs the total so far")
        else:
            _stays_serial(sch, loop, f"it is not alone inside `{last.var.name}`, and only a perfect nest is spread")


def _stays_serial(sch: Schedule, loop: s.For, why: str) -> None:
    sch.decline(loop, f"`{loop.var.name}` stays serial", why)


def _spread(sch: Schedule, outermost: Var, chosen: list[Var], largest_group: int) -> None:
    around = [loop.var for loop in sch.place(sch.loop(chosen[-1])).loops]
    serial = [loop for loop in around[around.index(outermost) :] if loop not in chosen]
    if serial:
        reorder(sch, *chosen, *serial)
    _choose_scopes(sch, chosen[0], is_parallel=True)
    fused = fuse(sch, *chosen) if len(chosen) > 1 else chosen[0]
    count = build.int_value(build.extent(sch.loop(fused)))
    size = largest_group if count is None else min(largest_group, 1 << max(count - 1, 0).bit_length())
    group, item = split(sch, fused, factors=[None, size])
    bind(sch, group, "blockIdx.x")
    bind(sch, item, "threadIdx.x")


def _choose_scopes(sch: Schedule, kernel: Var, *, is_parallel: bool) -> None:
    """A temporary that only this kernel uses is each work-item's own. One that kernels hand on must be global."""
    loop, allocated = sch.loop(kernel), temporaries(sch)
    inner = {stmt.buffer for stmt in find(loop, s.Allocate)}
    used_outside = {access.buffer for access in sch.accesses if not access.is_inside(loop)}
    wanted: dict[Buffer, Scope] = {}
    for buffer in dict.fromkeys(access.buffer for access in sch.accesses if access.is_inside(loop)):
        if buffer in inner:
            wanted[buffer] = "global" if buffer.scope == "global" else "local"
        elif buffer in allocated:
            confined = buffer not in used_outside
            relaunched = any(isinstance(stmt, s.For | s.While) for stmt in sch.place(loop).path[:-1])
            if (
                relaunched
                and is_parallel
                and any(each.write.buffer is buffer for each in carried_dependences(loop, sch.accesses))
            ):
                raise Refusal(f"`{buffer.name}` may carry values from one launch to the next", "Leave the nest serial.")
            wanted[buffer] = (
                "local" if confined and not relaunched and (is_parallel or buffer.scope != "global") else "global"
            )
    for scope in dict.fromkeys(wanted.values()):
        if moving := [buffer for buffer in wanted if wanted[buffer] == scope != buffer.scope]:
            set_buffer_scope(sch, moving if len(moving) > 1 else moving[0], scope)
