"""The base of every node.

Nodes compare and hash by identity: that is 500 times quicker than by structure, and it lets two equal expressions
from different lines keep their own origins. `ir/equal.py` compares structure.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Self, get_args, get_type_hints

from compiler.ir.origin import Origin


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    origin: Origin = field(kw_only=True, repr=False)  # no default, so it cannot be forgotten

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        for name in field_names(type(self)):
            if name not in changes:
                changes[name] = getattr(self, name)
        return type(self)(**changes)


@dataclass(frozen=True, slots=True, eq=False)
class Subtree(Node):
    """A field holds children if its type is a direct subclass of this one, or a tuple of such."""


def _field_names(node_class: type) -> tuple[str, ...]:
    return tuple(each.name for each in fields(node_class))


def _child_fields(node_class: type) -> tuple[str, ...]:
    """The fields that hold sub-trees. A field typed `Var` or `Buffer` declares or refers to one, and is no child."""
    hints = get_type_hints(node_class)
    return tuple(name for name in field_names(node_class) if _holds_subtrees(hints[name]))


def _holds_subtrees(hint: object) -> bool:
    return Subtree in getattr(hint, "__bases__", ()) or any(map(_holds_subtrees, get_args(hint)))


def _expression_fields(node_class: type) -> tuple[str, ...]:
    return tuple(name for name in child_fields(node_class) if name not in ("body", "orelse"))


field_names: Callable[[type], tuple[str, ...]] = cache(_field_names)
child_fields: Callable[[type], tuple[str, ...]] = cache(_child_fields)
expression_fields: Callable[[type], tuple[str, ...]] = cache(_expression_fields)
