"""Our operators are Relax's, with a few more. A call that TVM lacks, or would read otherwise, gets our own loops."""

from __future__ import annotations

from typing import Any

from compiler.engines.tvm.writing.dialect import TvmDialect
from compiler.ir import graph as g
from compiler.ir.module import Module
from compiler.ops.attributes import disputed_attributes
from compiler.ops.loops import Tensor
from compiler.ops.rewrite import GraphRewriter, map_graph_functions
from compiler.ops.table import expand
from compiler.passes.graph.legalize_ops import LoopLibrary

_LACKING = {"expm1", "log1p", "log2", "log10", "bitcast", "logcumsumexp", "nn.conv3d_transpose"}
_LACKING |= {"nonzero", "top_places", "vision.survivors"}  # TVM's `nonzero` takes no size
_FIXED = {"ties": "even", "keep_outside": False, "coordinate_axis": 1}  # TVM has no such attributes, and means this
_DROPOUT_HAS_LOOPS = 26
_OTHER_DEFAULTS = ("training", "count_include_pad")


def in_tvm_operators(module: Module, dialect: TvmDialect) -> Module:
    library = LoopLibrary(module)
    module = map_graph_functions(module, lambda function: _OperatorRewriter(function, library, dialect).body(function))
    return library.new.added_to(module)


def attributes_to_write(call: g.CallOperator) -> dict[str, Any]:
    written = {
        name: value
        for name, value in call.attributes.items()
        if name not in (*_FIXED, "from_end") and (name not in call.at_default or name in _OTHER_DEFAULTS)
    }
    if call.operator == "topk" and call.attributes["dtype"] is None:
        written["dtype"] = "int32"
    return written


def _tvm_has(call: g.CallOperator, dialect: TvmDialect) -> bool:
    disputed = disputed_attributes(call.operator, call.attributes)
    if call.operator in _LACKING or any(call.attributes[name] != _FIXED[name] for name in disputed if name in _FIXED):
        return False
    if call.operator == "nn.dropout":
        return dialect.release >= _DROPOUT_HAS_LOOPS
    if call.operator == "one_hot":
        return all(isinstance(each, g.Number) for each in call.args[1:])
    return call.attributes.get("pad_mode") != "symmetric"


class _OperatorRewriter(GraphRewriter):
    def __init__(self, function: g.GraphFunction, library: LoopLibrary, dialect: TvmDialect) -> None:
        super().__init__()
        self.library, self.dialect, self.variables = library, dialect, g.size_variables(function)

    def visit(self, binding: g.Binding) -> None:
        call = self.value(binding.value)
        if isinstance(call, g.CallOperator) and not _tvm_has(call, self.dialect):
            call = self._as_loops(call, binding.var)
        self.bindings.append(binding.replace(value=call))

    def _as_loops(self, call: g.CallOperator, var: g.GraphVar) -> g.GraphCall | g.Operand:
        loops, inputs, result = expand(call)

        def computed(tensor: Tensor) -> g.GraphCall | g.Operand:
            return inputs.get(tensor) or self.library.call(loops, inputs, tensor, self.variables)

        if isinstance(result, Tensor):
            return computed(result)
        types = g.leaf_types(var.type)
        fields = [g.GraphVar(f"{var.name}_{at}", each, origin=var.origin) for at, each in enumerate(types)]
        return g.Tuple(tuple(map(self.emit, fields, map(computed, result))), origin=var.origin)
