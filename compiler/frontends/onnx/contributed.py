"""How one of ONNX Runtime's contributed operators is declared.

    @contributed("MatMulNBits", weight_prepacked=0)
    def product(node: OnnxNode, a: Operand, ..., *, bits: int = 4, K: int) -> Operand: ...

`onnx.defs` does not know these operators, so the converter's signature serves as the schema: its annotations say which
inputs may be left out, and of what kind each attribute is. The decorator's keywords are the operator's other
attributes, with the one value at which we support each.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from onnx import defs, helper

from compiler.frontends.onnx.converter import AnyConverter, converts

MICROSOFT = "com.microsoft"

_Attribute, _Formal = defs.OpSchema.Attribute, defs.OpSchema.FormalParameter
_Kind, _Option = defs.OpSchema.AttrType, defs.OpSchema.FormalParameterOption
_KINDS = {"int": _Kind.INT, "float": _Kind.FLOAT, "str": _Kind.STRING, "Ints": _Kind.INTS, "Floats": _Kind.FLOATS}
_WINDOW = dict.fromkeys(("kernel_shape", "strides", "dilations", "pads"), _Kind.INTS) | {"auto_pad": _Kind.STRING}

Floats = tuple[float, ...]


@dataclass(frozen=True)
class ContributedSchema:
    """Reads like a `defs.OpSchema`. Inputs and outputs beyond the converter's are valid, though unsupported."""

    name: str
    inputs: list[Any]
    min_input: int
    attributes: dict[str, Any]
    since_version = min_output = 1
    max_input = max_output = sys.maxsize
    has_function = has_context_dependent_function = False


SCHEMAS: dict[tuple[str, str], ContributedSchema] = {}  # by domain and operator; `table.py` has it complete


def contributed(*op_types: str, domain: str = MICROSOFT, **fixed: Any) -> Callable[[AnyConverter], AnyConverter]:
    def declare(converter: AnyConverter) -> AnyConverter:
        SCHEMAS.update({(domain, name): _schema(name, converter, fixed) for name in op_types})
        return converts(*op_types, since=0, domain=domain)(converter)  # ONNX Runtime needs no import of its domain

    return declare


def _schema(op_type: str, converter: Callable[..., Any], fixed: Mapping[str, Any]) -> ContributedSchema:
    attributes = {name: _Attribute(name, helper.make_attribute(name, value)) for name, value in fixed.items()}
    inputs, needed, rest = [], 0, _Option.Optional
    for name, parameter in list(inspect.signature(converter).parameters.items())[1:]:
        kind, is_needed = parameter.annotation.removesuffix(" | None"), parameter.default is parameter.empty
        if parameter.kind is parameter.KEYWORD_ONLY:
            attributes[name] = _Attribute(name, _KINDS[kind], required=is_needed)
        elif parameter.kind is parameter.VAR_KEYWORD:
            attributes |= {each: _Attribute(each, its, required=False) for each, its in _WINDOW.items()}
        elif parameter.kind is parameter.VAR_POSITIONAL:
            rest = _Option.Variadic if kind == parameter.annotation else _Option.Optional
        else:
            option = _Option.Single if kind == parameter.annotation else _Option.Optional
            inputs.append(_Formal(name, "T", param_option=option))
            needed += is_needed
    return ContributedSchema(op_type, [*inputs, _Formal("inputs", "T", param_option=rest)], needed, attributes)
