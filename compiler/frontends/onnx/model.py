"""Imports an ONNX model as a module with one graph function."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, ValueInfoProto

from compiler.common.arrays import UNNAMED, Array
from compiler.common.contents import Contents
from compiler.common.counts import counted
from compiler.common.diagnostic import Diagnostic, DiagnosticError
from compiler.common.side import Side
from compiler.frontends.graph.constants import SizesNeeded
from compiler.frontends.onnx.converter import OnnxNode
from compiler.frontends.onnx.external import ModelFiles
from compiler.frontends.onnx.load import open_model
from compiler.frontends.onnx.nodes import GraphScope, Walker
from compiler.frontends.onnx.schemas import opsets_of
from compiler.frontends.onnx.support import check_operators
from compiler.frontends.onnx.tensors import element_type
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import BOOL, INT32, INT64
from compiler.ir.expr import Expr, Var
from compiler.ir.module import Module
from compiler.ir.origin import Origin, diagnostic_at, fault, unsupported
from compiler.ir.printer.expressions import python_names

_OF_SHAPES = ("shape-mismatch", "bad-attribute", "unsupported")


class ImportedGraph(NamedTuple):
    module: Module
    notes: list[Diagnostic]
    specialised: list[str]  # the inputs whose values the module depends on


def import_onnx(data: Contents, inputs: Mapping[str, Array], notes: list[Diagnostic]) -> Module:
    """The parameters have the model's own names. Only those `inputs` that decide a shape are looked into."""
    imported = import_model(*open_model(data), inputs)
    notes += imported.notes
    return imported.module


def import_model(model: ModelProto, files: ModelFiles, inputs: Mapping[str, Array]) -> ImportedGraph:
    """What the model computes at run time is left to the run, if all its operators can do with that."""
    check_operators(model)
    try:
        return _import_model(model, files, inputs, may_defer=True)
    except _FailedDeferred as failed:
        try:
            return _import_model(model, files, inputs, may_defer=False)
        except DiagnosticError:
            raise failed.error from None


class _FailedDeferred(Exception):
    def __init__(self, error: DiagnosticError) -> None:
        self.error = error


def _import_model(
    model: ModelProto, files: ModelFiles, inputs: Mapping[str, Array], *, may_defer: bool
) -> ImportedGraph:
    fixed: dict[str, int] = {}
    notes: list[Diagnostic] = []
    while True:
        signature = _Signature(model.graph, inputs, fixed)
        builder = OnnxNode(
            ["main", *signature.params, *signature.given_sizes], signature.given, files, may_defer=may_defer
        )
        walker = Walker(builder, model)
        try:
            module = _build(walker, model, signature)
            return ImportedGraph(module, notes + builder.notes, [param.name for param in builder.specialised])
        except DiagnosticError as error:
            # What cannot be proved of symbolic sizes may well hold for those of the given inputs.
            names = [var.name for var in walker.open_sizes()] if error.diagnostic.code in _OF_SHAPES else []
            failure = error
        except SizesNeeded as needed:
            names = needed.names
            fix = "Give inputs of the size that you want, or export the model with a fixed size there."
            failure = unsupported(builder.origin, f"the symbolic size `{'`, `'.join(names)}` here", fix)
        numbers = {name: size for name in names if (size := signature.given_sizes.get(name)) is not None}
        if not numbers:
            raise _FailedDeferred(walker.blame(failure)) if builder.has_deferred else walker.blame(failure)
        fixed |= numbers
        for name, size in numbers.items():
            message = f"The model needs a number for the size `{name}`, so it is specialised on {size}."
            fix = "For another size, import the model again with inputs of that size."
            notes.append(diagnostic_at(builder.origin, "specialised", message, fix, severity="note"))


def _build(walker: Walker, model: ModelProto, signature: _Signature) -> Module:
    builder, origin = walker.builder, Origin(nodes=(model.graph.name or "main",))
    with builder.at(origin):
        values = walker.graph(model.graph, GraphScope(ChainMap(), opsets_of(model.opset_import)), signature.params)
        outputs = [value for value in values if value is not None]
        if len(outputs) < len(values):
            raise unsupported(origin, "an output that is an empty optional", "Return tensors.")
        result = builder.one_or_tuple(outputs)
    with builder.body():
        for param, value in list(builder.specialised.items()):
            with builder.at(param.origin, "check"):
                _require_value(builder, param, value)
        checks = builder.bindings
    builder.bindings[:0] = checks
    module = builder.module(builder.function("main", signature.params.values(), result, origin))
    names = (
        f"{declared.name}[{position}]" if isinstance(value.type, g.TupleType) else declared.name  # of a sequence
        for declared, value in zip(model.graph.output, outputs, strict=True)
        for position in range(len(g.leaves(value)))
    )
    return module.replace(output_names=tuple(names))


def _require_value(builder: OnnxNode, param: g.GraphVar, value: Array) -> None:
    """The rest of the program is right only for this value of the input. The host compares them, before any launch."""
    shown = str(value.tolist()) if value.size <= 8 else "the value that it was imported with"
    message = f"the input {param.name} must be {shown}; for another value, import the model again"
    for size, number in zip(builder.shape(param), value.shape, strict=True):
        if build.int_value(size) is None:
            builder.require(build.equal(size, number), message)
    if not value.size:
        return
    given = builder.match_cast(builder.place("to_vdevice", param, Side.HOST), builder.sizes(value.shape))
    same: g.Operand = builder.call("equal", given, wanted := builder.constant(value, f"specialised_{param.name}"))
    if np.isnan(value).any():
        both_nan = builder.call("logical_and", builder.call("isnan", given), builder.call("isnan", wanted))
        same = builder.call("logical_or", same, both_nan)
    if value.ndim:
        same = builder.cast(builder.call("min", builder.cast(same, INT32)), BOOL)
    builder.bind(g.AssertOp((same,), message, origin=builder.origin))


def inputs_meant(graph: GraphProto, keys: Iterable[str]) -> dict[str, str]:
    """For each key that stands for an input, that input. Its Python spelling does, if no other tensor has the same."""
    declared = [each.name for each in graph.input]
    spellings = {name: python_names().fresh(name) for name in (*declared, *(each.name for each in graph.initializer))}
    counts = Counter(spellings.values())
    known = {spellings[name]: name for name in declared if counts[spellings[name]] == 1}
    known |= {name: name for name in declared}
    return {key: known[key] for key in keys if key in known}


class _Signature:
    """The entry's parameters. An input that has an initializer is one only if a value is given for it."""

    def __init__(self, graph: GraphProto, inputs: Mapping[str, Array], fixed: Mapping[str, int]) -> None:
        self.params: dict[str, g.GraphVar] = {}
        self.given: dict[g.GraphVar, Array | None] = {}
        self.given_sizes: dict[str, int | None] = {}  # of each symbolic size
        self._fixed = fixed
        self._variables: dict[str | tuple[str, int], Var] = {}
        self._names = python_names()
        stored = {tensor.name for tensor in graph.initializer} - {*inputs_meant(graph, inputs).values()}
        declared = [each for each in graph.input if each.name not in stored]
        if len(declared) == 1 and UNNAMED in inputs:
            inputs = {declared[0].name: inputs[UNNAMED]}
        spellings = [self._names.fresh(each.name) for each in declared]
        own_names = {each.name for each in declared}
        for each, spelling in zip(declared, spellings, strict=True):
            given = inputs.get(each.name, None if spelling in own_names else inputs.get(spelling))
            self.params[each.name] = param = self._parameter(each, given)
            self.given[param] = given

    def _parameter(self, declared: ValueInfoProto, given: Array | None) -> g.GraphVar:
        name, tensor, origin = declared.name, declared.type.tensor_type, Origin(nodes=(declared.name,))
        if not declared.type.HasField("tensor_type"):
            raise unsupported(origin, f"inputs that are not plain tensors, such as `{name}`", "Pass each tensor alone.")
        dtype = element_type(tensor.elem_type, origin, name)
        if not tensor.HasField("shape"):
            if given is None:
                raise unsupported(origin, f"the input `{name}` without a shape", f"Give `{name}` in `--inputs`.")
            shape: list[Expr] = [build.index(size, origin) for size in given.shape]
        elif given is not None and given.ndim != len(tensor.shape.dim):
            message = f"The input `{name}` has shape {given.shape}, but the model needs rank {len(tensor.shape.dim)}."
            raise fault(
                origin,
                "shape-mismatch",
                message,
                f"Give an array with {counted(len(tensor.shape.dim), 'axis', 'axes')}.",
            )
        else:
            shape = [self._size(declared, axis, given, origin) for axis in range(len(tensor.shape.dim))]
        return g.GraphVar(name, g.TensorType(tuple(shape), dtype), origin=origin)

    def _size(self, declared: ValueInfoProto, axis: int, given: Array | None, origin: Origin) -> Expr:
        dimension = declared.type.tensor_type.shape.dim[axis]
        if dimension.HasField("dim_value") and dimension.dim_value >= 0:
            if given is not None and given.shape[axis] != dimension.dim_value:
                needed = f"the model needs {dimension.dim_value} along axis {axis}"
                message = f"The input `{declared.name}` has shape {given.shape}, but {needed}."
                raise fault(origin, "shape-mismatch", message, "Give an array of the shape that the model declares.")
            return build.index(dimension.dim_value, origin)
        label = "" if dimension.dim_param in ("?", "None") else dimension.dim_param
        key = label or (declared.name, axis)
        if key not in self._variables:
            name = self._names.fresh(label or f"{declared.name}_{axis}")
            self._variables[key], self.given_sizes[name] = Var(name, dtype=INT64, origin=origin), None
        var = self._variables[key]
        if given is not None:
            self.given_sizes[var.name] = given.shape[axis]
        return build.index(self._fixed[var.name], origin) if var.name in self._fixed else var
