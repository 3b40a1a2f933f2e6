"""Cuts a long function into sections, and has each scheduled as if it were the whole.

A primitive looks at all of its function, and each step of the trace shows all of it. So without sections, ten times as
many nests would take a hundred times as long.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from compiler.analysis.threads import has_threads
from compiler.ir.expr import Buffer, IntConst, Load, Var
from compiler.ir.module import LoopFunction
from compiler.ir.signature import size_vars
from compiler.ir.stmt import Allocate, Assert, Block, For, Let, Stmt, Suite, View, Window
from compiler.ir.visit import contains, declared, mentioned, statements, used_vars, written_buffers
from compiler.schedule.state import Remark, Schedule

MOST_NESTS = 16  # in one section. A function with no more than these is not cut at all

Name = Var | Buffer


def count_nests(function: LoopFunction) -> int:
    """Those that have no threads yet."""
    return sum(map(_awaits_threads, function.body))


def sections(sch: Schedule) -> Iterator[None]:
    """For the length of each iteration, `sch.function` is one section. Afterwards it is the whole function again.

    To a section, a temporary that another one uses too is a parameter, so it stays as it is.
    """
    whole = sch.function
    if count_nests(whole) <= MOST_NESTS:
        yield
        return
    text = f"the nests are scheduled in sections of about {MOST_NESTS} at most, and each step shows only its section."
    sch.remarks.append(Remark(text, whole.origin))
    head, rest = _head_and_rest(whole)
    declarations = {name: stmt for stmt in head for name in declared(stmt)}
    order = {name: position for position, name in enumerate((*whole.params, *declarations))}
    runs = list(_runs(rest, _uses(whole, head, rest)))
    done = _shared(head, Counter(name for _, used in runs for name in used))
    shared, sch.reserved = set(done), _names(whole.body) | {param.name for param in whole.params}
    for run, used in runs:
        params, start = [], []
        for name in sorted(used & order.keys(), key=order.__getitem__):
            stmt = declarations.get(name)
            if stmt is None or (stmt in shared and isinstance(stmt, Allocate)):
                params.append(name)
            else:
                start.append(stmt)
        sch.function = whole.replace(params=tuple(params), body=(*start, *run))
        yield
        done += (stmt for stmt in sch.function.body if stmt not in shared)
        sch.reserved |= _names(sch.function.body)
    sch.function, sch.reserved = whole.replace(body=tuple(done)), set()


def _is_nest(stmt: Stmt) -> bool:
    return isinstance(stmt, For | Block)


def _awaits_threads(stmt: Stmt) -> bool:
    return _is_nest(stmt) and not has_threads(stmt)


def _names(body: Suite) -> set[str]:
    named = (stmt for stmt in statements(body) if isinstance(stmt, Block | Allocate))
    return {stmt.name if isinstance(stmt, Block) else stmt.buffer.name for stmt in named}


def _head_and_rest(function: LoopFunction) -> tuple[Suite, Suite]:
    """The head is the declarations at the top, and the later allocations that could as well stand there."""

    def only_declares(stmt: Stmt) -> bool:
        return isinstance(stmt, Allocate | View | Window | Let | Assert) and not contains(stmt, Load)

    def can_rise(stmt: Stmt) -> bool:
        return isinstance(stmt, Allocate) and all(type(size) is IntConst or size in sizes for size in stmt.buffer.shape)

    top, sizes = tuple(takewhile(only_declares, function.body)), set(size_vars(function))
    below = function.body[len(top) :]
    return (*top, *filter(can_rise, below)), tuple(stmt for stmt in below if not can_rise(stmt))


def _uses(function: LoopFunction, head: Suite, rest: Suite) -> list[set[Name]]:
    """The names that each statement of the rest uses, and those that their declarations use in turn."""
    needs: dict[Name, set[Name]] = {}
    for param in function.params:
        for size in used_vars(param.shape) if isinstance(param, Buffer) else ():
            needs.setdefault(size, {param})

    def with_needs(names: set[Name]) -> set[Name]:
        return names.union(*(needs[name] for name in names if name in needs))

    for stmt in head:
        needs |= dict.fromkeys(declared(stmt), with_needs(mentioned(stmt)))
    return [with_needs(mentioned(stmt)) for stmt in rest]


def _runs(rest: Suite, uses: list[set[Name]]) -> Iterator[tuple[Suite, set[Name]]]:
    """Each section's statements, and the names that they use.

    A section ends as soon as nothing later uses what it writes, or else when it is full. It never ends between two
    loose statements, or while a name that it declares or a buffer outside global memory is still in use.
    """
    last_use = {name: position for position, used in enumerate(uses) for name in used}
    start = nests = must_reach = should_reach = 0
    for position, stmt in enumerate(rest):
        private = (name for name in uses[position] if isinstance(name, Buffer) and name.scope != "global")
        bound = (*private, *(() if _is_nest(stmt) else declared(stmt)))
        must_reach = max([must_reach, *(last_use.get(name, 0) for name in bound)])
        should_reach = max([should_reach, *(last_use[buffer] for buffer in written_buffers(stmt))])
        nests += _awaits_threads(stmt)
        may_end = position >= must_reach and any(map(_is_nest, rest[position : position + 2]))
        if position == len(rest) - 1 or (may_end and (position >= should_reach or nests >= MOST_NESTS)):
            yield rest[start : position + 1], set().union(*uses[start : position + 1])
            start, nests, should_reach = position + 1, 0, 0


def _shared(head: Suite, users: Counter[Name]) -> list[Stmt]:
    """What stays at the top. A declaration that only one section uses moves into that section."""
    kept: list[Stmt] = []
    needed: set[Name] = set()
    for stmt in reversed(head):
        if isinstance(stmt, Assert) or any(users[name] > 1 or name in needed for name in declared(stmt)):
            kept.append(stmt)
            needed |= mentioned(stmt)
    return kept[::-1]
