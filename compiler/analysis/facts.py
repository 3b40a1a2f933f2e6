"""What is known about integers at one place in a function: ranges of variables, and the guards that hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache, cached_property, reduce
from itertools import count
from typing import NamedTuple

from compiler.analysis.polynomial import Atom, Polynomial, is_index_arithmetic, opaque, polynomial
from compiler.ir import build
from compiler.ir import expr as e
from compiler.ir.dtype import BOOL, INT64, DType
from compiler.ir.expr import Expr, Var
from compiler.ir.module import LoopFunction
from compiler.ir.signature import size_vars
from compiler.ir.stmt import For

MAX_SIZE = 2**31 - 1  # of a symbolic size, which the entry function checks, and of a grid, which the runtime checks

_RING = (e.Add, e.Sub, e.Mul, e.Negate)
_OPPOSITES: dict[type[Expr], type[e.Binary]] = {
    e.Less: e.GreaterEqual,
    e.LessEqual: e.Greater,
    e.Greater: e.LessEqual,
    e.GreaterEqual: e.Less,
    e.Equal: e.NotEqual,
    e.NotEqual: e.Equal,
}
# Where `a < b` holds, `(b - a) * 1 - 1` is not negative. These are the signs and the margins for each comparison.
_GUARDS: dict[type[Expr], list[tuple[int, int]]] = {
    e.Less: [(1, 1)],
    e.LessEqual: [(1, 0)],
    e.Greater: [(-1, 1)],
    e.GreaterEqual: [(-1, 0)],
    e.Equal: [(1, 0), (-1, 0)],
    e.NotEqual: [],
}


class Interval(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    @staticmethod
    @cache
    def of(dtype: DType) -> Interval:
        return Interval(dtype.lowest, dtype.highest)

    def fits(self, dtype: DType) -> bool:
        return dtype.lowest <= self.low and self.high <= dtype.highest

    def times(self, other: Interval) -> Interval:
        corners = [a * b for a in self for b in other]
        return Interval(min(corners), max(corners))

    def overlap(self, other: Interval) -> Interval:
        if other.low <= self.low and self.high <= other.high:
            return self
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))


class Facts:
    """Each `with_...` and `assuming` returns new facts, for the code inside a loop, after a let or under a guard.

    Integers wrap, so by default nothing is concluded from arithmetic that might overflow. `trusting` facts assume that
    signed 32- and 64-bit arithmetic never does. They are for questions about subscripts, never for rewriting values.
    """

    def __init__(self, *, trusting: bool = False) -> None:
        self.trusting = trusting
        self._ranges: dict[Var, Interval] = {}
        self._limits: dict[Var, tuple[Polynomial, Polynomial]] = {}  # first and last values, outermost variable first
        self._guards: tuple[Polynomial, ...] = ()  # none is negative
        self._values: dict[Expr, Polynomial] = {}
        self._intervals: dict[Expr, Interval] = {}
        self._atom_ranges: dict[Atom, Interval] = {}
        self._in_loops: dict[Hashable, Facts] = {}  # an unchanged loop keeps its facts, and all they have learnt
        self._under_guards: dict[Hashable, Facts | None] = {}  # so does a guard, unless it tells nothing
        self._open_choices: tuple[Atom, ...] = ()  # the `Select`s for whose ranges these facts were made

    @classmethod
    def of(cls, function: LoopFunction, *, trusting: bool = False) -> Facts:
        facts = cls(trusting=trusting)
        facts._ranges = {size: Interval(0, MAX_SIZE).overlap(Interval.of(size.dtype)) for size in size_vars(function)}
        return facts

    def distrusting(self) -> Facts:
        """Only the ranges of the variables, for rewriting values at a place found through trusting facts."""
        facts = Facts()
        facts._ranges = dict(self._ranges)
        return facts

    def with_loop(self, loop: For) -> Facts:
        header = (loop.var, loop.start, loop.stop, loop.thread)
        if header not in self._in_loops:
            self._in_loops[header] = self._entering(loop)
        return self._in_loops[header]

    def _entering(self, loop: For) -> Facts:
        start, stop, most = loop.start, loop.stop, MAX_SIZE - 1 if loop.thread else loop.var.dtype.highest - 1
        if type(start) is e.IntConst and type(stop) is e.IntConst:
            known = Interval(start.value, min(stop.value - 1, most))
            return self._with_var(loop.var, known, Polynomial.of(start.value), Polynomial.of(stop.value - 1))
        first, last = self.value(start), self.value(stop) - 1
        known = Interval(self.range_of(first).low, min(self.range_of(last).high, most))
        inner = self._with_var(loop.var, known, first, last)
        inner._narrow(last - first)  # the loop is not empty, so in `range(n)`, n is at least 1
        return inner

    def with_let(self, var: Var, value: Expr) -> Facts:
        if not var.dtype.is_integer or var.dtype.lanes > 1:
            return self
        known = self.interval(value).overlap(self._ranges.get(var, Interval.of(var.dtype)))
        return self._with_var(var, known, self.value(value), self.value(value))

    def assuming(self, condition: Expr | None, holds: bool = True) -> Facts:
        """Conditions that read memory are left out: a store could make them false."""
        if (condition, holds) not in self._under_guards:
            self._under_guards[condition, holds] = self._guarded(condition, holds)
        return self._under_guards[condition, holds] or self

    def _guarded(self, condition: Expr | None, holds: bool) -> Facts | None:
        guards = [each for each in self.as_guards(condition, holds) if not any(atom.has_load for atom in each.atoms())]
        if not guards:
            return None
        inner = self._copy()
        inner._guards += tuple(guards)
        for guard in guards:
            inner._narrow(guard)
        return inner

    def as_guards(self, condition: Expr | None, holds: bool = True) -> list[Polynomial]:
        """Polynomials that are not negative wherever the condition holds (or, with `holds=False`, fails)."""
        match condition:
            case e.Not(inner):
                return self.as_guards(inner, not holds)
            case e.And(left, right) | e.Or(left, right) if isinstance(condition, e.And) == holds:
                return self.as_guards(left, holds) + self.as_guards(right, holds)
            case e.Compare(left, right) if left.dtype.is_integer and left.dtype.lanes == 1:
                gap = self.value(right) - self.value(left)
                comparison = type(condition) if holds else _OPPOSITES[type(condition)]
                return [gap * sign - margin for sign, margin in _GUARDS[comparison]]
        return []

    def margin(self, condition: Expr) -> Polynomial | None:
        """What is not negative exactly where the condition holds. Only a single ordering of integers has one."""
        inner = condition
        while isinstance(inner, e.Not):
            inner = inner.value
        guards = self.as_guards(condition) if isinstance(inner, e.Compare) else []
        return guards[0] if len(guards) == 1 else None

    def decide(self, condition: Expr) -> bool | None:
        """True or False if the condition always is that; otherwise None."""
        match condition:
            case e.IntConst(value):
                return bool(value)
            case e.Not(inner):
                return None if (answer := self.decide(inner)) is None else not answer
            case e.And(left, right) | e.Or(left, right):
                decisive = isinstance(condition, e.Or)
                answers = {self.decide(left), self.assuming(left, not decisive).decide(right)}
                return decisive if decisive in answers else None if None in answers else not decisive
            case e.Equal(left, right) | e.NotEqual(left, right) if left.dtype.is_integer and left.dtype.lanes == 1:
                gap = self.value(right) - self.value(left)
                if self.is_nonnegative(gap - 1) or self.is_nonnegative(-gap - 1):
                    return isinstance(condition, e.NotEqual)
                if self.is_nonnegative(gap) and self.is_nonnegative(-gap):
                    return isinstance(condition, e.Equal)
            case e.Compare():
                for guard in self.as_guards(condition):
                    return True if self.is_nonnegative(guard) else False if self.is_nonnegative(-guard - 1) else None
        return None

    def is_nonnegative(self, value: Polynomial) -> bool:
        known = self.range_of(value)
        if known.low < 0 <= known.high and any(self.range_of(each).low >= 0 for each in self._without_minimum(value)):
            return True
        if known.low >= 0 or known.high < 0 or all(map(self._has_constant_limits, value.atoms())):
            return known.low >= 0
        for candidate in (
            value,
            *(value.plus(guard, -scale) for guard, scale in self._matching_guards(value) if scale > 0),
        ):
            least = self.bound(candidate, lambda atom: not self._limits.keys().isdisjoint(atom.vars), upper=False)
            if least is not None and self.range_of(least).low >= 0:
                return True
        return False

    def _without_minimum(self, value: Polynomial) -> list[Polynomial]:
        """Values that are no larger: `x - min(a, b)` is at least `x - a`."""
        return [
            value + (self.value(term[0].expr.left) - Polynomial.of(term[0])) * scale
            for term, scale in value.terms.items()
            if scale < 0 and len(term) == 1 and isinstance(term[0].expr, e.Min)
        ]

    def within(self, value: Polynomial, low: Polynomial | int, stop: Polynomial | int) -> bool:
        return self.is_nonnegative(value - low) and self.is_nonnegative(-value + stop - 1)

    def never_wraps(self, expr: Expr) -> bool:
        """Whether the expression's value is what it would be with unbounded integers."""
        if self.trusting and is_index_arithmetic(expr):
            return True
        if isinstance(expr, e.Cast) and expr.value.dtype.is_integer:
            return expr.dtype.is_integer and self.interval(expr.value).fits(expr.dtype)
        return not isinstance(expr, _RING) or self.value(expr) != opaque(expr)

    def polynomial(self, expr: Expr) -> Polynomial:
        """Equal to the expression modulo the width of its type."""
        return polynomial(expr, self.never_wraps)

    def value(self, expr: Expr) -> Polynomial:
        """Exactly equal to the expression: arithmetic that might wrap becomes one atom."""
        if (known := self._values.get(expr)) is None:
            expanded = polynomial(expr, self.never_wraps)
            trusted = not isinstance(expr, _RING) or (self.trusting and is_index_arithmetic(expr))
            known = expanded if trusted or self.range_of(expanded).fits(expr.dtype) else opaque(expr)
            self._values[expr] = known
        return known

    def interval(self, expr: Expr) -> Interval:
        """Of a vector, the interval that holds every lane."""
        if type(expr) is e.IntConst:
            return Interval(expr.value, expr.value)
        if expr not in self._intervals:
            self._intervals[expr] = self.range_of(self.value(expr)).overlap(Interval.of(expr.dtype))
        return self._intervals[expr]

    def range_of(self, value: Polynomial) -> Interval:
        known = self._sum_of_ranges(value)
        for guard, scale in self._matching_guards(value) if self._guards else ():
            rest = self._sum_of_ranges(value.plus(guard, -scale))
            known = known.overlap(Interval(rest.low, known.high) if scale > 0 else Interval(known.low, rest.high))
        return known

    def bound(self, value: Polynomial, is_free: Callable[[Atom], bool], *, upper: bool) -> Polynomial | None:
        """The most (or least) that the value can be as its free atoms vary, in terms of the other atoms."""
        while free := [atom for atom in value.atoms() if is_free(atom)]:
            atom = max(free, key=lambda each: max((self._depths.get(var, -1) for var in each.vars), default=-1))
            factor, rest = value.divide(atom)
            signs = self.range_of(factor)
            if signs.low < 0 < signs.high:
                return None
            value = factor * self._limit(atom, is_free, upper=upper == (signs.low >= 0)) + rest
        return value

    @cached_property
    def _depths(self) -> dict[Var, int]:
        return dict(zip(self._limits, count()))

    def _has_constant_limits(self, atom: Atom) -> bool:
        """If so, its interval says all that is known of it."""
        limits = [self._limits.get(var) for var in atom.vars]
        return all(pair is not None and None not in (pair[0].constant, pair[1].constant) for pair in limits)

    def _limit(self, atom: Atom, is_free: Callable[[Atom], bool], *, upper: bool) -> Polynomial:
        limit: Polynomial | None = None
        match atom.expr:
            case Var() as var if var in self._limits:
                limit = self._limits[var][upper]
            case e.FloorMod(_, divisor) if upper and self.interval(divisor).low >= 0:
                limit = self.value(divisor) - 1
            case e.FloorDiv(dividend, divisor) if self.interval(divisor).low >= 0:
                top, by = self.bound(self.value(dividend), is_free, upper=upper), self.value(divisor)
                if top is not None and not any(map(is_free, by.atoms())) and self.range_of(top).fits(INT64):
                    limit = self._floor_quotient(top, by, atom.expr)
            case e.Min(left, right) | e.Max(left, right) if isinstance(atom.expr, e.Min) == upper:
                limit = min(self.value(left), self.value(right), key=lambda side: sum(map(is_free, side.atoms())))
        extreme = self._atom_range(atom)[upper]
        # A free quotient of a dividend that is not free is its own limit, which would never let `bound` finish.
        if limit is None or any(each.has_load or each == atom for each in limit.atoms()):
            return Polynomial.of(extreme)
        return limit if limit.constant is None else Polynomial.of((min if upper else max)(limit.constant, extreme))

    def _floor_quotient(self, dividend: Polynomial, divisor: Polynomial, like: Expr) -> Polynomial | None:
        whole, rest = dividend.divide(divisor)
        if rest == 0 or rest == -1:
            return whole + rest
        if rest.constant is not None:
            return whole + rest.constant // divisor.constant if divisor.constant else None
        top, bottom = (side.to_expr(INT64, like.origin) for side in (rest, divisor))
        return whole + self.value(build.binary(e.FloorDiv, top, bottom))

    def _matching_guards(self, value: Polynomial) -> list[tuple[Polynomial, int]]:
        """Guards with the multiple of each that cancels some term of the value."""
        found = []
        for guard in self._guards:
            shared = [(value.terms[term], own) for term, own in guard.terms.items() if term and term in value.terms]
            found += [(guard, scale) for scale in {wanted // own for wanted, own in shared if wanted % own == 0}]
        return found

    def _sum_of_ranges(self, value: Polynomial) -> Interval:
        low = high = 0
        for monomial, coefficient in value.terms.items():  # this is the hottest loop of the compiler
            if len(monomial) == 1:
                least, most = self._atom_ranges.get(monomial[0]) or self._atom_range(monomial[0])
            else:
                least, most = reduce(Interval.times, map(self._atom_range, monomial)) if monomial else (1, 1)
            low += coefficient * (least if coefficient > 0 else most)
            high += coefficient * (most if coefficient > 0 else least)
        return Interval(low, high)

    def _atom_range(self, atom: Atom) -> Interval:
        if type(atom.expr) is Var and (known := self._ranges.get(atom.expr)) and known.fits(atom.expr.dtype):
            return self._atom_ranges.setdefault(atom, known)
        if atom not in self._atom_ranges:
            whole = self._atom_ranges[atom] = Interval.of(atom.expr.dtype)  # a guard may lead back to this atom
            known = self._range_from_operands(atom) if atom.expr.dtype.is_integer else None
            if known is not None and known.fits(atom.expr.dtype):
                self._atom_ranges[atom] = known.overlap(whole)
        return self._atom_ranges[atom]

    def _range_from_operands(self, atom: Atom) -> Interval | None:
        match expr := atom.expr:
            case e.Cast(value) | e.Broadcast(value) if value.dtype.is_integer or value.dtype.scalar is BOOL:
                return self.interval(value)
            case e.Ramp(base, stride):
                first, reach = self.interval(base), self.interval(stride).times(Interval(0, expr.dtype.lanes - 1))
                return Interval(first.low + reach.low, first.high + reach.high)
            case e.Select(condition, when_true, when_false) if atom not in self._open_choices:
                within = self._copy()
                within._open_choices += (atom,)  # each branch's facts are new, and a guard may lead them back here
                then, otherwise = within.assuming(condition), within.assuming(condition, False)
                return then.interval(when_true).hull(otherwise.interval(when_false))
            case e.Binary(left, right) if not isinstance(expr, _RING):
                return _range_of_binary(type(expr), self.interval(left), self.interval(right), expr.dtype)
        return None

    def _narrow(self, guard: Polynomial) -> None:
        """Tightens a variable's range by a guard on it alone."""
        match [(monomial, scale) for monomial, scale in guard.terms.items() if monomial]:
            case [((Atom(expr=Var() as var),), scale)]:
                known = self._ranges.get(var, Interval.of(var.dtype))
                edge = guard.offset // abs(scale)
                self._intervals.clear()
                self._ranges[var] = known.overlap(
                    Interval(-edge, known.high) if scale > 0 else Interval(known.low, edge)
                )

    def _with_var(self, var: Var, known: Interval, first: Polynomial, last: Polynomial) -> Facts:
        inner = self._copy()
        inner._ranges[var] = known
        inner._limits = {**self._limits, var: (first, last)}
        return inner

    def _copy(self) -> Facts:
        copy = Facts(trusting=self.trusting)
        copy._ranges, copy._limits, copy._guards = dict(self._ranges), self._limits, self._guards
        copy._open_choices = self._open_choices
        return copy


def _range_of_binary(operator: type[Expr], a: Interval, b: Interval, dtype: DType) -> Interval | None:
    """Dividing by zero is an error with no value, so a divisor that cannot be negative counts as positive."""
    positive_divisor = b.low >= 0 and b.high > 0
    if operator is e.Min:
        return Interval(min(a.low, b.low), min(a.high, b.high))
    if operator is e.Max:
        return Interval(max(a.low, b.low), max(a.high, b.high))
    if positive_divisor and (operator is e.FloorDiv or (operator is e.Div and a.low >= 0)):
        corners = [dividend // divisor for dividend in a for divisor in (max(b.low, 1), b.high)]
        return Interval(min(corners), max(corners))
    if positive_divisor and (operator is e.FloorMod or (operator is e.Mod and a.low >= 0)):
        if b.low == b.high and a.low // b.low == a.high // b.low:
            return Interval(a.low % b.low, a.high % b.low)
        return Interval(0, min(b.high - 1, a.high) if a.low >= 0 else b.high - 1)
    if operator is e.BitAnd and (a.low >= 0 or b.low >= 0):
        return Interval(0, min(side.high for side in (a, b) if side.low >= 0))
    if operator in (e.ShiftLeft, e.ShiftRight) and 0 <= b.low <= b.high < dtype.bits:
        corners = [value << count if operator is e.ShiftLeft else value >> count for value in a for count in b]
        return Interval(min(corners), max(corners))
    return None
