from __future__ import annotations

from compiler.analysis.facts import Facts
from compiler.analysis.polynomial import widens
from compiler.analysis.rewrite import rule
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import INT32, INT64
from compiler.ir.expr import Expr
from compiler.ir.module import Module
from compiler.ir.stmt import AllReduce, For, Store
from compiler.ir.visit import find, substitute_all
from compiler.passes.base import Context, compiler_pass
from compiler.passes.loops.lower_opaque_block import NO_BLOCKS

_ARITHMETIC = (e.Add, e.Sub, e.Mul, e.FloorDiv, e.FloorMod, e.Min, e.Max)


@compiler_pass("NarrowDataType", requires=[NO_BLOCKS])
def narrow_data_type(module: Module, context: Context) -> Module:
    """Count in 32 bits wherever that is enough.

    Most GPUs have no 64-bit integer unit, and spend several instructions on each such operation. A loop or a subscript
    becomes int32 only if every value on the way to it fits: a small result is not enough, since a product inside it
    may be huge.
    """
    return context.rewrite(module, [narrow_loop, narrow_comparison, narrow_subscripts, narrow_operand])


@rule(For)
def narrow_loop(loop: For, facts: Facts) -> For | None:
    """A loop whose bounds fit in int32 counts in int32."""
    if loop.var.dtype is not INT64:
        return None
    start, stop = _narrowed(loop.start, facts), _narrowed(loop.stop, facts)
    if start is None or stop is None or any(loop.var in each.threads for each in find(loop, AllReduce)):
        return None
    var = loop.var.replace(dtype=INT32)
    return loop.replace(
        var=var, start=start, stop=stop, body=substitute_all(loop.body, {loop.var: build.cast(var, INT64)})
    )


@rule(e.Equal, e.NotEqual, e.Less, e.LessEqual, e.Greater, e.GreaterEqual)
def narrow_comparison(node: e.Compare, facts: Facts) -> Expr | None:
    """Two values that fit in int32 are compared in int32."""
    left, right = _narrowed(node.left, facts), _narrowed(node.right, facts)
    return node.replace(left=left, right=right) if left and right else None


@rule(e.Load, Store)
def narrow_subscripts(node: e.Load | Store, facts: Facts) -> e.Load | Store | None:
    """A subscript whose every step fits in int32 is computed in int32."""
    indices = tuple(_narrowed(index, facts) or index for index in node.indices)
    return None if indices == node.indices else node.replace(indices=indices)


@rule(e.Cast)
def narrow_operand(node: e.Cast, facts: Facts) -> Expr | None:
    """A value that fits in int32 is computed in int32 before it is converted."""
    return build.cast(value, node.dtype) if (value := _narrowed(node.value, facts)) else None


def _narrowed(expr: Expr, facts: Facts) -> Expr | None:
    """An int64 expression in int32, if nothing in it can overflow there."""
    if expr.dtype is not INT64:
        return None
    match expr:
        case e.IntConst(value) if INT32.holds(value):
            return build.cast(expr, INT32)
        case e.Cast(value) if widens(value.dtype, INT32):
            return build.cast(value, INT32)
        case e.Binary(left, right) if isinstance(expr, _ARITHMETIC) and facts.interval(expr).fits(INT32):
            if (a := _narrowed(left, facts)) and (b := _narrowed(right, facts)):
                return expr.replace(left=a, right=b, dtype=INT32)
    return None
