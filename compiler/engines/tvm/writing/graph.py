"""Graph functions as the Relax of TVM 0.25 and later."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from compiler.common.side import Side
from compiler.engines.tvm.writing.dialect import TvmDialect, is_private, safe_names
from compiler.engines.tvm.writing.expressions import TvmExprPrinter
from compiler.engines.tvm.writing.hints import HintPrinter
from compiler.engines.tvm.writing.operators import attributes_to_write
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import INT64
from compiler.ir.expr import Expr, IntConst, Var
from compiler.ir.hints import Hint
from compiler.ir.module import Module
from compiler.ir.origin import unsupported
from compiler.ir.printer.expressions import ExprPrinter, quoted
from compiler.ir.printer.graph import GraphPrinter, scalar_sizes
from compiler.ir.writer import Writer
from compiler.ops.rewrite import has_effect

_PRIM_IS_A_SIZE = 26  # from this release on, a scalar parameter is itself a symbolic size


class RelaxPrinter(GraphPrinter):
    def __init__(self, module: Module, dialect: TvmDialect, printed: set[Hint]) -> None:
        super().__init__()
        self.module, self.dialect, self.printed = module, dialect, printed
        self.names = safe_names()
        self.expr = ExprPrinter(self.names)  # every size is an int64 to Relax, however it is written
        self.typed = TvmExprPrinter(self.names)
        self.stated = HintPrinter(self.typed, printed)

    def function(self, function: g.GraphFunction, out: Writer) -> None:
        """TVM infers the type of each binding, so that a fault in its rules shows."""
        self.sizes_read = set(g.sizes_read(function))  # which a signature cannot name
        every = frozenset(binding.var for binding in g.all_bindings(function))
        is_primitive = function.is_primitive and not (function.composite or function.codegen)  # as it is in Relay
        super().function(function.replace(unannotated=every, is_primitive=is_primitive), out)

    def _namesakes(self, params: Sequence[g.GraphVar]) -> dict[g.GraphVar, Var]:
        """TVM does not let a parameter declare a size that an earlier one has used."""
        if self.dialect.release < _PRIM_IS_A_SIZE:
            return super()._namesakes(params)
        return {
            param: size
            for param, size in scalar_sizes(params).items()
            if size not in g.variables_in(g.sizes_in(*(each.type for each in params[: params.index(param)])))
        }

    def _decorator(self, function: g.GraphFunction) -> str:
        flags = ["private=True"] * (is_private(function, self.module) and not function.codegen)
        flags += ["pure=False"] * any(has_effect(each.value, self.module) for each in function.bindings)
        return f"@R.function({', '.join(flags)})" if flags else "@R.function"

    def _attributes(self, function: g.GraphFunction) -> list[str]:
        return super()._attributes(function) + self.stated.entries(function.origin.hints)

    def _to_declare(self, sizes: list[Var], read: list[Var]) -> list[Var]:
        is_new = self.dialect.release >= _PRIM_IS_A_SIZE
        return [size for size in sizes if not (is_new and size in self.namesakes.values())]

    def _is_pure(self, binding: g.Binding) -> bool:
        value = binding.value
        return not isinstance(value, g.Control | g.CallHost | g.ReadSize) and not has_effect(value, self.module)

    def _read_size(self, read: g.ReadSize, out: Writer) -> None:
        vector = f'R.reshape(R.astype({self.value(read.args[0])}, "int64"), R.shape([1]))'
        cast = f"R.match_cast(R.tensor_to_shape({vector}), R.Shape([{self.names[read.size]}]))"
        out.line(f"{self.names.fresh('shape')} = {cast}", read.origin)

    def _loop(self, var: g.GraphVar, loop: g.WhileLoop, out: Writer) -> None:
        raise unsupported(loop.origin, "a `while` loop in a graph, as input to TVM", "Use lowerlab's own engine.")

    def _device(self, side: Side) -> str:
        return quoted("llvm" if side is Side.HOST else self.dialect.device)

    def type(self, shown: g.GraphType, in_signature: bool = False) -> str:
        match shown:
            case g.TensorType(shape, dtype) if in_signature and self.sizes_read.intersection(g.variables_in(shape)):
                return f'R.Tensor(dtype="{dtype}", ndim={len(shape)})'
            case g.TensorType(shape, dtype, Side() as side):
                return f"{super().type(g.TensorType(shape, dtype), in_signature)[:-1]}, vdevice={self._device(side)})"
            case g.ScalarType(dtype) if self.dialect.release >= _PRIM_IS_A_SIZE:
                return f'R.Prim("{dtype}")'
        return super().type(shown, in_signature)

    def value(self, value: g.GraphCall | g.Operand) -> str:
        match value:
            case g.Constant(name):
                return f"constants[{quoted(name)}]"
            case g.Scalar(expr):
                return f"R.prim_value({self.typed(expr)})"
            case g.Tuple(fields):
                return f"R.tuple({', '.join(map(self.value, fields))})"
            case g.Place("to_vdevice", (source,), side):
                return f"R.to_vdevice({self.value(source)}, {self._device(side)})"
            case g.Place(_, (source,), side):
                device = '"cpu"' if side is Side.HOST else self._device(side)
                return f"R.hint_on_device({self.value(source)}, tvm.device({device}))"
            case g.AssertOp(_, message):  # TVM formats the message
                return super().value(value.replace(message=message.replace("{", "{{").replace("}", "}}")))
        return super().value(value)

    def _call_loops(self, call: g.CallLoops) -> str:
        text = super()._call_loops(call)
        by_name = [hint for hint in call.origin.hints if hint.name == "R.call_dps_packed"]
        if by_name and not is_private(self.module.functions[call.function], self.module):
            self.printed.update(by_name)
            text = f"R.call_dps_packed({quoted(call.function)},{text.partition(',')[2]}"
        head, _, tail = text.rpartition(", out_sinfo=")
        return f"{head}, out_ty={tail}" if self.dialect.release >= _PRIM_IS_A_SIZE else text

    def _call_operator(self, call: g.CallOperator) -> str:
        written = attributes_to_write(call)
        if call.operator == "shape_to_tensor":
            written = {"shape": written["expr"]}
        if call.operator == "one_hot":  # its two values are scalars to TVM
            values = (g.Scalar(each.value, origin=each.origin) for each in call.args[1:] if isinstance(each, g.Number))
            call = call.replace(args=(call.args[0], *values))
        return super()._call_operator(call.replace(attributes=written, at_default=frozenset()))

    def _attribute(self, value: Any) -> str:
        if isinstance(value, g.IndexLambda):  # TVM takes no plain number as an index
            value = replace(value, results=tuple(build.cast(each, INT64) for each in value.results))
        is_symbolic = isinstance(value, Expr) and not isinstance(value, IntConst)
        return self.typed(value) if is_symbolic else super()._attribute(value)
