"""Picks a schedule's statements out of a script, which also makes data, builds and prints."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence

_RESULTS = ("mod", "trace", "show")  # asking a schedule for these changes nothing
_ONLY_LOOK = ("verify_trace_roundtrip",)  # the last line of TVM's tests of schedules


def mentioned(node: ast.AST, functions: Mapping[str, ast.FunctionDef]) -> set[str]:
    """The names that it reads, also inside the functions that it names, other than for a schedule's result."""
    found: set[str] = set()
    pending = list(_read(node))
    for name in pending:
        if name not in found:
            found.add(name)
            if function := functions.get(name):
                own = {*_stored(function), *(each.arg for each in ast.walk(function) if isinstance(each, ast.arg))}
                pending += [each for each in _read(function) if each not in own]
    return found


def with_what_they_need(
    wanted: Collection[ast.stmt],
    executed: Sequence[ast.stmt],
    functions: Mapping[str, ast.FunctionDef],
    given: Collection[str],
) -> list[ast.stmt]:
    """The wanted statements, and those before them that set the names which they read, but for the `given` ones."""
    kept, needed = [], set[str]()
    for stmt in reversed(executed):
        sets = _sets(stmt)
        if stmt in wanted or not needed.isdisjoint(sets):
            kept.append(stmt)
            if isinstance(stmt, ast.Assign | ast.AnnAssign | ast.FunctionDef | ast.Import | ast.ImportFrom):
                needed -= sets
            if not isinstance(stmt, ast.FunctionDef):  # what a function reads counts where it is called
                needed |= mentioned(stmt, functions).difference(given)
    return kept[::-1]


def _read(node: ast.AST) -> Iterator[str]:
    pending = [node]
    for each in pending:
        match each:
            case ast.Attribute(ast.Name(), attribute) if attribute in _RESULTS:
                pass
            case ast.Call(ast.Name(name)) if name in _ONLY_LOOK:
                pass
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                yield name
                pending += ast.iter_child_nodes(each)
            case _:
                pending += ast.iter_child_nodes(each)


def _stored(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def _sets(stmt: ast.stmt) -> set[str]:
    """The names that it gives a value to, or whose list it changes."""
    match stmt:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return {name}
        case ast.Import(aliases) | ast.ImportFrom(_, aliases):
            return {alias.asname or alias.name.partition(".")[0] for alias in aliases}
    changed = _stored(stmt)
    for node in ast.walk(stmt):
        match node:
            case ast.Subscript(ast.Name(name), _, ast.Store()):
                changed.add(name)
            case ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "insert" | "pop" | "reverse" | "sort")):
                changed.add(name)
    return changed
