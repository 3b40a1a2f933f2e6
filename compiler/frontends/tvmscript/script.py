"""Finds the module in a whole script, where it may stand inside a test function."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.tvmscript.source import Source
from compiler.ir.origin import fault

_DECORATOR = re.compile(r"[\w.]*\b(prim_func|ir_module|function)\b")


class Unwrapped(NamedTuple):
    statements: list[ast.stmt]  # those of the suites around the module, outermost first
    wrappers: list[ast.stmt]  # the functions, classes and other statements that those suites belong to


def unwrap(source: Source) -> Unwrapped:
    """A module at the top comes before any that stands deeper, such as the one that a test expects."""
    found, body = Unwrapped([], []), source.tree.body
    while not any(map(is_definition, body)):
        holders = [(stmt, suite) for stmt in body for suite in _suites(stmt) if _first_definition(suite)]
        if not holders:
            break
        if len(holders) > 1:
            first, second = (_first_definition(suite) for _, suite in holders[:2])
            assert first and second
            raise second_module(source, first, second)
        wrapper, suite = holders[0]
        position = body.index(wrapper)
        before, after = body[:position], body[position + 1 :]
        if isinstance(wrapper, ast.FunctionDef):  # it is called once all the names around it are set
            before, after = before + after, []
        found.statements.extend([*before, wrapper])
        found.wrappers.append(wrapper)
        body = suite + after
    return Unwrapped(found.statements + body, found.wrappers)


def second_module(source: Source, first: ast.stmt, second: ast.stmt) -> DiagnosticError:
    message = "This is a second module, and only one can be compiled."
    related = [(source.origin(first), "This is the first.")]
    return fault(source.origin(second), "syntax", message, "Keep the one that you want, and delete the other.", related)


def names_set_by(stmt: ast.stmt) -> Iterator[str]:
    """Of a function, its parameters."""
    if isinstance(stmt, ast.FunctionDef):
        yield from (node.arg for node in ast.walk(stmt.args) if isinstance(node, ast.arg))
    elif not isinstance(stmt, ast.ClassDef):
        yield from (node.id for node in ast.walk(stmt) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store)


def lines_of(stmt: ast.stmt) -> range:
    first = min(node.lineno for node in (stmt, *getattr(stmt, "decorator_list", [])))
    return range(first, (stmt.end_lineno or stmt.lineno) + 1)


def is_definition(stmt: ast.stmt) -> bool:
    return any(_DECORATOR.match(ast.unparse(each)) for each in getattr(stmt, "decorator_list", []))


def _first_definition(body: Sequence[ast.stmt]) -> ast.stmt | None:
    nodes = (node for stmt in body for node in ast.walk(stmt))
    return next((node for node in nodes if isinstance(node, ast.stmt) and is_definition(node)), None)


def _suites(stmt: ast.stmt) -> list[list[ast.stmt]]:
    return [getattr(stmt, name, []) for name in ("body", "orelse")]
