"""Primitives that choose where a temporary lives, and how its rows are spaced."""

from __future__ import annotations

from compiler.ir.expr import LARGEST_ALIGNMENT, AxisAlignment, Buffer, Scope, is_tagged_global
from compiler.ir.signature import storage_roots
from compiler.ir.visit import substitute_all
from compiler.schedule.legality import temporaries
from compiler.schedule.placing import require_plain_buffers
from compiler.schedule.queries import buffer_of
from compiler.schedule.state import BlockName, NotSupported, Refusal, Schedule, primitive

_SCOPES: dict[str, Scope] = {"global": "global", "shared": "shared", "shared.dyn": "shared", "local": "local"}


def read_scope(name: str) -> Scope:
    if is_tagged_global(name):
        return "global"
    if name not in _SCOPES:
        is_tvms = name.partition(".")[0] in ("warp", "wmma", "global", "m16n8k8", "metal", "texture")
        refusal = NotSupported if is_tvms else Refusal
        raise refusal(f"OpenCL has no memory called `{name}`", 'Use "global", "shared" or "local".')
    return _SCOPES[name]


@primitive
def set_scope(sch: Schedule, block: BlockName, buffer_index: int | str, storage_scope: str) -> None:
    """Moves the temporary that a block writes to another memory, and adds that memory to its name."""
    buffer, scope = buffer_of(sch, sch.block(block), buffer_index, writing=True), read_scope(storage_scope)
    if scope != buffer.scope:
        _relocate(sch, {buffer: sch.fresh_name(f"{buffer.name}_{scope}")}, scope)
    if scope == "shared":
        sch.group_wide.add(buffer.name)


@primitive
def set_buffer_scope(sch: Schedule, buffer: Buffer | list[Buffer], scope: Scope) -> None:
    """Moves a temporary or several, with their views, to global, shared or local memory."""
    _relocate(sch, {each: each.name for each in (buffer if isinstance(buffer, list) else [buffer])}, scope)


@primitive
def storage_align(
    sch: Schedule, block: BlockName, buffer_index: int | str, axis: int, factor: int, offset: int
) -> None:
    """Asks for padding between the rows of a temporary. It is added once the buffer has shrunk to the part in use."""
    buffer = buffer_of(sch, sch.block(block), buffer_index, writing=True)
    if not -len(buffer.shape) <= axis < len(buffer.shape):
        raise Refusal(f"`{buffer.name}` has no axis {axis}", "Count its axes from 0.")
    if not 0 < factor <= LARGEST_ALIGNMENT:
        raise Refusal(f"`factor` must be from 1 to {LARGEST_ALIGNMENT}", "Write `factor=32, offset=1`.")
    if buffer not in temporaries(sch):
        raise Refusal(f"`{buffer.name}` is a parameter, so its caller decides on its strides", "Use `cache_write`.")
    require_plain_buffers(sch, [buffer])
    new = AxisAlignment(axis % len(buffer.shape), factor, offset % factor)
    alignments = (*(each for each in buffer.alignments if each.axis != new.axis), new)
    body = substitute_all(sch.function.body, {buffer: buffer.replace(alignments=alignments)})
    sch.function = sch.function.replace(body=body)


def _relocate(sch: Schedule, names: dict[Buffer, str], scope: Scope) -> None:
    for buffer in names.keys() - temporaries(sch):
        raise Refusal(f"`{buffer.name}` is a parameter, so its caller decides where it lives", "Use `cache_write`.")
    views = {view: view.name for view, root in storage_roots(sch.function.body).items() if root in names}
    moved = {buffer: buffer.replace(scope=scope, name=name) for buffer, name in (names | views).items()}
    sch.function = sch.function.replace(body=substitute_all(sch.function.body, moved))
    sch.refilled.update([name for buffer, name in names.items() if buffer.name in sch.refilled])
