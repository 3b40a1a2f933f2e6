"""Comparing trees by structure, origins aside."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import Any

from compiler.ir.expr import Binary, Buffer, Expr, IntConst, Var
from compiler.ir.module import LoopFunction
from compiler.ir.node import Node, field_names
from compiler.ir.stmt import Block, Reducer


def key(node: Any) -> Hashable:
    """A value that is equal for two expressions exactly when they are written alike, on the same variables."""
    kind: type = type(node)
    if kind is Var or kind is Buffer:
        return node  # type: ignore[no-any-return]
    if kind is IntConst:
        return (node.dtype, node.value)
    if isinstance(node, Binary):
        return (kind, node.dtype, key(node.left), key(node.right))
    if kind is tuple:
        return tuple(map(key, node))
    if isinstance(node, Node):
        return (kind, *(key(getattr(node, name)) for name in field_names(kind) if name != "origin"))
    return repr(node) if kind is float else node  # repr tells -0.0 from 0.0, and makes NaN equal itself


def same(left: Expr | tuple[Expr, ...], right: Expr | tuple[Expr, ...]) -> bool:
    if type(left) is IntConst and type(right) is IntConst:
        return left.value == right.value and left.dtype is right.dtype
    return left is right or (type(left) is type(right) and key(left) == key(right))


def function_key(function: LoopFunction) -> Hashable:
    """A value that is equal for two functions exactly when they differ in names alone."""
    numbers: dict[object, int] = {}

    def describe(node: Any) -> Hashable:
        kind: type = type(node)
        if kind is IntConst or not isinstance(node, (Node, Reducer, tuple)):
            return key(node)
        if isinstance(node, tuple):
            return tuple(map(describe, node))
        if kind is Var or kind is Buffer:
            if node in numbers:
                return (Var, numbers[node])
            numbers[node] = len(numbers)
        return (kind.__name__, *[describe(getattr(node, name)) for name in _telling_fields(kind)])

    return describe(function)


@cache
def _telling_fields(kind: type) -> list[str]:
    ignored = ("origin", "name") if kind in (Var, Buffer, Block, LoopFunction) else ("origin",)
    return [name for name in field_names(kind) if name not in ignored]
