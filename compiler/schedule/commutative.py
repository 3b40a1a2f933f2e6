"""Whether a reducer gives the same answer for its two sides in either order.

Sums, products and extremes do. An argmax does only if it breaks ties by index: otherwise the answer among equal values
is whichever came first, and reordering the steps would change it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from itertools import product

from compiler.ir import expr as e
from compiler.ir.expr import Expr, Var
from compiler.ir.stmt import Reducer

_MOST_VALUES = 3  # in one tuple
_OPERATORS: dict[type[Expr], Callable[[int, int], int]] = {
    e.Less: operator.lt,
    e.LessEqual: operator.le,
    e.Greater: operator.gt,
    e.GreaterEqual: operator.ge,
    e.Equal: operator.eq,
    e.NotEqual: operator.ne,
    e.And: min,
    e.Or: max,
    e.Min: min,
    e.Max: max,
}


class _NotAnOrdering(Exception):
    pass


def is_commutative(reducer: Reducer) -> bool:
    """A choice made by comparisons sees only which value is larger, so a few small values try every case."""
    choices = [result for result in reducer.results if isinstance(result, e.Select)]
    if not choices:
        return True
    if len(reducer.results) > _MOST_VALUES:
        return False

    def combine(left: tuple[int, ...], right: tuple[int, ...]) -> list[int]:
        values = dict(zip(reducer.left + reducer.right, left + right, strict=True))
        return [_evaluate(choice, values) for choice in choices]

    tuples = list(product(range(3), repeat=len(reducer.results)))
    try:
        return all(combine(left, right) == combine(right, left) for left, right in product(tuples, tuples))
    except _NotAnOrdering:
        return False


def _evaluate(expr: Expr, values: Mapping[Var, int]) -> int:
    match expr:
        case Var():
            return values[expr]
        case e.Call("isnan"):
            return False
        case e.Not(value):
            return not _evaluate(value, values)
        case e.Select(condition, when_true, when_false):
            return _evaluate(when_true if _evaluate(condition, values) else when_false, values)
        case e.Binary(left, right) if type(expr) in _OPERATORS:
            return _OPERATORS[type(expr)](_evaluate(left, values), _evaluate(right, values))
    raise _NotAnOrdering
