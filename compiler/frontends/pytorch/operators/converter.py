"""How an ATen operator is declared.

    @converts("leaky_relu")
    def leaky_relu(aten: Aten, x: Tensor, negative_slope: float = 0.01) -> Tensor: ...

The parameters follow the operator's schema in PyTorch, with `x` for its `self` or `input`. A trace does not name the
overload, so a name may have several converters, and the first whose annotations fit the arguments is used. The in-place
form, `leaky_relu_`, needs no declaration.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeVar

Converter = Callable[..., Any]
AnyConverter = TypeVar("AnyConverter", bound=Converter)


class Sharing(Enum):
    """Whether PyTorch's result shares the memory of the first argument, which in-place operators make visible."""

    ALWAYS = auto()
    SOMETIMES = auto()  # depending on strides, which we do not follow


CONVERTERS: dict[str, list[Converter]] = {}  # `table.py` has it complete
SHARING: dict[str, Sharing] = {}


def converts(*names: str, shares: Sharing | None = None) -> Callable[[AnyConverter], AnyConverter]:
    def declare(converter: AnyConverter) -> AnyConverter:
        for name in names:
            CONVERTERS.setdefault(name, []).append(converter)
            if shares:
                SHARING[name] = shares
        return converter

    return declare
