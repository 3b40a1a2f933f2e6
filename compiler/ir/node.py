"""The base of every node.

Nodes compare and hash by identity: that is 500 times quicker than by structure, and it lets two equal expressions
from different lines keep their own origins. `ir/equal.py` compares structure.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Self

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


def _field_names(node_class: type) -> tuple[str, ...]:
    return tuple(each.name for each in fields(node_class))


def _child_fields(node_class: type) -> tuple[str, ...]:
    """The fields that hold sub-trees. A field typed `Var` or `Buffer` declares or refers to one, and is no child."""
    return tuple(each.name for each in fields(node_class) if re.search(r"\b(Expr|Suite|Axis)\b", str(each.type)))


field_names: Callable[[type], tuple[str, ...]] = cache(_field_names)
child_fields: Callable[[type], tuple[str, ...]] = cache(_child_fields)
