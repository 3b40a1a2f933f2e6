"""Turns what a Relax expression was read as into what its place needs: an operand, a size or a plain value."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from compiler.frontends.tvmscript.operands import as_expr, is_number, natural_dtype
from compiler.frontends.tvmscript.relax_constants import UntypedConstant
from compiler.frontends.tvmscript.scope import Value
from compiler.ir import build
from compiler.ir import graph as g
from compiler.ir.dtype import FLOAT64, INT64, DType
from compiler.ir.expr import Cast, Expr, FloatConst, IntConst, Var
from compiler.ir.origin import Origin, fault, unsupported
from compiler.ir.printer.expressions import show
from compiler.ops.sizes import is_arithmetic, tidy
from compiler.ops.table import label


class Operands:
    def __init__(self, bound: Collection[Var]) -> None:
        self.bound = set(bound)  # the symbolic sizes that have values here

    def operand(self, value: Value, origin: Origin) -> g.Operand:
        if isinstance(value, g.Operand):
            return value
        if isinstance(value, UntypedConstant):
            return value.constant()
        if isinstance(value, tuple):
            return g.Tuple(tuple(self.operand(each, origin) for each in value), origin=origin)
        if not is_number(value) and not isinstance(value, Expr):
            raise fault(origin, "syntax", "A tensor is needed here.", "Use a parameter, a result or an `R.const`.")
        return g.Scalar(self._scalar(value, origin), origin=origin)

    def tensors(self, values: Sequence[Value], dtype: DType | None, origin: Origin) -> tuple[g.Operand, ...]:
        """An operator's inputs. A bare number among them is a constant of its neighbour's type, if that holds it."""
        types = [each.type for each in values if isinstance(each, g.Operand)]
        beside = dtype or next((each.dtype for each in reversed(types) if isinstance(each, g.TensorType)), None)

        def convert(value: Value) -> g.Operand:
            if not is_number(value):
                match operand := self.operand(value, origin):
                    case g.Scalar(IntConst() | FloatConst() as constant):
                        return g.Number(constant, origin=origin)
                return operand
            fits = beside and (beside.is_float or (isinstance(value, int) and beside.holds(value)))
            return g.Number(as_expr(value, origin, beside if fits else None), origin=origin)

        return tuple(map(convert, values))

    def plain(self, value: Value, origin: Origin) -> Value:
        """The value as an attribute: numbers, strings, expressions of sizes, and tuples of these."""
        if isinstance(value, g.Operand) and isinstance(value.type, g.TupleType):
            value = tuple(g.items(value))
        match value:
            case tuple():
                return tuple(self.plain(each, origin) for each in value)
            case g.Number(known) | g.Scalar(known) | g.GraphVar(type=g.ScalarType(_, Expr() as known)):
                return self.plain(known, origin)
            case g.Item(type=g.ScalarType(_, Expr() as known)):
                return self.plain(known, origin)
            case g.GraphVar() | g.Item() | g.Constant():
                construct = f"an attribute or a size that depends on data, as {label(value)} does"
                raise unsupported(
                    origin, construct, "Write a number or a formula of sizes. `n = R.read_size(tensor)` makes one."
                )
            case Expr():
                tidied = tidy(self._scalar(value, origin))
                if isinstance(tidied, IntConst | FloatConst):
                    return bool(tidied.value) if tidied.dtype.is_bool else tidied.value
                return tidied
            case UntypedConstant():
                return self.plain(value.constant(), origin)
            case DType():
                return value.name
        return value

    def scalars(self, value: Value, origin: Origin) -> tuple[Expr, ...]:
        plain = self.plain(value, origin)
        return tuple(tidy(self._scalar(each, origin)) for each in (plain if isinstance(plain, tuple) else [plain]))

    def helpers(self, origin: Origin) -> dict[str, Callable[..., Value]]:
        """The functions of `R` that only wrap or gather values."""

        def prim_value(value: Value) -> Value:
            return self.operand(value, origin)

        def shape_of(expr: Value) -> Value:
            tensor = self.operand(expr, origin).type
            if not isinstance(tensor, g.TensorType):
                raise fault(origin, "dtype-mismatch", "Only a tensor has a shape.", "Pass a tensor.")
            return self.plain(tensor.shape, origin)

        return {
            "prim_value": prim_value,
            "shape": lambda value: self.plain(value, origin),
            "shape_of": shape_of,
            "tuple": lambda *fields: fields,
            "emit": lambda value: value,
        }

    def check_bound(self, sizes: Sequence[Expr], origin: Origin) -> None:
        for var in g.variables_in(sizes):
            if var not in self.bound:
                message = f"Nothing gives `{var.name}` a value: no parameter's type determines it."
                fix = f'Use it as a size of a parameter, or add the parameter `{var.name}: R.Prim(value="{var.name}")`.'
                raise fault(origin, "undefined-name", message, fix)
        for size in sizes:
            if not isinstance(size, FloatConst) and not is_arithmetic(size.value if isinstance(size, Cast) else size):
                fix = "Use integers, sizes, `+ - * // %`, `T.min`, `T.max` and comparisons, and divide by no zero."
                raise unsupported(origin, f"the expression `{show(size)}` in a graph", fix)

    def _scalar(self, value: Value, origin: Origin) -> Expr:
        if not isinstance(value, Expr):
            natural = natural_dtype(value, origin)
            return build.const(value, {"int": INT64, "float": FLOAT64}.get(natural.kind, natural), origin)
        tidied = build.cast(tidy(value), value.dtype)
        self.check_bound([tidied], origin)
        return tidied
