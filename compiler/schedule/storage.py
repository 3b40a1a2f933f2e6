"""Primitives that choose where a temporary lives."""

from __future__ import annotations

from compiler.ir.expr import Buffer, Scope
from compiler.ir.signature import storage_roots
from compiler.ir.visit import substitute_all
from compiler.schedule.legality import temporaries
from compiler.schedule.queries import buffer_of
from compiler.schedule.state import BlockName, NotSupported, Refusal, Schedule, primitive

_SCOPES: dict[str, Scope] = {"global": "global", "shared": "shared", "shared.dyn": "shared", "local": "local"}


def read_scope(name: str) -> Scope:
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
        _relocate(sch, buffer, scope, sch.fresh_name(f"{buffer.name}_{scope}"))
    if scope == "shared":
        sch.group_wide.add(buffer.name)


@primitive
def set_buffer_scope(sch: Schedule, buffer: Buffer, scope: Scope) -> None:
    """Moves a temporary, with its views, to global, shared or local memory."""
    _relocate(sch, buffer, scope, buffer.name)


def _relocate(sch: Schedule, buffer: Buffer, scope: Scope, name: str) -> None:
    if buffer not in temporaries(sch):
        raise Refusal(f"`{buffer.name}` is a parameter, so its caller decides where it lives", "Use `cache_write`.")
    views = [view for view, root in storage_roots(sch.function.body).items() if root is buffer]
    moved = {buffer: buffer.replace(scope=scope, name=name)} | {view: view.replace(scope=scope) for view in views}
    sch.function = sch.function.replace(body=substitute_all(sch.function.body, moved))
    if buffer.name in sch.refilled:
        sch.refilled.add(name)
