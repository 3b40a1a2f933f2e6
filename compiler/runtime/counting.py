"""A launch site's operations and compulsory bytes, from its kernel's outline and the sizes that it was given.

Nothing here visits every iteration. Loops that no condition ties together are counted apart, and multiplied. The
elements of a buffer that are touched are the bits of one long integer, so that a loop over them is a few shifts.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np

from compiler.common.arrays import Array
from compiler.results.work import CountedAccess, KernelOutline, Occurrence, Work
from compiler.runtime.terms import PointBudget, Terms, TooCostly

_BUDGET_POINTS = 10**8  # for each count of each site: about half a second
_BITS_PER_POINT = 16
_SIGNED = ("int32", "int64")  # an index in these types does not wrap, so it can be multiplied out

Summand = tuple[int, int]  # a term and its coefficient


def count_work(outline: KernelOutline, launches: Mapping[tuple[bytes, ...], int]) -> Work:
    """`launches` says how often each list of arguments was passed."""

    def total(count: Callable[[Terms], int]) -> int | None:
        budget = PointBudget(_BUDGET_POINTS)
        try:
            return sum(times * count(Terms(outline.terms, scalars, budget)) for scalars, times in launches.items())
        except (TooCostly, RecursionError, OverflowError):
            return None

    operations, accesses = outline.operations, outline.accesses
    return Work(
        None if operations is None else total(lambda terms: sum(n * _visits(terms, at) for at, n in operations)),
        None if accesses is None else total(lambda terms: _bytes(terms, accesses)),
    )


def _groups(terms: Terms, tied: Iterable[int]) -> list[frozenset[int]]:
    """Sets of loops such that each of these terms depends on one set alone. The empty set is for constants."""
    groups: list[frozenset[int]] = [frozenset()]
    for loops in filter(None, (terms.loops[term] for term in tied)):
        joined = loops.union(*(group for group in groups if group & loops))
        groups = [*(group for group in groups if not group & loops), joined]
    return groups


def _belongs(terms: Terms, term: int, group: frozenset[int]) -> bool:
    return bool(terms.loops[term] & group) or terms.loops[term] == group


def _visits(terms: Terms, place: Occurrence) -> int:
    def within(group: frozenset[int]) -> int:
        conditions = [each for each in place.conditions if _belongs(terms, each, group)]
        if len(group) <= 1 and not conditions:
            return math.prod(len(terms.range_of(loop)) for loop in group)
        return sum(int(np.count_nonzero(reached)) for reached, _ in terms.points(group, conditions, ()))

    return math.prod(map(within, _groups(terms, (*place.loops, *place.conditions))))


def _bytes(terms: Terms, accesses: Sequence[CountedAccess]) -> int:
    offsets = cache(partial(_offsets, terms))
    touched: dict[tuple[bytes, int, bool], int] = defaultdict(int)
    for parameter, element_bytes, is_write, position, (loops, conditions) in accesses:
        summands: Counter[int] = Counter()
        for term, coefficient in _summands(terms, position, 1):
            summands[term] += coefficient
        parts = [
            offsets(
                group,
                tuple(each for each in conditions if _belongs(terms, each, group)),
                tuple(each for each in summands.items() if _belongs(terms, each[0], group)),
            )
            for group in _groups(terms, (*loops, *conditions, *summands))
        ]
        if all(map(len, parts)):
            touched[terms.scalars[parameter], element_bytes, is_write] |= _all_sums(parts, terms.budget)
    return sum(bits.bit_count() * element_bytes for (_, element_bytes, _), bits in touched.items())


def _summands(terms: Terms, number: int, factor: int) -> Iterator[Summand]:
    operator, dtype, operands, _ = terms.terms[number]
    terms.budget.spend(0)
    match operator if dtype in _SIGNED and terms.loops[number] else None, operands:
        case "Add" | "Sub", (left, right):
            yield from _summands(terms, left, factor)
            yield from _summands(terms, right, factor if operator == "Add" else -factor)
        case "Mul", (varying, fixed) if not terms.loops[fixed]:
            yield from _summands(terms, varying, factor * terms.constant(fixed))
        case "Mul", (fixed, varying) if not terms.loops[fixed]:
            yield from _summands(terms, varying, factor * terms.constant(fixed))
        case "Cast", (value,) if terms.terms[value].dtype in _SIGNED:
            yield from _summands(terms, value, factor)
        case _:
            yield number, factor


def _offsets(
    terms: Terms, group: frozenset[int], conditions: Sequence[int], summands: Sequence[Summand]
) -> range | Array:
    """The values that these summands add up to, in rising order. Evenly spaced ones come as a range."""
    if len(group) == 1 and not conditions and all(term in group for term, _ in summands):
        values, step = terms.range_of(*group), sum(coefficient for _, coefficient in summands)
        if not step:
            return range(min(len(values), 1))
        return range(values.start * step, values.stop * step, step)[:: 1 if step > 0 else -1]
    found = [np.zeros(0, np.int64)]
    for reached, columns in terms.points(group, conditions, [term for term, _ in summands]):
        sums = sum(column.astype(np.int64) * factor for column, (_, factor) in zip(columns, summands, strict=True))
        found.append(np.broadcast_to(sums, reached.shape)[reached])
    every = np.concatenate(found)
    if not every.size:
        return range(0)
    low, high = int(every.min()), int(every.max())
    terms.budget.spend(every.size + (high - low) // 4)
    is_taken = np.zeros(high - low + 1, bool)
    is_taken[every - low] = True
    count = int(np.count_nonzero(is_taken))
    step = (high - low) // (count - 1) if count > 1 else 1
    evenly = range(low, high + 1, step)
    return evenly if len(evenly) == count and is_taken[::step].all() else np.flatnonzero(is_taken) + low


def _all_sums(parts: Sequence[range | Array], budget: PointBudget) -> int:
    """Sets a bit for each way to add up one offset from every part."""
    lowest, highest = (sum(int(part[end]) for part in parts) for end in (0, -1))
    budget.spend(highest // _BITS_PER_POINT)
    if lowest < 0:  # from the side of a vector select that its lanes do not take
        return _all_sums([*parts, range(-lowest, 1 - lowest)], budget) >> -lowest
    bits = 1
    for part in sorted((part for part in parts if not isinstance(part, range)), key=len, reverse=True):
        if bits == 1:
            is_taken = np.zeros(part[-1] - part[0] + 1, bool)
            is_taken[part - part[0]] = True
            bits = int.from_bytes(np.packbits(is_taken, bitorder="little").tobytes(), "little")
            continue
        before, bits = bits, 0
        for offset in (part - part[0]).tolist():
            budget.spend(bits.bit_length() // _BITS_PER_POINT)
            bits |= before << offset
    for evenly in sorted((part for part in parts if isinstance(part, range)), key=lambda part: part.step):
        done = 1
        while done < len(evenly):
            more = min(done, len(evenly) - done)
            bits |= bits << more * evenly.step
            done += more
    return bits << lowest
