"""How an ATen operator is declared.

    @converts("leaky_relu")
    def leaky_relu(aten: Aten, x: Tensor, negative_slope: float = 0.01) -> Tensor: ...

The parameters follow the operator's schema in PyTorch, with `x` for its `self` or `input`. A trace does not name the
overload, so a name may have several converters, and the first whose annotations fit the arguments is used. The in-place
form, `leaky_relu_`, needs no declaration. `rounds_once` and `takes_scalar` add two habits that many operators share.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import wraps
from typing import Any, TypeVar, cast

from compiler.frontends.pytorch.operators.aten import Aten, Tensor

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


def rounds_once(converter: AnyConverter) -> AnyConverter:
    """The tensors are promoted to one type. If that is float16 or bfloat16, the steps are in float32."""

    @wraps(converter)
    def promoted(aten: Aten, *args: Any, **keywords: Any) -> Any:
        dtype = aten.common_type(*(each for each in args if isinstance(each, Tensor)))
        wide = (aten.widened(aten.cast(each, dtype)) if isinstance(each, Tensor) else each for each in args)
        results = converter(aten, *wide, **keywords)
        return _each(results, lambda result: aten.cast(result, dtype)) if dtype.is_half else results

    return cast(AnyConverter, promoted)


def takes_scalar(converter: AnyConverter) -> AnyConverter:
    """An operator along an axis takes a tensor of rank 0 for a vector of one element, and gives rank 0 again."""

    @wraps(converter)
    def on_vector(aten: Aten, x: Tensor, *args: Any, **keywords: Any) -> Any:
        if aten.rank(x):
            return converter(aten, x, *args, **keywords)
        return _each(converter(aten, aten.reshape(x, [1]), *args, **keywords), lambda result: aten.reshape(result, []))

    return cast(AnyConverter, on_vector)


def also_gives(converter: Converter, *extras: Any) -> Callable[..., list[Any]]:
    """For the form of an operator that has more results after the first."""
    return wraps(converter)(lambda *args, **keywords: [converter(*args, **keywords), *extras])


def _each(results: Any, change: Callable[[Tensor], Tensor]) -> Any:
    return list(map(change, results)) if isinstance(results, list) else change(results)
