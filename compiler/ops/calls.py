"""The type of a call's result, and what the callee's symbolic sizes stand for at that call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.expr import Buffer, Cast, Expr, Var
from compiler.ir.module import LoopFunction, Module
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.printer.expressions import show
from compiler.ir.printer.graph import type_text
from compiler.ir.signature import written_parameters
from compiler.ir.sizes import solve_sizes
from compiler.ir.stmt import Return
from compiler.ir.visit import used_vars
from compiler.ops.control import cast_type, check_condition, choice_type, loop_type, read_type
from compiler.ops.sizes import is_arithmetic, same_size, substitute_size, tidy
from compiler.ops.table import expand, label


def type_of(value: g.GraphCall | g.Operand, module: Module) -> g.GraphType:
    """The type of a binding's value. A call that does not fit its callee is a diagnostic."""
    match value:
        case g.CallOperator():
            return expand(value).type
        case g.CallLoops(name):
            callee = module.loop_function(name)
            loop_call_sizes(value, callee)
            _check_inputs_are_kept(value, callee, module)
            return value.result
        case g.CallGraph(name):
            function = g.graph_function(module, name)
            if g.has_any_size(g.sizes_read(function), function.result.type):
                construct = f"a call of `{name}`, whose result has a size that depends on data"
                raise unsupported(value.origin, construct, "Write its lines in the function that calls it.")
            return substitute_type(function.result.type, graph_call_sizes(value, function))
        case g.CallHost(name):
            return _host_call_type(value, module.loop_function(name), module)
        case g.Place(how, args, device):
            return g.placed(args[0].type, repeat(None if how == "on_device" else device))
        case g.MatchCast():
            return cast_type(value)
        case g.AssertOp(args):
            check_condition(args[0], value.origin)
            return g.TupleType(())
        case g.ReadSize():
            return read_type(value)
        case g.IfElse():
            return choice_type(value)
        case g.WhileLoop():
            return loop_type(value)
    return value.type


def _host_call_type(call: g.CallHost, callee: LoopFunction, module: Module) -> g.ScalarType:
    """Where the function is one formula of sizes, the type says what it comes to, so that shapes can use it."""
    assert callee.returns is not None
    loop_call_sizes(as_loop_call(call), callee)
    _check_inputs_are_kept(as_loop_call(call), callee, module)
    pairs = zip(callee.params, (arg.type for arg in call.args), strict=True)
    known = {
        var: its.value for var, its in pairs if isinstance(var, Var) and isinstance(its, g.ScalarType) and its.value
    }
    match callee.body:
        case [Return(value)] if (
            used_vars(value) <= known.keys() and is_arithmetic(value) and value.dtype.bits in (1, 64)
        ):
            return g.ScalarType(callee.returns, build.cast(substitute_size(value, known), callee.returns))
    return g.ScalarType(callee.returns)


def as_loop_call(call: g.CallHost | g.CallLoops) -> g.CallLoops:
    """As far as its parameters go, a host call is a `call_tir` with no results."""
    return (
        call
        if isinstance(call, g.CallLoops)
        else g.CallLoops(call.function, call.args, g.TupleType(()), origin=call.origin)
    )


def substitute_type(old: g.GraphType, sizes: Mapping[Var, Expr]) -> g.GraphType:
    match old:
        case g.TensorType(shape, dtype, device) if sizes:
            return g.TensorType(tuple(substitute_size(size, sizes) for size in shape), dtype, device)
        case g.ScalarType(dtype, Expr() as value) if sizes:
            return g.ScalarType(dtype, substitute_size(value, sizes))
        case g.TupleType(fields):
            return g.TupleType(tuple(substitute_type(field, sizes) for field in fields))
    return old


class _Argument(NamedTuple):
    parameter: str
    declared: g.GraphType
    label: str
    given: g.GraphType


def graph_call_sizes(call: g.CallGraph, callee: g.GraphFunction) -> dict[Var, Expr]:
    if len(call.args) != len(callee.params):
        message = f"`{callee.name}` takes {len(callee.params)} arguments, but this call gives {len(call.args)}."
        raise fault(call.origin, "shape-mismatch", message, f"Pass {_listed([each.name for each in callee.params])}.")
    pairs = zip(callee.params, call.args, strict=True)
    arguments = [_Argument(param.name, param.type, label(arg), arg.type) for param, arg in pairs]
    return _bind(callee.name, arguments, call.origin)


def loop_call_sizes(call: g.CallLoops, callee: LoopFunction) -> dict[Var, Expr]:
    given: list[tuple[str, g.GraphType]] = [(label(arg), arg.type) for arg in call.args]
    given += [("the declared result", leaf) for leaf in g.leaf_types(call.result)]
    given += [("the size", g.ScalarType(size.dtype, size)) for size in call.sizes]
    if len(given) != len(callee.params):
        message = f"`{callee.name}` has {len(callee.params)} parameters, but this call fills {len(given)}."
        names = _listed([param.name for param in callee.params])
        raise fault(call.origin, "shape-mismatch", message, f"Match {names}: the arguments first, then the results.")
    in_shapes = used_vars(tuple(size for param in callee.params if isinstance(param, Buffer) for size in param.shape))

    def declared(param: Buffer | Var) -> g.GraphType:
        if isinstance(param, Buffer):
            return g.TensorType(param.shape, param.dtype)
        return g.ScalarType(param.dtype, param if param in in_shapes else None)

    pairs = zip(callee.params, given, strict=True)
    return _bind(callee.name, [_Argument(param.name, declared(param), *arg) for param, arg in pairs], call.origin)


def _bind(callee: str, arguments: Sequence[_Argument], origin: Origin) -> dict[Var, Expr]:
    def mismatch(argument: _Argument, code: str, why: str = "") -> Exception:
        message = (
            f"`{argument.parameter}` of `{callee}` is `{type_text(argument.declared)}`{why}, "
            f"but {argument.label} is `{type_text(argument.given)}`."
        )
        return fault(origin, code, message, "Make the two agree, in the call or in the function's signature.")

    for argument in arguments:
        if code := form_mismatch(argument.declared, argument.given):
            raise mismatch(argument, code)
    pairs = [(argument, pair) for argument in arguments for pair in size_pairs(argument.declared, argument.given)]
    sizes: dict[Var, Expr] = {}
    for var, solution in solve_sizes([pair for _, pair in pairs]).items():
        sizes[var] = substitute_size(solution.value if isinstance(solution, Cast) else solution, sizes)
    for argument, (declared, given) in pairs:
        if not same_size(substitute_size(declared, sizes), tidy(given)):
            bound = [f"{var.name} = {show(sizes[var])}" for var in g.variables_in([declared]) if var in sizes]
            raise mismatch(argument, "shape-mismatch", f" with {', '.join(bound)}" if bound else "")
    return sizes


def form_mismatch(declared: g.GraphType, given: g.GraphType) -> str | None:
    """The diagnostic's code, if the types differ in more than their sizes."""
    match declared, given:
        case g.TensorType(shape, dtype), g.TensorType(other_shape, other_dtype):
            if dtype is not other_dtype:
                return "dtype-mismatch"
            return None if len(shape) == len(other_shape) else "shape-mismatch"
        case g.ScalarType(dtype, value), g.ScalarType(other_dtype, other_value):
            if value and not other_value:
                return "shape-mismatch"
            converts = other_value and (dtype.is_integer, dtype.is_float) == (
                other_dtype.is_integer,
                other_dtype.is_float,
            )
            return None if dtype is other_dtype or converts else "dtype-mismatch"
        case g.TupleType(fields), g.TupleType(others) if len(fields) == len(others):
            return next(filter(None, map(form_mismatch, fields, others)), None)
    return "dtype-mismatch"


def size_pairs(declared: g.GraphType, given: g.GraphType) -> list[tuple[Expr, Expr]]:
    """The sizes that stand in the same places of two types of one form."""
    leaves = zip(g.leaf_types(declared), g.leaf_types(given), strict=True)
    return [pair for ours, theirs in leaves for pair in zip(g.sizes_in(ours), g.sizes_in(theirs), strict=False)]


def _check_inputs_are_kept(call: g.CallLoops, callee: LoopFunction, module: Module) -> None:
    for buffer in written_parameters(module, callee):
        if buffer in callee.params[: len(call.args)]:
            message = f"`{callee.name}` writes to `{buffer.name}`, which this call passes as an input."
            fix = "A graph's tensors never change. Write only to the parameters that follow the inputs."
            raise fault(call.origin, "input-modified", message, fix)


def _listed(names: Sequence[str]) -> str:
    return f"`({', '.join(names)})`"
