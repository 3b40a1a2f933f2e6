"""Graph functions as Relax, and the constants that they use."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from compiler.common.arrays import Array
from compiler.common.side import Side
from compiler.ir import graph as g
from compiler.ir.dtype import FLOAT64, INT64, DType
from compiler.ir.expr import Expr, FloatConst, IntConst, Var
from compiler.ir.module import Blank, Module
from compiler.ir.printer.expressions import ExprPrinter, as_tuple, number, python_names, quoted
from compiler.ir.writer import Writer

MAX_PRINTED_ELEMENTS = 64


def print_graph_function(
    function: g.GraphFunction, out: Writer, hints: Mapping[g.GraphVar, str] | None = None
) -> Callable[[g.Operand], str]:
    """`hints` are names to show for some of its bindings, in place of their own. It returns how it spells a value."""
    printer = GraphPrinter(hints)
    printer.function(function, out)
    return printer.value


def print_constants(module: Module, out: Writer) -> None:
    """Small ones with their data, and then the others by type alone."""
    for name, array in module.constants.items():
        if is_printed(array):
            out.line(f'I.constant({quoted(name)}, {_data(array)}, "{array.dtype}")')
    every: dict[str, Array | Blank] = {**module.constants, **module.blanks}
    for name, each in every.items():
        if isinstance(each, Blank) or not is_printed(each):
            out.line(f'I.constant({quoted(name)}, shape={each.shape}, dtype="{each.dtype}")')
    if module.constants or module.blanks:
        out.line()


def is_printed(array: Array) -> bool:
    """Nested lists could not show the shape of an empty one."""
    return 0 < array.size <= MAX_PRINTED_ELEMENTS


def type_text(shown: g.GraphType) -> str:
    """A type for a message."""
    return GraphPrinter().type(shown)


def _data(array: Any) -> str:
    if np.ndim(array):
        return f"[{', '.join(map(_data, array))}]"
    return _plain(float(str(array)) if array.dtype.kind == "f" else array.item())


def _plain(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'


def _side_of(binding: g.Binding) -> str:
    """An operator runs where its result lies."""
    if not isinstance(binding.value, g.CallOperator | g.CallLoops | g.CallGraph):
        return " "
    sides = {{Side.DEVICE: "d", Side.HOST: "h", None: "t"}[device] for device in g.devices_of(binding.var.type)}
    return sides.pop() if len(sides) == 1 else " "


def scalar_sizes(params: Sequence[g.GraphVar]) -> dict[g.GraphVar, Var]:
    """The parameters that are one symbolic size each."""
    values = {param: param.type.value for param in params if isinstance(param.type, g.ScalarType)}
    return {param: value for param, value in values.items() if isinstance(value, Var)}


class GraphPrinter:
    def __init__(self, hints: Mapping[g.GraphVar, str] | None = None) -> None:
        self.hints = hints or {}
        self.names = python_names()
        self.expr = ExprPrinter(self.names)
        self.namesakes: dict[g.GraphVar, Var | g.GraphVar] = {}  # `n: R.Prim(value="n")` needs only the one name
        self.unannotated: frozenset[g.GraphVar] = frozenset()

    def function(self, function: g.GraphFunction, out: Writer) -> None:
        sizes, read = g.size_variables(function), g.sizes_read(function)
        self.namesakes = {**self._namesakes(function.params)}
        for param in function.params:
            self.names.declare(self.namesakes.get(param, param))
        for size in sizes:
            if size not in self.names:
                self.names.declare(size)
        params = ", ".join(f"{self.value(param)}: {self.type(param.type, True)}" for param in function.params)
        out.line(self._decorator(function), function.origin)
        out.line(f"def {function.name}({params}) -> {self.type(function.result.type, True)}:", function.origin)
        self.unannotated = function.unannotated
        with out.indented():
            for size in self._to_declare(sizes, read):
                out.line(f"{self.names[size]} = T.int64()", size.origin)
            if attributes := self._attributes(function):
                out.line(f"R.func_attr({{{', '.join(attributes)}}})", function.origin)
            self._bindings(function, out)
            out.line(f"return {self.value(function.result)}", function.return_origin)

    def _namesakes(self, params: Sequence[g.GraphVar]) -> dict[g.GraphVar, Var]:
        return {param: size for param, size in scalar_sizes(params).items() if size.name == param.name}

    def _decorator(self, function: g.GraphFunction) -> str:
        return "@R.function(private=True)" if function.is_group else "@R.function"

    def _attributes(self, function: g.GraphFunction) -> list[str]:
        named = {"Codegen": function.codegen, "Composite": function.composite}
        listed = [f'"{key}": {quoted(value)}' for key, value in named.items() if value]
        return listed + ['"Primitive": True'] * function.is_primitive

    def _to_declare(self, sizes: list[Var], read: list[Var]) -> list[Var]:
        return [size for size in sizes if size not in read]

    def _is_pure(self, binding: g.Binding) -> bool:
        return not isinstance(binding.value, g.Control | g.AssertOp | g.ReadSize)

    def _bindings(self, body: g.Body, out: Writer) -> None:
        """Each run of pure calls is a dataflow block. A choice, a loop or a check cannot stand in one."""
        last_read = {var: at for at, each in enumerate(body.bindings) for var in g.variables_read(each.value)}
        last_read |= dict.fromkeys(g.variables_read(body.result), len(body.bindings))
        done = 0
        for is_pure, group in groupby(body.bindings, self._is_pure):
            run = list(group)
            done += len(run)
            if is_pure and isinstance(body, g.GraphFunction):
                outputs = [each.var for each in run if last_read.get(each.var, -1) >= done]
                self._dataflow(run, outputs, body, out)
            else:
                for binding in run:
                    self._binding(binding, out)

    def _dataflow(self, run: Sequence[g.Binding], outputs: Sequence[g.GraphVar], body: g.Body, out: Writer) -> None:
        out.line("with R.dataflow():", body.origin)
        with out.indented():
            for binding in run:
                self._binding(binding, out)
            out.line(f"R.output({', '.join(map(self.value, outputs))})", body.return_origin)

    def _binding(self, binding: g.Binding, out: Writer) -> None:
        var, value = binding.var, binding.value
        if isinstance(value, g.AssertOp):
            return out.line(self.value(value), binding.origin)
        if isinstance(value, g.ReadSize):
            return self._read_size(value, out)
        if isinstance(value, g.WhileLoop):
            return self._loop(var, value, out)
        is_bare = isinstance(value, g.CallLoops) or var in self.unannotated
        target = self.names.declare(var, self.hints.get(var)) + ("" if is_bare else f": {self.type(var.type)}")
        if isinstance(value, g.CallGraph | g.CallHost | g.CallLoops):
            out.next_line_calls(value.function)
        if not isinstance(value, g.IfElse):
            with out.on_side(_side_of(binding)):
                return out.line(f"{target} = {self.value(value)}", binding.origin)
        for head, branch in zip((f"if {self.value(value.condition)}:", "else:"), value.branches, strict=True):
            out.line(head, binding.origin)
            with out.indented():
                self._bindings(branch, out)
                out.line(f"{target} = {self.value(branch.result)}", branch.return_origin)

    def _read_size(self, read: g.ReadSize, out: Writer) -> None:
        out.line(f"{self.names[read.size]} = R.read_size({self.value(read.args[0])})", read.origin)

    def _loop(self, var: g.GraphVar, loop: g.WhileLoop, out: Writer) -> None:
        """As in Python, one name stands for the first state, the present one and the last."""
        first, name = self.value(loop.initial), self.names.declare(var, self.hints.get(var))
        self.namesakes[loop.state] = var
        out.line(f"{name} = {first}", loop.origin)
        out.line(f"while {name}[0]:", loop.origin)
        with out.indented():
            self._bindings(loop.body, out)
            out.line(f"{name} = {self.value(loop.body.result)}", loop.body.return_origin)

    def type(self, shown: g.GraphType, in_signature: bool = False) -> str:
        def size(value: Expr) -> str:
            text = self.expr.untyped(value)
            return quoted(text) if in_signature and not isinstance(value, IntConst) else text

        match shown:
            case g.TensorType(shape, dtype, device):
                where = f', "{device}"' if device else ""
                return f'R.Tensor({as_tuple(map(size, shape))}, "{dtype}"{where})'
            case g.TupleType(fields):
                return f"R.Tuple({', '.join(self.type(field, in_signature) for field in fields)})"
            case g.ScalarType(dtype, Expr() as value) if dtype is INT64:
                return f"R.Prim(value={size(value)})"
        return f'R.Prim("{shown.dtype}")'

    def value(self, value: g.GraphCall | g.Operand) -> str:
        match value:
            case g.GraphVar():
                return self.names[self.namesakes.get(value, value)]
            case g.Constant(name):
                return f"Module.constants[{quoted(name)}]"
            case g.Number(constant):
                return f'R.const({self._number(constant)}, "{constant.dtype}")'
            case g.Scalar(expr):
                return f"R.prim_value({self.expr.untyped(expr) if expr.dtype in (INT64, FLOAT64) else self.expr(expr)})"
            case g.Tuple(fields):
                return as_tuple(map(self.value, fields))
            case g.Item(source, index):
                return f"{self.value(source)}[{index}]"
            case g.Place(how, (source,), device):
                return f'R.{how}({self.value(source)}, "{device}")'
            case g.MatchCast((source,), shape):
                (old,) = g.leaf_types(source.type)
                return f"R.match_cast({self.value(source)}, {self.type(g.TensorType(shape, old.dtype))})"
            case g.AssertOp((condition,), message):
                return f"R.assert_op({self.value(condition)}, format={quoted(message)})"
            case g.CallGraph(function, args) | g.CallHost(function, args):
                return f"Module.{function}({', '.join(map(self.value, args))})"
            case g.CallLoops():
                return self._call_loops(value)
            case g.CallOperator():
                return self._call_operator(value)
        raise AssertionError(f"a {type(value).__name__} is not one line")

    def _call_loops(self, call: g.CallLoops) -> str:
        result = self.type(call.result)
        if isinstance(call.result, g.TupleType):
            result = f"[{', '.join(map(self.type, call.result.fields))}]"
        sizes = f", tir_vars=R.shape({self._attribute(call.sizes)})" if call.sizes else ""
        return f"R.call_tir(Module.{call.function}, {as_tuple(map(self.value, call.args))}, out_sinfo={result}{sizes})"

    def _call_operator(self, call: g.CallOperator) -> str:
        args = [self.value(arg) for arg in call.args]
        for name, value in call.attributes.items():
            if name == "shape":
                args.insert(0 if call.operator == "full" else len(call.args), f"R.shape({self._attribute(value)})")
            elif name not in call.at_default:
                args.append(f"{name}={self._attribute(value)}")
        return f"R.{call.operator}({', '.join(args)})"

    def _attribute(self, value: Any) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(self._attribute, value))}]"
        if isinstance(value, Expr):
            return self.expr.untyped(value)
        if isinstance(value, g.IndexLambda):
            results = map(ExprPrinter(python_names()), value.results)
            return f"lambda {', '.join(param.name for param in value.params)}: {as_tuple(results)}"
        if isinstance(value, str | DType):
            return quoted(str(value))
        return "None" if value is None else _plain(value)

    def _number(self, constant: Expr) -> str:
        assert isinstance(constant, IntConst | FloatConst)
        return number(constant) if math.isfinite(constant.value) else _plain(constant.value)
