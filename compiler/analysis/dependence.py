"""Whether two iterations of a loop can touch the same element.

The answer comes from the subscripts alone. A block's "spatial" label is a claim that pasted text may get wrong, so it
is never relied on. Whatever cannot be proved independent counts as dependent.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product
from operator import itemgetter

from compiler.analysis.accesses import Access, Position, by_buffer
from compiler.analysis.atomics import atomic_of, commute
from compiler.analysis.digits import Digit, Equation, as_digit, determine_number, equal_numbers
from compiler.analysis.facts import Facts, Interval
from compiler.analysis.polynomial import Atom, Polynomial
from compiler.ir import build
from compiler.ir.expr import Buffer, FloorDiv, FloorMod, IntConst, Load, Min, Pointer, Var
from compiler.ir.printer.expressions import ExprPrinter, python_names
from compiler.ir.stmt import Allocate, For
from compiler.ir.visit import find, variables_in

_FEW_USES = 8  # of one buffer. These are quicker to compare in pairs
_MOST_REMEMBERED = 500
_remembered: dict[Hashable, _Collision] = {}


@dataclass(frozen=True)
class Dependence:
    """A write, and another access that may touch the same element in another iteration of the loop."""

    loop: For
    write: Access
    other: Access

    def describe(self) -> str:
        write, other, loop = spelled(self.write), spelled(self.other), self.loop.var.name
        if self.other.writes and write == other:
            return f"several iterations of `{loop}` may write the same element through `{write}`"
        verb = "writes" if self.other.writes else "reads"
        return (
            f"one iteration of `{loop}` writes `{write}`, and another may find that element where it {verb} `{other}`"
        )


def spelled(access: Access) -> str:
    node = access.node
    return (
        node.buffer.name
        if isinstance(node, Pointer)
        else ExprPrinter(python_names()).element(node.buffer, node.indices)
    )


def carried_dependences(
    loop: For, accesses: Sequence[Access], within: For | None = None, ignored: Collection[Buffer] = ()
) -> Iterator[Dependence]:
    """The dependences between different iterations of the loop, for fixed values of the loops around it.

    With `within`, an enclosing loop, the loops from there inward may differ too: no dependence then means that
    `loop` could be moved out to that place.
    """
    if (build.int_value(loop.start), build.int_value(loop.stop)) == (0, 1):
        return
    inside = [access for access in accesses if loop in access.place.path]
    varying, written = variables_in(within or loop), frozenset(access.buffer for access in inside if access.writes)
    uses, wanted = by_buffer(inside), written.difference(ignored, _allocated_in(loop))
    rivals: dict[Buffer, Callable[[Access], Sequence[Access]]] = {}
    cleared: set[Hashable] = set()  # writes that meet nothing. Others with the same subscripts need no second look
    for write in inside:
        if not write.writes or write.buffer not in wanted:
            continue
        if write.buffer not in rivals:
            rivals[write.buffer] = _rivals(uses[write.buffer], loop.var, varying, written)
        others = rivals[write.buffer](write)
        if not others or (alike := (write.buffer, write.place.facts, *write.subscripts, atomic_of(write))) in cleared:
            continue
        cleared.add(alike)
        for other in others:
            if not commute(write, other) and may_differ(write, other, [loop.var], varying, written):
                cleared.discard(alike)
                yield Dependence(loop, write, other)


@lru_cache(maxsize=16)
def _allocated_in(loop: For) -> frozenset[Buffer]:
    return frozenset(stmt.buffer for stmt in find(loop, Allocate))


def _rivals(
    uses: list[Access], asked: Var, varying: Collection[Var], written: Collection[Buffer]
) -> Callable[[Access], Sequence[Access]]:
    """For each access to one buffer, those that it has to be compared with. Comparing all pairs would be quadratic."""
    simplified = [use.simplified for use in uses]
    if _digits_pin([use for use in simplified if use.writes], simplified, [asked], varying):
        return lambda access: ()
    if len(uses) > _FEW_USES and not may_differ(common := _in_common(uses), common, [asked], varying, written):
        return lambda access: ()
    axes = zip(*(use.subscripts for use in uses), strict=False)
    fixed = [axis for axis, subscripts in enumerate(axes) if all(each.constant is not None for each in subscripts)]

    def constants(access: Access) -> Hashable:
        return tuple(access.subscripts[axis].constant for axis in fixed)

    groups: dict[Hashable, list[Access]] = {}
    for use in uses:
        groups.setdefault(constants(use), []).append(use)
    return lambda access: groups[constants(access)]


def _in_common(uses: list[Access]) -> Access:
    """Stands for all of them: it has the subscripts that they share, and knows only of the loops around them all."""
    first, facts = uses[0], Facts(trusting=True)
    axes = zip(first.indices, *(use.subscripts for use in uses), strict=False)
    indices = tuple(index for index, *subscripts in axes if len(set(subscripts)) == 1)
    loops = tuple(loop for loop in first.place.loops if all(use.is_inside(loop) for use in uses))
    for loop in loops:
        facts = facts.with_loop(loop)
    return Access(first.node, first.buffer, indices, Position(facts, loops))


def may_differ(
    a: Access, b: Access, asked: Collection[Var], varying: Collection[Var], written: Collection[Buffer]
) -> bool:
    """Whether the two can touch one element with different values of some `asked` variable.

    Variables outside `varying` have the same value for both, and buffers outside `written` the same contents.
    """
    if _digits_pin([a.simplified], [b.simplified], asked, varying):
        return False
    if not _may_collide(a, b, asked, varying, written):
        return False
    # The two may spell one subscript differently, such as `f % 7` and `f` where `f` stays below 7.
    return (a.simplified, b.simplified) == (a, b) or _may_collide(a.simplified, b.simplified, asked, varying, written)


def _may_collide(
    a: Access, b: Access, asked: Collection[Var], varying: Collection[Var], written: Collection[Buffer]
) -> bool:
    for left, right in zip(a.subscripts, b.subscripts, strict=False):
        if left.constant is not None and right.constant not in (None, left.constant):
            return False
    if a.subscripts == b.subscripts:
        unnamed = set(asked).intersection(varying).difference(*(subscript.vars() for subscript in a.subscripts))
        if any(len({*a.place.facts.interval(var), *b.place.facts.interval(var)}) > 1 for var in unnamed):
            return True
    # The deduction is dear, and the same for every loop asked about and every access with these subscripts here.
    question = (
        a.place.facts,
        b.place.facts,
        tuple(a.subscripts),
        tuple(b.subscripts),
        frozenset(varying),
        frozenset(written),
    )
    if question not in _remembered:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[question] = _Collision(a, b, varying, written)
    return _remembered[question].may_differ(asked)


def _digits_pin(left: list[Access], right: list[Access], asked: Collection[Var], varying: Collection[Var]) -> bool:
    """The common case, in plain integers: each asked variable is a digit of a subscript like `i * 16 + j * 8 + v`.

    It answers for every pair of a left and a right access at once. The terms that only some of them have, such as
    their own loops over a tile, count together as the lowest digit.
    """
    accesses = left + right
    unpinned, places = set(asked), {access.place.facts for access in accesses}
    for subscripts in zip(*(access.subscripts for access in accesses), strict=False):
        shared = subscripts[0].terms
        if unpinned.isdisjoint([term[0].expr for term in shared if term]):
            continue
        if not all(len(term) < 2 and type(term[0].expr) is Var for each in subscripts for term in each.terms if term):
            continue
        reach = 0
        if any(each.terms != shared for each in subscripts):
            shared = {term: n for term, n in shared.items() if all(each.terms.get(term) == n for each in subscripts)}
            pairs = zip(accesses, subscripts, strict=True)
            rests = [access.place.facts.range_of(each - Polynomial(shared)) for access, each in pairs]
            ours, theirs = (reduce(Interval.hull, side) for side in (rests[: len(left)], rests[len(left) :]))
            reach = max(ours.high - theirs.low, theirs.high - ours.low)
        digits = [(abs(scale), term[0].expr) for term, scale in shared.items() if term and term[0].expr in varying]
        for scale, var in sorted(digits, key=itemgetter(0)):
            low, high = reduce(Interval.hull, [facts.interval(var) for facts in places])
            if scale <= reach and high > low:
                break
            reach += scale * max(high - low, 0)
        else:
            unpinned.difference_update([var for _, var in digits])
    return not unpinned


class _Collision:
    """Supposes that two accesses touch one element, and deduces which variables must then be equal."""

    def __init__(self, a: Access, b: Access, varying: Collection[Var], written: Collection[Buffer]) -> None:
        self.facts = a.place.facts, b.place.facts
        self.written = written
        self.progress = True
        self.unequal = {*varying, *(loop.var for access in (a, b) for loop in access.place.loops if not loop.body)}
        self.equal_atoms: set[Atom] = set()
        self.digits: list[Digit] = []
        self.equations = list(zip(a.subscripts, b.subscripts, strict=False))
        self.equations += equal_numbers(self.equations, *self.facts)
        self.equations += self.equal_tiles(self.equations)
        for loop in a.place.loops:  # one that has a single value, by its bounds or by a guard such as `tx == 0`
            if loop.var in self.unequal and len({end for facts in self.facts for end in facts.interval(loop.var)}) == 1:
                self.unequal.discard(loop.var)

    def equal_tiles(self, equations: list[Equation]) -> list[Equation]:
        """A tile at `min(t * 8, 50)` whose guard keeps it from below `t * 8` shares no element with another `t`."""
        found = []
        for pair in equations:
            for start in (atom.expr for atom in pair[0].atoms() if isinstance(atom.expr, Min)):
                first = self.facts[0].value(start.left)
                width = math.gcd(*first.terms.values())
                if all(facts.within(at - first, 0, width) for facts, at in zip(self.facts, pair, strict=True)):
                    found.append((first, first))
        return found

    def may_differ(self, asked: Collection[Var]) -> bool:
        """Deduces no more than the answer needs. The next question takes up where this one stopped."""
        while self.progress and not self.unequal.isdisjoint(asked):
            self.progress = False
            for left, right in self.equations:
                (left, left_equal), (right, right_equal) = left.split(self.varies), right.split(self.varies)
                gap = left_equal - right_equal
                if self.never_equal(left, right, gap):
                    self.unequal.clear()
                    return False
                for atom in left.atoms():
                    if self.varies(atom) and self.is_pinned(atom, left, right, gap):
                        self.learn(atom)
                        self.progress = True
                        break
        return not self.unequal.isdisjoint(asked)

    def varies(self, atom: Atom) -> bool:
        if atom in self.equal_atoms or (self.unequal.isdisjoint(atom.vars) and not self.is_unstable(atom)):
            return False
        if self.equal_atoms and isinstance(atom.expr, FloorDiv | FloorMod) and isinstance(atom.expr.right, IntConst):
            return any(map(self.varies, self.facts[0].value(atom.expr.left).atoms()))  # equal numbers have equal digits
        return True

    def is_unstable(self, atom: Atom) -> bool:
        return atom.has_load and any(load.buffer in self.written for load in find(atom.expr, Load))

    def never_equal(self, left: Polynomial, right: Polynomial, gap: Polynomial) -> bool:
        """Whether `left + gap == right` has no solution."""
        if left == right and gap == 0 and self.facts[0] is self.facts[1]:
            return False
        step = math.gcd(*left.terms.values(), *right.terms.values(), *(gap - gap.offset).terms.values())
        if step and gap.offset % step:
            return True
        for atom in gap.atoms():  # such as `k % 2`, which chooses a buffer's half: each value is tried
            slope, rest = gap.divide(atom)
            if not slope.constant:
                continue
            is_bit = all(tuple(facts.range_of(Polynomial.of(atom))) == (0, 1) for facts in self.facts)
            if is_bit and all(self.are_apart(left, right, each) for each in (rest, rest + slope)):
                return True
        return self.are_apart(left, right, gap)

    def are_apart(self, left: Polynomial, right: Polynomial, gap: Polynomial) -> bool:
        return self.is_below(left, right, -gap, 0) or self.is_below(right, left, gap, 1)

    def is_pinned(self, atom: Atom, left: Polynomial, right: Polynomial, gap: Polynomial) -> bool:
        """Whether the other terms cannot make up for a change in this atom."""
        (stride, left_rest), (other_stride, right_rest) = left.divide(atom), right.divide(atom)
        if stride != other_stride or any(map(self.varies, stride.atoms())):
            return False
        if self.facts[0].range_of(stride).high < 0:
            stride = -stride
        if self.is_below(left_rest, right_rest, stride - gap, 0) and self.is_below(
            right_rest, left_rest, stride + gap, 1
        ):
            return self.facts[0].is_nonnegative(stride - 1) or self.facts[1].is_nonnegative(stride - 1)
        # They may also all move in steps that are larger than anything that this atom can do.
        step = math.gcd(*left_rest.terms.values(), *right_rest.terms.values(), *gap.terms.values())
        reach = self.facts[0].range_of(Polynomial.of(atom)).hull(self.facts[1].range_of(Polynomial.of(atom)))
        return stride.constant is not None and stride.constant * (reach.high - reach.low) < step

    def is_below(self, first: Polynomial, second: Polynomial, margin: Polynomial, side: int) -> bool:
        """Whether `first - second < margin` always. `first` belongs to the access numbered `side`."""
        own, other = self.facts[side], self.facts[1 - side]
        if first.constant is not None and second.constant is not None:
            return own.is_nonnegative(margin - first + second - 1)
        mosts = [Polynomial.of(own.range_of(first).high), own.bound(first, self.varies, upper=True)]
        leasts = [Polynomial.of(other.range_of(second).low), other.bound(second, self.varies, upper=False)]
        return any(
            most is not None and least is not None and own.is_nonnegative(margin - most + least - 1)
            for most, least in product(dict.fromkeys(mosts), dict.fromkeys(leasts))
        )

    def learn(self, atom: Atom) -> None:
        self.equal_atoms.add(atom)
        if isinstance(atom.expr, Var):
            self.unequal.discard(atom.expr)
            return
        digit = as_digit(atom.expr, self.facts[0])
        places = [atom for place in (digit.low, digit.high) if place is not None for atom in place.atoms()]
        if not any(map(self.varies, places)):
            self.digits.append(digit)
            equation = (digit.number, digit.number)
            if equation not in self.equations and determine_number(self.digits, digit.number, *self.facts):
                self.equations += [equation, *self.equal_tiles([equation])]
