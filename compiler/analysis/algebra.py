"""The laws of integer and logical arithmetic that the simplifier uses.

Floats that are not constants are left exactly as written: `x * 0` and `x - x` are not 0 when x is infinite or NaN.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from itertools import permutations

import numpy as np

from compiler.analysis.digits import as_digit
from compiler.analysis.facts import Facts
from compiler.analysis.polynomial import widens
from compiler.analysis.rewrite import Rewriter, rule
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import BOOL, FLOAT64
from compiler.ir.equal import same
from compiler.ir.expr import Expr, FloatConst, FloorDiv, FloorMod, IntConst
from compiler.ir.node import Node
from compiler.ir.visit import LEAVES, children, contains, find, walk

_SUMS = (e.Add, e.Sub, e.Mul, e.Negate)
_COMPARISONS = (e.Equal, e.NotEqual, e.Less, e.LessEqual, e.Greater, e.GreaterEqual)
_FOLDS: dict[type[Expr], Callable[[int, int], int]] = {
    FloorDiv: operator.floordiv,
    FloorMod: operator.mod,
    e.Div: lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    e.Mod: lambda a, b: abs(a) % abs(b) * (1 if a >= 0 else -1),
    e.BitAnd: operator.and_,
    e.BitOr: operator.or_,
    e.BitXor: operator.xor,
    e.ShiftLeft: operator.lshift,
    e.ShiftRight: operator.rshift,
}
_ON_DOUBLES: dict[type[Expr], np.ufunc] = {e.Add: np.add, e.Sub: np.subtract, e.Mul: np.multiply, e.Div: np.divide}
_FUNCTIONS_OF_DOUBLES: dict[str, np.ufunc] = {
    name: getattr(np, name) for name in ("ceil", "floor", "sqrt", "exp", "log", "log2", "sin", "cos")
}


def is_integer(expr: Expr) -> bool:
    return expr.dtype.is_integer and expr.dtype.lanes == 1


def size(expr: Node) -> int:
    """How many nodes it has, but for casts."""
    if isinstance(expr, e.Binary):
        return 1 + size(expr.left) + size(expr.right)
    return 1 if type(expr) in LEAVES else (type(expr) is not e.Cast) + sum(map(size, children(expr)))


@rule(*_FOLDS, e.Cast)
def fold_constants(node: Expr, facts: Facts) -> Expr | None:
    """An operation on constants is a constant."""
    match node:
        case e.Cast(IntConst() | FloatConst() as constant):
            return build.cast(constant, node.dtype)
        case e.ShiftLeft(IntConst(a), IntConst(b)) | e.ShiftRight(IntConst(a), IntConst(b)):
            return build.const(_FOLDS[type(node)](a, b % node.dtype.bits), node.dtype, node.origin)
        case e.Binary(IntConst(a), IntConst(b)) if b != 0:
            return build.const(_FOLDS[type(node)](a, b), node.dtype, node.origin)
    return None


@rule(e.Call, *_ON_DOUBLES)
def fold_double_constants(node: Expr, facts: Facts) -> Expr | None:
    """A function of float64 constants is a constant, so a device needs no doubles for `T.ceil(T.log2(40.0))`."""
    if node.dtype is not FLOAT64:
        return None
    meaning = _FUNCTIONS_OF_DOUBLES.get(node.name) if isinstance(node, e.Call) else _ON_DOUBLES[type(node)]
    if meaning is None or not all(isinstance(each, FloatConst) for each in children(node)):
        return None
    with np.errstate(all="ignore"):
        return build.const(float(meaning(*(each.value for each in find(node, FloatConst)))), FLOAT64, node.origin)


@rule(e.Cast)
def skip_widening_cast(node: e.Cast, facts: Facts) -> Expr | None:
    """Casting an integer that was only widened is casting the integer itself."""
    match node.value:
        case e.Cast(inner) as wider if widens(inner.dtype, wider.dtype):
            return build.cast(inner, node.dtype)
    return None


@rule(*_SUMS)
def collect_terms(node: Expr, facts: Facts) -> Expr | None:
    """(i * 4 + j) * 8 + 0 is i * 32 + j * 8. This holds even where integers wrap."""
    if not is_integer(node):
        return None
    total = facts.polynomial(node)
    if _is_collected(node, len(total.terms)):
        return None
    collected = total.to_expr(node.dtype, node.origin)
    shorter_by = size(node) - size(collected)
    multiplies_out = shorter_by == 0 and _brackets(collected) < _brackets(node)
    return collected if shorter_by > 0 or (multiplies_out and not contains(node, e.Load)) else None


def _is_collected(node: Expr, terms: int) -> bool:
    """Whether it is a sum of just that many plain terms, as in `i * 32 + j + 1`. Most subscripts are."""
    match node:
        case e.Add(left, right) if terms > 1:
            return _is_collected(right, 1) and _is_collected(left, terms - 1)
        case e.Mul(e.Var(), IntConst(scale)):
            return terms == 1 and scale > 1
    return terms == 1 and type(node) in LEAVES


def _brackets(expr: Expr) -> int:
    """How many sums stand inside a product, or on the right of another sum."""
    nodes = [node for node in walk(expr) if isinstance(node, e.Add | e.Sub | e.Mul)]
    operands = [node.right for node in nodes] + [node.left for node in nodes if isinstance(node, e.Mul)]
    return sum(isinstance(operand, e.Add | e.Sub) for operand in operands)


@rule(*_SUMS)
def join_digits(node: Expr, facts: Facts) -> Expr | None:
    """x // n * n + x % n is x."""
    if not is_integer(node) or not {FloorDiv, FloorMod}.issubset(map(type, walk(node))):
        return None
    total = facts.polynomial(node)
    digits = {atom: as_digit(atom.expr, facts) for atom in total.atoms() if isinstance(atom.expr, FloorDiv | FloorMod)}
    for (lower, low), (upper, high) in permutations(digits.items(), 2):
        if low.number != high.number or low.high != high.low:
            continue
        stride, rest = total.divide(lower)
        upper_stride, rest = rest.divide(upper)
        radix, remainder = high.low.divide(low.low)
        places = [place for place in (low.number, low.low, high.high) if place is not None]
        if (
            remainder == 0
            and upper_stride == stride * radix
            and all(facts.range_of(p).fits(node.dtype) for p in places)
        ):
            number, divisor, *modulus = (place.to_expr(node.dtype, node.origin) for place in places)
            joined = build.floordiv(build.floormod(number, *modulus) if modulus else number, divisor)
            return (stride * facts.polynomial(joined) + rest).to_expr(node.dtype, node.origin)
    return None


@rule(FloorDiv, FloorMod)
def recover_tile_index(node: FloorDiv | FloorMod, facts: Facts) -> Expr | None:
    """(tile * n + offset) // n is tile, and % n is offset, when 0 <= offset < n and nothing overflows."""
    if not is_integer(node) or facts.interval(node.right).low < 0 or (divisor := facts.value(node.right)) == 0:
        return None
    tile, offset = facts.value(node.left).divide(divisor)
    if divisor.constant:
        carry = facts.range_of(offset).low // divisor.constant
        tile, offset = tile + carry, offset - carry * divisor.constant
    if not facts.within(offset, 0, divisor):
        return None
    return (tile if isinstance(node, FloorDiv) else offset).to_expr(node.dtype, node.origin)


@rule(FloorDiv, FloorMod)
def take_out_multiples(node: FloorDiv | FloorMod, facts: Facts) -> Expr | None:
    """(a * n + b) // n is a + b // n, and (a * n + b) % n is b % n, when nothing overflows."""
    if not is_integer(node) or facts.interval(node.right).low < 1:
        return None
    dividend = facts.value(node.left)
    whole, rest = (dividend - dividend.offset).divide(facts.value(node.right))
    rest += dividend.offset
    if whole == 0 or not facts.range_of(rest).fits(node.dtype) or facts.range_of(rest).low < 0:
        return None
    smaller = node.replace(left=rest.to_expr(node.dtype, node.origin))
    return build.add(whole.to_expr(node.dtype, node.origin), smaller) if isinstance(node, FloorDiv) else smaller


@rule(FloorDiv, FloorMod)
def merge_divisions(node: Expr, facts: Facts) -> Expr | None:
    """x // a // b is x // (a * b), and x % (a * b) % b is x % b."""
    match node:
        case FloorDiv(FloorDiv(x, IntConst(a)), IntConst(b)) if a > 0 and b > 0 and node.dtype.holds(a * b):
            return build.binary(FloorDiv, x, a * b, node.origin)
        case FloorMod(FloorMod(x, IntConst(a)), IntConst(b)) if a > 0 and b > 0 and a % b == 0:
            return node.replace(left=x)
    return None


@rule(e.Min, e.Max)
def pick_known_extreme(node: e.Min | e.Max, facts: Facts) -> Expr | None:
    """min(a, b) is a, and max(a, b) is b, when a <= b always."""
    if is_integer(node):
        for smaller, larger in permutations((node.left, node.right)):
            if facts.is_nonnegative(facts.value(larger) - facts.value(smaller)):
                return smaller if isinstance(node, e.Min) else larger
    return None


@rule(*_COMPARISONS)
def decide_comparison(node: Expr, facts: Facts) -> Expr | None:
    """A comparison that the loop bounds and the guards around it settle is a constant."""
    answer = facts.decide(node)
    return None if answer is None else build.const(answer, BOOL, node.origin)


@rule(e.Less)
def compare_whole_tiles(node: e.Less, facts: Facts) -> Expr | None:
    """tile * n + offset < m * n is tile < m, when 0 <= offset < n and nothing overflows."""
    if not is_integer(node.left) or not isinstance(node.right, IntConst):
        return None
    left, limit = facts.value(node.left), node.right.value
    for width in sorted({math.gcd(limit, scale) for scale in left.terms.values()} - {1}, reverse=True):
        tile, offset = left.divide(width)
        if offset != 0 and tile != 0 and facts.within(offset, 0, width):
            return build.binary(e.Less, tile.to_expr(node.left.dtype, node.origin), limit // width, node.origin)
    return None


@rule(e.And, e.Or, e.Not, e.Select)
def follow_known_condition(node: Expr, facts: Facts) -> Expr | None:
    """`True and c` is c, `False and c` is False, and a select on a constant is the side that it picks."""
    match node:
        case e.Select(IntConst(truth), when_true, when_false):
            return when_true if truth else when_false
        case e.Not(IntConst(truth)):
            return build.const(not truth, BOOL, node.origin)
        case e.Not(e.Not(inner)):
            return inner
        case e.Binary(IntConst(truth) as known, other) | e.Binary(other, IntConst(truth) as known):
            return other if truth == isinstance(node, e.And) else known
        case e.Binary(left, right) if same(left, right):
            return left
    return None


EXPRESSION_RULES = [
    fold_constants,
    fold_double_constants,
    skip_widening_cast,
    join_digits,
    collect_terms,
    recover_tile_index,
    take_out_multiples,
    merge_divisions,
    pick_known_extreme,
    decide_comparison,
    compare_whole_tiles,
    follow_known_condition,
]


@lru_cache(maxsize=1024)
def simplify(expr: Expr, facts: Facts) -> Expr:
    """For a pass or a primitive that wants one tidy expression."""
    return Rewriter(EXPRESSION_RULES).expr(expr, facts)
