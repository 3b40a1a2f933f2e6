"""What `onnx.defs` says of an operator in a given opset: its attributes, and its definition as a function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from onnx import AttributeProto, FunctionProto, NodeProto, OperatorSetIdProto, TypeProto, defs, helper, shape_inference

from compiler.common.counts import counted
from compiler.frontends.onnx.table import find_contributed_schema
from compiler.frontends.onnx.tensors import ELEMENT_TYPES
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.origin import Origin, fault
from compiler.ir.printer.expressions import show

Schema: TypeAlias = Any  # a `defs.OpSchema`, whose type stubs lack half of it

_CODES = {dtype: code for code, dtype in ELEMENT_TYPES.items()}


def domain_of(entry: NodeProto | FunctionProto | OperatorSetIdProto) -> str:
    return "" if entry.domain == "ai.onnx" else entry.domain


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry): entry.version for entry in imports}


@cache
def find_schema(domain: str, op_type: str, opset: int) -> Schema | None:
    if (domain, op_type) == ("", "LayerNormalization"):  # ONNX Runtime writes it into older models too
        opset = max(opset, 17)
    try:
        return defs.get_schema(op_type, opset, domain)
    except (defs.SchemaError, TypeError):
        return find_contributed_schema(domain, op_type)


def is_function(schema: Schema | None) -> bool:
    return schema is not None and bool(schema.has_function or schema.has_context_dependent_function)


def defaults_of(schema: Schema) -> dict[str, AttributeProto]:
    return {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}


def check_node(schema: Schema, node: NodeProto, attributes: Mapping[str, AttributeProto], origin: Origin) -> None:
    """Afterwards a converter can rely on the number of inputs and on the kinds of the attributes."""
    problems = []
    if not schema.min_input <= len(node.input) <= schema.max_input:
        problems.append(f"cannot take {counted(len(node.input), 'input')}")
    if not schema.min_output <= len(node.output) <= schema.max_output:
        problems.append(f"cannot give {counted(len(node.output), 'output')}")
    formals = schema.inputs
    for position, name in enumerate(node.input if formals else ()):
        formal = formals[min(position, len(formals) - 1)]  # the last may be variadic
        if not name and formal.option != defs.OpSchema.FormalParameterOption.Optional:
            problems.append(f"needs its input `{formal.name}`")
    declared = schema.attributes
    for name, attribute in attributes.items():
        if name not in declared:
            problems.append(f"has no attribute `{name}`")
        elif attribute.type != int(declared[name].type):
            problems.append(f"needs `{name}` to be of the kind {declared[name].type.name}")
    problems += [f"needs `{name}`" for name, each in declared.items() if each.required and name not in attributes]
    if problems:
        message = f"`{schema.name}`, as defined since opset {schema.since_version}, {problems[0]}."
        raise fault(origin, "bad-attribute", message, "Check the model's opset, and the model with `onnx.checker`.")


def function_body(
    schema: Schema,
    opset: int,
    node: NodeProto,
    attributes: Mapping[str, AttributeProto],
    inputs: Sequence[g.Operand | None],
) -> FunctionProto | None:
    """Some bodies depend on the node's attributes and on the types of its inputs."""
    if schema.has_function:
        data = schema.get_function_with_opset_version(_nearest(schema.function_opset_versions, opset))
    elif schema.has_context_dependent_function:
        whole = helper.make_node(node.op_type, node.input, node.output, domain=node.domain)
        whole.attribute.extend(attributes.values())
        types = [(_type_proto(each.type) if each else TypeProto()).SerializeToString() for each in inputs]
        version = _nearest(schema.context_dependent_function_opset_versions, opset)
        try:
            data = schema.get_context_dependent_function_with_opset_version(version, whole.SerializeToString(), types)
        except (ValueError, RuntimeError, shape_inference.InferenceError):
            return None
    else:
        return None
    body = FunctionProto.FromString(data)
    return body if body.node else None


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_proto(ours: g.GraphType) -> TypeProto:
    if isinstance(ours, g.TupleType):
        return helper.make_sequence_type_proto(_type_proto(ours.fields[0]) if ours.fields else TypeProto())
    assert isinstance(ours, g.TensorType)
    shape = [show(size) if (number := build.int_value(size)) is None else number for size in ours.shape]
    return helper.make_tensor_type_proto(_CODES[ours.dtype], shape)
