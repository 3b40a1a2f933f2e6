"""Primitives that choose where a temporary lives."""

from __future__ import annotations

from compiler.ir.expr import Buffer, Scope
from compiler.ir.signature import storage_roots
from compiler.ir.visit import substitute_all
from compiler.schedule.legality import temporaries
from compiler.schedule.state import Refusal, Schedule, primitive


@primitive
def set_buffer_scope(sch: Schedule, buffer: Buffer, scope: Scope) -> None:
    """Moves a temporary, with its views, to global, shared or local memory."""
    if buffer not in temporaries(sch):
        raise Refusal(f"`{buffer.name}` is a parameter, so its caller decides where it lives", "Use `cache_write`.")
    moved = [buffer, *(view for view, root in storage_roots(sch.function.body).items() if root is buffer)]
    body = substitute_all(sch.function.body, {each: each.replace(scope=scope) for each in moved})
    sch.function = sch.function.replace(body=body)
