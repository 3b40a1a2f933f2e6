"""Walks a graph's nodes in order. A subgraph or a function's body is built in place, each time that it is used."""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, helper

from compiler.common.diagnostic import DiagnosticError
from compiler.frontends.onnx import schemas
from compiler.frontends.onnx.converter import OnnxNode
from compiler.frontends.onnx.narrow_types import stored_constant
from compiler.frontends.onnx.table import find_converter
from compiler.frontends.onnx.windows import WINDOW_ATTRIBUTES
from compiler.ir import graph as g
from compiler.ir.dtype import FLOAT32, DType
from compiler.ir.expr import Var
from compiler.ir.origin import Origin, fault, require_within, unsupported

MAX_DEPTH = 64

Value = g.Operand | None  # a sequence is a tuple, and an optional input that is left out is None


def node_name(node: NodeProto) -> str:
    """A node need not have a name, but its outputs do."""
    return node.name or next(filter(None, node.output), node.op_type)


def local_functions(model: ModelProto) -> dict[tuple[str, str, str], FunctionProto]:
    return {(schemas.domain_of(each), each.name, each.overload): each for each in model.functions}


@dataclass(frozen=True)
class GraphScope:
    values: ChainMap[str, Value]
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # of the function that is being expanded
    caller: NodeProto | None = None  # the model's node that stands for this body
    depth: int = 0


class Walker:
    def __init__(self, builder: OnnxNode, model: ModelProto) -> None:
        self.builder = builder
        self.functions = local_functions(model)
        self.current: NodeProto | None = None  # stays at the node that fails
        self._inputs: list[Value] = []  # of the innermost node
        self._count = 0

    def graph(self, graph: GraphProto, around: GraphScope, inputs: Mapping[str, Value]) -> list[Value]:
        scope = replace(around, values=around.values.new_child(dict(inputs)))
        if graph.sparse_initializer:
            raise unsupported(self.builder.origin, "sparse initializers", "Store them as dense tensors.")
        for tensor in graph.initializer:
            if tensor.name not in inputs:
                with self.builder.at(self.builder.origin, f"{tensor.name}_unpacked"):
                    array = self.builder.files.read(tensor, self.builder.origin)
                    scope.values[tensor.name] = stored_constant(self.builder, array, tensor.name)
        return self._run(graph.node, [output.name for output in graph.output], scope)

    def _subgraph(self, graph: GraphProto, around: GraphScope, *inputs: Value) -> list[Value]:
        if len(inputs) != len(graph.input):
            message = f"The subgraph `{graph.name}` has {len(graph.input)} inputs, but is given {len(inputs)}."
            raise fault(self.builder.origin, "bad-model", message, "Check the model with `onnx.checker`.")
        self._tally()
        return self.graph(graph, around, {formal.name: each for formal, each in zip(graph.input, inputs, strict=True)})

    def _run(self, nodes: Iterable[NodeProto], outputs: Iterable[str], scope: GraphScope) -> list[Value]:
        around = self.current
        for node in nodes:
            self.current = shown = scope.caller or node
            self._tally()
            hint = next(filter(None, shown.output), "lv")
            with self.builder.at(Origin(nodes=(node_name(shown),)), hint):
                self._inputs = [self._look_up(name, scope) for name in node.input]
                results = self._convert(node, self._inputs, scope)
                if any(node.output[len(results) :]):
                    raise unsupported(self.builder.origin, f"output {len(results) + 1} of `{node.op_type}`")
            scope.values.update(zip(node.output, results, strict=False))
        self.current = around
        return [self._look_up(name, scope) for name in outputs]

    def _tally(self) -> None:
        self._count += 1
        subject = "With its functions and loops written out, the model's nodes number at least"
        require_within(self.builder.origin, "unrolled_size", subject, self._count, "Use fewer layers or iterations")

    def _look_up(self, name: str, scope: GraphScope) -> Value:
        if name and name not in scope.values:
            fix = "Every value must be an input, an initializer, or an output of an earlier node."
            raise fault(self.builder.origin, "undefined-name", f"`{name}` is not defined here.", fix)
        return scope.values[name] if name else None

    def _convert(self, node: NodeProto, inputs: list[Value], scope: GraphScope) -> Sequence[Value]:
        domain, attributes = schemas.domain_of(node), _resolved(node, scope)
        if local := self.functions.get((domain, node.op_type, node.overload)):
            defaults = {each.name: each for each in local.attribute_proto}
            return self._expand(local, node, inputs, defaults | attributes, scope)
        opset, origin = scope.opsets.get(domain, 0), self.builder.origin
        if scope.caller:  # a function hands on the inputs that it was not given
            node = _without_absent(node, inputs)
            inputs = inputs[: len(node.input)]
        if schema := schemas.find_schema(domain, node.op_type, opset):
            schemas.check_node(schema, node, attributes, origin)
            defaults = schemas.defaults_of(schema)
            if convert := find_converter(domain, node.op_type, opset):
                with self.builder.converting(node.op_type, opset, node.output):
                    result = self._call(convert, inputs, attributes, defaults, scope)
                return result if isinstance(result, list | tuple) else [result]
            # A body is written for real numbers. In float16 its steps may overflow where its result does not.
            half = None if any(each.HasField("g") for each in attributes.values()) else _only_half(inputs)
            inputs = self._retyped(inputs, half, FLOAT32) if half else inputs
            if body := schemas.function_body(schema, opset, node, defaults | attributes, inputs):
                results = self._expand(body, node, inputs, defaults | attributes, scope)
                return self._retyped(results, FLOAT32, half) if half else results
        raise unsupported(origin, f"this use of `{node.op_type}`", "Export this part of the model another way.")

    def _retyped(self, values: Sequence[Value], old: DType, new: DType) -> list[Value]:
        cast = partial(self.builder.call, "astype", dtype=new)
        return [cast(each) if each and _element_type(each) is old else each for each in values]

    def _call(
        self,
        convert: Callable[..., Any],
        inputs: list[Value],
        given: Mapping[str, AttributeProto],
        defaults: Mapping[str, AttributeProto],
        scope: GraphScope,
    ) -> Any:
        node, signature, attributes = self.builder, _signature(convert), {}
        rest = next((each.name for each in signature.parameters.values() if each.kind is each.VAR_KEYWORD), None)
        for name, attribute in {**defaults, **given}.items():
            value, parameter = self._attribute(attribute, scope), signature.parameters.get(name)
            is_among_rest = name in WINDOW_ATTRIBUTES if rest == "window" else rest
            if is_among_rest or (parameter and parameter.kind is parameter.KEYWORD_ONLY):
                attributes[name] = value
            elif name in given and not (name in defaults and value == self._attribute(defaults[name], scope)):
                raise node.unsupported(f"with the attribute `{name}`")
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        try:
            signature.bind(node, *inputs, **attributes)
        except TypeError:
            raise node.unsupported(f"with these inputs and attributes in opset {node.opset}") from None
        return convert(node, *inputs, **attributes)

    def _attribute(self, attribute: AttributeProto, scope: GraphScope) -> Any:
        value = helper.get_attribute_value(attribute)
        match attribute.type:
            case AttributeProto.TENSOR:
                return self.builder.files.read(value, self.builder.origin)
            case AttributeProto.GRAPH:
                return partial(self._subgraph, value, scope)
            case AttributeProto.STRING:
                return value.decode(errors="replace")
            case AttributeProto.STRINGS:
                return tuple(each.decode(errors="replace") for each in value)
        return tuple(value) if isinstance(value, list) else value

    def _expand(
        self,
        body: FunctionProto,
        node: NodeProto,
        inputs: Sequence[Value],
        attributes: Mapping[str, AttributeProto],
        around: GraphScope,
    ) -> list[Value]:
        if around.depth >= MAX_DEPTH:
            raise unsupported(self.builder.origin, f"functions that call themselves, as `{body.name}` does")
        values: dict[str, Value] = dict.fromkeys(body.input) | dict(zip(body.input, inputs, strict=False))
        opsets = {**around.opsets, **schemas.opsets_of(body.opset_import)}
        scope = GraphScope(ChainMap(values), opsets, attributes, around.caller or node, around.depth + 1)
        wanted = [formal if actual else "" for formal, actual in zip(body.output, node.output, strict=False)]
        return self._run(body.node, wanted, scope)

    def open_sizes(self) -> list[Var]:
        """The symbolic sizes of the inputs of the node that failed."""
        return g.variables_in(g.sizes_in(*(each.type for each in self._inputs if each and self.current)))

    def blame(self, error: DiagnosticError) -> DiagnosticError:
        """A model has no lines to point at, so the message names the node."""
        if self.current is None:
            return error
        place = f"Node `{node_name(self.current)}` ({self.current.op_type})"
        return DiagnosticError(error.diagnostic.replace(message=f"{place}: {error.diagnostic.message}"))


_signature = cache(inspect.signature)


def _element_type(value: Value) -> DType | None:
    return value.type.dtype if value and isinstance(value.type, g.TensorType) else None


def _only_half(inputs: Sequence[Value]) -> DType | None:
    """float16 or bfloat16, if all the floats are of that type."""
    floats = {dtype for dtype in map(_element_type, inputs) if dtype and dtype.is_float}
    return next((dtype for dtype in floats if dtype.is_half and len(floats) == 1), None)


def _resolved(node: NodeProto, scope: GraphScope) -> dict[str, AttributeProto]:
    """Inside a function, an attribute may refer to one of the caller's. If the caller has none, it is left out."""
    attributes = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in scope.attributes:
            attributes[attribute.name] = renamed = AttributeProto()
            renamed.CopyFrom(scope.attributes[attribute.ref_attr_name])
            renamed.name = attribute.name
    return attributes


def _without_absent(node: NodeProto, inputs: Sequence[Value]) -> NodeProto:
    if not any(name and value is None for name, value in zip(node.input, inputs, strict=True)):
        return node
    names = ["" if value is None else name for name, value in zip(node.input, inputs, strict=True)]
    return helper.make_node(node.op_type, names, node.output, domain=node.domain)
