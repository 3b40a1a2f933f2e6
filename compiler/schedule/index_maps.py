"""A map from a buffer's subscripts to new ones, such as `lambda i, j: (i // 4, j, i % 4)`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from compiler.ir.expr import Var


@dataclass(frozen=True)
class IndexMap:
    text: str
    apply: Callable[[Sequence[Var]], Any]

    def __str__(self) -> str:
        return self.text
