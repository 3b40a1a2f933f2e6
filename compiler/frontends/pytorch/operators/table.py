"""Every ATen operator by name, and the choice of the converter that fits a call."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from compiler.frontends.missing import missing_operators
from compiler.frontends.pytorch.graph import CONTROL, TorchNode
from compiler.frontends.pytorch.operators import (  # noqa: F401 - importing a family declares its operators
    activations,
    arithmetic,
    attention,
    creation,
    images,
    indexing,
    layers,
    movement,
    recurrent,
    reductions,
    scalars,
    selections,
    views,
)
from compiler.frontends.pytorch.operators.aten import Aten, Tensor
from compiler.frontends.pytorch.operators.converter import CONVERTERS, Converter
from compiler.frontends.pytorch.storage import numbered_type
from compiler.ir.dtype import DType
from compiler.ir.expr import Expr
from compiler.ir.origin import fault

_ITEMS = ("item", "_local_scalar_dense")
_PYTHON_ARITHMETIC = ("add", "sub", "mul", "div", "pow", "neg", "sqrt", "floordiv", "remainder", "minimum", "maximum")
_IGNORED = {"layout", "device", "pin_memory", "memory_format", "non_blocking", "implicit", "sparse_grad"}
_PLAIN_TYPES: dict[str, Any] = {"int": int, "bool": int, "float": int | float, "Size": int | Expr}
_OTHER_TYPES: dict[str, Any] = {"str": str, "DType": DType, "g.Operand": Tensor}  # unlike `Tensor`, it takes no number

_signature = cache(inspect.signature)


class _Misfit(Exception):
    """An argument is not of the kind that this overload takes."""


def out_of_place(operator: str) -> str:
    """`relu` for `relu_`, and `__and__` for `__iand__`."""
    if operator in CONVERTERS:
        return operator
    return f"__{operator[3:]}" if operator.startswith("__i") else operator.removesuffix("_")


def check_operators(nodes: Iterable[TorchNode]) -> None:
    unknown: dict[str, list[str]] = {}
    for node in nodes:
        if out_of_place(node.operator) not in CONVERTERS and node.operator not in CONTROL:
            unknown.setdefault(node.operator, []).append(node.place)
    if unknown:
        fix = "Save `exported.run_decompositions()`, which uses simpler operators, or leave these parts out."
        raise missing_operators("PyTorch", unknown, fix)


def apply_operator(aten: Aten, operator: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    named = {
        "x" if name in ("self", "input") else name: each for name, each in keywords.items() if name not in _IGNORED
    }
    for converter in CONVERTERS[operator]:
        if (bound := _bound(aten, converter, args, named)) is not None:
            try:
                return _as_number_or_tensor(aten, operator, args, converter(*bound.args, **bound.kwargs))
            except (IndexError, ValueError, ZeroDivisionError, OverflowError) as error:
                message = f"The arguments of `{operator}` do not fit its tensors ({error})."
                fix = "Give inputs like those that the model was saved with."
                raise fault(aten.origin, "shape-mismatch", message, fix) from error
    given = [*map(_described, args), *(f"{name}={_described(each)}" for name, each in named.items())]
    raise aten.refuse(f"this form of the operator: `{operator}({', '.join(given)})`")


def _as_number_or_tensor(aten: Aten, operator: str, args: Sequence[Any], result: Any) -> Any:
    """`item()` gives a Python number, and so does arithmetic on such numbers. They count less in type promotion."""
    if not isinstance(result, Tensor):
        return result
    tensors = {each for each in args if isinstance(each, Tensor)}
    is_number = operator in _ITEMS or (operator in _PYTHON_ARITHMETIC and tensors <= aten.numbers)
    if operator in _ITEMS or (result in aten.numbers and not is_number):
        result = aten.call("reshape", result, shape=[])  # a copy, since the argument may be the same value
    if is_number:
        aten.numbers.add(result)
    return result


def _described(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_described, value[:6]))}]"
    return "tensor" if isinstance(value, Tensor) else "dynamic size" if isinstance(value, Expr) else f"{value!r:.30}"


def _bound(
    aten: Aten, converter: Converter, args: Sequence[Any], keywords: Mapping[str, Any]
) -> inspect.BoundArguments | None:
    signature = _signature(converter)
    try:
        bound = signature.bind(aten, *args, **keywords)
    except TypeError:
        return None
    try:
        for name, value in list(bound.arguments.items())[1:]:
            bound.arguments[name] = _converted(aten, value, signature.parameters[name].annotation)
    except _Misfit:
        return None
    return bound


def _converted(aten: Aten, value: Any, kind: str) -> Any:
    if kind == "Any" or (value is None and kind.endswith(" | None")):
        return value
    kind = kind.removesuffix(" | None")
    if kind.startswith("list["):
        if not isinstance(value, list) and kind != "list[int]":  # ATen takes one integer for a list of them
            raise _Misfit
        return [_converted(aten, each, kind[5:-1]) for each in (value if isinstance(value, list) else [value])]
    if kind in ("Tensor", "Value") and isinstance(value, Tensor | int | float | Expr):
        return aten.tensor(value) if kind == "Tensor" else value
    if kind == "DType" and type(value) is int:
        return numbered_type(value)
    if kind in _PLAIN_TYPES and isinstance(value, Tensor) and not aten.rank(value):
        if (known := aten.if_constant(value)) is not None:
            value = known.item()
        else:
            value = aten.read_size(value) if kind == "Size" and aten.dtype(value).is_integer else None
    if not isinstance(value, (_PLAIN_TYPES | _OTHER_TYPES).get(kind, ())):
        raise _Misfit
    return value
