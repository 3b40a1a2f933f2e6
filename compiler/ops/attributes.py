"""The kinds of attribute that an operator's signature can ask for, and the one form that each is kept in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from compiler.ir import build
from compiler.ir.dtype import INT64, SCALAR_TYPES, DType
from compiler.ir.expr import Expr
from compiler.ir.graph import CallOperator, IndexLambda, Operand
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ops.operator import REQUIRED, Operator, Parameter

Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
Sizes: TypeAlias = tuple[Expr, ...]
Amount: TypeAlias = float | Expr  # a number, or an expression of symbolic sizes


class WrongKind(Exception):
    pass


def _only(value: Any, *types: type) -> Any:
    if type(value) not in types or (type(value) is int and not INT64.holds(value)):
        raise WrongKind
    return value


def _several(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _ints(value: Any, origin: Origin) -> Ints:
    return tuple(_only(each, int) for each in _several(value))


def _size(value: Any, origin: Origin) -> Expr:
    if isinstance(value, Expr) and value.dtype.is_integer:
        return value
    return build.index(_only(value, int), origin)


def _dtype(value: Any, origin: Origin) -> DType:
    if _only(value, str) not in SCALAR_TYPES or value == "handle":
        raise unsupported(origin, f'tensors of type "{value}"', 'Use a type such as "float32" or "int32".')
    return SCALAR_TYPES[value]


class Kind(NamedTuple):
    description: str
    convert: Callable[[Any, Origin], Any]


KINDS = {
    "int": Kind("an integer", lambda value, _: _only(value, int)),
    "float": Kind("a number", lambda value, _: float(_only(value, int, float))),
    "bool": Kind("True or False", lambda value, _: bool(_only(value, bool, int))),
    "str": Kind("a string", lambda value, _: _only(value, str)),
    "DType": Kind('a type name such as "float32"', _dtype),
    "Ints": Kind("a list of integers", _ints),
    "Floats": Kind("a list of numbers", lambda value, _: tuple(float(_only(x, int, float)) for x in _several(value))),
    "Expr": Kind("a size", _size),
    "Sizes": Kind("a list of sizes", lambda value, origin: tuple(_size(each, origin) for each in _several(value))),
    "Amount": Kind("a number", lambda value, _: value if isinstance(value, Expr) else _only(value, int, float)),
    "IndexLambda": Kind("a function such as `lambda i, j: (j, i)`", lambda value, _: _only(value, IndexLambda)),
    "int | Ints": Kind(
        "an integer or a list of integers",
        lambda value, origin: _ints(value, origin) if isinstance(value, tuple) else _only(value, int),
    ),
}
_UNSET = (None, "", "void")  # TVM's spellings of an attribute that has no value


def make_call(declared: Operator, args: tuple[Operand, ...], given: Mapping[str, Any], origin: Origin) -> CallOperator:
    """A call with every attribute, checked, from those that a program gives as plain values and tuples."""
    wanted = {parameter.name: parameter for parameter in declared.parameters if not parameter.is_input}
    for name in given:
        if name not in wanted:
            fix = f"Its attributes are {', '.join(f'`{each}`' for each in wanted)}." if wanted else "It has none."
            raise fault(origin, "bad-attribute", f"`R.{declared.name}` has no attribute `{name}`.", fix)
    values = {name: _value(declared, parameter, given, origin) for name, parameter in wanted.items()}
    at_default = {name for name, value in values.items() if repr(value) == repr(wanted[name].default)}  # 1 is not 1.0
    unwritten = frozenset(at_default.difference(disputed_attributes(declared.name, values)))
    return CallOperator(declared.name, args, values, unwritten, origin=origin)


def disputed_attributes(operator: str, values: Mapping[str, Any]) -> Iterator[str]:
    """Those that can change this call's result, and whose absence has meant different things to different releases.

    The printer always writes them, so that its text has one meaning.
    """
    if operator == "round":
        yield "ties"
    if operator == "nn.batch_norm":
        yield "training"
    if operator == "image.grid_sample":
        yield "coordinate_axis"
    if operator in ("nn.avg_pool1d", "nn.avg_pool3d") and any(values["padding"]):
        yield "count_include_pad"
    if values.get("ceil_mode") and _may_start_outside(values, rank=int(operator[-2])):
        yield "keep_outside"


def _may_start_outside(pool: Mapping[str, Any], rank: int) -> bool:
    """Whether, on an image of some size, the last window of `ceil_mode` starts beyond the image."""
    size, stride, gap = (np.resize(pool[name], rank) for name in ("pool_size", "strides", "dilation"))
    return bool(((size - 1) * gap + 1 - np.resize(pool["padding"], (2, rank))[1] < stride).any())


def _value(declared: Operator, parameter: Parameter, given: Mapping[str, Any], origin: Origin) -> Any:
    kind = KINDS[parameter.kind.removesuffix(" | None")]
    fix = f"Give `{parameter.name}` {kind.description}."
    if parameter.name not in given:
        if parameter.default is REQUIRED:
            raise fault(origin, "bad-attribute", f"`R.{declared.name}` needs `{parameter.name}`.", fix)
        return parameter.default
    value = given[parameter.name]
    if parameter.kind.endswith(" | None") and value in _UNSET:
        return None
    try:
        return kind.convert(value, origin)
    except WrongKind:
        message = f"The `{parameter.name}` of `R.{declared.name}` must be {kind.description}."
        raise fault(origin, "bad-attribute", message, fix) from None


def map_expressions(value: Any, change: Callable[[Expr], Any]) -> Any:
    """An attribute's value with each expression in it changed."""
    if isinstance(value, tuple):
        return tuple(map_expressions(each, change) for each in value)
    return change(value) if isinstance(value, Expr) else value
