"""Integer expressions as sums of products, so that `(i * 8 + j) * 4` and `j * 4 + i * 32` are one value."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache, reduce
from itertools import chain

from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.equal import key
from compiler.ir.expr import Add, Cast, Expr, FloorDiv, FloorMod, IntConst, Load, Mul, Negate, Sub, Var
from compiler.ir.origin import Origin
from compiler.ir.visit import walk

MAX_TERMS = 64  # a product that would expand further stays in one piece


class Atom(frozenset[Hashable]):
    """A factor that cannot be multiplied out: a variable, a quotient, a remainder, a load, ...

    Two are equal if their identities are. It is the set of that one identity, since a frozen set keeps its hash, and
    is compared without running any Python.
    """

    __slots__ = ("expr", "has_load", "vars")
    expr: Expr
    has_load: bool
    vars: frozenset[Var]

    def __new__(cls, expr: Expr, identity: Hashable) -> Atom:
        atom, nodes = super().__new__(cls, (identity,)), list(walk(expr))
        atom.expr, atom.has_load = expr, Load in map(type, nodes)
        atom.vars = frozenset([node for node in nodes if type(node) is Var])
        return atom


Monomial = tuple[Atom, ...]  # sorted by hash, with a repeat for each power; the constant term's is ()


class Polynomial:
    __slots__ = ("terms",)

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms  # no coefficient is zero

    @staticmethod
    def of(value: Polynomial | Atom | int) -> Polynomial:
        if isinstance(value, Polynomial):
            return value
        return Polynomial({(value,): 1} if isinstance(value, Atom) else {(): value} if value else {})

    @staticmethod
    def total(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        sums: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            sums[monomial] = sums.get(monomial, 0) + coefficient
        return Polynomial({monomial: coefficient for monomial, coefficient in sums.items() if coefficient})

    def plus(self, other: Polynomial | int, times: int = 1) -> Polynomial:
        terms = self.terms.copy()
        for monomial, coefficient in other.terms.items() if isinstance(other, Polynomial) else (((), other),):
            if total := terms.get(monomial, 0) + coefficient * times:
                terms[monomial] = total
            else:
                terms.pop(monomial, None)
        return Polynomial(terms)

    __add__ = plus

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self.plus(other, -1)

    def __neg__(self) -> Polynomial:
        return self * -1

    def __mul__(self, other: Polynomial | Atom | int) -> Polynomial:
        scale = other if isinstance(other, int) else Polynomial.of(other).constant
        if scale:
            return Polynomial({monomial: coefficient * scale for monomial, coefficient in self.terms.items()})
        return Polynomial.total(
            (tuple(sorted(left + right, key=hash)), a * b)
            for left, a in self.terms.items()
            for right, b in Polynomial.of(other).terms.items()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Polynomial, int)) and self.terms == Polynomial.of(other).terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        """The value, if it is just a number."""
        return None if any(self.terms) else self.terms.get((), 0)

    def atoms(self) -> Iterator[Atom]:
        return iter(dict.fromkeys(chain.from_iterable(self.terms)))

    def vars(self) -> set[Var]:
        return {var for monomial in self.terms for atom in monomial for var in atom.vars}

    def split(self, chosen: Callable[[Atom], bool]) -> tuple[Polynomial, Polynomial]:
        """The terms that have a chosen atom, and the others."""
        having = {monomial: coefficient for monomial, coefficient in self.terms.items() if any(map(chosen, monomial))}
        others = {monomial: coefficient for monomial, coefficient in self.terms.items() if monomial not in having}
        return Polynomial(having), Polynomial(others)

    def divide(self, divisor: Polynomial | Atom | int) -> tuple[Polynomial, Polynomial]:
        """`(quotient, rest)` with `self == quotient * divisor + rest`, taking the terms that divide exactly."""
        divisor = Polynomial.of(divisor)
        if len(divisor.terms) != 1:
            return (Polynomial.of(1), Polynomial({})) if self == divisor else (Polynomial({}), self)
        ((factors, scale),) = divisor.terms.items()
        quotient, rest = {}, {}
        for monomial, coefficient in self.terms.items():
            remaining = _without(monomial, factors) if factors else monomial
            if remaining is None or coefficient % scale:
                rest[monomial] = coefficient
            else:
                quotient[remaining] = coefficient // scale
        return Polynomial(quotient), Polynomial(rest)

    def to_expr(self, dtype: DType, origin: Origin) -> Expr:
        """Written out with the largest strides first, additions before subtractions, and the constant last."""
        ordered = sorted(self.terms.items(), key=lambda term: (not term[0], term[1] < 0, -len(term[0]), -abs(term[1])))
        if ordered and ordered[0][1] < 0 < self.offset:
            ordered.insert(0, ordered.pop())  # 7 - i
        result: Expr | None = None
        for monomial, coefficient in ordered:
            factors = [build.cast(atom.expr, dtype) for atom in sorted(monomial, key=_reading_order)]
            scale = coefficient if result is None else abs(coefficient)
            if scale != 1 or not factors:
                factors.append(build.const(scale, dtype, origin))
            term = reduce(lambda a, b: build.binary(Mul, a, b, origin), factors)
            result = term if result is None else build.binary(Add if coefficient > 0 else Sub, result, term, origin)
        return result or build.const(0, dtype, origin)


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    remaining = list(monomial)
    for factor in factors:
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return tuple(remaining)


def _reading_order(atom: Atom) -> tuple[bool, list[str]]:
    return isinstance(atom.expr, Var), sorted(var.name for var in atom.vars)


def is_index_arithmetic(expr: Expr) -> bool:
    return expr.dtype.kind == "int" and expr.dtype.bits >= 32


def polynomial(expr: Expr, never_wraps: Callable[[Expr], bool] = is_index_arithmetic) -> Polynomial:
    """The expression multiplied out. The two agree modulo the width of its type.

    A cast or a division is looked into only where its operand `never_wraps`. By default that is assumed of signed 32-
    and 64-bit arithmetic, which suits sizes and subscripts: one that overflowed would be out of range anyway.
    """
    if (known := _plain_polynomial(expr)) is not None:
        return known
    match expr:
        case Add(left, right) | Sub(left, right) | Mul(left, right):
            return _combined(expr, polynomial(left, never_wraps), polynomial(right, never_wraps))
        case Negate(value):
            return -polynomial(value, never_wraps)
        case Cast(value) if value.dtype.is_integer and (isinstance(value, Var) or never_wraps(value)):
            if widens(value.dtype, expr.dtype) or never_wraps(expr):
                return polynomial(value, never_wraps)
        case FloorDiv(left, right) | FloorMod(left, right) if never_wraps(left) and never_wraps(right):
            operands = polynomial(left, never_wraps), polynomial(right, never_wraps)
            return Polynomial.of(Atom(expr, (type(expr).__name__, *operands)))
    return opaque(expr)


@lru_cache(maxsize=1 << 14)
def _plain_polynomial(expr: Expr) -> Polynomial | None:
    """For sums and products of variables and constants. No fact bears on those, so one answer serves everywhere."""
    if isinstance(expr, (Add, Sub, Mul)):
        left, right = _plain_polynomial(expr.left), _plain_polynomial(expr.right)
        return None if left is None or right is None else _combined(expr, left, right)
    if isinstance(expr, IntConst):
        return Polynomial.of(expr.value)
    if isinstance(expr, Cast) and isinstance(expr.value, Var) and widens(expr.value.dtype, expr.dtype):
        return _plain_polynomial(expr.value)
    return opaque(expr) if isinstance(expr, Var) else None


def _combined(expr: Expr, left: Polynomial, right: Polynomial) -> Polynomial:
    if isinstance(expr, Mul):
        return left * right if len(left.terms) * len(right.terms) <= MAX_TERMS else opaque(expr)
    return left + right if isinstance(expr, Add) else left - right


@lru_cache(maxsize=1 << 12)
def opaque(expr: Expr) -> Polynomial:
    return Polynomial.of(Atom(expr, key(expr)))


def index_polynomial(expr: Expr) -> Polynomial:
    """The value of a subscript or a size. Narrow and unsigned arithmetic may wrap on purpose, so it stays one atom."""
    return polynomial(expr) if isinstance(expr, IntConst) or is_index_arithmetic(expr) else opaque(expr)


def widens(source: DType, target: DType) -> bool:
    """Whether a cast between two integer types keeps every value."""
    return source.is_integer and target.is_integer and target.holds(source.lowest) and target.holds(source.highest)
