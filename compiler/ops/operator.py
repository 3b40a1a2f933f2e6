"""What an operator is, and how one is declared.

    @operator("nn.softmax", Fusion.ANCHOR)
    def softmax(loops: Loops, data: Tensor, axis: int = -1) -> Tensor: ...

    @softmax.meaning
    def _softmax_meaning(data: Array, axis: int) -> Array: ...

The signature gives the inputs, and the attributes with their defaults. The body checks its inputs and writes the loops;
the tensor that it returns has the result's type, so types and loops cannot drift apart. The meaning says the same in
NumPy and shares no arithmetic with the loops, which is what lets the reference catch a mistake in them.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

from compiler.ops.loops import Tensor

AnyMeaning = TypeVar("AnyMeaning", bound=Callable[..., Any])
Definition = Callable[..., Tensor | tuple[Tensor, ...]]

REQUIRED = inspect.Parameter.empty


class Fusion(IntEnum):
    """How an output element depends on the inputs, from the easiest to fuse to the hardest."""

    ELEMENTWISE = 0  # on the element in the same place, after broadcasting
    INJECTIVE = 1  # on a few elements from anywhere, as in a transpose
    REDUCTION = 2  # on many elements, each of which is read once
    ANCHOR = 3  # on many elements that are read again and again, as in a matmul: it wants a schedule of its own
    OPAQUE = 4  # nobody knows


class Parameter(NamedTuple):
    name: str
    kind: str  # the annotation: "Tensor", "Tensor | None", "list[Tensor]", or one of `attributes.KINDS`
    default: Any

    @property
    def is_input(self) -> bool:
        return "Tensor" in self.kind


@dataclass
class Operator:
    name: str
    fusion: Fusion
    parameters: list[Parameter]  # in the order of Relax's Python function
    define: Definition
    is_view: bool = False  # the result is the first input's memory in another shape
    numpy: Callable[..., Any] = field(init=False)

    def meaning(self, function: AnyMeaning) -> AnyMeaning:
        """Declares the NumPy meaning. It gets arrays for tensors, and numbers for sizes."""
        self.numpy = function
        return function

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def inputs(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.is_input]

    def arguments(self, inputs: Iterable[Any], attributes: Mapping[str, Any]) -> list[Any]:
        """A value for each parameter, in order."""
        remaining = iter(inputs)
        return [next(remaining, None) if each.is_input else attributes[each.name] for each in self.parameters]


DECLARED: dict[str, Operator] = {}  # `table.py` has it complete


def operator(name: str, fusion: Fusion, *, is_view: bool = False) -> Callable[[Definition], Operator]:
    def declare(define: Definition) -> Operator:
        _loops, *written = inspect.signature(define).parameters.values()
        parameters = [Parameter(each.name, each.annotation, each.default) for each in written]
        DECLARED[name] = Operator(name, fusion, parameters, define, is_view)
        return DECLARED[name]

    return declare
