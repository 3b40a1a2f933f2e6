"""Integer expressions as sums of products, so that `(i * 8 + j) * 4` and `j * 4 + i * 32` are one value."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import reduce

from compiler.ir import build
from compiler.ir.dtype import DType
from compiler.ir.equal import key
from compiler.ir.expr import Add, Cast, Expr, FloorDiv, FloorMod, IntConst, Load, Mul, Negate, Sub, Var
from compiler.ir.origin import Origin
from compiler.ir.visit import walk

MAX_TERMS = 64  # a product that would expand further stays in one piece


class Atom:
    """A factor that cannot be multiplied out: a variable, a quotient, a remainder, a load, ..."""

    __slots__ = ("_hash", "_identity", "expr", "has_load", "vars")

    def __init__(self, expr: Expr, identity: Hashable) -> None:
        self.expr = expr
        self._identity = identity
        self._hash = hash(identity)
        nodes = [expr] if isinstance(expr, Var) else list(walk(expr))
        self.vars = frozenset(node for node in nodes if isinstance(node, Var))
        self.has_load = any(isinstance(node, Load) for node in nodes)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self._identity == other._identity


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

    def __add__(self, other: Polynomial | int) -> Polynomial:
        terms = self.terms.copy()
        for monomial, coefficient in Polynomial.of(other).terms.items():
            if total := terms.get(monomial, 0) + coefficient:
                terms[monomial] = total
            else:
                del terms[monomial]
        return Polynomial(terms)

    def __neg__(self) -> Polynomial:
        return Polynomial({monomial: -coefficient for monomial, coefficient in self.terms.items()})

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial | Atom | int) -> Polynomial:
        return Polynomial.total(
            (tuple(sorted(left + right, key=hash)), a * b)
            for left, a in self.terms.items()
            for right, b in Polynomial.of(other).terms.items()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial | int) and self.terms == Polynomial.of(other).terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        """The value, if it is just a number."""
        return None if any(self.terms) else self.offset

    def atoms(self) -> Iterator[Atom]:
        return iter(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    def vars(self) -> set[Var]:
        return {var for atom in self.atoms() for var in atom.vars}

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
            remaining = _without(monomial, factors)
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
    match expr:
        case Var():
            return Polynomial.of(Atom(expr, expr))
        case IntConst(value):
            return Polynomial.of(value)
        case Add(left, right):
            return polynomial(left, never_wraps) + polynomial(right, never_wraps)
        case Sub(left, right):
            return polynomial(left, never_wraps) - polynomial(right, never_wraps)
        case Negate(value):
            return -polynomial(value, never_wraps)
        case Mul(left, right):
            a, b = polynomial(left, never_wraps), polynomial(right, never_wraps)
            if len(a.terms) * len(b.terms) <= MAX_TERMS:
                return a * b
        case Cast(value) if value.dtype.is_integer and (isinstance(value, Var) or never_wraps(value)):
            if widens(value.dtype, expr.dtype) or never_wraps(expr):
                return polynomial(value, never_wraps)
        case FloorDiv(left, right) | FloorMod(left, right) if never_wraps(left) and never_wraps(right):
            operands = polynomial(left, never_wraps), polynomial(right, never_wraps)
            return Polynomial.of(Atom(expr, (type(expr).__name__, *operands)))
    return opaque(expr)


def opaque(expr: Expr) -> Polynomial:
    return Polynomial.of(Atom(expr, key(expr)))


def index_polynomial(expr: Expr) -> Polynomial:
    """The value of a subscript or a size. Narrow and unsigned arithmetic may wrap on purpose, so it stays one atom."""
    return polynomial(expr) if isinstance(expr, IntConst) or is_index_arithmetic(expr) else opaque(expr)


def widens(source: DType, target: DType) -> bool:
    """Whether a cast between two integer types keeps every value."""
    return source.is_integer and target.is_integer and target.holds(source.lowest) and target.holds(source.highest)
