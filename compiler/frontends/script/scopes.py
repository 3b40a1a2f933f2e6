"""Gives the variables of one call of a function names of their own, so that all statements can share one scope."""

from __future__ import annotations

import ast
import copy


def local_names(function: ast.FunctionDef, call: int) -> dict[str, str]:
    stored = (node.id for node in ast.walk(function) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store)
    shared = {name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names}
    own = {*stored, *(each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg))}
    return {name: f"{name}__{call}" for name in own - shared}


def renamed(body: list[ast.stmt], names: dict[str, str]) -> list[ast.stmt]:
    """A copy. The parameters of a function or a lambda inside it hide the names around them."""
    body = copy.deepcopy(body)
    pending: list[tuple[ast.AST, dict[str, str]]] = [(stmt, names) for stmt in body]
    for node, visible in pending:
        if isinstance(node, ast.Name):
            node.id = visible.get(node.id, node.id)
        elif isinstance(node, ast.FunctionDef | ast.Lambda):
            hidden = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
            visible = {name: new for name, new in visible.items() if name not in hidden}
        pending += [(child, visible) for child in ast.iter_child_nodes(node)]
    return body


def as_written(name: str) -> str:
    written, mark, call = name.rpartition("__")
    return written if mark and call.isdecimal() else name
