"""The parameters of a module's entry, described alike for loop functions and graph functions."""

from __future__ import annotations

from dataclasses import dataclass

from compiler.ir.dtype import DType
from compiler.ir.expr import Buffer, Expr
from compiler.ir.graph import GraphFunction, GraphVar, ScalarType, TensorType
from compiler.ir.module import Module
from compiler.ir.origin import Origin, unsupported
from compiler.ir.signature import output_keys, parameters, shape_holders


@dataclass(frozen=True, eq=False)
class EntryParameter:
    name: str
    dtype: DType
    origin: Origin
    shape: tuple[Expr, ...] = ()
    number: Expr | None = None  # for an integer scalar, what it equals: it can give a symbolic size its value
    is_output: bool = False
    is_room: bool = False  # for an output whose shape depends on data. Any length will do


def entry_parameters(module: Module) -> list[EntryParameter]:
    entry = module.functions[module.entry]
    if isinstance(entry, GraphFunction):
        return [_graph_parameter(param) for param in entry.params]
    function = module.loop_function(module.entry)
    holders = shape_holders(function)
    outputs = {*output_keys(module, function), *holders.values()}
    return [
        EntryParameter(
            param.name, param.dtype, param.origin, param.shape, None, param.name in outputs, param.name in holders
        )
        if isinstance(param, Buffer)
        else EntryParameter(param.name, param.dtype, param.origin, number=param if param.dtype.is_integer else None)
        for param in parameters(function)
    ]


def _graph_parameter(param: GraphVar) -> EntryParameter:
    match param.type:
        case TensorType(shape, dtype):
            return EntryParameter(param.name, dtype, param.origin, shape)
        case ScalarType(dtype, value):
            return EntryParameter(param.name, dtype, param.origin, number=value if dtype.is_integer else None)
    raise unsupported(
        param.origin, "a tuple as a parameter of the entry", "Pass its fields as parameters of their own."
    )
