"""Subscripts read backwards: from an element of a buffer to the one point of some axes that names it.

`B[i // 4, j, i % 4]` names `B[a, b, c]` where `i = a * 4 + c` and `j = b`. A sum of strided terms is taken apart from
its largest stride down, and a number is put together from its digits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from compiler.analysis.algebra import simplify, skip_widening_cast
from compiler.analysis.digits import ONE, Digit, as_digit
from compiler.analysis.facts import Facts
from compiler.analysis.polynomial import Atom, Polynomial
from compiler.ir import build
from compiler.ir.dtype import INT32, INT64
from compiler.ir.expr import Cast, Expr, FloorDiv, FloorMod, LessEqual, Load, Var
from compiler.ir.stmt import Axis, For
from compiler.ir.visit import contains, find, substitute, used_vars

Range = tuple[Expr, Expr]  # the first value, and one past the last
Index = tuple[Expr, ...]


def facts_over(axes: Sequence[Axis | For], facts: Facts) -> Facts:
    """With each axis anywhere in its range."""
    for axis in axes:
        facts = facts.with_loop(For(axis.var, axis.start, axis.stop, (), origin=axis.origin))
    return facts


def is_unit(axis: Axis | For) -> bool:
    return build.int_value(build.sub(axis.stop, axis.start)) == 1


class Subscripts:
    """Subscripts as a function of some axes. `outside` is what holds whatever the axes are."""

    def __init__(self, axes: Sequence[Axis | For], indices: Index, outside: Facts) -> None:
        self.axes, self.indices, self.outside = axes, indices, outside
        self.facts = facts_over(axes, outside)
        self._vars = {axis.var for axis in axes}
        self._units = {axis.var: axis.start for axis in axes if is_unit(axis)}
        self._values = [self.facts.value(simplify(substitute(each, self._units), self.facts)) for each in indices]

    @property
    def is_one_to_one(self) -> bool:
        """False also where that cannot be shown."""
        return self._solve(self.indices) is not None

    def point(self, element: Index) -> dict[Var, Expr]:
        """The axes' values at which these one-to-one subscripts name the element, if they do anywhere."""
        solved = self._solve(element)
        assert solved is not None
        for index, wanted in zip(self.indices, element, strict=True):  # an axis of one point follows its subscript too
            for var in self._units.keys() & used_vars(index):
                if (shift := (self.facts.value(index) - self.facts.value(var)).constant) is not None:
                    solved[var] = build.sub(wanted, shift)
        return {axis.var: self._cast_back(solved[axis.var], axis.var) for axis in self.axes}

    def bounds(self) -> list[Range] | None:
        """A box around every element that is named."""
        box = []
        for index, value in zip(self.indices, self._values, strict=True):
            first, last = self._ends(value)
            if first is None or last is None or any(atom.has_load for atom in value.atoms()):
                return None
            box.append((first.to_expr(index.dtype, index.origin), (last + 1).to_expr(index.dtype, index.origin)))
        return box

    def filled(self) -> list[Range] | None:
        """That box, if each of its elements is named exactly once: it then has as many as there are points."""
        box = self.bounds()
        if box is None or not self.is_one_to_one:
            return None
        sides, lengths = self._lengths(box), self._lengths([(axis.start, axis.stop) for axis in self.axes])
        # Two negative lengths give no points, but a positive product.
        doubtful = [each for each in lengths if each not in sides and not self.outside.is_nonnegative(each)]
        return box if len(doubtful) < 2 and math.prod(sides, start=ONE) == math.prod(lengths, start=ONE) else None

    def conditions(self, element: Index, known: Facts) -> list[Expr]:
        """What has to hold, beyond what is known, for the element to be one that is named."""
        if (box := self.filled()) is not None:
            wanted = [part for index, ends in zip(element, box, strict=True) for part in _between(index, *ends)]
        else:
            point = self.point(element)
            divisors = [node.right for node in find(tuple(point.values()), FloorDiv)]
            wanted = [build.less(0, divisor) for divisor in divisors]
            wanted += [part for axis in self.axes for part in _between(point[axis.var], axis.start, axis.stop)]
            wanted += map(build.equal, (substitute(index, point) for index in self.indices), element)
        return [each for each in (simplify(part, known) for part in wanted) if build.int_value(each) != 1]

    def _cast_back(self, value: Expr, var: Var) -> Expr:
        """Solving widens each subscript. One that was a bare axis has to be so again, since the rules look for that."""
        direct = skip_widening_cast.apply(Cast(value, dtype=var.dtype, origin=value.origin), self.facts)
        return direct if isinstance(direct, Expr) else build.cast(value, var.dtype)

    def _lengths(self, box: Sequence[Range]) -> list[Polynomial]:
        return [self.facts.value(stop) - self.facts.value(first) for first, stop in box]

    def _ends(self, value: Polynomial) -> tuple[Polynomial | None, Polynomial | None]:
        first, last = (
            self.facts.bound(value, lambda atom: not atom.vars.isdisjoint(self._vars), upper=upper)
            for upper in (False, True)
        )
        return first, last

    def _solve(self, element: Index) -> dict[Var, Expr] | None:
        if contains(self.indices, Load):
            return None
        is_small = all(each.dtype is INT32 for each in (*self.indices, *self._vars))
        element = tuple(build.cast(index, INT32 if is_small else INT64) for index in element)
        equations = list(zip(self._values, element, strict=True))
        solved, digits = dict(self._units), dict[Digit, Expr]()
        joined: set[Polynomial] = set()
        while step := next(((each, got) for each in equations if (got := self._take_apart(*each, solved))), None):
            equations.remove(step[0])
            for atom, value in step[1].items():
                if isinstance(atom.expr, Var):
                    solved[atom.expr] = value
                elif isinstance(atom.expr, FloorDiv | FloorMod):
                    digits[as_digit(atom.expr, self.facts)] = value
            for number in dict.fromkeys(digit.number for digit in digits if digit.number not in joined):
                if (whole := self._put_together(number, digits)) is not None:
                    joined.add(number)
                    equations.append((number, whole))
        return solved if solved.keys() == self._vars else None

    def _take_apart(self, total: Polynomial, value: Expr, solved: dict[Var, Expr]) -> dict[Atom, Expr] | None:
        """The open terms of a sum, if each one's stride is more than all the smaller ones can add up to."""

        def is_open(atom: Atom) -> bool:
            return not atom.vars.isdisjoint(self._vars - solved.keys())

        def spelled(part: Polynomial) -> Expr:
            return build.cast(substitute(part.to_expr(value.dtype, value.origin), solved), value.dtype)

        match list(total.terms.items()):
            case [((atom,), 1)] if is_open(atom):  # most subscripts are just one axis
                return {atom: value}
        terms, known = total.split(is_open)
        strides = {atom: terms.divide(atom)[0] for atom in terms.atoms() if is_open(atom)}
        if any(is_open(atom) for stride in strides.values() for atom in stride.atoms()):
            return None
        falling = {atom for atom, stride in strides.items() if self.facts.range_of(stride).high < 0}
        bases, reaches = {}, {}
        for atom, stride in strides.items():
            first, last = self._ends(Polynomial.of(atom))
            if first is None or last is None:
                return None
            bases[atom] = Polynomial.of(0) if len(strides) == 1 else last if atom in falling else first
            known += stride * bases[atom]
            strides[atom] = -stride if atom in falling else stride
            reaches[atom] = strides[atom] * (last - first)
        rest, found = build.sub(value, spelled(known)), {}
        while reaches:
            reach = sum(reaches.values(), Polynomial.of(0))
            top = next((a for a in reaches if self.facts.is_nonnegative(strides[a] - reach + reaches[a] - 1)), None)
            if top is None:
                return None
            steps = build.floordiv(rest, spelled(strides[top]))
            found[top] = (build.sub if top in falling else build.add)(spelled(bases[top]), steps)
            rest = build.floormod(rest, spelled(strides[top]))
            del reaches[top]
        return found

    def _put_together(self, number: Polynomial, digits: dict[Digit, Expr]) -> Expr | None:
        by_place = {digit.low: digit for digit in digits if digit.number == number}
        place: Polynomial | None = ONE
        whole: Expr | int = 0
        while place in by_place:
            digit = by_place.pop(place)
            value = digits[digit]
            whole = build.add(build.mul(value, digit.low.to_expr(value.dtype, value.origin)), whole)
            if (place := digit.high) is None or self.facts.within(number, 0, place):
                return whole
        return None


def _between(value: Expr, first: Expr, stop: Expr) -> list[Expr]:
    return [build.binary(LessEqual, first, value), build.less(value, stop)]
