"""What both kinds of archive are read into: a flat list of ATen calls.

An argument is one of these objects, a plain value, a formula of sizes, or a list of any of those.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from compiler.frontends.pytorch.storage import StoredTensor
from compiler.ir.dtype import DType
from compiler.ir.expr import Expr

CONTROL = ("cond", "while_loop")  # the operators that have graphs among their arguments


@dataclass(eq=False)
class Input:
    name: str
    shape: list[int | Expr]
    dtype: DType


@dataclass(eq=False)
class Weight:
    """A parameter, a buffer or a constant tensor."""

    name: str
    tensor: StoredTensor


@dataclass(eq=False)
class TorchNode:
    name: str
    path: str  # of the submodule that makes the call
    operator: str  # without "aten" and the overload, as in "relu_"
    args: list[Any]
    keywords: dict[str, Any] = field(default_factory=dict)
    shapes: list[list[int | Expr] | None] = field(default_factory=list)  # of the results, where an export records them

    @property
    def place(self) -> str:
        return f"{self.path}/{self.name}" if self.path else self.name


@dataclass(eq=False)
class Part:
    """One of a call's several results."""

    node: TorchNode
    index: int


@dataclass(eq=False)
class Graph:
    """A whole model, a branch of `torch.cond` or a function of `while_loop`. These two read the values around them."""

    inputs: list[Input] = field(default_factory=list)
    nodes: list[TorchNode] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    output_names: list[str] = field(default_factory=list)  # of a whole model: one for each output

    def all_nodes(self) -> Iterator[TorchNode]:
        for node in self.nodes:
            yield node
            for branch in node.args:
                if isinstance(branch, Graph):
                    yield from branch.all_nodes()


def flattened(value: Any) -> list[Any]:
    """The leaves of nested lists, tuples and dictionaries, in order."""
    if isinstance(value, list | tuple | dict):
        return [leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in flattened(each)]
    return [value]


def leaf_names(value: Any, name: str = "") -> list[str]:
    """For each of `flattened(value)`, the keys that lead to it, as in `heads[0].probs`. Without a key it is empty."""
    if isinstance(value, dict):
        parts = [(each, f"{name}.{key}" if name else str(key)) for key, each in value.items()]
    elif isinstance(value, list | tuple):
        parts = [(each, name and f"{name}[{position}]") for position, each in enumerate(value)]
    else:
        return [name]
    return [leaf for part in parts for leaf in leaf_names(*part)]
