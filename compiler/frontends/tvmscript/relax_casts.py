"""`R.match_cast`. Every tensor's shape is known as a formula, so a cast that names new sizes only gives them values."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace

from compiler.frontends.tvmscript.expressions import call_with
from compiler.frontends.tvmscript.relax_operands import Operands
from compiler.frontends.tvmscript.relax_types import Annotation, TensorPattern, check_annotation, read_annotation
from compiler.frontends.tvmscript.scope import Scope, Value
from compiler.ir import graph as g
from compiler.ir.expr import Cast, Expr, Var
from compiler.ir.origin import unsupported
from compiler.ir.sizes import solve_sizes
from compiler.ops.sizes import substitute_size


def parameter_annotation(arg: ast.arg, definition: ast.FunctionDef, scope: Scope) -> Annotation:
    """A parameter that leaves its shape open takes that of its first cast, so its sizes have the user's names."""
    assert arg.annotation is not None
    own = read_annotation(arg.annotation, scope)
    if own is not None and not (isinstance(own, TensorPattern) and (own.shape is None or None in own.shape)):
        return own
    top = [inner for node in definition.body for inner in (node.body if isinstance(node, ast.With) else [node])]
    for node in top:
        match getattr(node, "value", None):
            case ast.Call(args=[ast.Name(arg.arg), wanted]) as call if scope.path(call) == "R.match_cast":
                cast = read_annotation(wanted, scope)
                if own is None or not isinstance(cast, TensorPattern) or cast.shape is None:
                    return own or cast
                if own.shape is None or len(own.shape) == len(cast.shape):
                    return replace(own, shape=cast.shape, dtype=own.dtype or cast.dtype)
    return own


def read_match_cast(node: ast.Call, scope: Scope, operands: Operands, read: Callable[[ast.expr], Value]) -> Value:
    origin = scope.origin(node)

    def match_cast(value: ast.expr, struct_info: ast.expr) -> Value:
        source = operands.operand(read(value), origin)
        pairs = _size_pairs(read_annotation(struct_info, scope), source.type)
        sizes: dict[Var, Expr] = {}
        for var, solution in solve_sizes(pairs, operands.bound).items():
            sizes[var] = substitute_size(solution.value if isinstance(solution, Cast) else solution, sizes)
            scope.redefine(var.name, sizes[var])
        wanted = read_annotation(struct_info, scope)
        if not isinstance(wanted, TensorPattern) or not isinstance(source.type, g.TensorType):
            if isinstance(wanted, g.ScalarType) and wanted.value and not g.sizes_in(source.type):
                fix = "Keep the number in a tensor, and write `n = R.read_size(tensor)`."
                raise unsupported(origin, "a size that is taken from a scalar of no known formula", fix)
            check_annotation(struct_info, wanted, source.type, "This value", scope)
            return source
        open_shape = None if wanted.shape is None else (None,) * len(wanted.shape)
        check_annotation(struct_info, replace(wanted, shape=open_shape), source.type, "This tensor", scope)
        old = source.type.shape
        shape = tuple(new or size for new, size in zip(wanted.shape or old, old, strict=True))
        operands.check_bound(shape, origin)
        return g.MatchCast((source,), shape, origin=origin)

    return call_with(match_cast, node, scope, list(node.args), {str(each.arg): each.value for each in node.keywords})


def _size_pairs(wanted: Annotation, actual: g.GraphType) -> list[tuple[Expr, Expr]]:
    match wanted, actual:
        case TensorPattern(tuple(declared)), g.TensorType(shape):
            return [(size, given) for size, given in zip(declared, shape, strict=False) if size]
        case g.ScalarType(_, Expr() as size), g.ScalarType(_, Expr() as given):
            return [(size, given)]
        case tuple(fields), g.TupleType(others):
            return [pair for each in zip(fields, others, strict=False) for pair in _size_pairs(*each)]
    return []
