"""Arithmetic on sizes, static or symbolic. It is done on polynomials, so `(n + 2) - 2` comes out as plain `n`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from compiler.analysis.polynomial import Polynomial, polynomial
from compiler.ir import build
from compiler.ir.dtype import INT64
from compiler.ir.expr import Binary, Compare, Expr, FloorDiv, IntConst, Max, Min, Select, Var
from compiler.ir.origin import Origin, fault
from compiler.ir.printer.expressions import as_tuple, show
from compiler.ir.sizes import evaluate_size
from compiler.ir.visit import find, map_nodes, substitute, walk


def as_size(value: Polynomial, origin: Origin) -> Expr:
    if not all(INT64.holds(coefficient) for coefficient in value.terms.values()):
        raise fault(origin, "limit-exceeded", "A size here does not fit in 64 bits.", "Use smaller shapes.")
    return value.to_expr(INT64, origin) if value.constant is None else build.index(value.constant, origin)


def volume(shape: Sequence[Expr]) -> Polynomial:
    return math.prod(map(polynomial, shape), start=Polynomial.of(1))


def quotient(dividend: Polynomial, divisor: Polynomial | int, origin: Origin) -> Polynomial:
    """Rounded down. The divisor is not zero."""
    divisor = Polynomial.of(divisor)
    if dividend.constant is not None and divisor.constant:
        return Polynomial.of(dividend.constant // divisor.constant)
    exact, rest = dividend.divide(divisor)
    if rest.constant is not None and divisor.constant:
        return exact + rest.constant // divisor.constant
    if rest == 0:
        return exact
    return polynomial(build.binary(FloorDiv, as_size(dividend, origin), as_size(divisor, origin)))


def is_never_negative(value: Polynomial) -> bool:
    """Whether that is plain from the signs, given that no size is negative."""

    def factor(expr: Expr) -> bool:
        if isinstance(expr, FloorDiv | Min | Max):
            sides = [is_never_negative(polynomial(side)) for side in (expr.left, expr.right)]
            return any(sides) if isinstance(expr, Max) else all(sides)
        return isinstance(expr, Var)

    return min(value.terms.values(), default=0) >= 0 and all(factor(atom.expr) for atom in value.atoms())


def smaller(left: Polynomial, right: Polynomial, origin: Origin) -> Polynomial:
    if is_never_negative(right - left):
        return left
    if is_never_negative(left - right):
        return right
    return polynomial(build.binary(Min, as_size(left, origin), as_size(right, origin)))


def larger(left: Polynomial, right: Polynomial, origin: Origin) -> Polynomial:
    if is_never_negative(left - right):
        return left
    if is_never_negative(right - left):
        return right
    return polynomial(build.binary(Max, as_size(left, origin), as_size(right, origin)))


def substitute_size(size: Expr, values: Mapping[Var, Expr]) -> Expr:
    """A size or a scalar with its variables replaced, and whatever that makes constant worked out."""
    if size.dtype.kind == "int" or size.dtype.is_bool:
        return tidy(substitute(size, values))
    return substitute(size, {var: build.cast(value, var.dtype) for var, value in values.items()})


def tidy(size: Expr) -> Expr:
    """The one way in which graph functions write this size."""
    return map_nodes((size,), _tidy)[0]


def _tidy(node: object) -> Expr:
    assert isinstance(node, Expr)
    if isinstance(node, Compare):  # tidying an operand may have changed its type
        return build.binary(type(node), node.left, node.right)
    if isinstance(node, Select):
        return build.select(node.condition, node.when_true, node.when_false)
    if isinstance(node, Var) or node.dtype.kind != "int":
        return node
    if isinstance(node, FloorDiv) and (divisor := build.int_value(node.right)):
        return as_size(quotient(polynomial(node.left), divisor, node.origin), node.origin)
    if (value := evaluate_size(node, {})) is not None:
        return as_size(Polynomial.of(value), node.origin)
    if isinstance(node, Binary):
        node = build.binary(type(node), node.left, node.right)
    return as_size(polynomial(node), node.origin)


def is_arithmetic(value: Expr) -> bool:
    """Whether it is a formula of integers that `evaluate_size` can work out."""
    if isinstance(value, IntConst | Var):
        return True
    trial = {var: 10_007 + 101 * place for place, var in enumerate(dict.fromkeys(find(value, Var)))}
    exact = all(isinstance(node, Expr) and (node.dtype.kind == "int" or node.dtype.is_bool) for node in walk(value))
    return exact and evaluate_size(value, trial) is not None


def same_size(left: Expr, right: Expr) -> bool:
    """Whether two sizes are sure to be equal."""
    if isinstance(left, IntConst) and isinstance(right, IntConst):
        return left.value == right.value
    return left is right or polynomial(left) == polynomial(right)


def same_shape(left: Sequence[Expr], right: Sequence[Expr]) -> bool:
    return len(left) == len(right) and all(map(same_size, left, right))


def seen_to_differ(left: Expr, right: Expr) -> bool:
    """Whether some trial sizes tell the two apart. TVM may write `(h + 1) // 2` where we write `(h - 1) // 2 + 1`."""
    if same_size(left, right):
        return False
    variables = list(dict.fromkeys(find((left, right), Var)))
    trials = ({var: base + 7919 * place for place, var in enumerate(variables)} for base in range(10_080, 10_092))
    return any(evaluate_size(left, values) != evaluate_size(right, values) for values in trials)


def flat_index(index: Sequence[Expr], shape: Sequence[Expr], origin: Origin) -> Expr:
    """An element's place in row-major order, in a type wide enough for the last one."""
    dtype = as_size(volume(shape), origin).dtype
    flat = build.const(0, dtype, origin)
    for at, size in zip(index, shape, strict=True):
        if build.int_value(size) != 1:
            flat = build.add(build.mul(flat, size), build.cast(at, dtype))
    return flat


def split_index(flat: Expr, shape: Sequence[Expr], origin: Origin) -> list[Expr]:
    """The index of the element at this place in row-major order."""
    index: list[Expr] = []
    for axis, size in enumerate(shape):
        if build.int_value(size) == 1 or volume(shape) == 0:
            index.append(build.index(0, origin))
            continue
        at = build.floordiv(flat, as_size(volume(shape[axis + 1 :]), origin))
        index.append(at if volume(shape[:axis]) == 1 else build.floormod(at, size))
    return index


def shape_text(shape: Sequence[Expr]) -> str:
    return as_tuple(map(show, shape))
